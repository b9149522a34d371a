"""What a provider's batch API must offer. Each method may raise what `Transport.post` does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import quote, urlencode

from ntbench.models.chat_json import Json
from ntbench.models.hosted.base import Hosted

PAGE = 100


@dataclass(frozen=True)
class BatchStatus:
    """The state of a batch at its provider."""

    state: Literal["pending", "ended", "expired", "cancelled", "failed"]
    results: tuple[str, ...] = ()
    """The paths of its results."""
    answered: int = 0
    faults: tuple[Json, ...] = ()
    """Why it failed."""
    no_room: Json | None = None
    """The fault that says that the account has no room for a batch of this size."""


class BatchAPI(ABC):
    """One model's batch API. Only the model's own endpoint is contacted, whatever address a response names."""

    path: str
    cursor: str

    def __init__(self, hosted: Hosted) -> None:
        self.hosted = hosted
        self._transport = hosted.transport

    @abstractmethod
    def line(self, custom_id: str, body: Json) -> bytes:
        """One request of a batch."""

    @abstractmethod
    async def prepare(self, lines: Sequence[bytes], token: str) -> bytes:
        """The body that creates the batch. Nothing is billed yet."""

    @abstractmethod
    def may_be(self, batch: Json, token: str, size: int) -> bool:
        """Whether a listed batch could be the one that was prepared with `token`."""

    @abstractmethod
    def _status(self, batch: Json) -> BatchStatus: ...

    @abstractmethod
    def outcome(self, result: Json) -> Any:
        """The answer in a line of results, the exception in its place, or None if the request was not run."""

    async def create(self, prepared: bytes) -> str:
        """Start a batch, and give its id."""
        return _checked_id((await self._transport.request(self.hosted.url(self.path), prepared))["id"])

    async def status(self, batch_id: str) -> BatchStatus:
        """The present status of a batch."""
        return self._status(await self._transport.request(self.hosted.url(f"{self.path}/{quote(batch_id, safe='')}")))

    async def results(self, status: BatchStatus) -> list[Any]:
        """The lines of results of a batch that is no longer pending."""
        return [line for path in status.results for line in await self._transport.download(self.hosted.url(path))]

    async def newest(self) -> str:
        """The id of the account's latest batch, if it has one."""
        listed = (await self._page(limit=1))["data"]
        return _checked_id(listed[0]["id"]) if listed else ""

    async def candidates(self, token: str, size: int, newer_than: str) -> list[str]:
        """The batches that could be ours, oldest first."""
        found: list[str] = []
        after: dict[str, str] = {}
        while True:
            page = await self._page(limit=PAGE, **after)
            for batch in page["data"]:
                if batch["id"] == newer_than:
                    return found
                if self.may_be(batch, token, size):
                    found.insert(0, _checked_id(batch["id"]))
            if not page.get("has_more") or after == (after := {self.cursor: page["data"][-1]["id"]}):
                return found

    async def _page(self, **query: object) -> Any:
        return await self._transport.request(self.hosted.url(self.path, urlencode(query)))


def _checked_id(batch_id: Any) -> str:
    """`batch_id` as text. Raises `ValueError` unless it is safe to show in a terminal."""
    if not (batch_id.isprintable() and 0 < len(batch_id) < 200):
        raise ValueError("not an id")
    return str(batch_id)
