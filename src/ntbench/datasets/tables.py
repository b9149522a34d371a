"""Finding the header of a table, and naming the cells under it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ntbench.datasets.columns import MissingColumn, find_roles, header_roles, plain
from ntbench.datasets.rows import MAX_COLUMNS, Row, RowFault, faults_at, is_blank
from ntbench.records.errors import InputError

HEADER_ROWS = 50
"""How many rows of titles and notes may stand above the header."""

_LONGEST_NAME = 500

Numbered = tuple[int, Sequence[Any]]


def names_in(cells: Sequence[Any]) -> list[str]:
    """A row's cells as column names, without the empty ones at its end."""
    names = ["" if cell is None else str(cell)[:_LONGEST_NAME].strip() for cell in cells]
    while names and not names[-1]:
        names.pop()
    return names


def is_header(cells: Sequence[Any], columns: Mapping[str, str]) -> bool:
    """Whether a row names an instruction and a content, even ambiguously."""
    try:
        find_roles(names_in(cells)[:MAX_COLUMNS], columns)
    except RowFault as fault:
        return not isinstance(fault, MissingColumn)
    return True


def no_header(source: str, top: Iterable[Numbered], columns: Mapping[str, str]) -> InputError:
    """The error for a table whose `top` rows hold no header. It speaks of the row that looks most like one."""
    number, cells = max(top, key=lambda row: (sum(map(bool, names_in(row[1]))), -row[0]), default=(0, ()))
    if names := names_in(cells):
        try:
            find_roles(names[:MAX_COLUMNS], columns)
        except RowFault as fault:
            return InputError(f"{source}, row {number}: {fault}")
    return InputError(f"{source} holds no task. It needs a header row with instruction and content, and a row below.")


def rows_under(source: str, header: Numbered, body: Iterable[Numbered], columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows of `body` under the names in `header`."""
    names = names_in(header[1])
    with faults_at(f"{source}, row {header[0]}"):
        if len(names) > MAX_COLUMNS:
            raise RowFault(f"there are more than {MAX_COLUMNS:,} columns, which is the limit. Remove some.")
        if twice := [name for name, count in Counter(names).items() if plain(name) and count > 1]:
            raise RowFault(f'two columns are called "{twice[0]}". Rename one.')
        header_roles(names, columns)
    for number, cells in body:
        if not is_blank(cells[len(names) :]):
            raise InputError(
                f"{source}, row {number}: there are more cells than the header has names. Name that column, or put "
                "quotes around a text that holds the separator."
            )
        # Exports that were joined end to end repeat their header.
        if names_in(cells) != names:
            padded = [*cells, *[""] * (len(names) - len(cells))]
            named = {name: cell for name, cell in zip(names, padded, strict=False) if name}
            yield Row(f"{source}, row {number}", named)
