"""The base of every stored type."""

import hashlib
from functools import partial
from operator import eq
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError


class Record(BaseModel):
    """An immutable value that is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def optional(default: Any = None) -> Any:
    """A field that is stored only when it is set, so that a record without it keeps the digest that it always had."""
    return Field(default=default, exclude_if=partial(eq, default))


def digest(*parts: str) -> str:
    """A name for `parts` that is the same on every machine and in every release."""
    hasher = hashlib.sha256()
    for part in parts:
        data = part.encode()
        hasher.update(b"%d:" % len(data) + data)
    return hasher.hexdigest()[:32]


def first_fault(error: ValidationError) -> str:
    """One line on what is wrong with a record. It never shows the value, which may be long or secret."""
    fault = error.errors(include_url=False, include_input=False)[0]
    place = ".".join(str(part) for part in fault["loc"])
    return f'"{place}": {fault["msg"]}' if place else fault["msg"]
