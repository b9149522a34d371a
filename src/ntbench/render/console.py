"""The parts of terminal output. Text from users and models enters only as `Text`, never as markup."""

from collections.abc import Sequence

from rich import box
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from ntbench.render.escaping import printable


class Unpadded:
    """`parts` one below another, without the spaces that rich adds to the ends of lines."""

    def __init__(self, *parts: RenderableType) -> None:
        self._parts = parts

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in console.render_lines(Group(*self._parts), options, pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            yield from (*line[:-1], *(Segment(last.text.rstrip(), last.style) for last in line[-1:]), Segment.line())


def plain(text: str, style: str = "") -> Text:
    """Anyone's text, safe to print."""
    return Text(printable(text), style=style)


def table(labels: Sequence[str], figures: Sequence[str]) -> Table:
    """An empty table with text columns on the left and numbers on the right."""
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    for label in labels:
        made.add_column(plain(label), overflow="fold")
    for figure in figures:
        made.add_column(plain(figure), justify="right", overflow="fold")
    return made


def one_line(text: str, width: int) -> Text:
    """Anyone's text, on one line of at most `width` characters."""
    return plain(shortened(" ".join(text.split()), width))


def shortened(text: str, width: int) -> str:
    """`text` without its middle, if it is longer than `width`."""
    return text if len(text) <= width else f"{text[: width // 2 - 2]} … {text[-(width // 2 - 1) :]}"
