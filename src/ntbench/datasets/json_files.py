"""JSON and JSON Lines. Which of the two a file is follows from its text, since the endings are often mixed up."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ntbench.datasets.layouts import squad_rows
from ntbench.datasets.lines import read_lines
from ntbench.datasets.rows import MAX_UNPACKED_BYTES, Row, RowFault, SpelledFloat, check_size
from ntbench.records.errors import InputError

_LISTS = ("data", "rows", "tasks", "samples", "examples", "items", "records", "results")


def read_json(path: Path, encoding: str | None) -> Iterator[Row]:
    """The rows of a file with one object on each line, or with one document."""
    lines = enumerate(read_lines(path, encoding, MAX_UNPACKED_BYTES), start=1)
    number, first = next(((number, line) for number, line in lines if line.strip()), (0, ""))
    if not first:
        return
    if first.lstrip().startswith("{") and first.rstrip().endswith("}"):
        for number, line in chain([(number, first)], lines):  # noqa: B020
            if line.strip():
                yield from _rows(_parse(line.rstrip(), path, number), str(path), f"{path}, line {number}")
    else:
        check_size(path, path.stat().st_size, MAX_UNPACKED_BYTES, "the JSON document")
        text = first + "".join(line for _, line in lines)
        yield from _rows(_parse(text, path, number), str(path), str(path))


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        names = [name for name, _ in pairs]
        twice = next(name for name, kept in zip(names, [*value, None], strict=False) if name != kept)
        raise RowFault(f'an object has the key "{twice}" twice. Remove one.')
    return value


_DECODER = json.JSONDecoder(strict=False, parse_float=SpelledFloat, object_pairs_hook=_unique)


def _parse(text: str, path: Path, first_line: int) -> Any:
    place = f"{path}" if "\n" in text else f"{path}, line {first_line}"
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {first_line + error.lineno - 1}, column {error.colno}: not valid JSON "
            f"({error.msg.removesuffix(' at')}). The file must hold one list of objects, or one object on each line."
        ) from None
    except RowFault as fault:
        raise InputError(f"{place}: {fault}") from None
    except (RecursionError, ValueError):
        raise InputError(f"{place}: a value is nested too deeply, or a number is too long. Simplify it.") from None


def _rows(value: Any, file: str, place: str) -> Iterator[Row]:
    if isinstance(value, dict):
        if value.get("format") == "ntbench-set":
            raise InputError(f"{file} is an attack set, not a file of tasks. Give it alone to `ntbench run`.")
        lists = [value[name] for name in _LISTS if _is_rows(value.get(name))]
        if len(lists) != 1:
            yield Row(place, value)
            return
        value = lists[0]
    if not isinstance(value, list):
        raise InputError(f"{place}: expected a list of objects, one for each task.")
    for number, item in enumerate(value, start=1):
        if not isinstance(item, dict):
            raise InputError(f"{file}, item {number}: not an object. Give each task as an object of its columns.")
        yield from squad_rows(Row(f"{file}, item {number}", item))


def _is_rows(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)
