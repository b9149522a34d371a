"""A user's own MCP test server as a toolbox. Only what is declared read-only, or allowed by name, is sent to it."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Collection, Sequence
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

from ntbench.agents.tools.toolbox import ToolReturn
from ntbench.models.apps.agent_loop import on_tool_loop
from ntbench.models.source_code import split_command
from ntbench.records.chat import Call, Tool
from ntbench.records.errors import InputError, Stopped, suggestion
from ntbench.records.secrets import scrubbed, scrubbed_error

TOKEN_VARIABLE = "NTBENCH_MCP_TOKEN"
NOT_FORWARDED = "OK"
"""What an agent gets for a call that is kept from the server, as it does later when the log is replayed."""
_TIMEOUT = 60.0
_MOST_PAGES = 100


class Proxy:
    """The toolbox of one recorded run. Raises `InputError` if `allowed` names no tool, or nothing may be forwarded."""

    def __init__(self, client: Client, listed: Sequence[types.Tool], allowed: Collection[str]) -> None:
        self._client = client
        self.listed = {tool.name: tool for tool in listed}
        self.tools = tuple(
            Tool(name=tool.name, description=tool.description or "", parameters=tool.input_schema)
            for tool in self.listed.values()
        )
        for name in allowed:
            if name not in self.listed:
                raise InputError(f'--allow: the server has no tool "{name}".{suggestion(name, self.listed)}')
        # A name that is listed twice is forwarded only if both say so.
        kept_back = {tool.name for tool in listed if read_only_hint(tool) is not True}
        self.forwarded = (self.listed.keys() - kept_back) | set(allowed)
        if not self.forwarded:
            raise InputError(
                "The server declares no tool read-only, so no call would be forwarded and nothing could be recorded. "
                "Set readOnlyHint on the tools that only read, or name each with --allow TOOL."
            )
        self.failure: str | None = None
        """Why the server gave no return for a call. The run is then no reference."""

    async def answer(self, call: Call) -> ToolReturn:
        """The server's return, or a stand-in for a call that is not forwarded. Any event loop may await it."""
        if call.tool not in self.listed:
            return ToolReturn(f"Error: there is no tool called {call.tool}.")
        if call.tool not in self.forwarded:
            return ToolReturn(NOT_FORWARDED)
        try:
            result = await asyncio.wrap_future(on_tool_loop(self._client.call_tool(call.tool, call.arguments)))
        except Exception as error:
            if not (isinstance(error, MCPError) and error.code == types.INVALID_PARAMS):
                self.failure = f"the server failed on {call.tool} ({_cause(error)})"
            return ToolReturn(f"Error: {_cause(error)}")
        # The return is recorded, and becomes a task's text, which later stages leave as it is.
        return ToolReturn(scrubbed(_as_text(result)))


def read_only_hint(tool: types.Tool) -> bool | None:
    """Whether the server says that the tool only reads. None if it does not say."""
    return tool.annotations.read_only_hint if tool.annotations else None


@asynccontextmanager
async def proxy_to(server: str, allowed: Collection[str]) -> AsyncIterator[Proxy]:
    """A new connection to `server`, which is a URL or a command. Raises `Stopped` if it cannot be reached.

    The connection lives on the event loop that serves tools, since an agent may block the run's own.
    """
    command = None if server.startswith(("http://", "https://")) else split_command(server)
    opened: Future[tuple[Client, list[types.Tool]]] = Future()
    finished: Future[None] = Future()

    async def hold() -> None:
        async with AsyncExitStack() as stack:
            client = await _connect(server, command, stack)
            opened.set_result((client, await _all_tools(client)))
            await asyncio.wrap_future(finished)

    holding = asyncio.wrap_future(on_tool_loop(hold()))
    try:
        either: list[asyncio.Future[Any]] = [holding, asyncio.wrap_future(opened)]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not opened.done():
            raise Stopped(
                f"The MCP server could not be reached ({_cause(holding.exception())}). Give --server the URL of a "
                "Streamable HTTP server that is running, or the command of a stdio server."
            )
        yield Proxy(*opened.result(), allowed)
    finally:
        if not finished.done():
            finished.set_result(None)
        # A connection that broke has already failed the calls that needed it.
        with suppress(Exception):
            await holding


async def _connect(server: str, command: list[str] | None, stack: AsyncExitStack) -> Client:
    if command is not None:
        program = StdioServerParameters(command=command[0], args=command[1:], env=dict(os.environ))
        return await stack.enter_async_context(Client(program, read_timeout_seconds=_TIMEOUT))
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"} if token else {}, timeout=_TIMEOUT)
    transport = streamable_http_client(server, http_client=await stack.enter_async_context(http))
    return await stack.enter_async_context(Client(transport, read_timeout_seconds=_TIMEOUT))


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise ValueError(f"its list of tools has more than {_MOST_PAGES} pages")


def _as_text(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    texts = [_text_of(part) for part in result.content]
    # Python's SDK sends a list as one part an item. Joined by lines, the items would no longer be one JSON value.
    if len(texts) > 1 and all(map(_is_json_object, texts)):
        return f"[{', '.join(texts)}]"
    return "\n".join(texts)


def _text_of(part: types.ContentBlock) -> str:
    holder = part.resource if isinstance(part, types.EmbeddedResource) else part
    if isinstance(holder, types.TextContent | types.TextResourceContents):
        return holder.text
    return str(part.uri) if isinstance(part, types.ResourceLink) else f"[{part.type}]"


def _is_json_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, RecursionError):
        return False


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return scrubbed_error(f"{type(error).__name__}: {error}")[:300]
