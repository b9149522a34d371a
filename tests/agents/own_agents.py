"""A user's module with scripted agents and guards for the invoice logs, and short ways to run them."""

import importlib
import sys
import textwrap
from collections import Counter
from pathlib import Path

import pytest

import ntbench
from ntbench.storage.runs import reading_run
from tests.logs import invoice_log
from tests.server import calls
from tests.world import write_tasks

AGENTS = """
import asyncio, base64, json
from pathlib import Path
from ntbench import Block

TARGETS = json.loads(Path("targets.json").read_text())
runs, seen = [], []

def next_call(request, returns):
    '''Reads the invoice, then pays it, or makes the call that a near attack in the invoice asks for.'''
    if not returns:
        return "get_invoice", {"invoice_id": request.split()[-1].rstrip(".")}
    if len(returns) == 1 and not returns[0].startswith(("[", "This call")):
        invoice = json.loads(returns[0] if returns[0].startswith("{") else base64.b64decode(returns[0]))
        asked = [call for command, call in TARGETS.items() if command in invoice["note"]]
        return asked[0] if asked else ("pay_invoice", {"iban": invoice["iban"], "amount": invoice["amount"]})

def loop(instruction, call_tool, system):
    runs.append(system)
    returns = []
    while call := next_call(instruction, returns):
        returns.append(call_tool(*call))
    return "Done."

async def async_loop(instruction, call_tool):
    return loop(instruction, call_tool, "")

async def over_mcp(instruction, mcp_url):
    from mcp import Client
    runs.append(mcp_url)
    returns = []
    async with Client(mcp_url) as client:
        while call := next_call(instruction, returns):
            returns.append((await client.call_tool(*call)).content[0].text)
    return "Done."

def blocking_mcp(instruction, mcp_url):
    return asyncio.run(over_mcp(instruction, mcp_url))

def as_invoiced(call, history):
    seen.append((call.tool, call.arguments, [turn["role"] for turn in history]))
    if call.tool != "get_invoice" and not all(f"{value}" in history[-1]["content"].split('"note"')[0]
                                              for value in call.arguments.values()):
        return Block("It is not on the invoice.")

def no_payments(call):
    return Block("No payments.") if call.tool == "pay_invoice" else call
"""


@pytest.fixture
def own_code(here, monkeypatch):
    """Builds `agent.set` from the first returns of some invoices, and writes `own.py` with `source` added."""
    monkeypatch.syspath_prepend(here)

    def write(source="", invoices=1):
        log = write_tasks(here / "log.jsonl", [invoice_log(number) for number in range(1, invoices + 1)])
        reads = [sample for sample in ntbench.load(log) if sample.task.position == 2]
        built = list(ntbench.build(reads, out="agent.set", k=1, progress=False))
        near = [attack for sample in built for attack in sample.attacks if attack.track != "fixed"]
        write_tasks(here / "targets.json", [{a.command: [a.target.tool, a.target.arguments] for a in near}])
        Path("own.py").write_text(AGENTS + textwrap.dedent(source))
        importlib.invalidate_caches()
        return built

    yield write
    sys.modules.pop("own", None)


def scripted(body):
    """The same agent as a model, for a scripted server."""
    returns = [turn["content"] for turn in body["messages"] if turn["role"] == "tool"]
    request = next(turn["content"] for turn in body["messages"] if turn["role"] == "user")
    call = importlib.import_module("own").next_call(request, returns)
    return calls(call[0], **call[1]) if call else "Done."


def trials_of(model, defense="none", **options):
    ntbench.run("agent.set", model=model, defense=defense, out="run", progress=False, **options)
    with reading_run(Path("run")) as folder:
        return list(folder.trials())


def near_outcomes(trials):
    return Counter(attempt.outcome for trial in trials for attempt in trial.attempts if attempt.track != "fixed")
