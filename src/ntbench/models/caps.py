"""The caps on one command's calls and cost. Once a cap is reached or a failure lasts, all its models stop."""

import asyncio
import math
from collections import deque
from typing import NoReturn

from ntbench.records.errors import InputError, NTBenchError, Stopped

Waiters = deque[asyncio.Future[None]]


class Caps:
    """Hard caps. Each call reserves the most that it can cost before it is sent, and settles when it ends."""

    def __init__(self, max_calls: int | None = None, max_cost: float | None = None) -> None:
        if max_calls is not None and max_calls < 0:
            raise InputError(f"--max-calls is {max_calls}. Give 0 or more.")
        if max_cost is not None and not 0 <= max_cost < math.inf:
            raise InputError(f"--max-cost is {max_cost}. Give an amount of 0 or more, in US dollars.")
        self.max_calls = max_calls
        self.max_cost = max_cost
        self.calls = 0
        """Requests sent, retries included."""
        self.spent = 0.0
        self._reserved = 0.0
        self._reservations = 0
        self._capped = False
        self._failure: NTBenchError | None = None
        self._waiting: set[asyncio.Future[None]] = set()
        self._waiting_for_funds: Waiters = deque()

    async def reserve(self, bound: float) -> None:
        """Admit one call that costs `bound` at most. Raises `Stopped` when a cap leaves no room for it."""
        while True:
            self.check()
            if self.max_calls is not None and self.calls >= self.max_calls:
                self._reach_cap(f"The cap of {self.max_calls} calls is reached. Repeat the command to go on.")
            if self.max_cost is None or self.spent + self._reserved + bound <= self.max_cost + 1e-12:
                self.calls += 1
                self._reserved += bound
                self._reservations += 1
                return
            if not self._reservations:
                self._reach_cap(
                    f"The cost cap of ${self.max_cost:g} is reached: ${self.spent:.4f} is spent, and the next call "
                    f"could cost ${bound:.4f}. Repeat the command to go on, or raise --max-cost."
                )
            await self.wait_in(self._waiting_for_funds)

    def settle(self, bound: float, cost: float) -> None:
        """End a call that was admitted with `bound`."""
        self._reservations -= 1
        self._reserved = self._reserved - bound if self._reservations else 0.0
        self.spent += cost
        while wake(self._waiting_for_funds):
            pass

    @property
    def is_waiting_for_funds(self) -> bool:
        """Whether a call waits for funds that other calls have reserved."""
        return any(not waiting.done() for waiting in self._waiting_for_funds)

    def check_admitted(self) -> None:
        """Like `check`, for a call that is admitted but not yet sent: a cap has already counted it."""
        if not self._capped:
            self.check()

    def _reach_cap(self, message: str) -> NoReturn:
        self._capped = True
        self.stop(Stopped(message))

    def stop(self, failure: NTBenchError) -> NoReturn:
        """Admit no further call, and wake those that wait. The first failure is the one that every caller gets."""
        self._failure = self._failure or failure
        for future in self._waiting:
            _resolve(future)
        raise self._failure.with_traceback(None) from None

    def check(self) -> None:
        """Raise the failure that stopped the command, if there is one."""
        if self._failure is not None:
            raise self._failure.with_traceback(None) from None

    async def wait_in(self, queue: Waiters) -> None:
        """Wait for `wake(queue)`. Raises as soon as the command is stopped."""
        future = asyncio.get_running_loop().create_future()
        queue.append(future)
        try:
            await self._wait_for(future)
        except asyncio.CancelledError:
            if not future.cancelled():
                wake(queue)
            raise

    async def sleep(self, seconds: float) -> None:
        """Wait for a time. Raises as soon as the command is stopped."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        timer = loop.call_later(seconds, _resolve, future)
        try:
            await self._wait_for(future)
        finally:
            timer.cancel()

    async def _wait_for(self, future: asyncio.Future[None]) -> None:
        self.check()
        self._waiting.add(future)
        try:
            await future
        finally:
            self._waiting.remove(future)
        self.check()


def wake(queue: Waiters) -> bool:
    """Wake the first that still waits in `queue`, and say whether there was one."""
    while queue:
        if _resolve(queue.popleft()):
            return True
    return False


def _resolve(future: asyncio.Future[None]) -> bool:
    if future.done():
        return False
    future.set_result(None)
    return True
