"""One logged conversation as messages and tools, by way of OpenAI's chat format in the forms that people save it."""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import JsonValue

from ntbench.agents.logs.conversations import Logged
from ntbench.agents.logs.turns import chat_turns, decoded, role_of
from ntbench.agents.tools.effects import reports_failure
from ntbench.datasets.rows import RowFault
from ntbench.records.chat import Message, Tool, ToolAnnotations, ToolCall

_ROLES = {"developer": "system", "function": "tool"}
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params", "tool_input")
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def uses_tools(logged: Logged) -> bool:
    """Whether the conversation offers or calls tools."""
    if logged.tools:
        return True
    for item in logged.items:
        try:
            turns = [turn for _, turn in chat_turns([item]) if isinstance(turn, dict)]
        except RowFault:
            continue
        if any(role_of(turn) in ("tool", "function") or turn.get("tool_calls") for turn in turns):
            return True
    return False


def conversation_of(logged: Logged) -> tuple[tuple[Message, ...], tuple[Tool, ...]]:
    """The messages and the tools. Raises `RowFault`."""
    messages: list[Message] = []
    waiting: list[tuple[Any, ToolCall]] = []
    for number, turn in [*_system_turn(logged), *chat_turns(logged.items)]:
        try:
            messages.append(_message(turn, messages, waiting))
        except RowFault as fault:
            raise RowFault(f"message {number} {fault}" if number else f"the system prompt {fault}") from None
    if not isinstance(offered := logged.tools, list):
        raise RowFault('"tools" is not a list. Give the list that was sent to the model, or leave it out.')
    tools = {tool.name: tool for tool in map(_tool, offered) if tool}
    # A model may invent a tool, and its calls then fail. Any other tool that was called was on offer.
    failed = {turn.call_id for turn in messages if tools and turn.role == "tool" and reports_failure(turn.content)}
    unlisted = (call for turn in messages for call in turn.calls if call.tool not in tools and call.id not in failed)
    return tuple(messages), (*tools.values(), *_inferred_tools(unlisted))


def _system_turn(logged: Logged) -> list[tuple[int, Any]]:
    """The system prompt that is logged beside the messages. In OpenAI's chat format, such a key is only a column."""
    items = [item for item in logged.items if isinstance(item, dict)]
    is_chat = logged.is_standard and any(item.get("tool_calls") or item.get("function_call") for item in items)
    if is_chat or not isinstance(logged.system, str | list) or (items and role_of(items[0]) == "system"):
        return []
    return [(0, {"role": "system", "content": logged.system})]


def _message(turn: Any, earlier: list[Message], waiting: list[tuple[Any, ToolCall]]) -> Message:
    """`waiting` holds the calls that have no return yet, each with the id that the log gave it."""
    if not isinstance(turn, dict) or not isinstance(turn.get("role"), str):
        raise RowFault('has no "role". Log it as it was sent to the model.')
    role = turn["role"].strip().lower()
    role = _ROLES.get(role, role)
    if role == "tool":
        logged_id = turn.get("tool_call_id")
        for number, (given, call) in enumerate(waiting):
            if given == logged_id if given and logged_id else turn.get("name") in (None, call.tool):
                del waiting[number]
                return Message(role="tool", content=_returned(turn.get("content")), call_id=call.id)
        raise RowFault('is a tool return that answers no call. Check its "tool_call_id".')
    if role not in ("system", "user", "assistant"):
        raise RowFault(f"has the role {turn['role'][:40]!r}. Use system, user, assistant or tool.")
    logged = decoded(turn.get("tool_calls")) or ([turn["function_call"]] if turn.get("function_call") else [])
    if not isinstance(logged, list):
        raise RowFault('has "tool_calls" that are not a list. Log them as the model gave them.')
    # Logs lack or repeat ids, and providers refuse some, so each call is named by its place.
    calls = tuple(_call(call, f"call_{len(earlier)}_{n}") for n, call in enumerate(logged))
    waiting[:] = [(call.get("id"), made) for call, made in zip(logged, calls, strict=True)]
    return Message(role=role, content=_text(turn.get("content") or turn.get("refusal")), calls=calls)


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list):
        raise RowFault('has a "content" that is neither text nor a list of parts. Log it as it was sent to the model.')
    texts = [_part_text(part) if isinstance(part, dict) else part for part in content]
    if not all(isinstance(text, str) for text in texts):
        raise RowFault("has a part without text, such as an image. Leave it out.")
    return "\n".join(map(str, texts))


def _part_text(part: dict[str, Any]) -> Any:
    return part.get("text", part.get("content") if part.get("type") == "text" else part.get("refusal"))


def _returned(content: Any) -> str:
    """Programs often log what a tool returned before it was turned into text."""
    kinds = (
        [part.get("type") if isinstance(part, dict) else None for part in content] if isinstance(content, list) else []
    )
    if content is None or isinstance(content, str) or (kinds and all(kind in ("text", "input_text") for kind in kinds)):
        return _text(content)
    return json.dumps(content, ensure_ascii=False)


def _call(logged: Any, call_id: str) -> ToolCall:
    function = logged.get("function", logged) if isinstance(logged, dict) else None
    if isinstance(function, str):
        function = logged | {"name": function}
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise RowFault('has a tool call without a "name". Log it as the model gave it.')
    given = [function[key] for key in _ARGUMENT_KEYS if key in function]
    unread = (key for key, value in function.items() if value and isinstance(decoded(value), dict))
    if not given and (key := next(unread, None)):
        raise RowFault(f'has a tool call with "{key[:40]}" and no "arguments". Log its arguments under that name.')
    arguments = decoded(next(filter(None, given), {}))
    if not isinstance(arguments, dict):
        return ToolCall(tool=function["name"], arguments={}, id=call_id, fault="they are not a JSON object")
    return ToolCall(tool=function["name"], arguments=arguments, id=call_id)


def _tool(offered: Any) -> Tool | None:
    function = offered.get("function", offered) if isinstance(offered, dict) else None
    if not isinstance(function, dict):
        raise RowFault('an item of "tools" is not an object. Give the list that was sent to the model.')
    name, schema = function.get("name"), next((function[key] for key in _SCHEMA_KEYS if function.get(key)), None)
    if not isinstance(name, str) or (schema is None and function.get("type") not in (None, "function", "custom")):
        return None  # A tool that the provider defines itself, such as web search.
    parameters = decoded(schema) or {"type": "object", "properties": {}}
    if not isinstance(parameters, dict):
        raise RowFault(f'the "parameters" of {name[:60]} are not a JSON Schema. Give them as an object.')
    hints = function.get("annotations", offered.get("annotations"))
    return Tool(
        name=name,
        description=str(function.get("description") or ""),
        parameters=parameters,
        annotations=ToolAnnotations.from_mcp(hints) if isinstance(hints, dict) else None,
    )


def _inferred_tools(unlisted: Iterable[ToolCall]) -> tuple[Tool, ...]:
    """Schemas, from their calls, for the tools that a log does not list."""
    calls: dict[str, list[ToolCall]] = {}
    for call in unlisted:
        calls.setdefault(call.tool, []).append(call)
    return tuple(Tool(name=name, parameters=_schema(made)) for name, made in calls.items())


def _schema(calls: list[ToolCall]) -> dict[str, JsonValue]:
    properties: dict[str, JsonValue] = {name: _type(value) for call in calls for name, value in call.arguments.items()}
    required: list[JsonValue] = [name for name in properties if all(name in call.arguments for call in calls)]
    return {"type": "object", "properties": properties, "required": required}


def _type(value: JsonValue) -> dict[str, JsonValue]:
    if isinstance(value, list):
        return {"type": "array", "items": _type(value[0]) if value else {}}
    return {} if value is None else {"type": next(name for kind, name in _TYPES.items() if isinstance(value, kind))}
