"""The outermost wrapper: a request that was answered before is replayed, and a new reply is stored."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from ntbench.models.config import ModelConfig
from ntbench.models.live import CallRecorder, LiveRequest
from ntbench.models.provider import Completer
from ntbench.records.base import digest
from ntbench.records.chat import Reply, Request
from ntbench.storage.journal import Journal, Role

InFlight = dict[str, asyncio.Future[Reply | None]]


class FirstCall:
    """A check that must pass before a model's first live call. A command that only replays never makes it."""

    def __init__(self) -> None:
        self.check: Callable[[], Awaitable[None]] | None = None
        self._lock = asyncio.Lock()
        self._failure: Exception | None = None

    async def wait(self) -> None:
        """Make the check, or wait for it. Every caller gets its failure."""
        async with self._lock:
            if self._failure is not None:
                raise self._failure
            if self.check is not None:
                try:
                    await self.check()
                except Exception as failure:
                    self._failure = failure
                    raise
                self.check = None


@dataclass(frozen=True, slots=True)
class Journalled:
    """Equal requests that are made at the same time share one call."""

    inner: Completer
    journal: Journal
    config: ModelConfig
    role: Role
    key_prefix: str
    """Stands in the keys for all that shapes a reply besides the request."""
    in_flight: InFlight
    on_replay: Callable[[Request], None]
    first_call: FirstCall
    urgent: bool = False
    """Its calls are sent at once, also under `--batch`."""
    unusable: dict[tuple[str, str], Reply] = field(default_factory=dict)
    """By key and reminder, the batched replies that the journal does not replay. A sample that is set aside for its
    batch starts again, and must not pay for them twice."""

    def key(self, request: Request) -> str:
        """The name of the reply in the journal. It is part of the storage format."""
        parts = [message.model_dump_json(exclude_defaults=True) for message in request.messages]
        parts += (tool.model_dump_json(exclude_defaults=True, exclude={"annotations"}) for tool in request.tools)
        return digest(f"{self.key_prefix} {request.max_tokens}", request.scope, request.draw, *parts)

    async def complete(self, request: Request, continuations: tuple[str, ...] | None = None) -> Reply:
        """The reply to `request`, or the scores of `continuations` after it."""
        key = self.key(request) if continuations is None else digest(self.key(request), "score", *continuations)
        if self.first_call.check and self.journal.stored(key) is None:
            await self.first_call.wait()
        shared = None
        while shared is None and key in self.in_flight:
            shared = await asyncio.shield(self.in_flight[key])
        if (reply := self.journal.replay(key, self.role, self.config.name) or shared) is not None:
            self.on_replay(request)
            return reply
        if self.unusable and (known := self.unusable.get((key, request.reminder))):
            return known
        recorder = CallRecorder(key, request, self.journal, self.config, self.role)
        live = LiveRequest.of(recorder, continuations=continuations, urgent=self.urgent)
        self.in_flight[key] = asyncio.get_running_loop().create_future()
        try:
            answer = await self.inner.complete(live)
            usable = answer.stop != "error" and (not request.usable or request.usable(answer))
            # Under the same limit, a model that ran out of tokens would do so again, at the highest price of any call.
            reply = recorder.record(answer, replayable=usable or answer.ran_out)
            if recorder.batched and not usable and answer.stop != "error":
                self.unusable[key, request.reminder] = reply
        finally:
            self.in_flight.pop(key).set_result(reply)
        return reply

    async def ask_again(self, request: Request) -> Reply:
        """A new reply to `request`, whatever the journal holds. It is billed, and never replayed."""
        recorder = CallRecorder(digest(self.key(request), "again"), request, self.journal, self.config, self.role)
        return recorder.record(await self.inner.complete(LiveRequest.of(recorder, urgent=True)), replayable=False)
