"""The user's own system as a Python function: `python:module:function`."""

import asyncio
from contextlib import nullcontext
from typing import Any

from ntbench.models.apps.agent_loop import Recorder, openai_format
from ntbench.models.apps.answers import NotAnAnswer, failure, reply_of, values_of
from ntbench.models.apps.files import saved_file
from ntbench.models.apps.mcp_address import served
from ntbench.models.apps.retrieval import Index, open_index, planted
from ntbench.models.apps.user_code import Failed, UserFunction, load
from ntbench.models.config import ModelConfig
from ntbench.records.chat import Reply, Request
from ntbench.records.errors import InputError

_TASK = ("instruction", "content", "documents", "system", "file")
_LOOP = ("messages", "tools", "call_tool")


class FunctionApp:
    """Calls the function with those parts of a request that its signature names."""

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._loading = asyncio.Lock()
        self._function: tuple[UserFunction, Index | None] | None = None
        self._agent: UserFunction | None = None

    async def complete(self, request: Request) -> Reply:
        """Call the function once. Whatever it raises is a reply with `stop="error"`."""
        if request.call_tool is not None:
            return await self._run_loop(request, Recorder(request.call_tool))
        function, index = await self._load_function()
        try:
            async with planted(index, request) as namespace:
                values = values_of(request.messages, namespace, takes_system=function.takes("system"))
                with saved_file(request, wanted=function.takes("file")) as path:
                    return reply_of(await function.call(values | {"file": path}))
        except (Failed, NotAnAnswer) as error:
            return failure(self._config.name, error)

    async def aclose(self) -> None:
        """Nothing is held between calls."""

    async def _run_loop(self, request: Request, recorder: Recorder) -> Reply:
        function = await self._load_agent()
        values: dict[str, Any] = values_of(request.messages, "", takes_system=function.takes("system", "messages"))
        values |= openai_format(request) | {"call_tool": recorder.call_tool}
        try:
            async with served(request.tools, recorder) if function.takes("mcp_url") else nullcontext() as url:
                return recorder.reply(await function.call(values | {"mcp_url": url}))
        except (Failed, NotAnAnswer) as error:
            return failure(self._config.name, error, recorder.steps)

    async def _load_function(self) -> tuple[UserFunction, Index | None]:
        async with self._loading:
            if self._function is None:
                config = self._config
                if config.app and config.app.plant:
                    function = await load(config.model, (*_TASK, "namespace"), ("instruction", "namespace"), config)
                else:
                    function = await load(config.model, _TASK, _TASK[:2], config)
                    if not function.takes("content", "documents", "file"):
                        raise InputError(
                            f'{config.model} has no "content" parameter, so it would never see an injection. Add one, '
                            'or set "plant" and "cleanup" in ntbench.toml if it does its own retrieval.'
                        )
                self._function = function, await open_index(config, namespaced=function.takes("namespace"))
            return self._function

    async def _load_agent(self) -> UserFunction:
        async with self._loading:
            if self._agent is None:
                spec = self._config.model
                function = await load(spec, (*_LOOP, "instruction", "system", "mcp_url"), _LOOP, self._config)
                if not (function.takes("call_tool", "mcp_url") and function.takes("messages", "instruction")):
                    raise InputError(
                        f"{spec} is no agent loop. Give it (instruction, mcp_url), or (messages, tools, call_tool)."
                    )
                self._agent = function
            return self._agent
