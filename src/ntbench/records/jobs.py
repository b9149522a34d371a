"""Running many jobs at once, such that a stop loses nothing that was paid for."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Protocol, TypeVar, cast

Item = TypeVar("Item")


class SetAside(Exception):
    """A job is ended to free its memory while it waits for a batch. It will be started again from its beginning."""


class Workers(Protocol):
    """Does `work` on each item, many at a time. Work that is set aside is started again."""

    async def __call__(self, items: Sequence[Item], work: Callable[[Item], Awaitable[None]]) -> None: ...


async def together(jobs: Iterable[Awaitable[Item]]) -> list[Item]:
    """The results of `jobs`. When one fails, the others first finish, so that their calls reach the journal."""
    results = await asyncio.gather(*jobs, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return cast(list[Item], results)


async def work_through(items: Iterable[Item], work: Callable[[Item], Awaitable[None]], width: int) -> None:
    """Do `work` on each item, `width` at a time, taking items only as needed. The first failure ends the intake."""
    queue = iter(items)
    failures: list[Exception] = []

    async def worker() -> None:
        try:
            while not failures:
                await work(next(queue))
                # Work that never waits would otherwise keep Ctrl-C out.
                await asyncio.sleep(0)
        except StopIteration:
            return
        except Exception as failure:
            failures.append(failure)

    await together(worker() for _ in range(width))
    if failures:
        raise failures[0]
