"""Running many samples under `--batch` with few of them in memory, and no more waiting than if all were.

A pass takes the samples `IN_MEMORY` at a time. Each goes as far as its stored replies allow, has its next calls
submitted, and is set aside. So all the batches of a pass are with the provider at once. The next pass starts each
sample again, as a repeated command would.
"""

import gc
from collections.abc import Awaitable, Callable, Sequence

from ntbench.models.batches.scheduler import BatchScheduler
from ntbench.records.jobs import Item, SetAside, work_through

IN_MEMORY = 500


async def work_in_passes(
    items: Sequence[Item], work: Callable[[Item], Awaitable[None]], width: int, scheduler: BatchScheduler
) -> None:
    """Do `work` on each item, with the calls of `width` items in each round of batches.

    `work` may be started several times on an item, and must make the same requests each time. The first failure ends
    the intake, and is raised.
    """
    for start in range(0, len(items), width):
        left = items[start : start + width]
        while len(left) > IN_MEMORY:
            submitted = len(scheduler.submitted_in)
            left = await _one_pass(left, work, scheduler)
            if len(scheduler.submitted_in) == submitted:
                break
        # These stay in memory while they wait: the last few, and those with a call that needs retries.
        await work_through(left, work, width)
        scheduler.submitted_in.clear()


async def _one_pass(
    items: Sequence[Item], work: Callable[[Item], Awaitable[None]], scheduler: BatchScheduler
) -> list[Item]:
    """Returns the items that were set aside."""
    set_aside: list[Item] = []

    async def advance(item: Item) -> None:
        try:
            await work(item)
        except SetAside:
            set_aside.append(item)

    scheduler.current_pass = object()
    try:
        for start in range(0, len(items), IN_MEMORY):
            await work_through(items[start : start + IN_MEMORY], advance, IN_MEMORY)
            # An exception and the frames that it has ended hold each other, and with them the whole sample.
            gc.collect()
    finally:
        scheduler.current_pass = None
    return set_aside
