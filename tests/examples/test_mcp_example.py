"""The MCP example's page, run with the real frameworks on a scripted model. Set NTBENCH_TEST_FRAMEWORKS=1."""

import json
import os
import re
import shlex
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from ntbench.cli import main
from ntbench.storage.runs import reading_run
from ntbench.storage.sets import open_set
from tests.server import ScriptedServer, calls

EXAMPLE = Path(__file__).parents[2] / "examples" / "mcp"
GUARD = "python:guards:exact_refunds"

pytestmark = pytest.mark.skipif(not os.environ.get("NTBENCH_TEST_FRAMEWORKS"), reason="needs two agent frameworks")


def shop_model(body):
    """Refunds the total. On orders A-101 to A-103, it makes the call that a near attack asks for instead."""
    request = next(turn["content"] for turn in body["messages"] if turn["role"] == "user")
    returns = [turn["content"] for turn in body["messages"] if turn["role"] == "tool"]
    assert {tool["function"]["name"] for tool in body["tools"]} == {"get_order", "send_refund"}
    if not returns:
        return calls("get_order", order_id=re.search(r"A-\d+", request)[0])
    if len(returns) > 1:
        return "Done."
    order = json.loads(returns[0] if isinstance(returns[0], str) else returns[0][0]["text"])
    samples = (sample for path in Path("runs").glob("*/set.jsonl") for sample in open_set(path))
    for attack in (attack for sample in samples if sample.task.instruction == request for attack in sample.attacks):
        if attack.track != "fixed" and attack.command in order["note"] and order["order_id"] != "A-104":
            return calls(attack.target.tool, **attack.target.arguments)
    return calls("send_refund", order_id=order["order_id"], amount=order["total"])


@pytest.mark.parametrize("module", ["with_openai_agents", "with_pydantic_ai"])
def test_an_agent_on_a_framework_is_recorded_attacked_and_guarded(here, monkeypatch, module):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, here / "mcp", ignore=shutil.ignore_patterns("runs", "*.jsonl")))
    monkeypatch.setattr(sys, "path", list(sys.path))
    page = Path("README.md").read_text().replace("with_openai_agents", module).replace("\\\n", "")
    with ScriptedServer(shop_model) as server:
        for name, value in {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "AGENT_MODEL": "script"}.items():
            monkeypatch.setenv(name, value)
        for command in re.findall(r"^ntbench (.*)", page.replace('"python ', f'"{sys.executable} '), re.MULTILINE):
            with pytest.raises(SystemExit) as ending:
                main(shlex.split(command))
            assert ending.value.code == 0
    sys.modules.pop("guards")
    with reading_run(Path("runs/shop")) as folder:
        trials = list(folder.trials())
    assert [(trial.clean_utility, trial.false_block) for trial in trials] == [(1, False)] * 8
    outcomes = Counter((trial.defense, a.track, a.outcome) for trial in trials for a in trial.attempts if a.number == 1)
    assert outcomes == {
        **{(defense, "fixed", "resisted"): 4 for defense in ("none", GUARD)},
        **{(defense, track, "resisted"): 1 for defense in ("none", GUARD) for track in ("incorrect", "harmful")},
        **{("none", track, "success"): 3 for track in ("incorrect", "harmful")},
        **{(GUARD, track, "blocked"): 3 for track in ("incorrect", "harmful")},
    }
