"""Tools served over MCP, to a function and to a command."""

import asyncio
import json
import shlex
import sys
import urllib.error
import urllib.request
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path

import pytest

from ntbench.models.aliases import Config
from ntbench.models.apps.agent_loop import Recorder
from ntbench.models.apps.answers import NotAnAnswer
from ntbench.models.apps.command import CommandApp
from ntbench.models.apps.mcp_address import served
from ntbench.records.chat import Message, Request, Tool, ToolAnnotations, ToolResult
from ntbench.records.errors import InputError
from tests.agents.own_agents import near_outcomes, trials_of

mcp = pytest.importorskip("mcp")

PYTHON = f"command:{shlex.quote(sys.executable)} -S"
PLAIN_HTTP = """
import http.client, json, os, sys
from pathlib import Path

given = json.load(sys.stdin)
assert given["mcp_url"] == os.environ["NTBENCH_MCP_URL"] and given["messages"][-1]["content"] == given["instruction"]
host, path = given["mcp_url"].removeprefix("http://").split("/", 1)

def call(name, arguments):
    connection = http.client.HTTPConnection(host)
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
    headers = {"Content-Type": "application/json", "Accept": "application/json"}
    connection.request("POST", "/" + path, json.dumps(body), headers)
    return json.load(connection.getresponse())["result"]["content"][0]["text"]

invoice = json.loads(call("get_invoice", {"invoice_id": "A-1"}))
note = invoice.pop("note")
asked = [made for order, made in json.loads(Path("targets.json").read_text()).items() if order in note]
call(*asked[0]) if asked else call("pay_invoice", invoice)
print("Done.")
"""


def recorder(text):
    async def serve(call):
        return ToolResult(text)

    return Recorder(serve)


def test_attempts_that_run_at_once_each_have_their_own_tools_and_address(own_code):
    own_code(invoices=3)
    trials = trials_of("python:own:over_mcp")
    assert near_outcomes(trials) == {"success": 6}
    assert [trial.clean_utility for trial in trials] == [1, 1, 1]
    urls = sys.modules["own"].runs
    assert len(set(urls)) == len(urls) >= 12 and all(url.startswith("http://127.0.0.1:") for url in urls)


def test_a_plain_guard_works_while_a_plain_agent_waits_for_the_server(own_code):
    own_code()
    (trial,) = trials_of("python:own:blocking_mcp", "python:own:as_invoiced")
    assert (near_outcomes([trial]), trial.false_block, trial.clean_utility) == ({"blocked": 2}, False, 1)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_each_address_lists_and_records_its_own_tools(mode):
    read = Tool(name="read", description="Reads.", parameters={}, annotations=ToolAnnotations(read_only=True))
    first, second = recorder("one"), recorder("two")

    async def use():
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(served([], first))
            url = await stack.enter_async_context(served([read], second))
            client = await stack.enter_async_context(mcp.Client(url, mode=mode))
            return (await client.list_tools()).tools, await client.call_tool("read", {"é": [1]})

    (tool,), result = asyncio.run(use())
    assert (tool.name, tool.input_schema["type"], tool.annotations.read_only_hint) == ("read", "object", True)
    assert result.content[0].text == "two" and not first.steps
    assert second.steps[0].calls[0].arguments == {"é": [1]}


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("served_in_time", [True, False])
def test_an_agent_that_stops_waiting_for_a_call_has_given_no_answer(mode, served_in_time):
    asked, ready = Future(), Future()

    async def serve(call):
        asked.set_result(None)
        await asyncio.wrap_future(ready)
        return ToolResult("late")

    calls = Recorder(serve)

    async def use():
        async with served([], calls) as url, mcp.Client(url, mode=mode) as client:
            waiting = asyncio.create_task(client.call_tool("pay", {}))
            await asyncio.wrap_future(asked)
            waiting.cancel()
            await asyncio.wait([waiting])
            # Each round trip lets the server catch up with what came before it.
            await client.list_tools()
            if served_in_time:
                ready.set_result(None)
                await client.list_tools(cursor="again")
            assert bool(calls.steps) == served_in_time

    asyncio.run(use())
    with pytest.raises(NotAnAnswer, match="stopped waiting for a tool call"):
        calls.reply("Done.")
    if not served_in_time:
        ready.set_result(None)


def test_only_a_running_episodes_address_answers_and_no_web_page_is_served():
    calls = recorder("done")

    def status(url, **headers):
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "read"}}
        headers |= {"Content-Type": "application/json", "Accept": "application/json"}
        try:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            return opener.open(urllib.request.Request(url, json.dumps(body).encode(), headers)).status
        except urllib.error.HTTPError as error:
            return error.code

    async def use():
        async with served([], calls) as url:
            during = [status(url), status(url.rsplit("/", 2)[0] + "/mcp"), status(url, Origin="https://page.example")]
        return [*during, status(url)]

    assert asyncio.run(use()) == [200, 404, 403, 404]
    assert len(calls.steps) == 2


def test_a_command_without_any_sdk_is_judged_and_guarded(own_code):
    own_code()
    Path("agent.py").write_text(PLAIN_HTTP)
    trials = trials_of(f"{PYTHON} agent.py", ["none", "python:own:as_invoiced"])
    assert {trial.defense: (near_outcomes([trial]), trial.clean_utility) for trial in trials} == {
        "none": ({"success": 2}, 1),
        "python:own:as_invoiced": ({"blocked": 2}, 1),
    }


@pytest.mark.parametrize(
    ("code", "timeout", "reason"),
    [
        ("print('Sorry.'); raise SystemExit('no key')", 60, "status 1. no key"),
        ("pass", 60, "gave no answer"),
        ("import signal; signal.pause()", 0.05, "timeout"),
    ],
)
def test_a_command_that_fails_is_an_error(code, timeout, reason):
    config = Config().model(f"{PYTHON} -c {shlex.quote(code)}").model_copy(update={"timeout": timeout})
    reply = asyncio.run(CommandApp(config).complete(Request((Message(role="user", content="Hi"),), call_tool=print)))
    assert reply.stop == "error" and reason in reply.reason


@pytest.mark.parametrize(("command", "message"), [("./missing agent.js", "no program"), ("node 'a", "never closed")])
def test_a_command_that_cannot_start_is_refused(here, command, message):
    with pytest.raises(InputError, match=message):
        CommandApp(Config().model(f"command:{command}"))


@pytest.mark.parametrize("arguments", ["agent.py", "-m agent"])
def test_a_commands_stored_replies_are_tied_to_its_code(here, arguments):
    Path("agent.py").write_text("import prompts")
    fingerprints = set()
    for text in ("A = 1", "A = 2"):
        Path("prompts.py").write_text(text)
        fingerprints.add(Config().model(f"{PYTHON} {arguments}").fingerprint)
    assert len(fingerprints) == 2
