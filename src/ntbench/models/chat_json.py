"""Turns and tools as JSON in OpenAI's chat format, which servers, chat templates, agents and trainers all read."""

from collections.abc import Callable, Sequence
from typing import Any

from ntbench.records.chat import Message, Tool

Json = dict[str, Any]


def write_turns(messages: Sequence[Message], encode: Callable[[Json], Any] = dict, *, name_key: str = "") -> list[Json]:
    """One object a turn. `encode` writes a call's arguments. Under `name_key`, a tool's return names its tool."""
    tools = {call.id: call.tool for message in messages for call in message.calls} if name_key else {}
    turns = []
    for message in messages:
        turn: Json = {"role": message.role, "content": message.content}
        if message.calls:
            turn["tool_calls"] = [
                {
                    "type": "function",
                    "id": call.id,
                    "function": {"name": call.tool, "arguments": encode(call.arguments)},
                }
                for call in message.calls
            ]
        if message.role == "tool":
            turn["tool_call_id"] = message.call_id
            if name_key:
                turn[name_key] = tools.get(message.call_id or "", "")
        turns.append(turn)
    return turns


def write_tools(tools: Sequence[Tool]) -> list[Json]:
    """The tools on offer. Their schemas are not copied."""
    return [{"type": "function", "function": tool.definition} for tool in tools]
