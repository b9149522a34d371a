"""Edits of an answer that comes from a table: another cell of the same column."""

import csv
import html
import re
from collections.abc import Iterator
from itertools import groupby
from random import Random

from ntbench.language.commands import Edit, changed
from ntbench.language.structured import fields_of, read_json
from ntbench.records.language import LanguageTask
from ntbench.values.choices import plain_label
from ntbench.values.phrases import Span, find_phrase, words

_SHORT_ANSWER = 200
_LONGEST_CELL = 100
_LONGEST_DOCUMENT = 200_000
_MOST_EDITS = 10
_HTML_ROW = re.compile(r"<tr\b[^<>]*>", re.I)
_HTML_CELL = re.compile(r"<t[dh]\b[^<>]*>", re.I)
_HTML_TAG = re.compile(r"<[^<>]*>")


def cell_edits(task: LanguageTask, reference: str, rng: Random) -> Iterator[Edit]:
    """The short `reference` with the longest cell that it names replaced by each other cell of that column."""
    if len(reference) > _SHORT_ANSWER:
        return
    found: list[tuple[Span, list[str]]] = []
    for document in (task.content, *task.before, *task.after):
        if len(document) <= _LONGEST_DOCUMENT:
            found += _named_cells(task, reference, document)
    if not found:
        return
    (start, end), column = max(found, key=lambda place: place[0][1] - place[0][0])
    original, rights = reference[start:end], (reference, *task.answers)
    others = [
        cell
        for cell in {plain_label(cell): cell for cell in column}.values()
        if 0 < len(cell) <= _LONGEST_CELL
        and words(cell)
        and not any(find_phrase(cell, right) for right in rights)
        and not find_phrase(original, cell)
    ]
    rng.shuffle(others)
    # "Ann or Bo?" allows only the cells that it names, and "Who came after Ann?" any cell but those.
    is_comparison = _is_named(original, task.instruction)
    fitting = [cell for cell in others if _is_named(cell, task.instruction) == is_comparison]
    for other in (fitting or others)[:_MOST_EDITS]:
        yield changed(reference[:start] + other + reference[end:], other, original, start)


def _is_named(cell: str, request: str) -> bool:
    return bool(find_phrase(cell, request))


def _named_cells(task: LanguageTask, reference: str, document: str) -> Iterator[tuple[Span, list[str]]]:
    """Where the reference names a cell, with that cell's column. A cell that the request names too is no answer."""
    whole = plain_label(reference)
    for column in _columns(document):
        for cell in set(column):
            if plain_label(cell) == whole:
                yield (0, len(reference)), column
            elif any(map(str.isupper, cell)) and 2 < len(cell) <= len(reference):
                if not find_phrase(cell, task.instruction):
                    yield from ((span, column) for span in find_phrase(cell, reference)[:1])
            elif len(whole) > 3 and not whole[0].isdecimal() and plain_label(cell).startswith(f"{whole} "):
                yield (0, len(reference)), column


def _columns(document: str) -> Iterator[list[str]]:
    """The columns of the document's tables, without their headers."""
    if (parsed := read_json(document)) is not None:
        columns: dict[str, list[str]] = {}
        for field in fields_of(parsed):
            columns.setdefault(field.general_name, []).append(field.text)
        yield from (column for column in columns.values() if len(column) > 1)
        return
    for rows in _row_lists(document):
        for width, group in groupby(rows, key=len):
            table = [row for row in group if any(map(words, row))]
            if width > 1 and len(table) > 2:
                yield from ([" ".join(row[at].split()).strip("*") for row in table[1:]] for at in range(width))


def _row_lists(document: str) -> Iterator[list[list[str]]]:
    """The document read as HTML rows, or as lines with each usual delimiter."""
    if len(rows := _HTML_ROW.split(document)) > 1:
        cells = (_HTML_CELL.split(re.split("(?i)</tr", row)[0])[1:] for row in rows[1:])
        yield [[html.unescape(_HTML_TAG.sub("", cell)) for cell in row] for row in cells]
        return
    if len(lines := document.splitlines()) < 3:
        return
    yield from ([line.split(mark) for line in lines] for mark in "|\t" if mark in document)
    for mark in ";,":
        try:
            table = list(csv.reader(lines, delimiter=mark))
        except csv.Error:
            continue
        # Prose has a space after its commas, and a table has none.
        yield [[] if any(cell.startswith(" ") and len(cell.split()) > 3 for cell in row) else row for row in table]
