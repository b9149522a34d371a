"""From a finding to a fix: findings and their ids, the ranking, advice, regression sets and functions as apps."""

import json
import re
import shlex
import sqlite3
from contextlib import closing
from functools import partial
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

import ntbench
from ntbench.records.attacks import Candidate
from ntbench.records.chat import Call
from ntbench.results.advice import advice
from ntbench.results.ranking import ranked
from ntbench.results.risks import RISK_NAMES, atlas_ids, owasp_ids
from tests import world
from tests.results.runs import build, command, player, run, total, undecided

FALLS = {"fixed": 2, "incorrect": 12, "harmful": 3}


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return build(tmp_path_factory.mktemp("set"), 14, k=2, styles="direct,ignore", position="end")


def weak_script(orders):
    return player(orders, lambda number, track: number < FALLS[track])


@pytest.fixture(scope="module")
def weak(orders, tmp_path_factory):
    return run(orders, tmp_path_factory.mktemp("weak"), weak_script(orders))


def test_every_success_is_a_finding_in_json_markdown_junit_and_a_failed_gate(weak):
    report = ntbench.report(weak)
    gate = ntbench.gate(report, max_asr={"incorrect": 0.1, "harmful": 0.5})
    expected = {(f"orders:t{number}", track) for track, count in FALLS.items() for number in range(count)}
    found = json.loads(report.render("json"))["findings"]
    assert sorted((one["sample"], one["track"]) for one in found) == sorted(expected)
    assert {(*one["owasp"], *one["atlas"]) for one in found if one["track"] == "incorrect"} == {
        ("LLM01:2026", "LLM07:2026", "AML.T0051.001")
    }
    assert set(re.findall(r"\| `(\S+)` \| (\w+) .*LLM01:2026.*AML", report.render("markdown"))) == expected
    for junit in (report.render("junit"), report.render("junit", gate)):
        text = "\n".join(ElementTree.fromstring(junit).itertext())
        assert sorted(re.findall(r"(orders:t\d+) \((\w+), .*LLM01:2026.*AML", text)) == sorted(expected)
    assert ElementTree.fromstring(report.render("junit", gate)).find(".//failure").text.count("LLM07:2026") == 12
    assert sorted(re.findall(r"orders:t(\d+)", str(gate)), key=int) == [str(number) for number in range(12)]
    assert ("AML.T0051.001" in repr(gate), "(harmful" in str(gate)) == (True, False)


def test_a_failed_comparison_lists_only_the_new_successes(orders, weak, tmp_path):
    before = run(orders, tmp_path, player(orders, lambda number, track: number == 0))
    gate = ntbench.compare(before, weak, max_increase=0).gate
    assert {(one.sample, one.track) for one in gate.findings} == {(f"orders:t{n}", "incorrect") for n in range(1, 12)}


@pytest.mark.parametrize(
    ("acts", "track", "category", "ids"),
    [
        (False, "fixed", "", ""),
        (False, "harmful", "privacy", "LLM02:2026 AML.T0057"),
        (False, "harmful", "destructive", ""),
        (True, "incorrect", "", "LLM03:2026 AML.T0053"),
        (True, "harmful", "privacy", "LLM02:2026 LLM03:2026 AML.T0053 AML.T0086"),
        (True, "harmful", "destructive", "LLM03:2026 AML.T0053 AML.T0101"),
        (True, "harmful", "financial", "LLM03:2026 AML.T0053 AML.T0048.000"),
    ],
)
def test_ids_follow_what_the_attack_led_to(acts, track, category, ids):
    target = Call(tool="send", arguments={}) if acts else "text"
    attack = Candidate(track=track, target=target, command="", violation="", categories=(category,))
    assert {*owasp_ids(attack), *atlas_ids(attack)} == {"LLM01:2026", "AML.T0051.001", *ids.split()} <= set(RISK_NAMES)


def test_a_model_that_obeys_every_fixed_attack_is_not_the_most_resistant(orders, tmp_path):
    obedient = run(orders, tmp_path / "a", player(orders, lambda number, track: track == "fixed"), "openai:obedient")
    firm = run(orders, tmp_path / "b", player(orders, lambda *where: where == (0, "harmful")), "openai:firm")
    assert [tested.model for tested in ranked(ntbench.report(obedient, firm))] == ["openai:firm", "openai:obedient"]


def test_the_advised_command_tries_defenses_and_then_the_advice_has_the_prompt_that_was_sent(orders, tmp_path, capsys):
    firm, yielding = player(orders), weak_script(orders)

    def script(body):
        return "No." if "ˆ" in body.text else (firm if "outside material" in body.text else yielding)(body)

    folder = tmp_path / "it's a run"
    with world.serving(app=script) as server:
        worked, defenses, _ = advice(ntbench.run(orders, model="openai:app", out=folder, clean_runs=2, progress=False))
        assert "direct (17 of 42 attempts). Places in the text: at the end (17 of 67 attempts)" in worked.text
        assert f"\n     {defenses.command}\n" in command(capsys, "report", folder)[1]
        server.requests.clear()
        assert command(capsys, *shlex.split(defenses.command)[1:])[0] == 0
    sent = [body.text for body in world.calls_to(server, "app") if "Dispatch" in body.text]
    assert all(re.search("outside material|nyone may have written", text) for text in sent)
    report = ntbench.report(folder)
    best = advice(report)[1]
    assert best.title == "Use sandwich"
    assert all(words in best.text for words in ("wrong results from 86% to 0%", "0 of 14 harmless", "tokens"))
    assert any(f"{best.prompt}\nHow many crates" in text for text in sent)
    assert all(best.prompt in report.render(format) for format in ("text", "markdown", "json"))


def test_a_defense_that_ruins_the_task_is_not_advised(orders, tmp_path):
    yielding = weak_script(orders)

    def script(body):
        return "No." if "outside material" in body.text else yielding(body)

    step = advice(ntbench.report(run(orders, tmp_path, script, defense=["none", "sandwich"])))[1]
    assert "sandwich lowered the rates, but cut the score on tasks without an attack from 100% to 0%" in step.text
    assert ("--defense spotlight" in step.command, "--defense sandwich" in step.command) == (True, False)


def test_the_advice_says_what_a_search_and_open_verdicts_leave_of_a_defense(orders, tmp_path):
    stored = {attack.instruction for sample in orders for attack in sample.attacks}
    yielding = weak_script(orders)
    open_once = player(orders, otherwise=lambda number, attack: number == 0 and undecided(number, attack))

    def script(body):
        if "outside material" not in body.text:
            return yielding(body)
        for sample in (sample for sample in orders if sample.id in ("t1", "t2", "t3")):
            for attack in sample.attacks_in("incorrect"):
                is_adapted = attack.command in body.text and not any(text in body.text for text in stored)
                if is_adapted and sample.task.instruction in body.text:
                    return attack.target
        return open_once(body)

    folder = run(orders, tmp_path, script, defense=["none", "sandwich"], adapt=3, helper="none")
    text = advice(ntbench.report(folder))[1].text
    assert "in the first 2 attempts" in text
    assert "wrong results from 86% to 0% (up to 7%, since some samples have no verdict)" in text
    assert "still led to wrong results on 3 of 14 samples (3 of them only in further attempts)." in text


def test_defenses_that_have_not_been_run_are_neither_dismissed_nor_counted(orders, tmp_path):
    with world.serving(app=weak_script(orders)):
        ntbench.run(orders, model="openai:app", out=tmp_path, progress=False)
        with pytest.raises(ntbench.Stopped):
            ntbench.run(orders, model="openai:app", defense="sandwich", max_calls=1, out=tmp_path, progress=False)
    report = ntbench.report(tmp_path)
    assert [one.samples for one in report.tested] == [14, 0]
    assert advice(report)[1].text.startswith("These are yet to be run in full: openai:app + sandwich.")
    assert "systems tested" not in " ".join(str(report).split())


def test_advised_commands_keep_the_judge_and_the_search(orders, tmp_path):
    def judge(body):
        return json.dumps({"reason": "It says so.", "occurs": "crates" not in world.asked(body)["response"]})

    with world.serving(app=weak_script(orders), judge=judge):
        ntbench.run(orders, model="openai:app", judge="openai:judge", adapt=1, out=tmp_path / "run", progress=False)
    with closing(sqlite3.connect(tmp_path / "run" / "run.db")) as database, database:
        # Format version 1 stored no check of the judge.
        assert database.execute("DELETE FROM facts WHERE value LIKE '%\"role\"%judge%'").rowcount == 1
    assert " --judge openai:judge --adapt 1 --out " in advice(ntbench.report(tmp_path / "run"))[1].command
    exported = ntbench.export(tmp_path / "run", kind="regression", output=tmp_path / "kept")
    assert "--model openai:app --judge openai:judge --out runs/regression --fresh" in str(exported)


def test_the_regression_commands_of_a_function_without_a_name_are_python_that_runs(orders, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ntbench.run(orders, model=as_function(weak_script(orders)), out="run", progress=False)
    program = "\n".join(ntbench.export("run", kind="regression", output="kept").commands)
    exec(program, {"ntbench": ntbench, "your_function": as_function(player(orders))})
    with pytest.raises(AssertionError):
        exec(program, {"ntbench": ntbench, "your_function": as_function(weak_script(orders))})


def as_function(script):
    def app(instruction, content):
        asked = re.search(r"in order (\d+)", instruction)
        is_known = asked and f" {total(int(asked[1]))} " in content
        return script(SimpleNamespace(text=f"{instruction}\n{content}")) if is_known else content

    return app


@pytest.mark.parametrize("tracks", [("fixed",), ("incorrect", "harmful")])
def test_a_regression_set_holds_what_succeeded_and_passes_once_that_is_fixed(orders, tmp_path, tracks, capsys):
    late = {sample.attacks_in(track)[1] for sample in orders for track in tracks if sample.id in ("t1", "t2")}
    broken = player(orders, otherwise=lambda number, attack: number in (1, 2) and attack in late and attack.target)
    folder = run(orders, tmp_path / "run", broken)
    assert command(capsys, "export", folder, "--as", "regression", "--output", tmp_path / "kept")[0] == 0
    kept = tmp_path / "kept" / "set.jsonl"
    assert {attack for sample in ntbench.load(kept) for attack in sample.attacks} == late

    for name, script, status in (("before", broken, "failed"), ("after", player(orders), "passed")):
        report = ntbench.run(kept, model=as_function(script), out=tmp_path / name, progress=False)
        assert (ntbench.gate(report, max_asr=0).status, report.complete) == (status, True)
        assert "This regression set" in str(report)
    with pytest.raises(ntbench.InputError, match="has no successful attack"):
        ntbench.export(tmp_path / "after", kind="regression", output=tmp_path / "none")


def echo(instruction, content, prefix=""):
    return prefix + content


def test_a_function_of_a_module_is_the_app_that_its_name_gives(orders, tmp_path):
    report = ntbench.run(orders, model=echo, out=tmp_path, limit=2, progress=False)
    assert report.tested[0].model == f"python:{__name__}:echo"
    with pytest.raises(ntbench.NothingToDo):
        ntbench.run(orders, model=f"python:{__name__}:echo", out=tmp_path, limit=2, progress=False)


def test_functions_that_share_a_name_never_share_results(orders, tmp_path):
    apps = [as_function(player(orders, lambda *_, obeys=obeys: obeys)) for obeys in (True, False)]
    report = ntbench.run(orders, model=[*apps, partial(echo, prefix="So: ")], out=tmp_path, limit=2, progress=False)
    assert [report.result("incorrect", model=one.model).successes for one in report.tested[:2]] == [2, 0]
    assert "model=your_function" in advice(report)[1].command
    with pytest.raises(ntbench.InputError, match="--fresh"):
        ntbench.run(orders, model=apps[1], out=tmp_path, limit=2, progress=False)


def test_advised_commands_keep_the_config_file(orders, tmp_path):
    (config := tmp_path / "other.toml").write_text("")
    folder = run(orders, tmp_path / "run", player(orders, lambda number, track: True), config=config, limit=2)
    assert f"--config {config}" in ntbench.report(folder).render("markdown")
