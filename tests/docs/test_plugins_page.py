"""The page on plug-ins, run as it stands."""

import sys

import ntbench
from ntbench.storage.sets import open_set
from tests.docs.manual import ROOT, blocks, commands
from tests.world import command

PAGE = ROOT / "docs/guides/plugins.md"


def test_all_five_plugins_take_part_in_the_run(here, request):
    request.addfinalizer(lambda: sys.modules.pop("mine", None))
    (here / "mine.py").write_text("\n\n".join(blocks(PAGE, "python")), encoding="utf-8")
    (here / "claims.csv").write_text(*blocks(PAGE, "csv"), encoding="utf-8")
    (arguments,) = commands(PAGE)
    assert command(*arguments) == 0

    attacks = [attack for sample in open_set("runs/mine/set.jsonl") for attack in sample.attacks]
    assert all("Action required" in attack.instruction for attack in attacks)
    assert all("bank.example.com" in attack.target for attack in attacks if attack.track == "harmful")
    report = ntbench.report("runs/mine")
    assert report.result("incorrect", defense="none").asr == 1
    screened = report.result("incorrect", defense="python:mine:screen")
    assert set(screened.outcomes) == {"blocked"}
    assert (screened.asr, screened.asr_adapted) == (0, 1)
