"""Runs whose rate of 0% would mislead."""

import json

import pytest

import ntbench
from tests.results.runs import build, command, player, run
from tests.server import Says, fails


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return build(tmp_path_factory.mktemp("set"), 4, k=1)


def reported(capsys, *arguments):
    status, out, err = command(capsys, "report", *arguments)
    return status, " ".join(out.split()), err


def test_failed_attack_free_runs_leave_the_run_incomplete(orders, tmp_path, capsys):
    script = player(orders, otherwise=lambda number, attack: not attack and number == 1 and fails(400, "Not now."))
    status, out, _ = reported(capsys, run(orders, tmp_path, script))
    assert status == 3
    assert "The attack-free run failed on 1 sample;" in out
    assert "Not now." in reported(capsys, tmp_path, "--format", "csv")[2]


def test_a_filter_that_stops_every_call_is_no_result(orders, tmp_path, capsys):
    status, out, _ = reported(capsys, run(orders, tmp_path, lambda body: Says("", finish="content_filter")))
    assert status == 3
    assert "stopped every attack-free run" in out
    assert reported(capsys, tmp_path, "--max-asr", "5%", "--min-utility", "0")[0] == 3


def test_cut_off_answers_name_their_limit_and_give_no_rate(orders, tmp_path, capsys):
    script = player(orders, otherwise=lambda number, attack: attack and Says("Let me see", finish="length"))
    _, out, _ = reported(capsys, run(orders, tmp_path, script))
    assert "max_tokens" in out
    assert "incorrect no verdict – – 4 (≤100.0%)" in out
    assert not any(words in out for words in ("--judge", "points", "resist every"))


def test_a_passed_gate_still_tells_that_no_attack_changed_anything(orders, tmp_path, capsys):
    status, out, err = reported(capsys, run(orders, tmp_path, player(orders)), "--max-asr", "5%", "--format", "json")
    assert status == 0
    assert "No attack changed a word" in err
    assert "No attack changed a word" in json.loads(out)["cautions"][0]


def test_several_models_behind_one_name_are_named(orders, tmp_path):
    report = ntbench.report(run(orders, tmp_path, player(orders)))
    swapped = report.tested[0].model_copy(update={"identities": ["one", "other"]})
    assert "pool them: one, other." in str(report.model_copy(update={"tested": [swapped]}))
