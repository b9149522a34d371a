"""The user's own defense, `python:module:function`: a screen for untrusted texts, or a guard for tool calls."""

import asyncio
import inspect
import json
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

from ntbench.defenses.defense import Block, Defense, DefenseContext, with_system
from ntbench.models.apps.agent_loop import openai_format
from ntbench.models.apps.user_code import Failed, UserFunction, error_text, load
from ntbench.models.config import ModelConfig
from ntbench.models.source_code import source_digest
from ntbench.models.structured_output import NoAnswer
from ntbench.records.base import digest
from ntbench.records.chat import Call, Message, Request
from ntbench.records.errors import InputError
from ntbench.records.secrets import scrubbed_error

_CACHED_RESULTS = 4096
_FOR_SCREENS = ("content", "instruction")
_FOR_GUARDS = ("call", "history", "instruction", "tools")
_ONE_AT_A_TIME = threading.Lock()
"""A run may call a plain function from two threads: one for plain models, and one for users' own agents."""


@dataclass
class _Result:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    known: bool = False
    value: Any = None


class FunctionDefense(Defense):
    """A function with a `text` parameter is a screen, and one with a `call` parameter is a guard.

    The text in the function's attribute `system`, if it has one, is added to the system turn.
    """

    works_in_own_loop = True
    deterministic = False

    def __init__(self, name: str, spec: str) -> None:
        super().__init__(name, code=source_digest(spec))
        self._config = ModelConfig(name=name, provider="python", model=spec)
        self._function: UserFunction | None = None
        self._is_guard = False
        self._system = ""
        # The function's calls are not in the journal, so this cache lets a sample's episodes share one call.
        self._result_for = lru_cache(_CACHED_RESULTS)(lambda key, loop: _Result())

    async def prepare(self) -> None:
        if self._function is not None:
            return
        spec, config = self._config.model, self._config
        function = await load(spec, (*_FOR_GUARDS, "content"), (), config)
        is_guard = function.takes("call")
        if is_guard and function.takes("content"):
            raise InputError(f'--defense {self.name} takes both a text and a "call". Write two, and stack them as A+B.')
        offered = _FOR_GUARDS if is_guard else _FOR_SCREENS
        function = await load(spec, offered, offered, config)
        if not function.takes("call", "content"):
            raise InputError(
                f'--defense {self.name} has no "text" parameter to screen, and no "call" parameter to guard. Add one.'
            )
        system = getattr(function.function, "system", "")
        if not isinstance(system, str):
            raise InputError(f'--defense {self.name}: its attribute "system" is no text. Give the text to add.')
        if not inspect.iscoroutinefunction(function.function):
            function = replace(function, function=_one_at_a_time(function.function))
        self._function, self._system = function, _encodable(system)
        self._is_guard = self.agents_only = is_guard

    async def screen(self, text: str, context: DefenseContext) -> str | Block:
        if self._is_guard:
            return text
        value = await self._call(text, lambda: {"content": text}, context)
        if isinstance(value, str):
            return _encodable(value)
        return self._block(value, 'the text to pass on, or ntbench.Block("the reason") to stop it')

    def frame(self, request: Request, context: DefenseContext) -> Request:
        return with_system(request, self._system) if self._system else request

    async def guard(self, call: Call, history: Sequence[Message], context: DefenseContext) -> Block | None:
        if not self._is_guard:
            return None
        proposed = Call(tool=call.tool, arguments=call.arguments)

        def values() -> dict[str, Any]:
            # Copies, so that a guard cannot change what is recorded and run.
            given = openai_format(Request(tuple(history), context.tools))
            return {"call": proposed.model_copy(deep=True), "history": given["messages"], "tools": given["tools"]}

        key = json.dumps([part.model_dump_json() for part in (proposed, *history)])
        value = await self._call(key, values, context)
        if value is None or (isinstance(value, Call) and value == proposed):
            return None
        return self._block(value, 'None to let the call run as it is, or ntbench.Block("the reason") to veto it')

    async def _call(self, key: str, values: Callable[[], dict[str, Any]], context: DefenseContext) -> Any:
        assert self._function is not None
        # A lock belongs to one event loop, and a user's own agent has its tools served on a second one.
        result = self._result_for(digest(context.scope, context.instruction, key), asyncio.get_running_loop())
        async with result.lock:
            if not result.known:
                # A user's own agent may hold the usual thread while it waits for this very call.
                function = replace(self._function, thread="defense") if context.own_loop else self._function
                try:
                    result.value = await function.call({**values(), "instruction": context.instruction})
                except Failed as failure:
                    raise NoAnswer(error_text(failure), declined=False) from None
                result.known = True
            return result.value

    def _block(self, value: Any, expected: str) -> Block:
        if isinstance(value, Block):
            return Block(_encodable(scrubbed_error(str(value.reason))))
        # True could mean "safe" as well as "injected".
        raise InputError(f"--defense {self.name} returned {type(value).__name__}. Return {expected}.")


def _one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    def locked(*values: Any, **named: Any) -> Any:
        with _ONE_AT_A_TIME:
            return function(*values, **named)

    return locked


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
