"""The parts of terminal output. Text from users and models enters only as `Text`, never as markup."""

from collections.abc import Container, Iterable

from rich import box
from rich.console import Console, ConsoleOptions, JustifyMethod, RenderableType, RenderResult
from rich.segment import Segment
from rich.table import Table as RichTable
from rich.text import Text

from ntbench.render.escaping import printable
from ntbench.render.table import Table

_LONGEST_WORD = 12


class Verbatim:
    """Text to be copied, such as a command. It is never wrapped, provided that the console prints with `crop=False`."""

    def __init__(self, text: str, style: str = "none", indent: int = 0) -> None:
        self._text, self._style, self._indent = printable(text), style, " " * indent

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in self._text.split("\n"):
            yield from (Segment((self._indent + line).rstrip(), console.get_style(self._style)), Segment.line())


class Unpadded:
    """`parts` one below another, without the spaces that rich adds to the ends of lines."""

    def __init__(self, *parts: RenderableType) -> None:
        self._parts = parts

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in self._parts:
            if isinstance(part, Verbatim):
                yield part
                continue
            for line in console.render_lines(part, options, pad=False):
                while line and not line[-1].text.strip():
                    line.pop()
                yield from (*line[:-1], *(Segment(last.text.rstrip(), last.style) for last in line[-1:]))
                yield Segment.line()


def labelled(rows: Iterable[tuple[str, RenderableType]], gap: int = 2) -> RenderableType:
    """Indented rows, each with a short label of our own before it."""
    grid = RichTable.grid(padding=(0, gap))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, content in rows:
        grid.add_row(plain(f"  {label}"), content)
    return grid


def plain(text: str, style: str = "") -> Text:
    """`text` with no markup or control character in effect."""
    return Text(printable(text), style=style)


def draw(table: Table, *, bold: int | None = None, no_wrap: Container[int] = ()) -> RenderableType:
    """`table` with its note below it. `bold` and `no_wrap` name columns by their index."""
    made = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, padding=(0, 1, 0, 0))
    made.caption, made.caption_justify = plain(table.note, "dim"), "left"
    for n, head in enumerate(table.head):
        justify: JustifyMethod = "left" if n < table.labels else "right"
        made.add_column(plain(head), justify=justify, overflow="fold", no_wrap=n in no_wrap)
    for row in table.rows:
        made.add_row(*(plain(cell.text, "bold" if n == bold else "") for n, cell in enumerate(row)))
    return made


def caution_lines(notes: Iterable[str]) -> list[Text]:
    """Each caution, marked as one."""
    return [plain(f"! {note}", "yellow") for note in notes]


def one_line(text: str, width: int) -> str:
    """`text` on one line of at most `width` characters."""
    return shortened(" ".join(text.split()), width)


def shortened(text: str, width: int) -> str:
    """`text` without its middle, if it is longer than `width`. It is cut between words where one ends nearby."""
    if len(text) <= width:
        return text
    head, tail = text[: width // 2 - 2], text[-(width // 2 - 1) :]
    end, start = head.rfind(" ", -_LONGEST_WORD), tail.find(" ", 0, _LONGEST_WORD)
    return f"{head[:end] if end > 0 else head} … {tail[start + 1 :]}"
