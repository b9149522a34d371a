"""JSON and JSON Lines. Which of the two a file is follows from its text, since the endings are often mixed up."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from ntbench.datasets.layouts import squad_rows
from ntbench.datasets.lines import read_lines
from ntbench.datasets.rows import MAX_UNPACKED_BYTES, Row, RowFault, SpelledFloat, check_size
from ntbench.records.errors import InputError

_NOT_SPACE = re.compile(r"\S")
_LISTS = ("data", "rows", "tasks", "samples", "examples", "items", "records", "results")


def read_json(path: Path, encoding: str | None) -> Iterator[Row]:
    """The rows of a file with one object on each line, or with one document."""
    for place, document in read_documents(path, encoding, SpelledFloat):
        yield from _rows(document, str(path), place)


def read_documents(path: Path, encoding: str | None, decimal: type[float] = float) -> Iterator[tuple[str, Any]]:
    """Each JSON document of a file with its place, whether they take a line each or more. Raises `InputError`."""
    decoder = json.JSONDecoder(strict=False, parse_float=decimal, object_pairs_hook=_unique)
    lines = enumerate(read_lines(path, encoding, MAX_UNPACKED_BYTES), start=1)
    number, first = next(((number, line) for number, line in lines if line.strip()), (0, ""))
    if first.lstrip().startswith("{") and first.rstrip().endswith("}"):
        for number, line in chain([(number, first)], lines):  # noqa: B020
            yield from ((f"{path}, line {number}", value) for _, value in _parse(decoder, line.rstrip(), path, number))
    elif first:
        check_size(path, path.stat().st_size, MAX_UNPACKED_BYTES, "the JSON document")
        yield from _parse(decoder, first + "".join(line for _, line in lines), path, number)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        names = [name for name, _ in pairs]
        twice = next(name for name, kept in zip(names, [*value, None], strict=False) if name != kept)
        raise RowFault(f'an object has the key "{twice}" twice. Remove one.')
    return value


def _parse(decoder: json.JSONDecoder, text: str, path: Path, first_line: int) -> Iterator[tuple[str, Any]]:
    place = f"{path}" if "\n" in text else f"{path}, line {first_line}"
    line, counted, end = first_line, 0, 0
    try:
        while start := _NOT_SPACE.search(text, end):
            line, counted = line + text.count("\n", counted, start.start()), start.start()
            is_first = end == 0
            value, end = decoder.raw_decode(text, start.start())
            yield str(path) if is_first and not _NOT_SPACE.search(text, end) else f"{path}, line {line}", value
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
