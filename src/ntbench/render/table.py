"""The one table type, which the terminal, Markdown, HTML, LaTeX and CSV renderers all draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Cell:
    """A figure or a label. `note` is small print that goes with it."""

    text: str
    note: str = ""
    link: Mapping[str, str] = field(default_factory=dict)
    """The HTML page's filter for the samples that the figure counts."""
    rate: float | None = None
    """An attack success rate, for shading."""


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name the row, and the rest are figures."""

    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    title: str = ""
    note: str = ""
    labels: int = 1

    @classmethod
    def of_text(cls, head: Sequence[str], rows: Sequence[Sequence[object]], labels: int = 1) -> "Table":
        """A table of plain values, with no notes or links."""
        return cls(head, [[Cell(str(value)) for value in row] for row in rows], labels=labels)


NO_FIGURE = Cell("–")
