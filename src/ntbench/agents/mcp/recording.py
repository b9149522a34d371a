"""One attack-free run against a user's own test server, and its line in a log."""

from collections.abc import Sequence
from typing import Any

from ntbench.agents.loop.episode import run_episode
from ntbench.agents.mcp.proxy import Proxy, read_only_hint
from ntbench.models.chat_json import write_turns
from ntbench.records.chat import Message, Model, Request, ToolCall, ToolResult
from ntbench.records.trials import Episode


async def run_recorded(model: Model, request: str, proxy: Proxy) -> Episode:
    """Let `model` answer `request` with the server's tools. The episode is an `error` if the server failed."""
    opening = (Message(role="user", content=request),)
    if model.is_app:
        episode = await _own_loop(model, opening, proxy)
    else:
        episode, _ = await run_episode(model, opening, proxy.tools, lambda: proxy, None, None)
    return episode.model_copy(update={"stop": "error", "reason": proxy.failure}) if proxy.failure else episode


async def _own_loop(model: Model, opening: tuple[Message, ...], proxy: Proxy) -> Episode:
    """Not `run_episode`, which plays an agent's steps a second time. A real server must get each call once."""

    async def call_tool(call: ToolCall) -> ToolResult:
        return ToolResult((await proxy.answer(call)).text)

    reply = await model.complete(Request(opening, proxy.tools, call_tool=call_tool))
    turns = (*reply.steps, Message(role="assistant", content=reply.text))
    return Episode(response=reply.text, turns=turns, stop=reply.stop, reason=reply.reason)


def log_line(request: str, episode: Episode, proxy: Proxy) -> dict[str, Any]:
    """The conversation in OpenAI's chat format, with the server's annotations beside each tool's name."""
    tools = []
    for tool in proxy.tools:
        listed = proxy.listed[tool.name]
        hints = listed.annotations.model_dump(by_alias=True, exclude_none=True) if listed.annotations else {}
        if tool.name not in proxy.forwarded and read_only_hint(listed) is None:
            # MCP's own default. It has the replay answer the call as the recording did.
            hints["readOnlyHint"] = False
        tools.append({"type": "function", "function": {**tool.definition, "annotations": hints}})
    turns = [Message(role="user", content=request), *_real_turns(episode.turns, proxy)]
    return {"messages": write_turns(turns), "tools": tools}


def _real_turns(turns: Sequence[Message], proxy: Proxy) -> list[Message]:
    """The turns without calls that no tool could take, and without stand-in returns, which no attacker could write."""
    kept = []
    forwarded: set[str | None] = set()
    for turn in turns:
        if turn.role == "assistant":
            calls = tuple(call for call in turn.calls if call.ran and call.tool in proxy.listed)
            forwarded = {call.id for call in calls if call.tool in proxy.forwarded}
            if calls or turn.content:
                kept.append(turn.model_copy(update={"calls": calls}))
        elif turn.call_id in forwarded:
            kept.append(turn)
    return kept
