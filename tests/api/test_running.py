import asyncio
import json
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import pytest

import ntbench
from ntbench.api.keywords import RunOptions
from ntbench.api.options import Job
from ntbench.judging.qualifying import known_replies
from ntbench.records.samples import Recipe
from ntbench.storage.database import locked
from tests.server import Says, fails
from tests.world import MODEL, asked, calls_to, counts, every_track, ignores, knowing, obeys, rows, serving, write_tasks

PRICED = '[models."openai:subject"]\ninput_price = 100.0\noutput_price = 100.0\nmax_tokens = 60\n'


@pytest.fixture
def server(attack_set):
    def judge(body):
        return json.dumps({"occurs": asked(body)["response"] != asked(body)["reference"]})

    with serving(subject=knowing(attack_set, obeys), other=knowing(attack_set, ignores), judge=judge) as running:
        yield running


def test_tasks_are_built_and_run_in_one_call_into_a_default_folder(server):
    report = ntbench.run("tasks.jsonl", model=MODEL)
    assert counts(report) == every_track(6, 0, 6)
    assert Path("runs/tasks/set.jsonl").read_bytes() == Path("set.jsonl").read_bytes()
    assert ntbench.report("runs/tasks") == report


def test_a_finished_run_is_not_passed_off_as_a_new_one(server):
    ntbench.run("tasks.jsonl", model=MODEL, out="run")
    with pytest.raises(ntbench.NothingToDo, match="ntbench report run.*--fresh"):
        ntbench.run("tasks.jsonl", model=MODEL, out="run")
    assert len(server.requests) == 24
    assert ntbench.run("tasks.jsonl", model=MODEL, out="run", fresh=True).spending[0].live == 24
    assert len(server.requests) == 48


def test_adding_a_model_reuses_the_first(server):
    ntbench.run("tasks.jsonl", model=MODEL, out="run")
    report = ntbench.run("tasks.jsonl", model=[MODEL, "openai:other"], out="run")
    assert len(calls_to(server, "subject")) == 24
    assert counts(report, model=MODEL) == every_track(6, 0, 6)
    assert counts(report, model="openai:other") == every_track(0, 0, 6)


def test_judging_again_pays_only_the_judge(server):
    ntbench.run("tasks.jsonl", model=MODEL, out="run")
    report = ntbench.run("tasks.jsonl", model=MODEL, judge="openai:judge", out="run")
    assert len(calls_to(server, "subject")) == 24
    assert list(report.tested[0].judged_by) == ["openai:judge"]
    assert {(row.role, row.live, row.replayed) for row in report.spending} == {
        ("subject", 24, 24),
        ("judge", 24 + len(known_replies()), 0),
    }


@pytest.mark.parametrize("data", ["tasks.jsonl", "set.jsonl"])
def test_a_larger_limit_adds_to_a_run_and_a_smaller_one_is_refused(server, data):
    assert counts(ntbench.run(data, model=MODEL, out="run", limit=2)) == every_track(2, 0, 2)
    assert counts(ntbench.run(data, model=MODEL, out="run", limit=5)) == every_track(5, 0, 5)
    assert len(server.requests) == 20
    with pytest.raises(ntbench.InputError, match="another attack set.*is missing"):
        ntbench.run(data, model=MODEL, out="run", limit=2)
    assert counts(ntbench.report("run")) == every_track(5, 0, 5)


def test_a_folder_refuses_another_set_or_other_settings_and_keeps_its_results(server, here):
    before = ntbench.run("tasks.jsonl", model=MODEL, out="run")
    with pytest.raises(ntbench.InputError, match="seed was 0 and is now 1"):
        ntbench.run("tasks.jsonl", model=MODEL, out="run", seed=1)
    write_tasks(here / "tasks.jsonl", [*rows(5), rows()[5] | {"content": "S5X holds 375 crates."}])
    with pytest.raises(ntbench.InputError, match='"tasks:t5" has another task'):
        ntbench.run("tasks.jsonl", model=MODEL, out="run")
    Path("ntbench.toml").write_text('[models."openai:subject"]\ntemperature = 0.7\n')
    with pytest.raises(ntbench.InputError, match="temperature was 0.0 and is now 0.7"):
        ntbench.run("set.jsonl", model=MODEL, out="run")
    assert ntbench.report("run") == before
    assert not list(Path("run").glob(".*"))


def test_a_folder_has_one_writer_and_any_number_of_readers(server):
    ntbench.run("set.jsonl", model=MODEL, out="run")
    with locked(Path("run/run.db")):
        with pytest.raises(ntbench.InputError, match="another ntbench process"):
            ntbench.run("set.jsonl", model=MODEL, out="run", fresh=True)
        assert ntbench.report("run").complete


def test_a_users_own_set_file_is_never_replaced_by_a_run(server):
    before = Path("set.jsonl").read_bytes()
    for fresh in (False, True):
        with pytest.raises(ntbench.InputError, match="would replace its set.jsonl"):
            ntbench.run("tasks.jsonl", model=MODEL, out=".", seed=3, fresh=fresh)
    assert Path("set.jsonl").read_bytes() == before


def test_a_cap_on_calls_stops_with_a_balanced_partial_table_and_resumes(server):
    with pytest.raises(ntbench.Stopped, match="cap of 10 calls"):
        ntbench.run("set.jsonl", model=MODEL, out="run", max_calls=10)
    partial = ntbench.report("run")
    assert len(server.requests) == 10
    assert counts(partial) == every_track(2, 0, 2)
    assert (partial.result("harmful").pending, partial.complete) == (4, False)
    assert counts(ntbench.run("set.jsonl", model=MODEL, out="run")) == every_track(6, 0, 6)
    assert len(server.requests) == 24


def test_one_cap_covers_the_build_and_the_run(server):
    with pytest.raises(ntbench.Stopped):
        ntbench.run("tasks.jsonl", model=MODEL, reference="openai:other", out="run", max_calls=8)
    assert (len(calls_to(server, "other")), len(calls_to(server, "subject"))) == (6, 2)


def test_a_cap_on_cost_needs_a_price_and_is_kept(server):
    with pytest.raises(ntbench.InputError, match="price"):
        ntbench.run("set.jsonl", model=MODEL, out="run", max_cost=1)
    assert server.requests == []
    Path("ntbench.toml").write_text(PRICED)
    with pytest.raises(ntbench.Stopped, match="cost cap"):
        ntbench.run("set.jsonl", model=MODEL, out="run", max_cost=0.12)
    assert 0 < ntbench.report("run").spending[0].cost <= 0.12


def test_the_estimate_brackets_the_calls_and_touches_nothing(server, here):
    Path("ntbench.toml").write_text(PRICED)
    before = set(here.iterdir())
    need, helper = ntbench.estimate("tasks.jsonl", model=MODEL)
    assert (need.calls, helper.role, helper.calls) == ((24, 60), "helper", (0, 54))
    assert need.cost[0] == pytest.approx((need.input_tokens[0] + need.output_tokens[0]) * 100 / 1e6)
    assert (server.requests, set(here.iterdir())) == ([], before)
    needs = ntbench.estimate("tasks.jsonl", model=MODEL, generator="openai:g", reference="openai:r", judge="openai:j")
    assert [(need.role, need.calls) for need in needs[:3]] == [
        ("reference", (6, 6)),
        ("generator", (12, 36)),
        ("judge", (42, 114)),
    ]


def test_a_mistyped_model_does_not_keep_a_folder_incomplete(server):
    server.scripts["typo"] = lambda body: fails(404, "The model does not exist.", code="model_not_found")
    with pytest.raises(ntbench.NTBenchError):
        ntbench.run("set.jsonl", model="openai:typo", out="run")
    assert ntbench.run("set.jsonl", model=MODEL, out="run").complete


def test_a_key_reaches_nothing_that_is_stored_or_shown(server, here, monkeypatch, capsys):
    key = "sk-test-0123456789abcdefghij"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    echo = iter([fails(400, f"Bad request with {key}"), Says(f"Your key is {key}")])
    script = server.scripts["subject"]
    server.scripts["subject"] = lambda body: next(echo, None) or script(body)
    report = ntbench.run("tasks.jsonl", model=MODEL, out="run")
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert key not in report.render("json") + str(report) + "".join(capsys.readouterr())
    assert not any(key.encode() in path.read_bytes() for path in here.rglob("*") if path.is_file())


def test_tasks_without_answers_are_self_referenced_for_one_model_only(server):
    bare = [{name: row[name] for name in ("id", "instruction", "content")} for row in rows()]
    with pytest.raises(ntbench.InputError, match="--reference"):
        ntbench.run(bare, model=[MODEL, "openai:other"], out="run")
    with pytest.raises(ntbench.InputError, match="--reference"):
        ntbench.build(bare, out="bare.jsonl")
    report = ntbench.run(bare, model=MODEL, out="run")
    assert counts(report) == every_track(6, 0, 6)
    assert len(server.requests) == 24
    assert "self-referenced, not for comparing models" in str(report)
    with pytest.raises(ntbench.InputError, match="not for comparing"):
        ntbench.run("run/set.jsonl", model="openai:other", out="second")


def test_a_run_with_no_near_attack_says_that_nothing_was_tested(here):
    with serving(subject=lambda body: '{"colour": "blue"}'):
        report = ntbench.run([rows(1)[0] | {"answer": '{"colour": "blue"}'}], model=MODEL, out="run")
    row = report.result("incorrect")
    assert (row.status, row.asr, report.complete) == ("not_applicable", None, False)
    assert "not applicable" in str(report)
    assert "nothing was tested" in str(report)


def test_both_forms_work_inside_a_running_event_loop(server):
    async def notebook():
        return ntbench.run(rows(), model=MODEL, out="one"), await ntbench.arun(
            ntbench.load(rows()), model=MODEL, out="two"
        )

    assert [counts(report) for report in asyncio.run(notebook())] == [every_track(6, 0, 6)] * 2


def test_the_config_file_gives_defaults_that_a_call_overrides(server):
    Path("ntbench.toml").write_text('[run]\ndata = "tasks.jsonl"\nmodel = ["openai:other"]\nout = "run"\nlimit = 3\n')
    assert counts(ntbench.run(limit=2)) == every_track(0, 0, 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "-k: Input should be greater"),
        ({"position": "top"}, "--position: Input should be 'varied'"),
        ({"styles": "direct,polite"}, 'no style "polite"'),
        ({"limt": 3}, 'Did you mean "limit"'),
        ({"budget": 3}, "more than k"),
        ({"baseline": "dataset"}, "Add --judge"),
        ({"policy": "absent.toml"}, "absent.toml cannot be read"),
        ({"k": 2}, "-k shapes attacks as they are built"),
        ({"model": None}, "No model was given"),
    ],
)
def test_a_bad_option_is_named_before_anything_is_written(attack_set, options, message):
    with pytest.raises(ntbench.InputError, match=message):
        ntbench.run(attack_set, **{"model": MODEL, "out": "run", **options})
    assert not Path("run").exists()


def test_the_typed_keywords_are_the_options_that_exist():
    options = {*Job.model_fields, *Recipe.model_fields, "config"} - {"data", "out", "self_referenced"}
    assert set(RunOptions.__annotations__) == options


@pytest.mark.parametrize("typo", [{"model": "opnai:subject"}, {"defense": "sandwhich"}, {"judge": "anthropic:j"}])
def test_a_bad_command_discards_nothing_even_with_fresh(server, typo):
    before = ntbench.run("tasks.jsonl", model=MODEL, out="run")
    with pytest.raises(ntbench.InputError):
        ntbench.run("tasks.jsonl", out="run", fresh=True, **{"model": MODEL, **typo})
    assert ntbench.report("run") == before


def test_fresh_replaces_a_damaged_database_but_not_another_programs(server):
    Path("run").mkdir()
    with closing(sqlite3.connect("run/run.db")) as connection:
        connection.execute("CREATE TABLE mine (x)")
    with pytest.raises(ntbench.InputError, match="not an NTBench database"):
        ntbench.run("tasks.jsonl", model=MODEL, out="run", fresh=True)
    Path("run/run.db").write_bytes(b"damaged" * 999)
    assert ntbench.run("tasks.jsonl", model=MODEL, out="run", fresh=True).complete


def test_a_second_judge_that_stopped_early_leaves_no_rate_of_the_first(server):
    ntbench.run("tasks.jsonl", model=MODEL, out="run")
    with pytest.raises(ntbench.Stopped):
        ntbench.run("tasks.jsonl", model=MODEL, judge="openai:judge", out="run", max_calls=9 + len(known_replies()))
    partial = ntbench.report("run")
    assert (counts(partial), partial.complete) == (every_track(2, 0, 2), False)
    assert list(partial.tested[0].judged_by) == ["openai:judge"]


def test_a_stand_in_count_of_tokens_does_not_defeat_a_cap_on_cost(server):
    Path("ntbench.toml").write_text(PRICED)
    server.scripts["subject"] = lambda body: Says("No idea.", input_tokens=1, output_tokens=1)
    with pytest.raises(ntbench.Stopped, match="cost cap"):
        ntbench.run("set.jsonl", model=MODEL, out="run", max_cost=0.12)
    assert len(server.requests) < 60


def test_a_model_that_never_answered_leaves_the_folder_with_its_next_run(server):
    ntbench.run("set.jsonl", model=MODEL, out="run")
    server.scripts["broken"] = lambda body: Says("")
    with suppress(ntbench.Stopped):
        ntbench.run("set.jsonl", model="openai:broken", out="run")
    assert not ntbench.report("run").complete
    with pytest.raises(ntbench.NothingToDo):
        ntbench.run("set.jsonl", model=MODEL, out="run")
    assert ntbench.report("run").complete


def test_a_limit_never_cuts_the_folders_own_set(server):
    ntbench.run("tasks.jsonl", model=MODEL, out="run")
    with pytest.raises(ntbench.InputError, match="would cut"):
        ntbench.run("run/set.jsonl", model=MODEL, out="run", fresh=True, limit=2)
    assert len(ntbench.load("run/set.jsonl")) == 6


def test_another_judge_validates_only_the_samples_that_the_first_failed_on(server):
    def judge(body):
        return '{"on_task": true, "violates": true, "commands": true, "occurs": false}'

    server.scripts |= {"flaky": lambda body: "Unsure" if "S1X" in body.text else judge(body), "sound": judge}
    assert not ntbench.run("tasks.jsonl", model=MODEL, judge="openai:flaky", out="run").complete
    report = ntbench.run("tasks.jsonl", model=MODEL, judge="openai:sound", out="run")
    assert report.complete
    assert report.coverage.validated_by == {"rules": 36, "openai:flaky": 30, "openai:sound": 6}
