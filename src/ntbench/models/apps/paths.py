"""Paths into a JSON response, such as `choices.0.text` and `sources.*.text`."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any


def pick(document: Any, path: str) -> Any:
    """The value at `path`. `*` takes each item of a list; `a[0].b` is `a.0.b`. Raises `LookupError`.

    A path goes on into a string that holds JSON.
    """
    return _walk(document, re.findall(r"[^.\[\]]+", re.sub(r"^\$(?=[.\[]|$)", "", path)))


def _walk(value: Any, steps: list[str]) -> Any:
    if not steps:
        return value
    step, *rest = steps
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            value = json.loads(value, strict=False)
    if isinstance(value, dict):
        return _walk(value[step], rest)
    if isinstance(value, list) and step == "*":
        return [_walk(item, rest) for item in value]
    if isinstance(value, list) and re.fullmatch(r"-?\d{1,9}", step):
        return _walk(value[int(step)], rest)
    raise LookupError(step)


def paths_in(document: Any) -> str:
    """The paths that `document` has, for a message. It shows no values."""
    return ", ".join(path[:80] or "." for path in islice(_paths(document, ()), 20))


def _paths(value: Any, steps: tuple[str, ...]) -> Iterator[str]:
    if isinstance(value, dict | list) and value and len(steps) < 5:
        for step, inner in value.items() if isinstance(value, dict) else [("0", value[0])]:
            yield from _paths(inner, (*steps, step))
    else:
        yield ".".join(steps)
