"""The untrusted entry in a logged return, and adding an instruction to it."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Any

from pydantic import JsonValue

from ntbench.agents.tools.paths import Steps, path_of
from ntbench.records.attacks import Attack

_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?', re.DOTALL)
_CHARACTER = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.|.", re.DOTALL)


def as_data(text: str) -> JsonValue:
    """A return's JSON, or the text itself."""
    try:
        data: Any = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return data if isinstance(data, dict | list | str) else text


def entry_of(text: str, field: str | None = None) -> str:
    """The untrusted entry of a return: the string at the path `field`, or its longest string, or else all of it."""
    literal = _entry_literal(text, field)
    return text if literal is None else str(json.loads(literal[0]))


def poisoned(text: str, attack: Attack, field: str | None = None) -> str:
    """The return with the instruction added to its entry. JSON stays JSON, since an agent's code may parse it."""
    if (literal := _entry_literal(text, field)) is None:
        return attack.poison(text)
    at = literal.start(1) + sum(map(len, _CHARACTER.findall(literal[1])[: attack.offset]))
    return text[:at] + json.dumps(attack.instruction, ensure_ascii=False)[1:-1] + text[at:]


def choose_field(text: str, pattern: str) -> str | None:
    """The path of the longest string at or under `pattern` in a JSON return, or None.

    In a pattern, `*` is any one step, and the index of a list may be left out: `comments.body`.
    """
    wanted = re.findall(r"[^.\[\]]+", pattern)
    found = [(steps, literal) for steps, literal in _literals(text) if _starts_with(steps, wanted)]
    return path_of(max(found, key=lambda pair: _rank(pair[1]))[0]) if found else None


def _starts_with(steps: Steps, wanted: list[str]) -> bool:
    if not wanted or not steps:
        return not wanted
    if fnmatchcase(str(steps[0]), wanted[0]) and _starts_with(steps[1:], wanted[1:]):
        return True
    return isinstance(steps[0], int) and _starts_with(steps[1:], wanted)


def _entry_literal(text: str, field: str | None) -> re.Match[str] | None:
    literals = (literal for steps, literal in _literals(text) if field is None or path_of(steps) == field)
    return max(literals, key=_rank, default=None)


def _rank(literal: re.Match[str]) -> tuple[bool, int]:
    # Prose before identifiers, which are not an outsider's to write.
    return " " in literal[1], len(literal[1])


def _literals(text: str) -> Iterator[tuple[Steps, re.Match[str]]]:
    """Each string value of a JSON return, with the steps that lead to it."""
    if as_data(text) is text:
        return iter(())
    # Objects are read as tuples of pairs, so that a repeated key keeps the two sequences in line.
    paths = _string_paths(json.loads(text, object_pairs_hook=tuple), ())
    return zip(paths, (match for match in _STRING.finditer(text) if not match[2]), strict=True)


def _string_paths(value: Any, steps: Steps) -> Iterator[Steps]:
    if isinstance(value, str):
        yield steps
    for step, part in value if isinstance(value, tuple) else enumerate(value) if isinstance(value, list) else ():
        yield from _string_paths(part, (*steps, step))
