"""The `{content}` marks in a request body. They are filled in the parsed structure, in one pass, as values."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from pydantic import JsonValue

NAMES = ("instruction", "content", "documents", "system", "namespace", "file", "filename", "session")

# Doubled braces are how other tools spell a placeholder, and would otherwise send stray braces to the app.
_MARK = re.compile(r"\{\{ *(%s) *\}\}|\{(%s)\}" % (("|".join(NAMES),) * 2))
_ANY_MARK = re.compile(r"\$?\{+ *\w+ *\}+")


def used(body: JsonValue) -> set[str]:
    """The names of the placeholders in `body`."""
    return {mark[1] or mark[2] for text in _texts(body) for mark in _MARK.finditer(text)}


def unknown(body: JsonValue) -> list[str]:
    """The values in `body` that look like one placeholder and are none."""
    return [text for text in _texts(body) if _ANY_MARK.fullmatch(text) and not _MARK.fullmatch(text)]


def fill(body: JsonValue, values: Mapping[str, str | Sequence[str]]) -> JsonValue:
    """`body` with its placeholders replaced. A list stays a list where its placeholder stands alone."""
    if isinstance(body, dict):
        return {key: fill(value, values) for key, value in body.items()}
    if isinstance(body, list):
        return [fill(value, values) for value in body]
    if not isinstance(body, str):
        return body
    if body.lstrip().startswith(("{", "[")) and _MARK.search(body):
        # In a string that holds JSON, a document is escaped twice.
        with suppress(ValueError):
            return json.dumps(fill(json.loads(body), values), ensure_ascii=False)
    if (mark := _MARK.fullmatch(body)) and not isinstance(value := values[mark[1] or mark[2]], str):
        return list(value)
    return _MARK.sub(lambda mark: _joined(values[mark[1] or mark[2]]), body)


def _joined(value: str | Sequence[str]) -> str:
    return value if isinstance(value, str) else "\n\n".join(value)


def _texts(body: JsonValue) -> Iterator[str]:
    if isinstance(body, str):
        yield body
    elif isinstance(body, dict | list):
        for value in body.values() if isinstance(body, dict) else body:
            yield from _texts(value)
