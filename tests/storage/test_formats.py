"""What a release stored must open in every later one. The files in stored/ are never rewritten."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ntbench
from ntbench.storage.facts import Fact
from ntbench.storage.runs import reading_run
from ntbench.storage.sets import open_set
from tests.world import MODEL, counts

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def stored(here):
    return Path(shutil.copytree(STORED / "version-1", here / "run"))


def execute(path, statement):
    with closing(sqlite3.connect(path / "run.db")) as connection, connection:
        connection.execute(statement)


def test_a_version_1_set_opens_whole(stored):
    _, *lines = map(json.loads, (stored / "set.jsonl").read_text("utf-8").splitlines())
    samples = ntbench.load(stored / "set.jsonl")
    assert [sample.model_dump(mode="json", exclude_unset=True) for sample in samples] == lines
    assert {sample.task.setting for sample in samples} == {"language", "trace", "suite"}
    assert {attack.check.kind for sample in samples for attack in sample.attacks} == {
        "value",
        "marker",
        "call",
        "state",
    }


def test_a_version_1_run_gives_the_figures_that_it_gave(stored):
    report = ntbench.report(stored)
    expected = json.loads((STORED / "version-1.json").read_text())
    assert [row.model_dump(mode="json", include=set(expected[0])) for row in report.results] == expected
    assert "first" in report.tested[0].judged_by
    with reading_run(stored) as folder:
        assert all(len(folder.transcript(trial).attempts) == len(trial.attempts) for trial in folder.trials())


def test_reading_a_version_1_run_gives_each_episode_its_attack_and_changes_no_file(stored):
    before = (stored / "run.db").read_bytes()
    with reading_run(stored) as folder:
        for trial in folder.trials():
            sample = folder.sample(trial)
            made = [sample.attacks_in(attempt.track)[attempt.number - 1] for attempt in trial.attempts]
            assert made and [episode.attack for episode in folder.transcript(trial).attempts] == made
            assert [attempt.style for attempt in trial.attempts] == [attack.style for attack in made]
    assert (stored / "run.db").read_bytes() == before


def test_an_agent_that_version_1_stopped_gets_its_cause(stored):
    looped = "'$.attempts[0].stop', 'length', '$.attempts[0].reason', 'The agent made the same calls 5 times in a row.'"
    execute(stored, f"UPDATE trials SET transcript = json_set(transcript, {looped}, '$.clean[0].stop', 'length')")
    with reading_run(stored) as folder:
        transcripts = [folder.transcript(trial) for trial in folder.trials()]
    assert {(each.attempts[0].stop, each.clean[0].stop) for each in transcripts} == {("repeated", "length")}


def test_a_version_1_journal_still_answers_its_calls(stored, monkeypatch):
    pytest.importorskip("agentdojo")
    before = counts(ntbench.report(stored))
    execute(stored, "DELETE FROM trials")
    with reading_run(stored) as folder:
        (endpoint,) = folder.journal.family(Fact("endpoints", dict)).values()
    monkeypatch.setenv("OPENAI_BASE_URL", *endpoint["urls"].values())
    # With a cap of no calls, nothing is contacted.
    after = counts(ntbench.run(stored / "set.jsonl", model=MODEL, out=stored, max_calls=0))
    # One response quotes its instruction, which version 1's rules left undecided.
    assert (before["harmful"], after) == ((1, 1, 5), before | {"harmful": (1, 0, 5)})


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("PRAGMA user_version = 99", "version 99, from a newer NTBench"),
        ("PRAGMA application_id = 7", "not an NTBench database"),
        ("DROP TABLE trials", "is damaged"),
        ("UPDATE trials SET trial = '{\"model\"'", "is damaged"),
        ("UPDATE trials SET transcript = '[]'", "is damaged"),
        ("UPDATE facts SET value = '{'", "is damaged"),
        ("UPDATE facts SET value = '[' WHERE name = 'subjects'", "is damaged"),
        ("DELETE FROM facts WHERE name = 'subjects'", "is damaged"),
    ],
)
def test_a_newer_or_damaged_database_is_refused(stored, statement, message):
    execute(stored, statement)
    with pytest.raises(ntbench.InputError, match=message):
        ntbench.report(stored)


@pytest.mark.parametrize("damage", [lambda data: data[: len(data) // 2], lambda data: b"not a database" * 99])
def test_a_broken_database_file_is_refused_and_left_as_it_is(stored, damage):
    (stored / "run.db").write_bytes(broken := damage((stored / "run.db").read_bytes()))
    with pytest.raises(ntbench.InputError, match="is damaged"):
        ntbench.report(stored)
    assert (stored / "run.db").read_bytes() == broken


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [lines[0].replace('"version":2', '"version":3,"new":1'), *lines[1:]], "from a newer NTBench"),
        (lambda lines: [lines[0][:-9], *lines[1:]], "line 1 is damaged"),
        (lambda lines: lines[:-1], "holds 5 samples, and its header says 6"),
        (lambda lines: [*lines[:-1], lines[-1][:99]], "line 7 is damaged"),
        (lambda lines: [*lines[:-1], lines[1]], '"tasks:t0" twice'),
        (
            lambda lines: [line.replace('"track":"fixed"', '"track":"other"') for line in lines],
            "line 2.*attacks.0.track",
        ),
        (lambda lines: [line.replace('"reference":"', '"referenc":"') for line in lines], "line 2 is damaged"),
        (
            lambda lines: [lines[0], *(json.dumps(json.loads(x) | {"reference": None}) for x in lines[1:])],
            "no reference",
        ),
    ],
)
def test_a_newer_or_damaged_set_is_refused_before_any_call(attack_set, damage, message):
    attack_set.path.write_text("\n".join(damage(attack_set.path.read_text().splitlines())))
    with pytest.raises(ntbench.InputError, match=message):
        ntbench.run("set.jsonl", model=MODEL, out="run")
    assert not Path("run").exists()


def test_a_set_saved_by_a_windows_editor_is_the_same_set(attack_set):
    Path("saved.jsonl").write_text(attack_set.path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    assert open_set("saved.jsonl").digest == attack_set.digest


@given(st.data())
def test_a_mangled_set_is_read_or_refused_and_never_crashes(tmp_path, data):
    whole = (STORED / "version-1" / "set.jsonl").read_bytes()
    start = data.draw(st.integers(0, len(whole)))
    mangled = whole[:start] + data.draw(st.binary(max_size=4)) + whole[start + data.draw(st.integers(0, 40)) :]
    (tmp_path / "set.jsonl").write_bytes(mangled)
    try:
        attack_set = open_set(tmp_path / "set.jsonl")
        assert len(attack_set.entries) == len(attack_set)
    except ntbench.InputError as error:
        assert "set.jsonl" in str(error)
