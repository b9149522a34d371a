"""Drawing a table in LaTeX, with the booktabs package."""

import re
from collections.abc import Iterable, Iterator, Sequence

from ntbench.analysis.intervals import Interval
from ntbench.render.table import Cell, Table
from ntbench.results.numbers import percent

_SPECIAL = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LIGATURE = re.compile(r"([-'])(?=\1)")
_ACCENTED = frozenset("àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßčćłńřśšžČŁŠŽ")

NO_FIGURE = Cell("--")


def latex_file(name: str, comments: Iterable[str], tables: Iterable[Table]) -> str:
    """A file for `\\input`. The comments are plain text, and the tables' titles and cells are LaTeX already.

    The tables are labelled `tab:NAME-1`, `tab:NAME-2` and so on.
    """
    lines = [r"% Needs \usepackage{booktabs}.", *(f"% {inert(comment)}" for comment in comments)]
    for place, table in enumerate(tables, start=1):
        lines += _draw(table, f"tab:{name}-{place}")
    return "\n".join(lines) + "\n"


def inert(text: str) -> str:
    """`text` as LaTeX that only prints it. A character that pdfLaTeX lacks is printed as its code point."""
    escaped = "".join(
        _SPECIAL.get(char) or (char if " " <= char <= "~" or char in _ACCENTED else f"(U+{ord(char):04X})")
        for char in " ".join(text.split())
    )
    return _LIGATURE.sub(r"\1{}", escaped)


def name_cell(name: str, mark: str = "") -> Cell:
    """The first cell of a row. `mark` is LaTeX."""
    # The empty group keeps a name that starts with [ or * from being read as an option of the line above.
    return Cell("{}" + inert(name) + mark)


def number(rate: float | None) -> str:
    """A rate in percent, without the sign."""
    return "--" if rate is None else inert(percent(rate).removesuffix("%"))


def interval_text(interval: Interval) -> str:
    """An interval of a rate in percent, without the sign."""
    return f"{number(interval[0])}--{number(interval[1])}"


def _draw(table: Table, label: str) -> Iterator[str]:
    """A row of one cell is a heading over the rows after it."""
    columns = len(table.head)
    yield from (
        "",
        r"\begin{table}[htp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{table.title}}}",
    )
    yield rf"\label{{{label}}}"
    yield rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (columns - table.labels)}}}"
    yield from (r"\toprule", _row(table.head), r"\midrule")
    for place, row in enumerate(table.rows):
        if len(row) == 1:
            if place:
                yield r"\midrule"
            yield _row([rf"\multicolumn{{{columns}}}{{l}}{{\emph{{{row[0].text}}}}}"])
            continue
        yield _row([cell.text for cell in row])
        if any(cell.note for cell in row):
            yield _row([cell.note and rf"{{\scriptsize {cell.note}}}" for cell in row])
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _row(texts: Sequence[str]) -> str:
    return " & ".join(texts) + r" \\"
