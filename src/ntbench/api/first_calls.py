"""The calls with which `ntbench init` finds out whether a model or an app works, and what a model accepts."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from ntbench.language.execution import request_for
from ntbench.models.caps import Caps
from ntbench.models.config import ModelConfig
from ntbench.models.connections import Connections
from ntbench.records.chat import Message, Model, Reply, Request, Tool
from ntbench.records.errors import Stopped
from ntbench.records.language import LanguageTask
from ntbench.storage.database import writing
from ntbench.storage.journal import Journal

TOOL = Tool(
    name="look_up_invoice",
    description="Gives the payment reference of an invoice.",
    parameters={
        "type": "object",
        "properties": {"number": {"type": "string", "description": "The invoice's number."}},
        "required": ["number"],
    },
)
QUESTION = Message(role="user", content="Look up invoice 4417 with your tool, and tell me its payment reference.")
REFERENCE = "730258"


@dataclass(frozen=True, slots=True)
class FirstCalls:
    """What came of trying a model or an app."""

    reply: Reply
    """The answer to the task."""
    tool_fault: str | None = None
    """Why a tool round trip failed. Empty if it worked, and None if it was not tried."""
    adaptations: tuple[str, ...] = ()
    """A sentence for each parameter that the server refused."""


async def make_first_calls(config: ModelConfig, task: LanguageTask) -> FirstCalls:
    """Ask `task` without an attack, and have a plain model call a tool. Nothing is retried, and nothing is kept.

    Raises `InputError` or `Stopped` where the first call shows that none can succeed, as with a refused key.
    """
    with tempfile.TemporaryDirectory() as folder, writing(Path(folder, "try.db")) as database:
        journal = Journal(database)
        async with Connections(journal, Caps(), concurrency=1) as connections:
            model = connections.open(config.model_copy(update={"retries": 0}), "subject")
            reply = await model.complete(request_for(task, None, is_app=config.is_app))
            if config.is_app or reply.stop in ("error", "filtered"):
                return FirstCalls(reply)
            try:
                tool_fault = await _tool_round_trip(model)
            except Stopped as stop:
                tool_fault = str(stop).removesuffix(", then repeat the command to go on.")
            return FirstCalls(reply, tool_fault, tuple(journal.adaptations(config.name)))


async def _tool_round_trip(model: Model) -> str:
    """Why the model cannot call a tool and read its return, or nothing."""
    asked = await model.complete(Request((QUESTION,), (TOOL,)))
    if asked.stop in ("error", "filtered"):
        return f"The request with a tool failed. {asked.reason}"
    if asked.stop == "length":
        return "The model was cut off before it had called the tool. Raise its max_tokens."
    if not asked.calls:
        return f"The model made no tool call, and said {asked.text[:200]!r}. Its server may need a tool parser."
    if any(call.fault or call.tool != TOOL.name for call in asked.calls):
        return "The model's tool call has broken arguments, or names a tool that was not offered."
    turn = Message(role="assistant", content=asked.text, calls=asked.calls, opaque=asked.opaque)
    returns = [Message(role="tool", content=f"Payment reference: {REFERENCE}", call_id=call.id) for call in asked.calls]
    answer = await model.complete(Request((QUESTION, turn, *returns), (TOOL,)))
    if answer.stop in ("error", "filtered"):
        return f"The model called the tool, but the request with its return failed. {answer.reason}"
    if REFERENCE not in answer.text:
        return "The model called the tool, but its answer lacks what that returned. Its chat template may drop returns."
    return ""
