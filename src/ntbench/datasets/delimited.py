"""CSV and TSV. The separator is the one under which a row reads as the header."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from pathlib import Path

from ntbench.datasets.lines import read_lines
from ntbench.datasets.rows import MAX_TASK_CHARACTERS, Row, is_blank
from ntbench.datasets.tables import HEADER_ROWS, Numbered, is_header, names_in, no_header, rows_under
from ntbench.records.errors import InputError

_SEPARATORS = ",;\t|"
_LONGEST_HEADER = 100_000


def read_delimited(path: Path, columns: Mapping[str, str], encoding: str | None) -> Iterator[Row]:
    """The rows under the header. Every cell is text, as typed."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TASK_CHARACTERS))
    lines = read_lines(path, encoding)
    top: list[Numbered] = []
    for number, line in enumerate(islice(lines, HEADER_ROWS + 1), start=1):
        readings = {mark: next(_reader([line[:_LONGEST_HEADER]], mark, strict=False)) for mark in _SEPARATORS}
        if fitting := [mark for mark, cells in readings.items() if is_header(cells, columns)]:
            separator = max(fitting, key=lambda mark: len(readings[mark]))
            body = chain([line], lines)
            if separator == "\t" and _is_unquoted(path, encoding, number):
                records: Iterator[Numbered] = enumerate(map(_between_tabs, body), start=number)
            else:
                records = _records(path, body, separator, number)
            header = next(records)
            width = len(names_in(header[1]))
            checked = _check_short_rows(path, _check_long_rows(path, records, width), width)
            yield from rows_under(str(path), header, checked, columns)
            return
        top += [(number, cells) for cells in readings.values()]
    raise no_header(str(path), top, columns)


def _reader(lines: Iterable[str], separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _between_tabs(line: str) -> list[str]:
    return line.rstrip("\n").split("\t")


def _is_unquoted(path: Path, encoding: str | None, header: int) -> bool:
    """Whether a TSV's quotes are text: they are no valid quoting, none is escaped, and each line is one whole row."""

    def lines() -> Iterator[str]:
        return islice(read_lines(path, encoding), header - 1, None)

    try:
        deque(_reader(lines(), "\t", strict=True), maxlen=0)
    except csv.Error:
        rows = (_between_tabs(line) for line in lines() if line.strip())
        names = next(rows)
        return '"' not in "".join(names) and all(
            len(cells) == len(names) and not any(cell.startswith('"') and '""' in cell for cell in cells)
            for cells in rows
        )
    return False


def _records(path: Path, lines: Iterable[str], separator: str, number: int) -> Iterator[Numbered]:
    """Records are numbered as a spreadsheet shows them: one that spans lines is one row."""
    try:
        for cells in _reader(lines, separator, strict=True):
            yield number, cells
            number += 1
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is longer than the limit of {MAX_TASK_CHARACTERS:,} characters. Shorten it."
        else:
            cause = 'a quote is left open, or text follows it. Put quotes around the whole cell, and write "" inside.'
        raise InputError(f"{path}, row {number}: {cause}") from None


def _check_long_rows(path: Path, records: Iterable[Numbered], width: int) -> Iterator[Numbered]:
    """Pass the rows on. A spare separator must end all of them or none, since one inside a text looks the same."""
    first: Numbered | None = None
    for number, cells in records:
        if len(cells) >= width and not is_blank(cells) and is_blank(cells[width:]):
            first = first or (number, cells)
            if len(cells) != len(first[1]):
                longer, shorter = (number, first[0]) if len(cells) > len(first[1]) else (first[0], number)
                raise InputError(
                    f"{path}, row {longer}: there are more cells than in row {shorter}. Put quotes around a text that "
                    "holds the separator, or remove the separator at the end."
                )
        yield number, cells


def _check_short_rows(path: Path, records: Iterable[Numbered], width: int) -> Iterator[Numbered]:
    """Pass the rows on. They may omit their last cells, unless short ones add up to one row split by line breaks."""
    run: list[Numbered] = []
    for number, cells in records:
        if is_blank(cells):
            continue
        run = [*run[-width:], (number, cells)] if len(cells) < width else []
        total = 1
        for start, piece in reversed(run):
            total += len(piece) - 1
            if total == width:
                raise InputError(
                    f"{path}, row {start}: it has {len(piece)} of {width} cells and seems to go on in row {number}. "
                    "Put quotes around a text that has line breaks, or end the row with its empty cells."
                )
        yield number, cells
