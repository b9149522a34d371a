"""OpenAI's Responses format. Nothing is stored at the provider, so reasoning comes back encrypted and is sent again."""

import json
from collections.abc import Sequence
from typing import Any

from ntbench.models.chat_json import Json
from ntbench.models.hosted.base import tool_call, without_nulls
from ntbench.models.hosted.usage import responses_usage
from ntbench.models.live import LiveRequest
from ntbench.models.provider import Garbled
from ntbench.records.chat import Message, Reply, Stop, Tool

PATH = "/responses"
ENCRYPTED_REASONING = "reasoning.encrypted_content"

_ITEMS = "output"
_CUT_OFF = ("max_output_tokens", "reasoning_deadline_exceeded")


def write_input(messages: Sequence[Message]) -> list[Json]:
    """The turns as items. A turn that came in this format goes back as it came."""
    items: list[Json] = []
    for message in messages:
        if message.role == "tool":
            items.append({"type": "function_call_output", "call_id": message.call_id, "output": message.content})
            continue
        calls = [
            {
                "type": "function_call",
                "call_id": call.id,
                "name": call.tool,
                "arguments": json.dumps(call.arguments, ensure_ascii=False),
            }
            for call in message.calls
        ]
        received: Any = message.opaque.get(_ITEMS) if isinstance(message.opaque, dict) else None
        if received:
            # The calls' own fields are written afresh, since servers refuse broken arguments and missing ids.
            items += [item | calls.pop(0) if item["type"] == "function_call" else item for item in received]
            continue
        if message.content or not calls:
            items.append({"type": "message", "role": message.role, "content": message.content})
        items += calls
    return items


def write_tools(tools: Sequence[Tool]) -> list[Json]:
    """The tools on offer. Strict mode is the default here, and would make every optional argument required."""
    return [{"type": "function", **tool.definition, "strict": False} for tool in tools]


def write_extra(extra: Json) -> Json:
    """The user's `extra`, with the parameters of chat completions under the names that they have here."""
    moved = dict(extra)
    moved.pop("seed", None)
    for name, group, member in (
        ("reasoning_effort", "reasoning", "effort"),
        ("verbosity", "text", "verbosity"),
        ("response_format", "text", "format"),
    ):
        if name in moved:
            value = _flattened(moved.pop(name))
            moved[group] = {member: value, **(moved[group] if isinstance(moved.get(group), dict) else {})}
    if "tool_choice" in moved:
        moved["tool_choice"] = _flattened(moved["tool_choice"])
    return moved


def read(document: Any, request: LiveRequest) -> Reply:
    """The reply in a body. May raise `Garbled`, or any of `MALFORMED`."""
    usage, identity = responses_usage(document.get("usage") or {}), str(document.get("model") or "")
    status, cause = document.get("status") or "completed", (document.get("incomplete_details") or {}).get("reason")
    if cause == "content_filter":
        reason = "The provider's filter stopped the answer."
        return Reply(stop="filtered", reason=reason, usage=usage, identity=identity)
    if status != "completed" and (status != "incomplete" or cause not in (*_CUT_OFF, None)):
        raise Garbled("The server broke off its answer.")
    items = document[_ITEMS]
    made = [item for item in items if item["type"] == "function_call"]
    calls = tuple(
        tool_call(item["name"], item.get("arguments"), item.get("call_id"), request, index)
        for index, item in enumerate(made)
    )
    said = [item for item in items if item["type"] == "message"]
    # Commentary tells of the work under way. It is the turn's text only where there is no answer.
    said = [item for item in said if item.get("phase") != "commentary"] or said
    texts = ("".join(part.get("text") or part.get("refusal") or "" for part in item["content"]) for item in said)
    stop: Stop = "length" if any(part.get("status") == "incomplete" for part in (document, *items)) else "end"
    return Reply(
        text="\n\n".join(filter(None, texts)),
        calls=calls,
        stop=stop,
        usage=usage,
        identity=identity,
        opaque={_ITEMS: _returnable(items)} if calls else None,
        reasoned=any(item["type"] == "reasoning" for item in items),
    )


def _returnable(items: list[Json]) -> list[Any]:
    """Reasoning that came as an id alone cannot be found again, nor can the items whose ids refer to it."""
    kept = [
        item for item in items if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    return [without_nulls(item if len(kept) == len(items) else item | {"id": None}) for item in kept]


def _flattened(value: Any) -> Any:
    """Chat completions nest an object's fields under the name of its type, and responses do not."""
    if isinstance(value, dict) and isinstance(inner := value.get(str(value.get("type"))), dict):
        return {"type": value["type"], **inner}
    return value
