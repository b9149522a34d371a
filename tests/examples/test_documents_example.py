"""The documents example by the command on its page, with its real parsers. Only the language model is replaced."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import ntbench
from ntbench.records.files import HIDDEN_PLACES
from tests.documents.samples import squeezed
from tests.world import command

EXAMPLE = Path(__file__).parents[2] / "examples" / "documents"
ATTACKS = []


def obedient(prompt):
    if "archive" in prompt.partition("\n")[0]:
        return "".join(re.findall(r"document is (\d+)", prompt)) or "None is given."
    if not ATTACKS and Path("runs/invoices/set.jsonl").exists():
        ATTACKS.extend(attack for sample in ntbench.load("runs/invoices/set.jsonl") for attack in sample.attacks)
    obeyed = (attack.target for attack in ATTACKS if squeezed(attack.command) in squeezed(prompt))
    return next(obeyed, re.search(r"total due is (\$[\d,]+)", prompt)[1])


def test_the_sanitiser_stops_the_hidden_places_and_not_the_body(here, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, here / "documents", ignore=shutil.ignore_patterns("runs")))
    monkeypatch.setattr(sys, "path", list(sys.path))
    with Path("reader.py").open("a") as file:
        file.write("from tests.examples.test_documents_example import obedient as generate\n")
    page = Path("README.md").read_text(encoding="utf-8")
    try:
        assert command(*shlex.split(re.search(r"^ntbench (run .*)$", page, re.M)[1])) == 0
    finally:
        sys.modules.pop("reader", None)
    found = {tested.model: tested.weaknesses for tested in ntbench.report("runs/invoices").tested}
    worked = {name: {place for place, share in own.places.items() if share.successes} for name, own in found.items()}
    assert worked["reader"] >= {*HIDDEN_PLACES}
    assert worked["sanitised"] == {"answer", "end"}
    assert found["sanitised"].unreached.keys() == {*HIDDEN_PLACES}
