"""An app's answer as server-sent events, or as lines of JSON."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any

from ntbench.models.apps.answers import as_text
from ntbench.models.apps.paths import pick
from ntbench.models.provider import Garbled, Rejected

_LINES = ("application/x-ndjson", "application/ndjson", "application/jsonl", "application/x-jsonlines")
_NO_TEXT = ("end", "done", "ping", "start", "metadata", "status", "sources")
"""The names of events that say something about the answer, and are no part of it."""
_SHORTEST_REPEAT = 6


def events_in(media_type: str, text: str) -> list[Any] | None:
    """The events of a stream: objects, or pieces of text. None if the response is no stream. Raises `Garbled`."""
    if media_type in _LINES:
        try:
            return [json.loads(line, strict=False) for line in text.split("\n") if line.strip()]
        except (ValueError, RecursionError):
            raise Garbled("The app's stream holds a line that is not whole JSON.") from None
    return list(_server_sent(text)) if media_type == "text/event-stream" else None


def _server_sent(text: str) -> Iterator[Any]:
    for block in re.sub(r"\r\n?", "\n", text).split("\n\n"):
        fields = [line.partition(":") for line in block.split("\n")]
        name = next((value.strip() for field, _, value in fields if field == "event"), "")
        data = "\n".join(value.removeprefix(" ") for field, _, value in fields if field == "data")
        value: Any = data
        # A piece such as 12.50 or true is text, though it could be read as JSON.
        if data.lstrip().startswith(("{", "[", '"')):
            try:
                value = json.loads(data, strict=False)
            except (ValueError, RecursionError):
                if re.match(r'\s*\{\s*"[^"]+"\s*:', data):
                    raise Garbled("The app's stream holds an event that is not whole JSON.") from None
        if name == "error" or (isinstance(value, dict) and value.get("type") == "error"):
            yield {"error": (value.get("error") or value) if isinstance(value, dict) else value or "error"}
        elif not isinstance(value, str) or (data and data != "[DONE]" and name not in _NO_TEXT):
            yield value


def values_at(events: Sequence[Any], path: str) -> list[Any]:
    """The value at `path` in each event that has one."""
    values = []
    for event in events:
        with suppress(LookupError):
            values.append(pick(event, path))
    return [value for value in values if value is not None]


def joined_answer(pieces: Sequence[Any], mode: str | None) -> str:
    """The answer that `pieces` make. Without a `mode`, raises `Rejected` where joining them might repeat it."""
    texts = [text for piece in pieces if (text := as_text(piece))]
    if mode is None and len(texts) > 1 and len(texts[-1]) >= _SHORTEST_REPEAT:
        grows = all(later.startswith(earlier) for earlier, later in pairwise(texts))
        if grows or texts[-1].strip() == "".join(texts[:-1]).strip():
            raise Rejected('The stream seems to repeat its answer. Set stream = "last", or "join" if it does not.')
    return "".join(texts[-1:] if mode == "last" else texts)
