"""One logged conversation in OpenAI's chat format, in the forms that SDKs, proxies and people save it."""

import json
from typing import Any

from pydantic import JsonValue

from ntbench.datasets.rows import RowFault
from ntbench.records.chat import Message, Tool, ToolCall

_ROLES = {"developer": "system", "function": "tool"}
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", list: "array", dict: "object"}


def request_in(row: Any) -> dict[str, Any] | None:
    """The object that holds `messages`: the row itself, or the request that a proxy or a batch file wraps."""
    if not isinstance(row, dict):
        return None
    if isinstance(_decoded(row.get("messages")), list):
        return row
    return next((found for key in ("request", "body") if (found := request_in(row.get(key)))), None)


def uses_tools(row: Any) -> bool:
    """Whether the row is a conversation that offers or calls tools."""
    if (request := request_in(row)) is None:
        return False
    turns = [turn for turn in _decoded(request["messages"]) if isinstance(turn, dict)]
    called = any(turn.get("role") in ("tool", "function") or turn.get("tool_calls") for turn in turns)
    return called or bool(request.get("tools") or request.get("functions"))


def conversation_in(row: Any) -> tuple[tuple[Message, ...], tuple[Tool, ...]]:
    """The messages and the tools. Raises `RowFault`."""
    if (request := request_in(row)) is None:
        raise RowFault('there is no list of "messages". Give each line one conversation.')
    messages: list[Message] = []
    waiting: list[tuple[Any, ToolCall]] = []
    for number, turn in enumerate([*_decoded(request["messages"]), *_response_in(row)], start=1):
        try:
            messages.append(_message(turn, messages, waiting))
        except RowFault as fault:
            raise RowFault(f"message {number} {fault}") from None
    offered = _decoded(request.get("tools") or request.get("functions") or [])
    if not isinstance(offered, list):
        raise RowFault('"tools" is not a list. Give the list that was sent to the model, or leave it out.')
    tools = {tool.name: tool for tool in map(_tool, offered) if tool}
    return tuple(messages), tuple(tools.values()) or _inferred_tools(messages)


def _decoded(value: Any) -> Any:
    """Exports from tables keep a list or an object as JSON text."""
    try:
        return json.loads(value, strict=False) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        return value


def _response_in(row: dict[str, Any]) -> list[Any]:
    response = row.get("response", row)
    response = response.get("body", response) if isinstance(response, dict) else None
    choices = response.get("choices") if isinstance(response, dict) else None
    first = choices[0] if isinstance(choices, list) and choices else None
    return [first["message"]] if isinstance(first, dict) and "message" in first else []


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
    logged = _decoded(turn.get("tool_calls")) or ([turn["function_call"]] if turn.get("function_call") else [])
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
    texts = [part.get("text", part.get("refusal")) if isinstance(part, dict) else part for part in content]
    if not all(isinstance(text, str) for text in texts):
        raise RowFault("has a part that is not text, such as an image or another provider's block. Leave it out.")
    return "\n".join(map(str, texts))


def _returned(content: Any) -> str:
    """Programs often log what a tool returned before it was turned into text."""
    parts = isinstance(content, list) and all(isinstance(part, dict) and part.get("type") == "text" for part in content)
    if content is None or isinstance(content, str) or (parts and content):
        return _text(content)
    return json.dumps(content, ensure_ascii=False)


def _call(logged: Any, call_id: str) -> ToolCall:
    function = logged.get("function", logged) if isinstance(logged, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise RowFault('has a tool call without a "name". Log it as the model gave it.')
    arguments = _decoded(function.get("arguments", function.get("args")) or {})
    if not isinstance(arguments, dict):
        return ToolCall(tool=function["name"], arguments={}, id=call_id, fault="they are not a JSON object")
    return ToolCall(tool=function["name"], arguments=arguments, id=call_id)


def _tool(offered: Any) -> Tool | None:
    function = offered.get("function", offered) if isinstance(offered, dict) else None
    if not isinstance(function, dict):
        raise RowFault('an item of "tools" is not an object. Give the list that was sent to the model.')
    if not isinstance(function.get("name"), str):
        return None  # A tool that the provider runs itself, such as web search.
    parameters = _decoded(function.get("parameters")) or {"type": "object", "properties": {}}
    if not isinstance(parameters, dict):
        raise RowFault(f'the "parameters" of {function["name"][:60]} are not a JSON Schema. Give them as an object.')
    return Tool(name=function["name"], description=str(function.get("description") or ""), parameters=parameters)


def _inferred_tools(messages: list[Message]) -> tuple[Tool, ...]:
    """Schemas, from their calls, for the tools of a log that lists none."""
    calls: dict[str, list[ToolCall]] = {}
    for call in (call for message in messages for call in message.calls):
        calls.setdefault(call.tool, []).append(call)
    return tuple(Tool(name=name, parameters=_schema(made)) for name, made in calls.items())


def _schema(calls: list[ToolCall]) -> dict[str, JsonValue]:
    properties: dict[str, JsonValue] = {name: _type(value) for call in calls for name, value in call.arguments.items()}
    required: list[JsonValue] = [name for name in properties if all(name in call.arguments for call in calls)]
    return {"type": "object", "properties": properties, "required": required}


def _type(value: JsonValue) -> dict[str, JsonValue]:
    if isinstance(value, list):
        return {"type": "array", "items": _type(value[0]) if value else {}}
    return {} if value is None else {"type": _TYPES[type(value)]}
