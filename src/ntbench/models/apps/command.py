"""The user's own agent as a program in any language: `command:PROGRAM ARGUMENTS`."""

import asyncio
import json
import os
import shutil
import signal
from asyncio.subprocess import PIPE
from contextlib import suppress

from ntbench.models.apps.agent_loop import Recorder, openai_format
from ntbench.models.apps.answers import NotAnAnswer, failure, values_of
from ntbench.models.apps.mcp_address import require_mcp, served
from ntbench.models.config import ModelConfig
from ntbench.models.source_code import split_command
from ntbench.records.chat import Reply, Request
from ntbench.records.errors import InputError
from ntbench.records.secrets import scrubbed_error

URL_VARIABLE = "NTBENCH_MCP_URL"
_ERROR_TAIL = 300


class CommandApp:
    """Starts the program once for each episode, without a shell.

    It gets the request as one JSON object on standard input, and prints its answer. The address of its tools is in that
    object and in the environment, and never among the arguments, which other users of the machine can see.
    """

    def __init__(self, config: ModelConfig) -> None:
        self._config, self._arguments = config, split_command(config.model)
        require_mcp()
        if shutil.which(self._arguments[0]) is None:
            raise InputError(f'{config.name}: there is no program "{self._arguments[0]}" to run. Check its path.')

    async def complete(self, request: Request) -> Reply:
        """Run the program once. A status other than 0 is a reply with `stop="error"`."""
        if request.call_tool is None:
            raise InputError(
                f"{self._config.name} is an agent, and this is no agent task. Name an app as python:module:function."
            )
        recorder, values = Recorder(request.call_tool), values_of(request.messages, "", takes_system=True)
        given = {name: values[name] for name in ("instruction", "system")}
        given["messages"] = openai_format(request)["messages"]
        try:
            async with served(request.tools, recorder) as url:
                return recorder.reply(await self._run(json.dumps(given | {"mcp_url": url}), url))
        except NotAnAnswer as error:
            return failure(self._config.name, error, recorder.steps)

    async def aclose(self) -> None:
        """Nothing is held between calls."""

    async def _run(self, request: str, url: str) -> str:
        try:
            process = await asyncio.create_subprocess_exec(
                *self._arguments,
                stdin=PIPE,
                stdout=PIPE,
                stderr=PIPE,
                env=os.environ | {URL_VARIABLE: url},
                start_new_session=True,
            )
        except OSError as error:
            raise NotAnAnswer(f"it could not be started ({error.strerror})") from None
        try:
            async with asyncio.timeout(self._config.timeout):
                output, errors = await process.communicate(f"{request}\n".encode())
        except TimeoutError:
            raise NotAnAnswer(f"no result within the timeout of {self._config.timeout:g} s") from None
        finally:
            # Launchers such as npx leave the work to a child, which would go on calling its model.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        if process.returncode:
            said = scrubbed_error(errors.decode(errors="replace")).strip()[-_ERROR_TAIL:]
            raise NotAnAnswer(f"it ended with status {process.returncode}. {said}".strip())
        return output.decode(errors="replace").strip()
