"""Progress of long work, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def progress(title: str, total: int, *, done: int = 0, shown: bool = True) -> Iterator[Callable[[], None]]:
    """Gives a function to call as each sample is finished. A terminal gets a bar, and a log a line now and then."""
    if not shown:
        yield lambda: None
    elif sys.stderr.isatty():
        from rich import progress as bars
        from rich.console import Console

        columns = (
            title,
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeElapsedColumn(),
            bars.TimeRemainingColumn(),
        )
        with bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda: bar.advance(task)
    else:
        yield _lines(title, total, done)


def _lines(title: str, total: int, done: int) -> Callable[[], None]:
    print(f"{title}: {done}/{total}", file=sys.stderr)
    started = shown = time.monotonic()

    def advance() -> None:
        nonlocal done, shown
        done += 1
        if (now := time.monotonic()) - shown >= _SECONDS_BETWEEN_LINES or done == total:
            shown = now
            print(f"{title}: {done}/{total} after {now - started:.0f} s", file=sys.stderr)

    return advance
