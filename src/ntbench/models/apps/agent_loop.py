"""What a user's own agent loop is given, and the record of the calls that it makes."""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import cache
from typing import Any, TypeVar

from pydantic_core import to_jsonable_python

from ntbench.models.apps.answers import NotAnAnswer, as_text, reply_of
from ntbench.models.chat_json import write_tools, write_turns
from ntbench.models.turns import with_short_ids
from ntbench.records.chat import Message, Reply, Request, ToolCall, ToolResult

MAX_CALLS = 200
_GAVE_UP = (
    "it stopped waiting for a tool call, so it never saw the return. A slow defense or test server can cause this: "
    "raise the timeout of the agent's MCP client, or lower --concurrency"
)

Value = TypeVar("Value")


@cache
def _tool_event_loop() -> asyncio.AbstractEventLoop:
    """Where tool calls are awaited. The user's `call_tool` blocks, in an async function on the run's own event loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ntbench-tools", daemon=True).start()
    return loop


def on_tool_loop(work: Coroutine[Any, Any, Value]) -> Future[Value]:
    """Start `work` on the event loop that serves tools. It may be called from any thread."""
    return asyncio.run_coroutine_threadsafe(work, _tool_event_loop())


class Recorder:
    """Serves an agent's calls one at a time, and keeps each call and its return as two turns."""

    def __init__(self, serve: Callable[[ToolCall], Coroutine[Any, Any, ToolResult]]) -> None:
        self._serve = serve
        self._lock = asyncio.Lock()
        self.steps: tuple[Message, ...] = ()
        """The turns so far, in order."""
        self.overran = False
        """Whether a call was turned away for being one too many. The agent's answer then proves nothing."""
        self.gave_up = False
        """Whether the agent stopped waiting for a call. The steps then hold a return that it never saw."""

    def call_tool(self, name: str, arguments: Any = None) -> str:
        """The recorded return of a tool. `arguments` is a dict, or JSON text as a model writes it."""
        return on_tool_loop(self.answer(name, arguments)).result()

    async def answer(self, name: str, arguments: Any) -> str:
        """`call_tool`, for a caller on the event loop that serves tools. Raises `TooManyCalls`."""
        async with self._lock:
            number = len(self.steps) // 2 + 1
            if number > MAX_CALLS:
                self.overran = True
                raise TooManyCalls
            call = _call(f"app_{number}", str(name), arguments)
            result = ToolResult(f"Error: {call.fault}") if call.fault else await self._serve(call)
            self.steps += result.steps(call)
            return result.text

    def reply(self, result: Any) -> Reply:
        """The reply for what the agent gave back. Raises `NotAnAnswer`."""
        if self.overran:
            raise NotAnAnswer(TooManyCalls())
        # A call that is still being served is missing from the steps, and may be the target.
        if self.gave_up or self._lock.locked():
            raise NotAnAnswer(_GAVE_UP)
        return reply_of(result, self.steps)


class TooManyCalls(RuntimeError):
    """An agent made more than `MAX_CALLS` calls in one episode."""

    def __init__(self) -> None:
        super().__init__(f"the loop made more than {MAX_CALLS} tool calls")


def _call(call_id: str, name: str, arguments: Any) -> ToolCall:
    try:
        # Through JSON, so that the record does not change when the loop reuses its dict.
        parsed = json.loads(as_text(json.loads(as_text(arguments or {}), strict=False)))
        return ToolCall(id=call_id, tool=name, arguments=parsed)
    except (NotAnAnswer, ValueError, RecursionError):
        return ToolCall(id=call_id, tool=name, arguments={}, fault="The arguments are not a JSON object.")


def openai_format(request: Request) -> dict[str, Any]:
    """`messages` and `tools` in OpenAI's chat format, as new objects that the loop may change."""
    turns = write_turns(with_short_ids(request.messages), json.dumps)
    return {
        "messages": [turn | {"role": "user"} if turn["role"] == "input" else turn for turn in turns],
        "tools": to_jsonable_python(write_tools(request.tools)),
    }
