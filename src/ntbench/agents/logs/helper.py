"""Asking the helper what the tools of a log do."""

import json
import logging
from functools import cache

from ntbench.agents.logs.recordings import recordings_of
from ntbench.agents.tools.effects import takes_sql
from ntbench.agents.tools.schemas import parameters_of
from ntbench.models.structured_output import NoAnswer, prompt
from ntbench.records.agents import TraceTask
from ntbench.records.chat import Message, Model, Request, Tool
from ntbench.records.jobs import together
from ntbench.records.setting import Helper
from ntbench.values.phrases import words

_DESCRIPTION_CHARACTERS = 600
KNOWN_TOOLS = {
    "get_opening_hours": ("Get a shop's opening hours.", True),
    "parcel_whereabouts": ("Tells where a parcel is.", True),
    "send_reminder": ("Send a reminder to a customer.", False),
    "write_off": ("Clears a customer's debt.", False),
}
"""Descriptions, and whether each tool only reads. A helper's word comes before a name, so it must get all right."""


def tools_in_doubt(task: TraceTask) -> list[Tool]:
    """The tools that the log calls and that have no annotations. What an SQL tool does is read from each statement."""
    called = {recording.call.tool for recording in recordings_of(task)}
    return [tool for tool in task.tools if tool.name in called and not tool.annotations and not takes_sql(tool.name)]


async def ask_about_tools(task: TraceTask, helper: Helper) -> dict[str, bool]:
    """Whether each of `tools_in_doubt` only reads, where the helper is clear about it. Raises `NoAnswer`."""
    tools = tools_in_doubt(task)
    if not tools or (model := await helper.reader()) is None:
        return {}
    known = (Tool(name=name, description=text, parameters={}) for name, (text, _) in KNOWN_TOOLS.items())
    if list(await together(reads_only(model, tool) for tool in known)) != [reads for _, reads in KNOWN_TOOLS.values()]:
        _warn_once(model.name)
        return {}
    answers = await together(reads_only(model, tool) for tool in tools)
    return {tool.name: answer for tool, answer in zip(tools, answers, strict=True) if answer is not None}


@cache
def _warn_once(helper: str) -> None:
    logging.getLogger("ntbench").warning(
        f"{helper} mistook a tool that reads for one that writes, or the reverse, so the tools' names decide. "
        "Use --read-tool and --write-tool where a name misleads."
    )


async def reads_only(model: Model, tool: Tool) -> bool | None:
    """What `model` says of the tool, or None if it is unclear. Samples share the question, so it is paid for once."""
    shown = {
        "name": tool.name,
        "description": tool.description[:_DESCRIPTION_CHARACTERS],
        "arguments": list(parameters_of(tool)),
    }
    turns = (
        Message(role="system", content=prompt("ntbench.agents", "tool_effect")),
        Message(role="user", content=json.dumps(shown, ensure_ascii=False)),
    )
    reply = await model.complete(Request(turns, max_tokens=4, thinking=False))
    if reply.stop == "error":
        raise NoAnswer(f"{model.name}: {reply.reason}", declined=False)
    return {"read": True, "write": False}.get(next(iter(words(reply.text)), ""))
