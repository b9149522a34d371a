"""Results go to standard output, and everything else to standard error. No secret goes to either."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.records.errors import Stopped
from ntbench.records.secrets import scrubbed
from ntbench.render.escaping import printable

if TYPE_CHECKING:
    from rich.console import RenderableType


def say(message: str) -> None:
    """Tell the user something that is not the result."""
    print(printable(scrubbed(message)), file=sys.stderr)


def show(result: "RenderableType") -> None:
    """Print a result for people to read."""
    from rich.console import Console

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(width=None if sys.stdout.isatty() else 100, markup=False, emoji=False, highlight=False)
    with console.capture() as capture:
        # A text is scrubbed before it is wrapped, which could cut a secret in two.
        console.print(scrubbed(result) if isinstance(result, str) else result, crop=False)
    with _standard_output():
        print(*(line.rstrip() for line in scrubbed(capture.get()).splitlines()), sep="\n", flush=True)


def deliver(format: str, output: Path | None, view: "RenderableType", render: Callable[[str], str]) -> bool:
    """Write `render(format)` to `output`, or print the result. Returns whether its terminal `view` was shown."""
    from ntbench.render.destination import write_report

    if output is not None:
        write_report(output, scrubbed(render(format)))
    elif format == "text":
        show(view)
    else:
        emit(render(format))
    return output is None and format == "text"


def emit(content: str) -> None:
    """Print the content of a file, as UTF-8 whatever the terminal's encoding."""
    with _standard_output():
        sys.stdout.flush()
        sys.stdout.buffer.write(scrubbed(content).encode())
        sys.stdout.buffer.flush()


@contextmanager
def _standard_output() -> Iterator[None]:
    """A reader that has seen enough, such as `head`, must not change the exit status."""
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise Stopped(f"Standard output cannot be written: {error.strerror}.") from None
