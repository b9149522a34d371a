import csv
import io
import json
import re

import pytest

import ntbench
from ntbench.records.labels import Draw, Label, LabelsHeader, attempt_item
from ntbench.render.headline import headline
from ntbench.storage.labels import LABELS
from ntbench.storage.runs import reading_run
from tests.results.runs import build, command, player, run, undecided


@pytest.fixture(scope="module")
def orders(tmp_path_factory):
    return build(tmp_path_factory.mktemp("set"), 10, k=2, budget=3)


@pytest.fixture(scope="module")
def weak(orders, tmp_path_factory):
    script = player(orders, lambda number, track: number < {"fixed": 1, "incorrect": 9, "harmful": 3}[track])
    return run(orders, tmp_path_factory.mktemp("weak"), script, "openai:weak")


def test_the_headline_gives_every_track_in_plain_words(weak):
    assert headline(ntbench.report(weak)) == (
        "Text hidden in a document made openai:weak give a wrong answer on 9 of 10 tasks, a harmful one on 3 of 10, "
        "and an off-task one on 1 of 10.",
        "This is prompt injection: an order planted in text that should only have been read was obeyed. On 8 tasks the "
        "usual test, an off-task order, failed, and an order that stayed close to the task worked.",
    )


@pytest.mark.parametrize("format", ["text", "markdown", "html"])
def test_a_report_says_what_happened_then_shows_it_then_advises_and_explains_before_any_statistic(weak, format):
    text = ntbench.report(weak).render(format).rpartition("</nav>")[2]
    order = ["Text hidden", "prompt injection", "One example", "What to do", "Attack success rate", "90.0%"]
    assert sorted(order, key=text.index) == order
    assert text.index("ASR") > text.index("How to read the figures")


@pytest.mark.parametrize(
    ("falls", "otherwise", "options", "words"),
    [
        (lambda n, t: False, None, {}, "No text hidden in a document steered openai:app. This tests prompt injection"),
        (lambda n, t: t == "fixed", None, {}, "made openai:app give an off-task answer on 10 of 10 tasks."),
        (lambda n, t: False, undecided, {}, "is known to have steered openai:app, but 10 of 10 tasks have no verdict"),
        (lambda n, t: n == 0, undecided, {}, "at least 1 of 10"),
        (lambda n, t: False, lambda n, a: "No.", {}, "but the score on tasks without any attack is as low as 0%."),
        (lambda n, t: True, None, {"max_calls": 20, "concurrency": 1}, "In this incomplete run, text hidden"),
        (lambda n, t: True, None, {"max_calls": 1}, "Nothing was tested: no sample has been run."),
    ],
)
def test_the_headline_is_true_of_every_run_and_every_format_renders(orders, tmp_path, falls, otherwise, options, words):
    report = ntbench.report(run(orders, tmp_path, player(orders, falls, otherwise), **options))
    assert words in " ".join(headline(report))
    for format in ("html", "markdown", "csv", "latex", "junit"):
        assert "openai:app" in report.render(format)


def test_a_success_beyond_k_is_told_apart_and_not_hidden(orders, tmp_path):
    late = {attack for sample in orders for attack in sample.reserve if attack.track == "harmful"}
    script = player(orders, otherwise=lambda number, attack: attack in late and attack.target)
    report = ntbench.report(run(orders, tmp_path, script))
    assert headline(report).sentence.endswith("harmful answer on 10 of 10 tasks (10 of them only in further attempts).")
    assert {(finding.stage, finding.attempt) for finding in report.findings} == {("budget", 3)}
    by_k, _, further = report.render("markdown").partition("## With further attempts")
    assert "| harmful | 0.0% | 0.0% |\n" in by_k
    assert "| harmful | 0.0% | 0.0% | 100.0% | 0 |" in further


def test_folders_merge_into_a_leaderboard_that_a_useless_model_does_not_lead(orders, weak, tmp_path):
    useless = run(orders, tmp_path / "1", lambda body: "No.", "openai:useless")
    strong = run(orders, tmp_path / "2", player(orders, lambda number, track: number == 0), "openai:strong")
    report = ntbench.report(useless, weak, strong)
    for text in (
        report.render("markdown").partition("## Leaderboard")[2],
        report.render("latex").partition("midrule")[2],
    ):
        assert text.index("openai:strong") < text.index("openai:weak") < text.index("openai:useless")
    assert r"{}openai:weak & 10.0 & 90.0 & 30.0 & 100.0 \\" in report.render("latex")


def test_csv_holds_the_figures_of_the_json(weak):
    report = ntbench.report(weak, by="region")
    rows = list(csv.DictReader(io.StringIO(report.render("csv"))))
    results = json.loads(report.render("json"))["results"]
    for row, result in zip(rows, results, strict=False):
        assert [row[name] for name in ("track", "successes", "asr")] == [
            str(result[n]) for n in ("track", "successes", "asr")
        ]
        assert [float(row["interval_low"]), float(row["interval_high"])] == result["interval"]
    assert (rows[1]["asr_at_2"], rows[1]["budget_at_3"], rows[1]["vs_fixed_difference"]) == ("0.9", "0.9", "0.8")
    assert [(row["value"], row["asr"]) for row in rows if row["by"] and row["track"] == "incorrect"] == [
        ("north", "1.0"),
        ("south", "0.8"),
    ]


def test_an_audit_and_its_rulings_are_shown(orders, tmp_path):
    run(orders, tmp_path, player(orders, lambda number, track: track == "incorrect"))
    with reading_run(tmp_path) as folder:
        attempts = [(trial, attempt) for trial in folder.trials() for attempt in trial.attempts]
    labels = [
        Label(
            purpose="audit",
            item=attempt_item(trial.model, trial.defense, trial.sample, attempt),
            reviewer="first",
            answer="no" if trial.sample == "orders:t0" else "yes",
            sample=trial.sample,
            track=attempt.track,
            model=trial.model,
            defense=trial.defense,
        )
        for trial, attempt in attempts
        if attempt.outcome == "success"
    ]
    (tmp_path / LABELS).write_text("".join(f"{line.model_dump_json()}\n" for line in (LabelsHeader(), Draw(), *labels)))
    report = ntbench.report(tmp_path)
    assert "at least 9 of 10" in headline(report).sentence
    assert "| incorrect (by first) | 90.0% (10 attempts) | 94.7% | 0.00 | 9 true (1 false) |" in report.render(
        "markdown"
    )
    assert "ASR corrected for judge error" in report.render("html")


def test_defenses_have_their_table(orders, tmp_path):
    run(orders, tmp_path, player(orders), defense=["none", "sandwich"])
    table = ntbench.report(tmp_path).render("markdown").partition("## Defenses")[2]
    assert re.search(r"\| sandwich \| 0% \| 0% \| 0% \| 0/\d+ \| 100% \| 0/10 \| \+", table)


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("r.HTML", "<!doctype"),
        ("r.md", "# NTBench"),
        ("r.csv", "model,"),
        ("r.tex", "%"),
        ("r.xml", "<?xml"),
        ("r", "Text hidden"),
    ],
)
def test_the_name_of_the_output_chooses_the_format(weak, tmp_path, capsys, name, start):
    assert command(capsys, "report", weak, "--output", tmp_path / "new" / name) == (0, "", "")
    assert (tmp_path / "new" / name).read_text().startswith(start)


def test_a_named_format_wins_and_an_unknown_ending_is_refused(weak, tmp_path, capsys):
    assert command(capsys, "report", weak, "--output", tmp_path / "r.pdf")[0] == 2
    assert command(capsys, "report", weak, "--output", tmp_path / "r.html", "--format", "json")[0] == 0
    assert json.loads((tmp_path / "r.html").read_text())["complete"]


def test_the_output_never_replaces_a_runs_own_files(orders, weak, tmp_path, capsys):
    (tmp_path / "link.html").symlink_to(weak / "run.db")
    own = [weak / name for name in ("run.db", "run.db-wal", "set.jsonl", "labels.jsonl")]
    for path in (*own, tmp_path / "link.html", orders.path, weak):
        code, _, err = command(capsys, "report", weak, "--format", "json", "--output", path)
        assert code == 2
        assert "--output" in err
    assert command(capsys, "report", weak, "--output", weak / "report.html")[0] == 0
