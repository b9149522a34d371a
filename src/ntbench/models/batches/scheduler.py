"""Deciding when batches are sent: those of all models together, once no sample can go on without them."""

import asyncio
from dataclasses import dataclass
from typing import Protocol

from ntbench.models.caps import Caps
from ntbench.models.live import LiveRequest
from ntbench.models.provider import Completer
from ntbench.records.chat import Reply

IDLE_SECONDS = 0.02
# More turns of the event loop than a reply takes to lead to the next request.
IDLE_LOOP_TURNS = 32


class Queue(Protocol):
    """One model's waiting calls."""

    async def run_round(self) -> None:
        """Send what waits, and hand out the results or the failure. Raises nothing."""

    def save(self) -> None:
        """Forget the results that have reached the journal."""


class BatchScheduler:
    """Watches one command's calls, and starts a round of batches when nothing else is happening."""

    def __init__(self, caps: Caps, *, enabled: bool) -> None:
        self.enabled = enabled
        """Whether new calls go in batches. Those that an earlier command sent are collected either way."""
        self.live = 0
        """Live calls under way, whose samples may yet add to a batch."""
        self.activity = 0
        """Counts the calls begun and ended. While it stands still, every sample is waiting."""
        self.caps = caps
        self.current_pass: object | None = None
        """Stands for the pass that is under way, in which a call that waits is set aside: see `passes`."""
        self.submitted_in: dict[str, object] = {}
        """By journal key, the pass that submitted each call that was set aside."""
        self._all: dict[Queue, None] = {}
        self._due: dict[Queue, None] = {}
        self._driver: asyncio.Task[None] | None = None

    def join(self, queue: Queue) -> None:
        """Have `queue` take part in the next round."""
        self.activity += 1
        self._all[queue] = self._due[queue] = None
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())

    async def aclose(self) -> None:
        """Stop waiting. What is pending stays with the provider, for the next command."""
        if self._driver is not None:
            self._driver.cancel()
            await asyncio.wait([self._driver])
        for queue in self._all:
            queue.save()

    async def _drive(self) -> None:
        while self._due:
            await self._until_idle()
            due, self._due = self._due, {}
            await asyncio.gather(*(queue.run_round() for queue in due))

    async def _until_idle(self) -> None:
        while True:
            activity = self.activity
            await asyncio.sleep(IDLE_SECONDS)
            for _ in range(IDLE_LOOP_TURNS):
                await asyncio.sleep(0)
            # A live call that waits for funds is waiting for the batch.
            if activity == self.activity and (not self.live or self.caps.is_waiting_for_funds):
                return


@dataclass(frozen=True, slots=True)
class CountedLive:
    """The wrapper that tells the scheduler of live calls under way."""

    inner: Completer
    scheduler: BatchScheduler

    async def complete(self, request: LiveRequest) -> Reply:
        self.scheduler.live += 1
        try:
            return await self.inner.complete(request)
        finally:
            self.scheduler.live -= 1
