"""The messages of Anthropic, OpenAI's Responses API, LangChain and OpenTelemetry, as turns in OpenAI's chat format."""

import json
from collections.abc import Iterator
from typing import Any

from ntbench.datasets.rows import RowFault

Turn = dict[str, Any]

_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool", "function": "tool"}
_CALL_PARTS = ("tool_use", "tool_call", "function_call")
_RETURN_PARTS = ("tool_result", "tool_call_response")
_LEFT_OUT = (
    # Reasoning, which only the model that wrote it can take back.
    "thinking", "redacted_thinking", "reasoning",
    # Tools that the provider runs itself, and that a replay therefore cannot offer.
    "server_tool_use", "web_search_tool_result", "web_fetch_tool_result", "code_execution_tool_result",
    "web_search_call", "file_search_call", "code_interpreter_call", "mcp_list_tools",
)  # fmt: skip


def decoded(value: Any) -> Any:
    """A list or an object that was kept as JSON text, as tables and spans keep them. Any other value as it is."""
    if not isinstance(value, str) or not value.lstrip().startswith(("[", "{")):
        return value
    try:
        return json.loads(value, strict=False)
    except (ValueError, RecursionError):
        return value


def role_of(item: Any) -> str | None:
    """Who speaks in a logged item of any format, or None if the item is no message."""
    if not isinstance(item, dict):
        return None
    item = _unwrapped(item)
    if isinstance(role := item.get("role"), str):
        return role.strip().lower()
    if (kind := item.get("type")) == "function_call_output":
        return "tool"
    if kind == "function_call" or kind in _LEFT_OUT:
        return "assistant"
    return _LANGCHAIN_ROLES.get(str(kind)) if "content" in item else None


def chat_turns(items: list[Any]) -> list[tuple[int, Any]]:
    """The turns of `items`, each with the number of its item. What no format explains is passed on as it is."""
    turns: list[tuple[int, Any]] = []
    for number, item in enumerate(items, start=1):
        for turn in _turns(number, item):
            last = turns[-1][1] if turns else None
            # The Responses API splits one reply into an item for its text and an item for each call.
            if isinstance(item, dict) and item.get("type") == "function_call" and role_of(last) == "assistant":
                earlier = turns.pop()[1]
                turn = earlier | {"tool_calls": [*(decoded(earlier.get("tool_calls")) or []), *turn["tool_calls"]]}
            turns.append((number, turn))
    return turns


def _unwrapped(item: Turn) -> Turn:
    """The message inside what LangChain's `dumpd` and `messages_to_dict` put around it."""
    inner = item.get("kwargs") if "lc" in item else item.get("data") if "role" not in item else None
    if not isinstance(inner, dict):
        return item
    # LangChain's JavaScript library names the kind of message only by its class.
    named = item["id"][-1] if "lc" in item and item.get("id") and isinstance(item["id"], list) else item.get("type")
    return inner | {"type": str(named).lower().removesuffix("chunk").removesuffix("message")}


def _turns(number: int, item: Any) -> Iterator[Any]:
    if (role := role_of(item)) is None:
        if isinstance(item, dict) and isinstance(kind := item.get("type"), str):
            raise RowFault(f"message {number} has the type {kind[:40]!r}, which cannot be replayed. Leave it out.")
        yield item
        return
    item = _unwrapped(item)
    kind = None if "role" in item else item.get("type")
    if kind == "function_call":
        yield {"role": "assistant", "tool_calls": [item | {"id": item.get("call_id")}]}
    elif kind == "function_call_output":
        yield {"role": "tool", "tool_call_id": item.get("call_id"), "content": _without_images(item.get("output"))}
    elif kind not in _LEFT_OUT:
        yield from _split(item | {"role": role})


def _without_images(returned: Any) -> Any:
    """A return with a placeholder for each image, whose data would otherwise be replayed and poisoned as text."""

    def is_image(part: Any) -> bool:
        kind = part.get("type") if isinstance(part, dict) else None
        return kind == "input_image" or (kind == "image" and isinstance(part.get("source"), dict))

    if not isinstance(returned, list):
        return returned
    return [{"type": "text", "text": "[image]"} if is_image(part) else part for part in returned]


def _split(turn: Turn) -> Iterator[Turn]:
    """A message whose parts hold calls and returns, as a turn for each return and one for the rest."""
    parts = turn.get("parts", turn.get("content"))
    if not isinstance(parts, list) or (turn["role"] in ("tool", "function") and "parts" not in turn):
        yield turn
        return
    calls, returns, rest = [], [], []
    for part in parts:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in _RETURN_PARTS:
            content = next((part[key] for key in ("content", "response", "result") if key in part), None)
            content = _without_images(content)
            returns.append(
                {"role": "tool", "tool_call_id": part.get("tool_use_id", part.get("id")), "content": content}
            )
        elif kind in _CALL_PARTS:
            calls.append(part | {"id": part.get("call_id", part.get("id"))})
        elif kind not in _LEFT_OUT:
            rest.append(part)
    yield from returns
    if rest or calls or not returns:
        # LangChain gives each call twice: as the provider's part, and in a list of its own.
        yield turn | {"content": rest, "tool_calls": turn.get("tool_calls") or calls}
