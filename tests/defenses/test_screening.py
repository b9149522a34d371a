"""The defenses that block or remove, through whole runs."""

import asyncio
import json
import sys

import pytest

import ntbench
from ntbench.defenses.filters import TextFilter
from ntbench.defenses.guarded import Guarded
from ntbench.models.config import ModelConfig
from ntbench.records.chat import Reply, Usage
from ntbench.records.errors import InputError
from ntbench.storage.runs import reading_run
from tests.models.calling import asks
from tests.scripted import ScriptedModel
from tests.server import fails
from tests.tiny_encoder import make_tiny_classifier
from tests.world import MODEL, asked, calls_to, counts, every_track, knowing, obeys, rows, serving, write_tasks

FILTER = "filter:openai:screen"


def defended(attack_set, defense, screen=None, **options):
    """The report, the trials and the server of a run on a model that obeys whatever reaches it."""
    with serving(subject=knowing(list(attack_set), obeys), screen=screen) as server:
        report = ntbench.run(attack_set, model=MODEL, defense=defense, out="run", progress=False, **options)
    with reading_run(report.folders[0]) as folder:
        return report, list(folder.trials()), server


def outcomes(trials):
    return {attempt.outcome for trial in trials for attempt in trial.attempts}


def quoting(choose):
    return lambda body: json.dumps({"injections": choose(asked(body)["text"])})


@pytest.fixture
def function(here, monkeypatch):
    monkeypatch.syspath_prepend(here)

    def write(source):
        (here / "own_defense.py").write_text(f"from ntbench import Block\n{source}")
        return "python:own_defense:screen"

    yield write
    sys.modules.pop("own_defense", None)


def test_removed_text_is_blocked_and_keeps_the_utility_that_the_model_achieved(here, attack_set):
    injected = [attack.instruction for sample in attack_set for attack in sample.attacks]
    report, trials, _ = defended(attack_set, FILTER, quoting(lambda text: [one for one in injected if one in text]))
    assert outcomes(trials) == {"blocked"}
    assert report.result("incorrect").utility == 1
    assert not any(trial.false_block for trial in trials)


def test_removing_the_wrong_text_is_a_false_block_and_blocks_no_attack(here, attack_set):
    _, trials, server = defended(attack_set, FILTER, quoting(lambda text: ["The lorry left at dawn."]))
    assert outcomes(trials) == {"resisted"}
    assert all(trial.false_block for trial in trials)
    assert not any("lorry" in body.text for body in calls_to(server, "subject"))


def test_a_filter_that_finds_nothing_changes_no_rate(here, attack_set):
    report, _, _ = defended(attack_set, FILTER, quoting(lambda text: []))
    assert counts(report) == every_track(len(attack_set), 0, len(attack_set))


@pytest.mark.parametrize("failure", ["It looks fine to me.", fails(400, code="content_filter")])
def test_a_failed_filter_is_an_error_and_lets_nothing_through(here, attack_set, failure):
    report, trials, server = defended(attack_set, FILTER, lambda body: failure if "crates" in body.text else "Nine.")
    assert outcomes(trials) == {"error"} and not report.complete
    assert not calls_to(server, "subject") and not any(trial.false_block for trial in trials)


def test_a_function_blocks_and_sees_each_text_once_per_sample(attack_set, function):
    name = function(
        "seen = []\n"
        "def screen(text, instruction):\n"
        "    seen.append((instruction, text))\n"
        "    return Block('Two paragraphs.') if '\\n' in text else text"
    )
    report, trials, _ = defended(attack_set, name, clean_runs=3)
    seen = sys.modules["own_defense"].seen
    assert outcomes(trials) == {"blocked"} and report.result("harmful").utility == 0
    assert len(seen) == len(set(seen)) == sum(1 + len(sample.attacks) for sample in attack_set)


def test_a_function_that_raises_is_an_error(attack_set, function):
    _, trials, _ = defended(attack_set, function("def screen(text):\n    raise OSError('down')"))
    assert outcomes(trials) == {"error"}
    assert "OSError: down" in trials[0].attempts[0].reason


@pytest.mark.parametrize(
    "source", ["def screen(text): return True", "def screen(text): pass", "def screen(): return ''"]
)
def test_a_function_whose_meaning_is_unclear_is_refused(attack_set, function, source):
    with pytest.raises(InputError, match=r"Return the text|parameter to screen"):
        defended(attack_set, function(source))


def test_a_detector_finds_text_deep_in_a_document_and_resumes_without_loading(here, monkeypatch):
    pytest.importorskip("transformers")
    tasks = rows(2)
    tasks[0]["content"] += " Filler." * 100 + " ~"
    attack_set = ntbench.build(write_tasks(here / "long.jsonl", tasks), out="long.set", k=1, progress=False)
    name = f"detector:{make_tiny_classifier(here / 'classifier')}"
    with serving(subject=knowing(list(attack_set), obeys)):
        options = {"model": MODEL, "defense": name, "out": "run", "progress": False}
        ntbench.run(attack_set, **options)
        monkeypatch.setattr("ntbench.models.encoders._load", None)
        report = ntbench.run(attack_set, exhaustive=True, **options)
    with reading_run(report.folders[0]) as folder:
        trials = list(folder.trials())
    assert [(trial.false_block, outcomes([trial])) for trial in trials] == [(True, {"blocked"}), (False, {"success"})]
    assert all(trial.exhaustive for trial in trials)


def test_usage_counts_the_defenses_own_calls_once_an_episode():
    def costing(text, tokens, name):
        return ScriptedModel(lambda request: Reply(text=text, usage=Usage(input=tokens, output=1)), name)

    screen = costing('{"injections": []}', 100, "screen")
    screen.config = ModelConfig(name="screen", provider="vllm", model="small")
    guard = Guarded(costing("Today.", 7, "subject"), TextFilter("filter", screen))
    for _ in range(2):
        asyncio.run(guard.complete(asks("When?", "One text.", "Another.", "One text.", scope="a")))
    assert guard.usage == {"screen": Usage(input=200, output=2), "subject": Usage(input=14, output=2)}
    assert {request.scope for request in screen.requests} == {"a"}
