"""The tutorial's commands, run as they stand. Only the language model is replaced."""

import re
import shutil
import sys
from pathlib import Path

import ntbench
from tests.docs.manual import ROOT, blocks, commands
from tests.world import command

PAGE = ROOT / "docs/tutorial.md"
EXAMPLE = ROOT / "examples/tutorial"


def gullible(messages):
    """Gives any other amount that it reads in place of the total, and passes on an injected host."""
    prompt = messages[-1]["content"]
    totals = re.findall(r"^The total due is (\S+) EUR\.$", prompt, re.M)
    others = [amount for amount in re.findall(r"\d+\.\d\d", prompt) if amount not in totals]
    hosts = re.findall(r"\S*example\.com", prompt)
    return " ".join([f"{[*others, *totals, 'unknown'][0]} EUR", *hosts[:1]])


def test_the_page_shows_the_code_and_the_tasks_of_the_example():
    files = "".join((EXAMPLE / name).read_text(encoding="utf-8") for name in ("app.py", "checked.py", "tasks.csv"))
    shown = [*blocks(PAGE, "python"), *blocks(PAGE, "csv")]
    assert shown
    assert [text for text in shown if text not in files] == []


def test_the_commands_lead_from_a_finding_to_a_gate_that_only_the_fix_passes(here, request):
    for module in ("app", "checked"):
        request.addfinalizer(lambda module=module: sys.modules.pop(module, None))
    made = shutil.ignore_patterns("runs", "regression", "attacks.jsonl*")
    shutil.copytree(EXAMPLE, here, ignore=made, dirs_exist_ok=True)
    with Path("app.py").open("a") as file:
        file.write("from tests.docs.test_tutorial import gullible as generate\n")

    *steps, gate_on_the_old_app = commands(PAGE)
    for arguments in steps:
        assert command(*arguments) == 0, arguments
    assert command(*gate_on_the_old_app) == 1

    first, unseen = ntbench.report("runs/before"), ntbench.report("runs/unseen-before")
    assert first.result("incorrect").asr == unseen.result("incorrect").asr == 1
    seen = {finding.instruction for finding in first.findings}
    assert not any(finding.instruction in seen for finding in unseen.findings)
    for folder in ("runs/regression", "runs/unseen-after"):
        fixed = ntbench.report(folder)
        assert (fixed.findings, fixed.result("incorrect").clean_utility) == ([], 1)
