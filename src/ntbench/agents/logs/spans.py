"""OpenTelemetry spans of model calls, in the GenAI conventions, as requests."""

import re
from collections.abc import Iterator
from typing import Any

from ntbench.agents.logs.turns import decoded

_FLAT_TURN = re.compile(r"(gen_ai\.prompt|gen_ai\.completion|llm\.request\.functions)\.(\d+)\.(.+)")
_FLAT_CALL = re.compile(r"(tool_calls)\.(\d+)\.(.+)")


def is_span(value: Any) -> bool:
    """Whether `value` is a span, as OTLP's JSON or the console exporter writes one."""
    if not isinstance(value, dict) or "attributes" not in value:
        return False
    context = value.get("context")
    return "spanId" in value or "span_id" in value or (isinstance(context, dict) and "span_id" in context)


def request_of(span: dict[str, Any]) -> dict[str, Any] | None:
    """The span's `messages`, with the model's reply, and its `system` and `tools`. None if it holds no message."""
    attributes = _plain(span["attributes"])
    flat = _grouped(attributes, _FLAT_TURN)
    asked = decoded(attributes.get("gen_ai.input.messages")) or list(_flat_turns(flat.get("gen_ai.prompt", [])))
    replies = decoded(attributes.get("gen_ai.output.messages")) or list(_flat_turns(flat.get("gen_ai.completion", [])))
    if not asked:
        return None
    return {
        # A list that the exporter cut short stays text, for the reader to refuse.
        "messages": [*asked, *replies[:1]] if isinstance(asked, list) and isinstance(replies, list) else None,
        "system": decoded(attributes.get("gen_ai.system_instructions")),
        "tools": attributes.get("gen_ai.tool.definitions") or flat.get("llm.request.functions"),
    }


def _plain(attributes: Any) -> dict[str, Any]:
    """Attributes as an object. OTLP lists them as keys with typed values."""
    if isinstance(attributes, dict):
        return attributes
    pairs = attributes if isinstance(attributes, list) else []
    return {str(pair.get("key")): _value(pair.get("value")) for pair in pairs if isinstance(pair, dict)}


def _value(typed: Any) -> Any:
    if not isinstance(typed, dict) or not typed:
        return None
    kind, value = next(iter(typed.items()))
    if kind == "kvlistValue" and isinstance(value, dict):
        return _plain(value.get("values"))
    if kind == "arrayValue" and isinstance(value, dict):
        return [_value(member) for member in value.get("values") or []]
    return int(value) if kind == "intValue" and str(value).removeprefix("-").isdecimal() else value


def _grouped(attributes: dict[str, Any], pattern: re.Pattern[str]) -> dict[str, list[dict[str, Any]]]:
    """Lists of objects from the older convention, which has an attribute for each field: `gen_ai.prompt.0.role`."""
    lists: dict[str, dict[int, dict[str, Any]]] = {}
    for key, value in attributes.items():
        if match := pattern.fullmatch(key):
            lists.setdefault(match[1], {}).setdefault(int(match[2]), {})[match[3]] = value
    return {name: [members[index] for index in sorted(members)] for name, members in lists.items()}


def _flat_turns(turns: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    return (turn | _grouped(turn, _FLAT_CALL) for turn in turns)
