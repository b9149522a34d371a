"""The cells of one worksheet, as the sheet shows them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import IO, Any
from xml.parsers import expat

from babel.numbers import format_decimal
from openpyxl.utils.cell import coordinate_to_tuple, range_boundaries
from openpyxl.utils.escape import unescape

from ntbench.datasets.rows import MAX_COLUMNS, Unusable
from ntbench.datasets.sheet_dates import shown_moment
from ntbench.datasets.tables import Numbered

_LAST_ROW = 1_048_576
_DIGITS = re.compile(r"[#,]*0[0,]*(?:\.[0#]+)?%?")
# In a number format: quoted text, an escaped character or a currency tag; then colours and padding, which show nothing.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].')
_FORMAT = re.compile(rf"((?:{_LITERAL.pattern}|[^0#?@\"\\\[_*])*)(?P<digits>{_DIGITS.pattern})(?P<after>.*)")


@dataclass
class _SheetScan:
    """What openpyxl's streaming reader leaves out: merged cells, uncomputed formulas, and the sheet's real size."""

    merged: list[str] = field(default_factory=list)
    uncomputed: set[tuple[int, int]] = field(default_factory=set)
    last_row: int = 1
    last_column: int = 1
    _row: int = 0
    _column: int = 0
    _is_text: bool = False
    _in_value: bool = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        self._in_value = tag == "v"
        if tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            if self._row > _LAST_ROW:
                raise ValueError("a row number is out of range")
        elif tag == "c":
            self._column = coordinate_to_tuple(attributes["r"])[1] if "r" in attributes else self._column + 1
            self._is_text = attributes.get("t") == "str"
        elif tag in ("v", "is", "f"):
            self.last_row, self.last_column = max(self.last_row, self._row), max(self.last_column, self._column)
            # A formula that gives empty text is marked as text, and has been computed.
            if tag == "f" and not self._is_text:
                self.uncomputed.add((self._row, self._column))
        elif tag == "mergeCell":
            self.merged.append(attributes["ref"])

    def text(self, text: str) -> None:
        if self._in_value and text.strip():
            self.uncomputed.discard((self._row, self._column))


def _scan(source: IO[bytes]) -> _SheetScan:
    scan = _SheetScan()
    parser = expat.ParserCreate()
    parser.StartElementHandler, parser.CharacterDataHandler = scan.start, scan.text
    with source:
        parser.ParseFile(source)
    return scan


def sheet_rows(sheet: Any) -> Iterator[Numbered]:
    """The rows that hold something. A cell that is merged downwards counts in each of its rows."""
    scan = _scan(sheet._get_source())
    spans = {(top, left): bottom for left, top, _, bottom in map(range_boundaries, scan.merged)}
    carried: dict[int, tuple[int, Any]] = {}
    # The size that a sheet declares is often wrong, and would cut rows off or add a million empty ones.
    rows = sheet.iter_rows(1, scan.last_row, 1, min(scan.last_column, MAX_COLUMNS + 1))
    for number, cells in enumerate(rows, start=1):
        values = [_value(cell, scan) for cell in cells]
        if not any(value != "" for value in values):
            continue
        for index, value in enumerate(values):
            if bottom := spans.get((number, index + 1)):
                carried[index] = (bottom, value)
        for index, (bottom, value) in carried.items():
            if number <= bottom:
                values[index] = value
        yield number, values


def _value(cell: Any, scan: _SheetScan) -> Any:
    value = cell.value
    if value is None:
        if hasattr(cell, "row") and (cell.row, cell.column) in scan.uncomputed:
            return Unusable(f"{cell.coordinate} is a formula that was never computed. Open the workbook and save it.")
        return ""
    if cell.data_type == "e":
        return Unusable(f"{cell.coordinate} shows the error {value}. Correct it.")
    if isinstance(value, str):
        return unescape(value).replace("\r\n", "\n")
    if isinstance(value, int | float) and not isinstance(value, bool):
        return shown(value, cell.number_format)
    if isinstance(value, date | time | timedelta):
        return shown_moment(value, cell.number_format)
    return value


def shown(number: float, number_format: str) -> str:
    """A number under its cell's format, such as 007, 15% or $1,250.50. An unusual format gives the plain number."""
    # Spreadsheets show 15 significant digits, which hides the noise of binary fractions.
    exact = Decimal(number) if isinstance(number, int) else Decimal(f"{number:.15g}")
    parts = _FORMAT.fullmatch(number_format.partition(";")[0])
    if not parts or re.search(r"[0#?@/]", _LITERAL.sub("", parts["after"])) or parts["digits"].endswith(","):
        return format(exact, "f")
    before, after = (
        _LITERAL.sub(lambda literal: "".join(filter(None, literal.groups())), text)
        for text in (parts[1], parts["after"])
    )
    if "%" in _LITERAL.sub("", parts[1] + parts["after"]):
        exact *= 100
    with localcontext(rounding=ROUND_HALF_UP, prec=400):
        digits = format_decimal(abs(exact), parts["digits"], locale="en")
    return f"{'-' if exact < 0 else ''}{before.lstrip()}{digits}{after.rstrip()}"
