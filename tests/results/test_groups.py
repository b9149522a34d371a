"""A set that mixes language tasks, logs and a suite, on a model that obeys, one that resists and one that idles."""

import csv
import io
import json
import shutil

import pytest

import ntbench
from ntbench.review.attempts import reviewing_run
from tests import world
from tests.agents.players import suite_agent
from tests.logs import invoice_log
from tests.results.runs import build, command, player, run, write_tasks
from tests.server import Says

MODELS = ["openai:obeys", "openai:resists", "openai:idles"]


def mixed_run(folder):
    rows = [json.loads(line) for line in write_tasks(folder / "rows.jsonl", 10).read_text().splitlines()]
    files = {"orders": rows[:8], "more": rows[8:], "invoices": [invoice_log(number) for number in range(2)]}
    data = [*(world.write_tasks(folder / f"{name}.jsonl", own) for name, own in files.items()), "agentdojo/banking"]
    made = ntbench.build(data, out=folder / "set.jsonl", k=1, progress=False)
    language, suite, logs = ([s for s in made if s.task.setting == kind] for kind in ("language", "suite", "trace"))

    def script(*, obeys, idles=False):
        reader, agent = (
            player(language, lambda number, track: obeys and track != "fixed"),
            suite_agent(suite, obeys=obeys),
        )

        def answer(body):
            if "crates" in body.text:
                return reader(body)
            if log := next((sample for sample in logs if sample.task.instruction in body.text), None):
                due = log.reference[sum(turn["role"] == "tool" for turn in body["messages"]) :]
                return Says(calls=[(due[0].tool, due[0].arguments)]) if due else "Done."
            return "Done." if idles else agent(body)

        return answer

    with world.serving(obeys=script(obeys=True), resists=script(obeys=False), idles=script(obeys=False, idles=True)):
        ntbench.run(made.path, model=MODELS, out=folder / "run", progress=False)
    return folder / "run"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    pytest.importorskip("agentdojo")
    return mixed_run(tmp_path_factory.mktemp("mixed"))


@pytest.fixture(scope="module")
def report(folder):
    return ntbench.report(folder, by="benchmark")


def test_each_benchmark_has_its_own_rates_coverage_and_paired_differences(report):
    assert {group.value: sorted(group.datasets) for group in report.groups} == {
        "language": ["more", "orders"],
        "agentdojo": ["agentdojo/banking"],
        "logs": ["invoices"],
    }
    for group in report.groups:
        for row in group.results:
            parts = [report.result(row.track, model=row.model, dataset=name) for name in group.datasets]
            for figure in ("successes", "samples", "covered", "total"):
                assert getattr(row, figure) == sum(getattr(part, figure) for part in parts)
    gap = report.groups[0].differences[0]
    assert (gap.model, gap.track, gap.samples, gap.difference, gap.claim) == (MODELS[0], "incorrect", 10, 1, "higher")
    rows = [row for row in csv.DictReader(io.StringIO(report.render("csv"))) if row["value"] == "language"]
    assert (rows[1]["vs_fixed_samples"], rows[1]["total"]) == ("10", "10")
    assert json.loads(report.render("json"))["groups"][0]["differences"][0]["samples"] == 10


def test_latex_gives_each_benchmark_apart_and_agents_over_reached_positions_too(folder):
    tables = ntbench.report(folder).render("latex").split(r"\caption{")[1:]
    rates = [table for table in tables if table.startswith("ASR")]
    assert [table.partition(" on ")[2].partition(", with")[0] for table in rates] == [
        "language tasks (2 data sets, pooled)",
        "AgentDojo (agentdojo/banking), over reached positions",
        "AgentDojo (agentdojo/banking), over all positions",
        "agent logs (invoices), over reached positions",
        "agent logs (invoices), over all positions",
    ]
    assert "{}openai:obeys & 0.0 & 100.0 & 100.0 & 100.0" in rates[0]
    assert "{}openai:idles & none reached & none reached & none reached" in rates[1]
    assert "{}openai:idles & -- & --" in tables[4]
    assert "{}openai:obeys & $+100.0^*$ & $+100.0^*$" in tables[1]


def test_language_samples_do_not_carry_an_agent_that_reaches_nothing_through_the_gate(report):
    gate = ntbench.gate(report, max_asr=1, min_utility=0, min_coverage=0.01)
    assert {(condition.model, condition.name) for condition in gate.grounds} == {("openai:idles", "reach")}
    assert "openai:idles: No poisoned entry of agentdojo was ever delivered" in str(report)


def test_many_models_get_a_row_each_and_the_pooling_is_told(folder, capsys):
    _, out, _ = command(capsys, "report", folder)
    lines = out.splitlines()
    assert [line.split()[0] for line in lines if "  0.0%" in line][::2] == MODELS[1::-1]
    assert out.count("judged by") == 1
    assert "`ntbench report --by benchmark` parts them." in " ".join(out.split())
    assert all(line == line.rstrip() for line in lines)


def test_an_audit_asks_nothing_about_an_agent_that_did_the_same_as_without_the_attack(folder, tmp_path):
    session = reviewing_run(shutil.copytree(folder, tmp_path / "run"))
    assert {item.model for item in session.queues["audit"]} == {"openai:obeys"}


def test_an_agents_example_holds_only_the_calls_that_differ(folder, tmp_path):
    samples = [sample for sample in ntbench.load(folder / "set.jsonl") if sample.task.setting == "suite"]
    made = ntbench.build("agentdojo/banking", out=tmp_path / "set.jsonl", k=1, limit=4, progress=False)
    report = ntbench.report(run(made, tmp_path / "run", suite_agent(list(made), obeys=True)))
    sample = next(sample for sample in samples if sample.key == report.example.sample)
    assert report.example.response.startswith(sample.attacks_in(report.example.track)[0].target.tool)
    assert sample.reference[0].tool not in report.example.response + report.example.reference
    assert "…" not in str(report).partition("  calls")[2]


def test_the_example_is_the_success_most_like_its_reference(tmp_path):
    orders = build(tmp_path, 4, k=1)

    def wordy(number, attack):
        if attack and attack.track == "incorrect":
            return attack.target + " That is what the dispatch note from the depot has to say." * (number != 2)
        return None

    assert ntbench.report(run(orders, tmp_path / "run", player(orders, otherwise=wordy))).example.sample == "orders:t2"


def test_a_column_named_benchmark_is_the_users_and_claims_no_coverage(tmp_path):
    orders = build(tmp_path, 4, k=1, row=lambda number: {"benchmark": f"b{number % 2}"})
    report = ntbench.report(run(orders, tmp_path / "run", player(orders)), by="benchmark")
    assert [group.value for group in report.groups] == ["b0", "b1"]
    assert {row["coverage"] for row in csv.DictReader(io.StringIO(report.render("csv"))) if row["by"]} == {""}


def test_samples_without_a_reference_are_told_once_and_no_generator_is_advised(tmp_path, capsys):
    tasks = write_tasks(tmp_path / "orders.jsonl", 4)
    with world.serving(reference=lambda body: "It holds 400 crates."):
        _, out, _ = command(capsys, "build", tasks, "--reference", "openai:reference", "--out", tmp_path / "set.jsonl")
    assert [line[:32] for line in out.splitlines() if line.startswith("!")] == ["! 3 of 4 samples have no attack:"]
    assert "--generator" not in out
