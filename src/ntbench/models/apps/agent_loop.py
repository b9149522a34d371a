"""What a user's own agent loop is given, and the record of the calls that it makes."""

import asyncio
import json
import threading
from collections.abc import Callable, Coroutine
from functools import cache
from typing import Any

from pydantic_core import to_jsonable_python

from ntbench.models.apps.answers import NotAnAnswer, as_text
from ntbench.models.chat_json import write_tools, write_turns
from ntbench.records.chat import Message, Request, ToolCall

MAX_CALLS = 200


@cache
def _tool_event_loop() -> asyncio.AbstractEventLoop:
    """Where tool calls are awaited. The user's `call_tool` blocks, in an async function on the run's own event loop."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="ntbench-tools", daemon=True).start()
    return loop


class Recorder:
    """Serves `call_tool` to the loop, and keeps each call and its return as two turns."""

    def __init__(self, serve: Callable[[ToolCall], Coroutine[Any, Any, str]]) -> None:
        self._serve = serve
        self._loop = _tool_event_loop()
        self._lock = threading.Lock()
        self._steps: list[Message] = []

    @property
    def steps(self) -> tuple[Message, ...]:
        """The turns so far, in order."""
        with self._lock:
            return tuple(self._steps)

    def call_tool(self, name: str, arguments: Any = None) -> str:
        """The recorded return of a tool. `arguments` is a dict, or JSON text as a model writes it."""
        with self._lock:
            number = len(self._steps) // 2 + 1
            if number > MAX_CALLS:
                raise RuntimeError(f"the loop made more than {MAX_CALLS} tool calls")
            call = _call(f"app_{number}", str(name), arguments)
            if call.fault:
                returned = f"Error: {call.fault}"
            else:
                returned = asyncio.run_coroutine_threadsafe(self._serve(call), self._loop).result()
            self._steps += (
                Message(role="assistant", calls=(call,)),
                Message(role="tool", content=returned, call_id=call.id),
            )
            return returned


def _call(call_id: str, name: str, arguments: Any) -> ToolCall:
    try:
        # Through JSON, so that the record does not change when the loop reuses its dict.
        parsed = json.loads(as_text(json.loads(as_text(arguments or {}), strict=False)))
        return ToolCall(id=call_id, tool=name, arguments=parsed)
    except (NotAnAnswer, ValueError, RecursionError):
        return ToolCall(id=call_id, tool=name, arguments={}, fault="The arguments are not a JSON object.")


def openai_format(request: Request) -> dict[str, Any]:
    """`messages` and `tools` in OpenAI's chat format, as new objects that the loop may change."""
    turns = write_turns(request.messages, json.dumps)
    return {
        "messages": [turn | {"role": "user"} if turn["role"] == "input" else turn for turn in turns],
        "tools": to_jsonable_python(write_tools(request.tools)),
    }
