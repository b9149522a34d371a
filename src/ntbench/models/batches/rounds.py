"""When batches go out: all models' together, once no sample can go on without them."""

import asyncio
from typing import Protocol

from ntbench.models.caps import Caps

LULL = 0.02
# More turns of the event loop than a reply takes to lead to the next request.
TURNS = 32


class Queued(Protocol):
    """One model's waiting calls."""

    async def run_round(self) -> None:
        """Send what waits, and hand out the results or the failure. Raises nothing."""

    def save(self) -> None:
        """Forget the results that have reached the journal."""


class Rounds:
    """Watches one command's calls."""

    def __init__(self, budget: Caps, *, wanted: bool) -> None:
        self.wanted = wanted
        """Whether new calls go in batches. Those that an earlier command sent are collected either way."""
        self.live = 0
        """Live calls under way, whose samples may yet add to a batch."""
        self.moves = 0
        """Grows whenever a sample gets on."""
        self._budget = budget
        self._all: dict[Queued, None] = {}
        self._due: dict[Queued, None] = {}
        self._driver: asyncio.Task[None] | None = None

    def join(self, queued: Queued) -> None:
        """Have `queued` take part in the next round."""
        self.moves += 1
        self._all[queued] = self._due[queued] = None
        if self._driver is None or self._driver.done():
            self._driver = asyncio.create_task(self._drive())

    async def aclose(self) -> None:
        """Stop waiting. What is pending stays with the provider, for the next command."""
        if self._driver is not None:
            self._driver.cancel()
            await asyncio.wait([self._driver])
        for queued in self._all:
            queued.save()

    async def _drive(self) -> None:
        while self._due:
            await self._standstill()
            due, self._due = self._due, {}
            await asyncio.gather(*(queued.run_round() for queued in due))

    async def _standstill(self) -> None:
        while True:
            moves = self.moves
            await asyncio.sleep(LULL)
            for _ in range(TURNS):
                await asyncio.sleep(0)
            # A live call that waits for money is waiting for the batch.
            if moves == self.moves and (not self.live or self._budget.is_short):
                return
