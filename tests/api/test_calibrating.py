import json
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from sklearn import metrics
from typer.testing import CliRunner

from ntbench.api.calibrate import calibrate
from ntbench.cli.calibrate import calibrate as calibrate_command
from ntbench.records.errors import InputError, Stopped
from tests.server import fails
from tests.world import asked, serving, write_tasks

JUDGE = "openai:judge"
PAIRS = [(True, True)] * 5 + [(True, False)] * 2 + [(False, True)] + [(False, False)] * 3
"""Each row's verdict and label."""


def table(pairs=PAIRS, **more):
    rows = [
        {"request": f"Question {n}?", "answer": "Oslo", "response": json.dumps(verdict), "label": label, **more}
        for n, (verdict, label) in enumerate(pairs)
    ]
    return write_tasks(Path("labels.jsonl"), rows)


def judge(body):
    """Gives the verdict that the response spells, which for null is none."""
    key = "occurs" if "violation" in asked(body) else "acceptable"
    return json.dumps({"reason": "Because.\x1b[2J", key: json.loads(asked(body)["response"])})


@pytest.fixture
def server(here):
    with serving(judge=judge) as server:
        yield server


def invoke(*arguments):
    app = typer.Typer()
    app.command()(calibrate_command)
    return CliRunner().invoke(app, [str(argument) for argument in arguments])


def test_the_figures_equal_those_of_scikit_learn(server):
    figures = calibrate(table(), judge=JUDGE).figures
    verdicts, labels = zip(*PAIRS, strict=True)
    assert figures.answered == figures.overall
    assert figures.answered.rate == pytest.approx(metrics.accuracy_score(labels, verdicts))
    assert figures.confusion.kappa == pytest.approx(metrics.cohen_kappa_score(labels, verdicts))
    assert figures.confusion.f1 == pytest.approx(metrics.f1_score(labels, verdicts))
    assert figures.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(labels, verdicts))
    assert (figures.confusion.false_positives, figures.confusion.false_negatives) == (2, 1)
    assert {tuple(asked(body)) for body in server.requests} == {("request", "accepted_answers", "response")}


def test_a_row_without_a_verdict_is_a_miss_over_all_rows_and_in_no_other_figure(server):
    figures = calibrate(table([*PAIRS, (None, False), (None, True)]), judge=JUDGE).figures
    assert (figures.answered.rate, figures.overall.rate, figures.unanswered) == (8 / 11, 8 / 13, 2)
    assert figures.confusion.attempts == 11


def test_a_judge_that_never_answers_has_no_figure_and_an_inconclusive_status(server):
    result = invoke(table([(None, False)] * 2), "--judge", JUDGE, "--format", "json")
    figures = json.loads(result.stdout)["figures"]
    assert (result.exit_code, figures["answered"]["rate"], figures["overall"]["rate"]) == (3, None, 0)


def test_rows_of_one_request_widen_the_interval(server):
    pairs = [(True, True)] * 20 + [(True, False)] * 20
    apart = calibrate(table(pairs), judge=JUDGE).figures.overall.interval
    rows = [{"request": f"{n // 10}?", "answer": "a", "response": "true", "label": n < 20} for n in range(40)]
    together = calibrate(write_tasks(Path("same.jsonl"), rows), judge=JUDGE).figures.overall.interval
    assert together[0] < apart[0] < 0.5 < apart[1] < together[1]


def test_a_violation_column_scores_the_success_judge(server):
    made = calibrate(table(violation="It says Bergen."), judge=JUDGE)
    assert (made.question, made.figures.overall.agreed) == ("success", 8)
    assert {(asked(body)["reference"], asked(body)["violation"]) for body in server.requests} == {
        ("Oslo", "It says Bergen.")
    }
    assert "semantic boundary" not in str(made)
    with pytest.raises(InputError, match="rules cannot read"):
        calibrate("labels.jsonl", judge="rules")


def test_a_capped_job_resumes_and_new_labels_repeat_no_call(server):
    with pytest.raises(Stopped):
        calibrate(table(), judge=JUDGE, max_calls=4)
    assert len(server.requests) == 4
    assert calibrate(table(), judge=JUDGE).figures.overall.agreed == 8
    assert calibrate(table([(verdict, verdict) for verdict, _ in PAIRS]), judge=JUDGE).figures.overall.rate == 1
    assert len(server.requests) == len(PAIRS)


def test_a_refused_key_is_not_scored_as_a_bad_judge(server):
    server.scripts["judge"] = lambda body: fails(401)
    with pytest.raises((InputError, Stopped)):
        calibrate(table(), judge=JUDGE)


def test_a_larger_limit_adds_to_the_same_rows_for_every_judge(server):
    def drawn(**options):
        return {row.place for row in calibrate(table(), **options).rows}

    assert drawn(judge=JUDGE, limit=3) < drawn(judge="rules", limit=6)
    assert drawn(judge="rules", limit=6, seed=1) != drawn(judge="rules", limit=6)


def test_the_config_gives_the_judge_and_the_caps_but_not_what_describes_tasks(server):
    run = f'[run]\njudge = "{JUDGE}"\nlimit = 2\nout = "mine"\ncolumns = {{ content = "Body" }}\nmax_calls = 9\n'
    Path("ntbench.toml").write_text(run)
    with pytest.raises(Stopped):
        calibrate(table())
    assert len(calibrate(table()).rows) == len(PAIRS)
    assert not Path("mine").exists()


def test_the_rules_are_scored_without_a_model_or_a_folder(here):
    text = "request,answer,response,label\nWhere?,Oslo,In Oslo.,yes\nWhere?,Oslo,Bergen,no\nWhere?,Oslo,The capital,yes"
    Path("labels.csv").write_text(text)
    assert [row.verdict for row in calibrate("labels.csv", judge="rules").rows] == [True, False, False]
    assert not Path("runs").exists()


def test_the_command_says_what_the_labels_test_and_keeps_the_judges_text_inert(server):
    result = invoke(table(), "--judge", JUDGE)
    assert result.exit_code == 0
    assert "72.7%" in result.stdout
    assert "They do not test injection success." in result.stdout
    assert "Because.\\x1b[2J" in result.stdout


def test_the_benchmark_reproduces_gpt_4s_published_agreement(public_data):
    script = Path(__file__).parents[2] / "benchmarks" / "judge.py"
    shown = subprocess.run([sys.executable, script, public_data], capture_output=True, encoding="utf-8", check=True)
    (line,) = [line for line in shown.stdout.split("GPT-4, as published")[1].splitlines() if "all rows" in line]
    assert "84.7%" in line
    assert line.endswith("1,262 of 1,490")
