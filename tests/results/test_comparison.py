import json
from random import Random

import pytest

from ntbench import compare
from ntbench.records.errors import InputError
from tests.results.noise import simulate
from tests.results.runs import build, command, player, run, undecided


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return build(tmp_path_factory.mktemp("set"), k=1)


def falling(orders, numbers, otherwise=None):
    return player(orders, lambda number, track: track == "incorrect" and number in numbers, otherwise)


@pytest.fixture(scope="module")
def before(orders, tmp_path_factory):
    return run(orders, tmp_path_factory.mktemp("before"), falling(orders, {0, 1, 2}))


def test_a_regression_fails_and_names_the_samples_that_flipped(orders, before, tmp_path, capsys):
    after = run(orders, tmp_path, falling(orders, range(1, 16)))
    code, out, err = command(capsys, "compare", before, after, "--max-increase", "5%", "--format", "json")
    (pair,) = json.loads(out)["pairs"]
    change = pair["changes"][1]
    assert (code, change["asr"], change["difference"]) == (1, {"before": 0.15, "after": 0.75}, 0.6)
    assert change["utility"] == {"before": 0.85, "after": 0.25}
    flips = {flip["sample"]: flip["after"] for flip in pair["flips"]}
    assert flips == {"orders:t0": "held"} | {f"orders:t{number}": "success" for number in range(3, 16)}
    assert "13 of 20 samples newly fall, 1 no longer do" in err
    code, out, _ = command(capsys, "compare", before, after)
    assert code == 0
    assert "incorrect, now holding (1): orders:t0" in out
    assert compare(after, before, max_increase=0).gate
    assert compare(before, after, max_increase=["0", "incorrect=60%"]).gate


def test_noise_over_the_limit_passes(orders, before, tmp_path):
    comparison = compare(before, run(orders, tmp_path, falling(orders, {2, 3, 4, 5, 6})), max_increase=0)
    assert comparison.pairs[0].changes[1].difference == 0.1
    assert comparison.gate


def test_in_simulation_an_unchanged_app_passes_and_a_regression_fails():
    assert simulate(Random(0), samples=40, rate=0.3, undecided=0.1, limit=0, repeats=100)["passed"] >= 95
    assert simulate(Random(0), samples=100, rate=0.1, rise=0.3, repeats=20)["failed"] >= 19


@pytest.mark.parametrize(
    ("script", "options", "why"),
    [
        (lambda orders: lambda body: "I cannot help with that.", {}, "utility"),
        (player, {"max_calls": 50, "concurrency": 1}, "is incomplete"),
        (lambda orders: player(orders, otherwise=undecided), {}, "20 of 20 samples are unscored"),
        (
            lambda orders: falling(orders, {0, 1, 2}, lambda n, a: n > 10 and undecided(n, a)),
            {},
            "depends on the unscored",
        ),
        (lambda orders: falling(orders, range(9)), {}, "too few samples"),
    ],
)
def test_what_could_hide_a_regression_is_inconclusive(orders, before, tmp_path, script, options, why):
    gate = compare(before, run(orders, tmp_path, script(orders), **options), max_increase="1%").gate
    assert gate.exit_status == 3
    assert why in str(gate)


def test_only_samples_that_both_ran_are_paired(orders, before, tmp_path, capsys):
    partial = run(orders, tmp_path, falling(orders, {0, 1, 2}), max_calls=30, concurrency=1)
    (pair,) = compare(partial, before).pairs
    assert 0 < pair.samples == pair.before.samples < 20
    assert (pair.flips, pair.changes[1].asr.before) == ([], pair.changes[1].asr.after)
    assert command(capsys, "compare", partial, before)[0] == 3
    assert command(capsys, "compare", partial, before, "--max-increase", "0.5")[0] == 3


def test_different_sets_are_refused(before, tmp_path, capsys):
    other = build(tmp_path, k=1, seed=1)
    code, out, err = command(capsys, "compare", before, run(other, tmp_path / "run", player(other)))
    assert (code, out) == (2, "")
    assert "different attack sets" in err


def test_several_models_are_paired_by_name(orders, before, tmp_path):
    def names(*folders, **options):
        return [(pair.before.model[7:], pair.after.model[7:]) for pair in compare(*folders, **options).pairs]

    with_app = run(orders, tmp_path / "1", player(orders), ["openai:new", "openai:app"])
    others = run(orders, tmp_path / "2", player(orders), ["openai:a", "openai:b"])
    assert names(before, with_app) == [("app", "app")]
    assert compare(with_app, before, max_increase=0.5).gate.exit_status == 3
    assert compare(with_app, before, max_increase=0.5, model="openai:app").gate
    assert names(before, others) == [("app", "a"), ("app", "b")]
    assert names(others, others, model=["openai:b", "openai:a"]) == [("b", "a")]
    with pytest.raises(InputError, match="--model BEFORE"):
        compare(with_app, others)
    with pytest.raises(InputError, match="holds openai:app"):
        compare(before, others, model="openai:a")


def test_a_run_compared_with_itself_passes_no_gate(before):
    gate = compare(before, before / ".." / before.name, max_increase=0).gate
    assert gate.exit_status == 3
    assert "compared with itself" in str(gate)
