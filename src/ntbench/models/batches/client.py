"""One batch at its provider: started once, found again after any interruption, and waited for."""

import asyncio
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ntbench.models.hosted.base import MALFORMED
from ntbench.models.hosted.batch_api import BatchAPI, BatchStatus
from ntbench.models.hosted.failures import Refusal
from ntbench.models.live import Changes
from ntbench.models.provider import Garbled, Rejected, Throttled, Transient, Unreachable
from ntbench.records.errors import Stopped
from ntbench.storage.facts import Fact
from ntbench.storage.journal import BATCHES, Journal

Result = TypeVar("Result")

POLL = 1.0
"""The seconds before the second poll of a batch. Waits double from here."""
LONGEST_POLL = 60
"""In units of `POLL`, as is the next."""
GRACE = 30
"""How long a batch whose creation was cut off is given to appear in the provider's list."""
FAILURES = 12
DOWNLOADS = 3
_NOT_CREATED = {*range(300, 500), 529} - {408, 409, 425, 499}
"""The statuses that say so for certain. A timeout or a conflict may come after the batch was made."""

_log = logging.getLogger("ntbench")


class TooLarge(Exception):
    """The provider has no room for a batch of this size, and has run none of it."""


class _Missing(Exception):
    """The provider knows no such path."""


@dataclass(eq=False)
class Batch:
    """What the journal holds of a batch, from before it is created until its results are journalled."""

    token: str = field(default_factory=lambda: secrets.token_hex(8))
    """The prefix of its requests' ids."""
    calls: dict[str, Changes] = field(default_factory=dict)
    """The calls whose results are not yet journalled, by journal key."""
    size: int = 0
    newer_than: str = ""
    id: str = ""
    """Empty while it is not known whether the batch was created."""
    missed: bool = False
    """The user has been told that the provider no longer has it."""


class BatchClient:
    """Submits and collects one model's batches. Its methods raise `Stopped` for a failure that lasts."""

    def __init__(self, api: BatchAPI, fingerprint: str, journal: Journal) -> None:
        self.api = api
        self._name = api.hosted.config.name
        self._journal = journal
        self._stored = Fact(BATCHES.name, Batch) / fingerprint

    def pending(self) -> list[Batch]:
        """The batches that earlier commands left unfinished."""
        return list(self._journal.family(self._stored).values())

    def save(self, batch: Batch) -> None:
        """Store `batch`, or forget it if no call is left in it."""
        self._journal.set(self._stored / batch.token, batch if batch.calls else None)

    async def submit(self, batch: Batch, lines: Sequence[bytes]) -> None:
        """Create the batch. Where the response is lost, the batch has no id. May raise `TooLarge`."""
        try:
            batch.newer_than = await self._with_retries(self.api.newest)
            prepared = await self._with_retries(lambda: self.api.prepare(lines, batch.token))
            await self._with_retries(lambda: self._create(batch, prepared))
        except _Missing:
            raise Stopped(
                f"{self._name} has no batch API at its endpoint. Leave out --batch, or set batch = false for this "
                "model in ntbench.toml, then repeat the command to go on."
            ) from None

    async def _create(self, batch: Batch, prepared: bytes) -> None:
        self.save(batch)
        try:
            batch.id = await self.api.create(prepared)
        except (Refusal, Transient, *MALFORMED) as failure:
            refused = isinstance(failure, Refusal) and failure.status in _NOT_CREATED
            if refused or isinstance(failure, Unreachable):
                self._journal.set(self._stored / batch.token, None)
                raise
            # It may exist all the same, and creating it again would pay for it twice.
        self.save(batch)

    async def collect(self, batch: Batch) -> tuple[BatchStatus, dict[str, Any]] | None:
        """How the batch ended, and each call's `BatchAPI.outcome`. None if the provider has no such batch."""
        if not batch.id:
            return await self._search(batch)
        try:
            return await self._results(batch, batch.id)
        except _Missing:
            if batch.missed:
                return None
        batch.missed = True
        self.save(batch)
        raise Stopped(
            f"{self._name}: batch {batch.id} or its results cannot be found. If the key is another project's, restore "
            "it. If not, they have been deleted, and repeating the command sends and pays for those calls again."
        )

    async def _search(self, batch: Batch) -> tuple[BatchStatus, dict[str, Any]] | None:
        _log.info("%s: looking for a batch whose submission was cut off.", self._name)
        seen: set[str] = set()
        for wait in (0, GRACE * POLL):
            await asyncio.sleep(wait)
            listed: list[str] = []
            with suppress(_Missing):
                listed = await self._with_retries(
                    lambda: self.api.candidates(batch.token, batch.size, batch.newer_than)
                )
            for batch_id in [batch_id for batch_id in listed if batch_id not in seen]:
                seen.add(batch_id)
                with suppress(_Missing):
                    status, outcomes = await self._results(batch, batch_id)
                    if outcomes or not status.results:
                        batch.id = batch_id
                        self.save(batch)
                        return status, outcomes
        return None

    async def _results(self, batch: Batch, batch_id: str) -> tuple[BatchStatus, dict[str, Any]]:
        polls = downloads = 0
        while True:
            status = await self._with_retries(lambda: self.api.status(batch_id))
            if status.state != "pending":
                lines = await self._with_retries(lambda: self.api.results(status))  # noqa: B023
                outcomes, downloads = self._outcomes(batch, lines), downloads + 1
                # A result that is given up is paid for again, so a file that is short is fetched again first.
                if downloads == DOWNLOADS or (None not in lines and len(lines) >= status.answered):
                    return status, outcomes
            elif polls % 30 == 0:
                advice = "" if polls else " It may take 24 hours. Ctrl-C is safe: the same command takes it up again."
                _log.info("%s: batch %s of %d calls is pending.%s", self._name, batch_id, batch.size, advice)
            await _pause(polls)
            polls += 1

    def _outcomes(self, batch: Batch, lines: list[Any]) -> dict[str, Any]:
        outcomes: dict[str, Any] = {}
        for line in lines:
            with suppress(*MALFORMED):
                token, _, key = line["custom_id"].partition("-")
                if token == batch.token:
                    outcomes[key] = Garbled("The batch holds no answer that can be read.")
                    outcomes[key] = self.api.outcome(line)
        return outcomes

    async def _with_retries(self, step: Callable[[], Awaitable[Result]]) -> Result:
        failure: Exception
        for tries in range(FAILURES):
            try:
                return await step()
            except Refusal as refusal:
                failure = self._as_transient(refusal)
            except Transient as error:
                failure = error
            except MALFORMED:
                failure = Garbled("Its JSON is not that of a batch API.")
            asked = failure.wait if isinstance(failure, Throttled) else None
            await (asyncio.sleep(min(asked, 600)) if asked else _pause(tries))
        raise Stopped(f"{self._name}'s batch API keeps failing: {failure} Repeat the command to go on.")

    def _as_transient(self, refusal: Refusal) -> Transient:
        """A refusal that is temporary. Any other is raised."""
        if refusal.status in (404, 405, 501):
            raise _Missing from None
        if refusal.status == 413:
            raise TooLarge(str(refusal)) from None
        try:
            with suppress(Rejected):
                self.api.hosted.refused(refusal)
        except Transient as failure:
            return failure
        raise Stopped(f"{self._name}'s batch API refuses: {refusal} Mend that or leave out --batch.") from None


async def _pause(times: int) -> None:
    await asyncio.sleep(POLL * min(LONGEST_POLL, 2 ** min(times, 16)))
