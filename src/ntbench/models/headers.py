"""HTTP headers in `ntbench.toml`, for models and apps. `${NAME}` in a value is read from the environment."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Annotated

from pydantic import AfterValidator, PlainSerializer

from ntbench.records.base import digest
from ntbench.records.errors import InputError

VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")

_KEY_HEADER = re.compile(r"authorization|cookie|(?:key|token|secret|password|auth)$", re.IGNORECASE)
_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def _checked(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise ValueError("a header's name may hold only letters, digits and hyphens")
        if _KEY_HEADER.search(name) and not VARIABLE.search(value):
            raise ValueError(f"keys come from the environment only. Write ${{APP_KEY}} for the key in {name}")
    return headers


def _digests(headers: dict[str, str]) -> dict[str, str]:
    # A digest still tells two variants of a model apart.
    return {name: digest(value) for name, value in headers.items()}


Headers = Annotated[dict[str, str], AfterValidator(_checked), PlainSerializer(_digests, when_used="json")]
"""Headers as the user wrote them. Their values are never stored."""


def from_environment(variable: str, model: str) -> str:
    """The value of `variable`. Raises `InputError`, which names `model`, if it has none."""
    if not (value := os.environ.get(variable, "").strip()):
        raise InputError(f"{model} needs {variable}, and it is not set. Set it in the environment.")
    return value


def filled(headers: Mapping[str, str], model: str, value_of: Callable[[re.Match[str]], str]) -> dict[str, str]:
    """`headers` ready to be sent, with `value_of` each variable in its place. Raises `InputError`."""
    return sendable({name: VARIABLE.sub(value_of, template) for name, template in headers.items()}, model)


def sendable(headers: Mapping[str, str], model: str) -> dict[str, str]:
    """`headers` with each name in one spelling. Raises `InputError`, without the value, for one that cannot be sent."""
    for name, value in headers.items():
        if not _NAME.fullmatch(name):
            raise InputError(f"{model}: a header's name holds more than letters, digits and hyphens. Correct it.")
        if not (value.isascii() and value.isprintable()):
            raise InputError(f"{model}: the header {name} holds a line break or a character outside ASCII. Remove it.")
    return {name.title(): value for name, value in headers.items()}
