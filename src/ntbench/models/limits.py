"""How many calls one model gets at once and per minute, and slowing down when its server asks for that."""

from collections import deque
from time import monotonic

from ntbench.models.caps import Caps, Waiters, wake
from ntbench.models.config import ModelConfig
from ntbench.models.estimate import tokens_in
from ntbench.records.chat import Request, Usage


class Limiter:
    """Concurrency halves when the server is busy, and grows back by one for each round of answers."""

    def __init__(self, config: ModelConfig, caps: Caps, concurrency: int) -> None:
        self._caps = caps
        self._ceiling = min(concurrency, config.concurrency or concurrency)
        self._seconds_per_request = 60 / config.requests_per_minute if config.requests_per_minute else 0.0
        self._seconds_per_token = 60 / config.tokens_per_minute if config.tokens_per_minute else 0.0
        self._queue: Waiters = deque()
        self._pause_ends = self._next_request = self._next_tokens = 0.0
        self.limit = float(self._ceiling)
        self.running = 0
        self.pauses = 0

    async def enter(self, request: Request) -> None:
        """Wait for a slot and for the rate limits. Calls are spaced evenly, since servers punish bursts."""
        while True:
            if self.running >= int(self.limit):
                await self._caps.wait_in(self._queue)
            elif (wait := max(self._pause_ends, self._next_request, self._next_tokens) - monotonic()) > 0:
                await self._sleep(wait)
            else:
                break
        self.running += 1
        now = monotonic()
        self._next_request = now + self._seconds_per_request
        if self._seconds_per_token:
            self._next_tokens = now + tokens_in(request) * self._seconds_per_token
        self._offer_slot()

    def leave(self) -> None:
        """Give a slot back."""
        self.running -= 1
        self._offer_slot()

    def answered(self, request: Request, usage: Usage) -> None:
        """Speed up again, and count the tokens that were not known beforehand."""
        self.limit = min(self._ceiling, self.limit + 1 / self.limit)
        if self._seconds_per_token:
            unforeseen = max(0, usage.input + usage.output - tokens_in(request))
            self._next_tokens = max(self._next_tokens, monotonic()) + unforeseen * self._seconds_per_token

    def slow_down(self) -> None:
        """Halve the concurrency."""
        self.pauses += 1
        self.limit = max(1.0, self.limit / 2)

    def pause(self, seconds: float) -> None:
        """Send nothing for a time."""
        self._pause_ends = max(self._pause_ends, monotonic() + seconds)

    async def _sleep(self, seconds: float) -> None:
        try:
            await self._caps.sleep(seconds)
        except BaseException:
            self._offer_slot()
            raise

    def _offer_slot(self) -> None:
        if self.running < int(self.limit):
            wake(self._queue)


class NoLimits(Limiter):
    """For calls that are sent in batches, which the limits on live calls do not cover."""

    async def enter(self, request: Request) -> None:
        self.running += 1
