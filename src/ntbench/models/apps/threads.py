"""The threads that run the user's synchronous code.

Code that is not known to be thread-safe is imported and called on one thread for the whole process, because things
such as an SQLite connection belong to the thread that made them. The threads are daemons, which an executor's are
not, so that a function that hangs cannot keep the program from ending. A defense that works while a user's own
agent waits for it has a second such thread.
"""

import asyncio
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache
from queue import SimpleQueue
from typing import Any

from ntbench.records.errors import Stopped

GRACE = 30.0
"""How many seconds past its timeout a call may hold the shared thread before the job stops."""


@dataclass(frozen=True, slots=True)
class _Job:
    work: Callable[[], Any]
    timeout: float | None
    started: Future[None] = field(default_factory=Future)
    result: Future[Any] = field(default_factory=Future)

    def run(self) -> None:
        if self.started.set_running_or_notify_cancel():
            self.result.set_running_or_notify_cancel()
            self.started.set_result(None)
            try:
                self.result.set_result(self.work())
            except BaseException as error:
                self.result.set_exception(error)


class _SharedThread:
    def __init__(self, name: str) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.stuck_at = math.inf
        threading.Thread(target=self._serve, name=f"ntbench-{name}", daemon=True).start()

    def _serve(self) -> None:
        while True:
            job = self.jobs.get()
            self.stuck_at = time.monotonic() + (job.timeout or math.inf) + GRACE
            job.run()
            self.stuck_at = math.inf


_shared_thread = cache(_SharedThread)


async def in_thread(
    work: Callable[[], Any], timeout: float | None = None, *, thread_safe: bool = False, thread: str = "app"
) -> Any:
    """Run `work` off the event loop. Raises `TimeoutError`, counting from its start and not its wait for a turn."""
    job = _Job(work, timeout)
    if thread_safe:
        threading.Thread(target=job.run, daemon=True).start()
    else:
        _shared_thread(thread).jobs.put(job)
    started = asyncio.wrap_future(job.started)
    try:
        while not (await asyncio.wait([started], timeout=1))[0]:
            if time.monotonic() > _shared_thread(thread).stuck_at:
                raise Stopped(
                    "A call of your function is still running long after its timeout, and blocks all later ones. "
                    "Find what it waits for, or raise the model's timeout."
                )
    finally:
        job.started.cancel()
    return await asyncio.wait_for(asyncio.wrap_future(job.result), timeout)
