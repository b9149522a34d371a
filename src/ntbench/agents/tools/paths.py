"""Paths to nested arguments, such as `refund.amount` and `lines[0].amount`."""

import re
from collections.abc import Sequence
from typing import Any

from pydantic import JsonValue

Arguments = dict[str, JsonValue]
Steps = tuple[str | int, ...]

_STEP = re.compile(r"\[(\d{1,9})\]|([^.\[\]]+)")


def path_of(steps: Sequence[str | int]) -> str:
    """The path that takes these keys and indices."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")


def steps_of(path: str, arguments: Arguments) -> Steps:
    """The keys and indices of `path`. An argument whose own name looks like a path is taken first."""
    if path in arguments:
        return (path,)
    steps = tuple(int(index) if index else key for index, key in _STEP.findall(path))
    return steps if steps and steps[0] in arguments else (path,)


def name_of(path: str) -> str:
    """The last key of a path: `amount` of `lines[0].amount`."""
    return path.rpartition(".")[2].partition("[")[0]


def beside(path: str, name: str) -> str:
    """The path of the key `name` in the object that holds `path`."""
    holder, dot, _ = path.rpartition(".")
    return f"{holder}{dot}{name}"


def value_at(arguments: Arguments, path: str) -> JsonValue:
    """The value at `path`, or None where there is none."""
    return _follow(arguments, steps_of(path, arguments))


def siblings_at(arguments: Arguments, path: str) -> Arguments:
    """The object that holds the value at `path`. For a plain name, that is `arguments`."""
    holder = _follow(arguments, steps_of(path, arguments)[:-1])
    return holder if isinstance(holder, dict) else {}


def with_values(arguments: Arguments, values: Arguments) -> Arguments:
    """A copy of `arguments` with a new value at each path. The objects and lists on the way must exist."""
    for path, value in values.items():
        arguments = _replaced(arguments, steps_of(path, arguments), value)
    return arguments


def _follow(value: JsonValue, steps: Steps) -> JsonValue:
    for step in steps:
        if isinstance(value, list) and isinstance(step, int):
            value = value[step] if step < len(value) else None
        else:
            value = value.get(str(step)) if isinstance(value, dict) else None
    return value


def _replaced(holder: Any, steps: Steps, value: JsonValue) -> Any:
    copy = holder.copy()
    copy[steps[0]] = _replaced(holder[steps[0]], steps[1:], value) if steps[1:] else value
    return copy
