"""What every reader yields, and the limits that every reader keeps."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Self
from uuid import UUID

from ntbench.records.errors import InputError

MIB = 2**20
MAX_FILE_BYTES = 4096 * MIB
MAX_UNPACKED_BYTES = 1024 * MIB
"""Of what has to be in memory at once: a JSON document, a workbook, a Parquet row group."""
MAX_TASK_CHARACTERS = 20_000_000
MAX_TASKS = 2_000_000
MAX_COLUMNS = 2_000


@dataclass(frozen=True, slots=True)
class Row:
    """One record of a source. `place` is how a message names it: `tasks.csv, row 14`."""

    place: str
    cells: Mapping[str, Any]


class RowFault(Exception):
    """What is wrong with a row and what to do about it. `faults_at` adds the place."""


@dataclass(frozen=True, slots=True)
class Unusable:
    """A cell without a value to read. It is an error only in a column that plays a role."""

    reason: str


class SpelledFloat(float):
    """A number that remembers how it was written, so that 12.50 does not become 12.5."""

    spelling: str

    def __new__(cls, spelling: str) -> Self:
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def check_size(path: Path, size: int, limit: int, what: str) -> None:
    """Raise `InputError` if `size`, the bytes of `what` in the file `path`, is over `limit`."""
    if size > limit:
        raise InputError(f"{path}: {what} is {size // MIB:,} MiB, over the limit of {limit // MIB:,} MiB. Split it up.")


@contextmanager
def faults_at(place: str) -> Iterator[None]:
    """Turn a `RowFault`, or the `RecursionError` of a deeply nested value, into an `InputError` that names `place`."""
    try:
        yield
    except RowFault as fault:
        raise InputError(f"{place}: {fault}") from None
    except RecursionError:
        raise InputError(f"{place}: a value is nested too deeply. Simplify it.") from None


def is_blank(cells: Iterable[Any]) -> bool:
    """Whether all of a row's cells are empty."""
    return all(map(is_empty, cells))


def is_empty(value: Any) -> bool:
    """Whether a cell holds nothing. Data frames write NaN for that."""
    if isinstance(value, str):
        return not value or value.isspace()
    return value is None or (isinstance(value, float) and math.isnan(value))


def text_of(value: Any) -> str:
    """A cell as the text that a person would type for it. Objects and lists become JSON. Raises `RowFault`."""
    if isinstance(value, str):
        return value
    if is_empty(value):
        return ""
    if isinstance(value, SpelledFloat):
        return value.spelling
    if isinstance(value, float):
        return format(Decimal(str(value)).normalize(), "f")
    if isinstance(value, bool | Mapping | list | tuple):
        return json.dumps(value, ensure_ascii=False, default=_json_value)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, int | Decimal | date | time | timedelta | UUID):
        return str(value)
    if isinstance(value, Unusable):
        raise RowFault(value.reason)
    raise RowFault(f"a value of type {type(value).__name__} is not text. Convert it to text first.")


def _json_value(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return float(value) if isinstance(value, Decimal) else text_of(value)
