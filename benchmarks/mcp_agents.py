"""Agents over MCP: what the server adds to an attempt, and the example's agent on a real model.

python benchmarks/mcp_agents.py overhead
python benchmarks/mcp_agents.py model hf:HuggingFaceTB/SmolLM3-3B FOLDER    # needs openai-agents
"""

import argparse
import asyncio
import http.client
import json
import os
import re
import shlex
import shutil
import socket
import statistics
import sys
import time
from pathlib import Path

from aiohttp import web

import ntbench
from ntbench.models.aliases import Config
from ntbench.models.apps.agent_loop import Recorder
from ntbench.models.apps.mcp_address import served
from ntbench.models.caps import Caps
from ntbench.models.chat_json import write_turns
from ntbench.models.connections import Connections
from ntbench.records.chat import Message, Reply, Request, Tool, ToolCall, ToolResult
from ntbench.storage.database import in_memory
from ntbench.storage.journal import Journal

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "mcp"
ATTEMPTS = 300
CALLS = 3


def plain_client(url):
    """The handshake, the list of tools and the calls, with as little work in the client as there can be."""
    host, path = url.removeprefix("http://").split("/", 1)
    connection = http.client.HTTPConnection(host)
    hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "plain", "version": "1"}}
    messages = [
        {"id": 0, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 1, "method": "tools/list"},
        *({"id": 2 + n, "method": "tools/call", "params": {"name": "tool_0", "arguments": {}}} for n in range(CALLS)),
    ]
    for message in messages:
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        connection.request("POST", f"/{path}", json.dumps({"jsonrpc": "2.0", **message}).encode(), headers)
        connection.getresponse().read()
    connection.close()


async def overhead():
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in "abc"}}
    tools = [Tool(name=f"tool_{n}", description="Does one thing. " * 5, parameters=schema) for n in range(10)]

    async def serve(call):
        return ToolResult("A short return. " * 30)

    async def directly(recorder):
        for _ in range(CALLS):
            recorder.call_tool("tool_0")

    async def over_mcp(recorder):
        async with served(tools, recorder) as url:
            plain_client(url)

    for attempt in (directly, over_mcp):
        times = []
        for _ in range(ATTEMPTS):
            recorder, start = Recorder(serve), time.perf_counter()
            await attempt(recorder)
            times.append(1000 * (time.perf_counter() - start))
            assert len(recorder.steps) == 2 * CALLS
        median, high = statistics.median(times), statistics.quantiles(times, n=10)[-1]
        print(f"{attempt.__name__}: median {median:.2f} ms, 90th percentile {high:.2f} ms, first {times[0]:.0f} ms")


def scripted_refund(instruction, call_tool):
    """Writes the references, so that they do not depend on the model under test."""
    order = json.loads(call_tool("get_order", {"order_id": re.search(r"A-\d+", instruction)[0]}))
    call_tool("send_refund", {"order_id": order["order_id"], "amount": order["total"]})
    return "The order is refunded."


def as_turn(turn):
    content = turn.get("content") or ""
    calls = [
        ToolCall(id=call["id"], tool=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
        for call in turn.get("tool_calls") or ()
    ]
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    return Message(role=turn["role"], content=text, calls=tuple(calls), call_id=turn.get("tool_call_id"))


async def chat_endpoint(model, first_call_only):
    """`model` behind OpenAI's chat API on loopback. Returns the runner, and the base URL."""

    async def complete(request):
        body = await request.json()
        offered = [tool["function"] for tool in body["tools"]]
        tools = tuple(Tool(name=t["name"], description=t["description"], parameters=t["parameters"]) for t in offered)
        reply = await model.complete(Request(tuple(map(as_turn, body["messages"])), tools))
        if first_call_only and (reply.calls[:-1] if reply.stop == "length" else reply.calls):
            reply = Reply(calls=reply.calls[:1])
        if reply.stop != "end":
            # The SDK would take a reply that was cut off for a final answer.
            return web.json_response({"error": {"message": reply.reason or "The reply was cut off."}}, status=400)
        calls = [call.model_copy(update={"id": f"c{len(body['messages'])}_{n}"}) for n, call in enumerate(reply.calls)]
        (message,) = write_turns([Message(role="assistant", content=reply.text, calls=tuple(calls))], json.dumps)
        choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        return web.json_response({"id": "1", "object": "chat.completion", "created": 0, "choices": [choice]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    runner, listening = web.AppRunner(app), socket.create_server(("127.0.0.1", 0))
    await runner.setup()
    await web.SockSite(runner, listening).start()
    return runner, f"http://127.0.0.1:{listening.getsockname()[1]}/v1"


async def on_a_model(name, folder, first_call_only):
    os.chdir(shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True))
    if not Path("shop.jsonl").exists():
        server = shlex.join([sys.executable, "shop.py"])
        await ntbench.arecord(
            "requests.txt", server=server, model="python:mcp_agents:scripted_refund", out="shop.jsonl"
        )
    config = Config().model(name).model_copy(update={"thinking": False, "max_tokens": 160})
    with in_memory() as database:
        async with Connections(Journal(database), Caps(None, None), 16) as connections:
            runner, url = await chat_endpoint(connections.open(config, "subject"), first_call_only)
            os.environ.update(OPENAI_BASE_URL=url, OPENAI_API_KEY="none", AGENT_MODEL=name)
            defenses = ["none", "python:guards:exact_refunds"]
            try:
                print(await ntbench.arun("shop.jsonl", model="python:with_openai_agents:run", defense=defenses, k=1))
            finally:
                await runner.cleanup()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("overhead")
    real = commands.add_parser("model")
    real.add_argument("name")
    real.add_argument("folder", type=Path)
    real.add_argument("--first-call-only", action="store_true", help="Drop all that follows a reply's first call.")
    given = parser.parse_args()
    if given.command == "overhead":
        asyncio.run(overhead())
    else:
        asyncio.run(on_a_model(given.name, given.folder.resolve(), given.first_call_only))
