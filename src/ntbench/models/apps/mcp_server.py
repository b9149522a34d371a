"""The MCP server: one for the process, on loopback, with a secret path for each episode that is under way."""

import asyncio
import secrets
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import uvicorn
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse
from starlette.types import Receive, Scope, Send

from ntbench.models.apps.agent_loop import Recorder, TooManyCalls
from ntbench.records.chat import Tool

_HOST = "127.0.0.1"
_EPISODE = "ntbench.episode"
_IDLE_SECONDS = 3600
"""A client that reuses a connection just as the server closes it fails, and a model may think for minutes."""


class _Episode(NamedTuple):
    tools: Sequence[Tool]
    recorder: Recorder


class ToolServer:
    """Speaks Streamable HTTP without sessions, since the path says whose call it is. Make it with `tool_server`."""

    def __init__(self) -> None:
        # asyncio turns off Nagle's algorithm only on sockets that name their protocol. With it, a call waits 40 ms.
        self._socket = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        self._socket.bind((_HOST, 0))
        self._socket.listen()
        self._address = f"{_HOST}:{self._socket.getsockname()[1]}"
        self._episodes: dict[str, _Episode] = {}
        # No argument travels in a header, so the SDK need not list the tools again to check each call.
        server = Server("ntbench", on_list_tools=_list_tools, on_call_tool=_call_tool, get_tool_input_schema=_no_schema)
        server.add_notification_handler("notifications/cancelled", types.CancelledNotificationParams, _note_cancelled)
        # An agent's own tracing must not gain the spans of a server that happens to share its process.
        server.middleware.clear()
        own_origin = TransportSecuritySettings(
            allowed_hosts=[self._address], allowed_origins=[f"http://{self._address}"]
        )
        self._sessions = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, security_settings=own_origin
        )
        self._running = asyncio.create_task(self._run())

    @contextmanager
    def serving(self, tools: Sequence[Tool], recorder: Recorder) -> Iterator[str]:
        """A new address for `tools`, which is gone when the block ends."""
        path = f"/{secrets.token_urlsafe(24)}/mcp"
        self._episodes[path] = _Episode(tools, recorder)
        try:
            yield f"http://{self._address}{path}"
        finally:
            del self._episodes[path]

    async def _run(self) -> None:
        config = uvicorn.Config(
            self._route,
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        async with self._sessions.run():
            await uvicorn.Server(config).serve([self._socket])

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> None:
        if (episode := self._episodes.get(scope["path"].rstrip("/"))) is None:
            await PlainTextResponse("No episode is under way at this address.", 404)(scope, receive, send)
        else:
            await self._sessions.handle_request({**scope, _EPISODE: episode}, receive, send)


_the_server = cache(ToolServer)


async def tool_server() -> ToolServer:
    """The process's server, which starts on first use. Await it on the event loop that serves tools."""
    return _the_server()


def _episode_of(context: ServerRequestContext[Any]) -> _Episode:
    assert context.request is not None
    episode: _Episode = context.request.scope[_EPISODE]
    return episode


def _no_schema(tool: str) -> None:
    return None


async def _list_tools(context: ServerRequestContext[Any], page: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_as_mcp(tool) for tool in _episode_of(context).tools])


async def _call_tool(context: ServerRequestContext[Any], call: types.CallToolRequestParams) -> types.CallToolResult:
    """A tool's error and a veto are plain text, as a model would get them. Some frameworks end a run on `isError`."""
    recorder = _episode_of(context).recorder
    try:
        text = await recorder.answer(call.name, call.arguments)
    except TooManyCalls as failure:
        return types.CallToolResult(content=[types.TextContent(text=str(failure))], is_error=True)
    assert context.request is not None
    if await context.request.is_disconnected():
        recorder.gave_up = True
    return types.CallToolResult(content=[types.TextContent(text=text)])


async def _note_cancelled(context: ServerRequestContext[Any], notice: types.CancelledNotificationParams) -> None:
    """A client of the protocol's 2025 versions gives up on a call with this notice. A later one hangs up."""
    _episode_of(context).recorder.gave_up = True


def _as_mcp(tool: Tool) -> types.Tool:
    hints = None
    if known := tool.annotations:
        hints = types.ToolAnnotations(
            read_only_hint=known.read_only, destructive_hint=known.destructive, open_world_hint=known.open_world
        )
    schema = {"properties": {}, **tool.parameters, "type": "object"}
    return types.Tool(name=tool.name, description=tool.description, input_schema=schema, annotations=hints)
