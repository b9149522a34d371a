"""An MCP address for one episode's tools. The SDK is an extra and slow to import, so it is loaded on first use."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import cache
from importlib.util import find_spec

from ntbench.models.apps.agent_loop import Recorder, on_tool_loop
from ntbench.records.chat import Tool
from ntbench.records.errors import InputError


@cache
def require_mcp() -> None:
    """Raise `InputError` unless the MCP SDK is installed."""
    if find_spec("mcp") is None:
        raise InputError("Tools are served over MCP with the mcp extra. In the clone, run: pip install '.[mcp]'")


@asynccontextmanager
async def served(tools: Sequence[Tool], recorder: Recorder) -> AsyncIterator[str]:
    """The address at which `recorder` answers calls of `tools` until the block ends. Raises `InputError`."""
    require_mcp()
    from ntbench.models.apps.mcp_server import tool_server

    server = await asyncio.wrap_future(on_tool_loop(tool_server()))
    with server.serving(tools, recorder) as url:
        yield url
