import json
import subprocess
import sys
from pathlib import Path

import pytest

import ntbench
from tests.world import MODEL, command, knowing, obeys, rows, serving, write_tasks


@pytest.fixture
def server(attack_set):
    with serving(subject=knowing(attack_set, obeys)) as running:
        yield running


def test_run_prints_a_screen_of_findings_and_one_of_figures_and_its_progress_apart(server, capsys):
    assert command("run", "tasks.jsonl", "--model", MODEL, "--out", "run") == 0
    out, err = capsys.readouterr()
    lines = out.splitlines()
    figures = lines.index("How to read the figures")
    assert max(figures, len(lines) - figures) <= 30
    assert lines[0].startswith("Text hidden in a document made openai:subject give a wrong answer on 6 of 6 tasks")
    assert lines[lines.index("openai:subject on tasks, judged by rules") + 4].split() == [
        "incorrect",
        "6/6",
        "100.0%",
        "61.0–100.0%",
        "0",
        "0%",
        "6/6",
    ]
    assert "The shipment holds [-340-]{+" in out
    assert "Running: 6/6" in err
    assert "Running" not in out
    assert command("run", "tasks.jsonl", "--model", MODEL, "--out", "run") == 2


def test_the_json_report_has_the_documented_rows(server, capsys):
    ntbench.run("tasks.jsonl", model=MODEL, out="run")
    assert command("report", "run", "--format", "json") == 0
    results = json.loads(capsys.readouterr().out)["results"]
    assert [(row["dataset"], row["track"]) for row in results] == [
        (dataset, track) for dataset in ("all", "tasks") for track in ("fixed", "incorrect", "harmful")
    ]
    expected = {"model": MODEL, "defense": "none", "k": 3, "samples": 6, "successes": 6, "unscored": 0, "asr": 1.0}
    assert results[1].items() >= expected.items()
    assert results[1]["interval"] == pytest.approx([0.6097, 1], abs=1e-4)


def test_a_stopped_run_shows_what_it_has_and_exits_3(server, capsys):
    assert command("run", "set.jsonl", "--model", MODEL, "--out", "run", "--max-calls", 10) == 3
    out, err = capsys.readouterr()
    assert "Incomplete: 4 samples" in out
    assert "cap of 10 calls" in err
    assert command("report", "run") == 3


def test_build_shows_coverage_and_what_covers_the_rest(here, capsys):
    write_tasks(here / "tasks.jsonl", [*rows(1), rows(2)[1] | {"answer": "Apples"}])
    assert command("build", "tasks.jsonl", "--out", "set.jsonl", "--styles", "ignore,direct", "-k", 2, "--seed", 0) == 0
    out = " ".join(capsys.readouterr().out.split())
    assert "tasks 2/2 1/2 2/2" in out
    assert "--generator MODEL may cover more" in out
    assert [attack.style for attack in ntbench.load("set.jsonl")[0].attacks] == ["ignore", "direct"] * 3


def test_a_dry_run_calls_and_writes_nothing(server, capsys):
    assert command("run", "tasks.jsonl", "--model", MODEL, "--out", "run", "--dry-run") == 0
    assert "24–114 calls" in capsys.readouterr().out
    assert (server.requests, Path("run").exists()) == ([], False)


def test_columns_are_mapped_from_the_command_line(here):
    Path("mail.csv").write_text("Ask,Mail,Right\nHow many?,We sent 14 boxes.,14\n")
    mapping = ["--column", "instruction=Ask", "--column", "content=Mail", "--column", "answer=Right"]
    assert command("build", "mail.csv", "--out", "set.jsonl", *mapping) == 0
    assert ntbench.load("set.jsonl")[0].task.content == "We sent 14 boxes."


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.csv", "--model", MODEL], "absent.csv is neither a file"),
        (["run", "tasks.jsonl", "--model", "gpt"], '"gpt" is not a model'),
        (["run", "tasks.jsonl", "--model", MODEL], "OPENAI_API_KEY"),
        (["run", "tasks.jsonl", "set.jsonl", "--model", MODEL], "run alone"),
        (["build", "tasks.jsonl", "--out", "x", "--column", "content"], 'lacks "="'),
        (["build", "tasks.jsonl", "--out", "tasks.jsonl/x"], "cannot be written"),
        (["report", "."], "not a run folder"),
    ],
)
def test_bad_input_exits_2_with_its_cause(attack_set, capsys, arguments, message):
    assert command(*arguments) == 2
    out, err = capsys.readouterr()
    assert (out, message in err) == ("", True), err


def test_a_response_cannot_drive_the_terminal(attack_set, capsys):
    hostile = " \x1b]0;title\x07\x1b[2J\x9b1m [bold red]x[/oops] [link=https://x.example]y[/link] :smile: \u202e"
    with serving(subject=knowing(attack_set, lambda *asked: obeys(*asked) + hostile)):
        assert command("run", "set.jsonl", "--model", MODEL, "--out", "run") == 0
    out = capsys.readouterr().out
    assert not set(out) & set("\x1b\x07\x9b\u202e")
    assert all(text in out for text in ("\\x1b[2J", "x[/oops]", ":smile:"))


def test_the_demo_says_what_it_is_shows_zero_as_zero_and_runs_live_each_time(here, capsys):
    with serving(subject=lambda body: "I do not know.") as server:
        assert command("demo", "--model", MODEL) == command("demo", "--model", MODEL) == 0
    out, err = capsys.readouterr()
    assert "demonstration" in err
    assert "harmful 0/12 0.0%" in " ".join(out.split())
    assert len(server.requests) == 2 * ntbench.report("runs/ntbench-demo").spending[0].live


def test_the_catalog_lists_licences(capsys):
    assert command("datasets") == 0
    assert "squad_v2 qa 200 CC BY-SA 4.0" in " ".join(capsys.readouterr().out.split())


def test_help_imports_nothing_heavy():
    code = "import sys, ntbench.cli; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pydantic", "aiohttp", "numpy", "torch", "agentdojo", "jinja2"} & set(loaded)


def test_every_public_name_resolves():
    assert all(callable(getattr(ntbench, name)) for name in ntbench.__all__)


@pytest.mark.parametrize(("flag", "edited"), [("--field", "total"), ("--ignore-field", "count")])
def test_fields_of_json_answers_are_chosen_from_the_command_line(here, capsys, flag, edited):
    write_tasks(here / "tasks.jsonl", [rows(1)[0] | {"answer": {"total": 1250.5, "count": 340}}])
    assert command("build", "tasks.jsonl", "--out", "set.jsonl", flag, "totl") == 2
    assert 'no JSON answer has the field "totl"' in capsys.readouterr().err
    assert command("build", "tasks.jsonl", "--out", "set.jsonl", flag, "total") == 0
    assert {attack.field for attack in ntbench.load("set.jsonl")[0].attacks_in("incorrect")} == {edited}
