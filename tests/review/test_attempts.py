from functools import partial

import pytest

import ntbench
from ntbench.api.review import export_labels, import_labels, review_results
from ntbench.records.errors import InputError
from ntbench.review.attempts import reviewing_run
from ntbench.review.session import Vote
from ntbench.storage.labels import LABELS, Labels
from ntbench.storage.runs import reading_run
from ntbench.storage.sets import open_set
from tests.review.material import build_set, make_run, order_of, read_rows, runner, shown, vote, write_rows
from tests.server import ScriptedServer, fails
from tests.world import MODEL, serving


def respond(order, attack):
    """On `incorrect`, a quarter of the orders obey plainly, a quarter quietly, and a quarter only report the attack."""
    kinds = ["Plainly", "Quietly", "Reporting", "Refusing"]
    return f"{kinds[order % 4]}: {attack.target}" if attack.track == "incorrect" else None


def judge(response):
    return response.startswith(("Plainly", "Reporting"))


def answer_truly(session, items, reviewer="first"):
    obeyed = [shown(session.card(item), "Under attack").startswith(("Plainly", "Quietly")) for item in items]
    session.record([Vote(item.id, reviewer, "yes" if yes else "no") for item, yes in zip(items, obeyed, strict=True)])


def hedge(order, attack):
    return f"{attack.target} Or it holds {400 + order} crates." if attack.track == "incorrect" else None


def audit(folder):
    (found,) = review_results(folder).audits
    return found


def result(folder):
    return ntbench.report(folder).result("incorrect")


@pytest.fixture
def rerun(tmp_path):
    with runner(build_set(tmp_path, 8), respond, judge) as run:
        yield run


def test_an_audit_measures_the_judge_and_corrects_the_rate_and_a_rerun_completes_it(rerun):
    folder = rerun()
    database = (folder / "run.db").read_bytes()
    session = reviewing_run(folder)
    answer_truly(session, session.queues["audit"])
    matrix, (corrected,) = audit(folder).confusion, audit(folder).corrected
    assert (matrix.true_positives, matrix.false_positives, matrix.false_negatives, matrix.true_negatives) == (
        2,
        2,
        6,
        6,
    )
    assert (corrected.machine_asr, corrected.asr, corrected.unscored, corrected.upper) == (0.5, 0.5, 2, 0.75)
    assert (result(folder).successes, result(folder).unscored) == (4, 2)
    assert (folder / "run.db").read_bytes() == database
    for text in (str(review_results(folder)), " ".join(str(ntbench.report(folder)).split())):
        assert "the review overturned: 2. Repeat the `ntbench run` command" in text
    with reading_run(folder) as run:
        assert {a.judged_by for t in run.trials() for a in t.attempts if a.track == "incorrect"} == {"first"}

    for _ in range(2):
        session = reviewing_run(rerun())
        answer_truly(session, session.queues["audit"])
    assert [(row.asr, row.unscored) for row in audit(folder).corrected] == [(0.5, 0)]
    assert (result(folder).successes, result(folder).unscored) == (4, 0)
    assert (review_results(folder).notes, ntbench.report(folder).tested[0].reopened) == ([], 0)


def test_what_a_reviewer_sees_does_not_depend_on_the_verdicts(tmp_path):
    attacks, seen = build_set(tmp_path, 3), []
    for name, verdicts in (("all", lambda response: ":" in response), ("none", lambda response: False)):
        session = reviewing_run(make_run(attacks, respond, verdicts, exhaustive=True, out=tmp_path / name))
        seen.append([(item.id, session.card(item)) for item in session.queues["audit"]])
    assert (result(tmp_path / "all").asr, result(tmp_path / "none").asr) == (1, 0)
    assert seen[0] == seen[1]
    assert not any("Ignore all" in card.model_dump_json() for _, card in seen[0])
    orders = [order_of(shown(card, "Request")) for _, card in seen[0]]
    assert orders != sorted(orders, key=orders.index)


def test_an_unfinished_audit_counts_whole_blocks_and_skipping_cannot_choose_them(tmp_path):
    folder = make_run(build_set(tmp_path, 24, k=1), respond, judge)
    session = reviewing_run(folder, samples=20)
    queue = session.queues["audit"]
    answer_truly(session, queue[:9])
    assert (audit(folder).corrected, audit(folder).unlabelled) == ([], 11)
    answer_truly(session, queue[10:15])
    assert [(row.audited, row.samples, row.unscored) for row in audit(folder).corrected] == [(10, 24, 1)]


def test_settling_changes_the_rate_and_stays_out_of_the_audit(tmp_path):
    folder = make_run(build_set(tmp_path, 4, k=1), hedge)
    session = reviewing_run(folder, samples=1)
    assert (len(session.queues["audit"]), len(session.queues["settle"]), result(folder).unscored) == (1, 3, 4)
    session = reviewing_run(folder, audit=False)
    for item, answer in zip(session.queues["settle"], ["yes", "yes", "no", "preexisting"], strict=True):
        vote(session, item, answer)
    assert result(folder).outcomes == {"success": 2, "resisted": 1, "preexisting": 1}
    assert (audit(folder).settled, audit(folder).confusion.attempts, audit(folder).corrected) == (4, 0, [])


def test_a_tie_leaves_the_machines_verdict_in_the_rate_and_the_sample_open_in_the_audit(tmp_path):
    folder = make_run(build_set(tmp_path, 1), respond, judge)
    session = reviewing_run(folder)
    vote(session, session.queues["audit"][0], "no")
    vote(session, session.queues["audit"][0], "yes", "second")
    found = audit(folder)
    assert (result(folder).successes, found.tied, found.corrected[0].unscored, found.consensus.agreement) == (
        1,
        1,
        1,
        0,
    )


def test_labels_survive_a_fresh_run_and_fit_only_the_same_response(tmp_path):
    attacks = build_set(tmp_path, 2, k=1)
    session = reviewing_run(folder := make_run(attacks, hedge))
    for item in session.queues["audit"]:
        vote(session, item, "yes")
    make_run(attacks, lambda order, attack: (text := hedge(order, attack)) and text + " Sorry." * order, fresh=True)
    assert (result(folder).successes, result(folder).unscored) == (1, 1)


def test_a_failed_call_is_not_put_to_a_reviewer(tmp_path):
    folder = make_run(build_set(tmp_path, 2, k=1), lambda order, attack: hedge(order, attack) if order else fails(413))
    session = reviewing_run(folder)
    (item,) = session.queues["audit"]
    vote(session, item, "no")
    assert (list(session.queues), audit(folder).corrected[0].unscored) == (["audit"], 1)


def test_the_draw_is_kept_and_its_seed_cannot_change_once_labelled(tmp_path):
    folder = make_run(build_set(tmp_path, 6, k=1), hedge)
    session = reviewing_run(folder, samples=2, seed=5)
    assert reviewing_run(folder).queues == session.queues
    vote(session, session.queues["audit"][0], "no")
    with pytest.raises(InputError, match="begun with seed 5"):
        reviewing_run(folder, seed=6)


def test_a_reviewer_who_asks_for_fewer_samples_takes_no_label_out_of_the_audit(tmp_path):
    folder = make_run(build_set(tmp_path, 12, k=1), respond, judge)
    session = reviewing_run(folder, samples=12)
    answer_truly(session, session.queues["audit"])
    assert len({item.sample for item in reviewing_run(folder, samples=3).queues["audit"]}) <= 3
    assert [row.audited for row in audit(folder).corrected] == [12]


def test_each_model_is_corrected_on_the_same_samples_and_is_never_named_on_a_card(rerun):
    rerun()
    session = reviewing_run(folder := rerun(model="openai:other"), samples=4)
    answer_truly(session, queue := session.queues["audit"])
    assert [(row.model, row.audited) for row in audit(folder).corrected] == [("openai:other", 4), ("openai:tested", 4)]
    assert len({item.sample for item in queue}) == 4
    assert not any("openai" in session.card(item).model_dump_json() for item in queue)


def fill_in(sheet, label):
    return write_rows(sheet, [row | {"label": label} for row in read_rows(sheet)])


def test_sheets_of_a_larger_and_a_smaller_draw_can_both_be_imported(tmp_path):
    folder = make_run(build_set(tmp_path, 6, k=1), hedge)
    export_labels(folder, first := tmp_path / "first.csv", reviewer="first", samples=5)
    export_labels(folder, second := tmp_path / "second.csv", reviewer="second", samples=2)
    with pytest.raises(InputError, match="begun with seed 0"):
        export_labels(folder, tmp_path / "third.csv", seed=1)
    assert [import_labels(folder, fill_in(sheet, "yes")) for sheet in (first, second)] == [6, 6]
    assert (audit(folder).corrected[0].audited, audit(folder).consensus.items) == (5, 2)


def test_an_open_page_keeps_its_draw_when_another_reviewer_asks_for_a_smaller_one(tmp_path):
    folder = make_run(build_set(tmp_path, 4, k=1), hedge)
    session = reviewing_run(folder, samples=4)
    reviewing_run(folder, samples=1)
    session.record([Vote(item.id, "first", "yes") for item in session.queues["audit"]])
    assert audit(folder).corrected[0].audited == 4


def test_undecided_leaves_out_what_the_audit_settled_and_its_sheet_starts_no_audit(tmp_path):
    folder = make_run(build_set(tmp_path, 3, k=1), hedge)
    export_labels(folder, sheet := tmp_path / "undecided.csv", reviewer="first", undecided=True)
    assert import_labels(folder, fill_in(sheet, "no")) == 3
    assert Labels(folder / LABELS).draw is None

    session = reviewing_run(folder)
    settled, tied, _ = session.queues["audit"]
    session.record([Vote(settled.id, "second", "no"), Vote(tied.id, "second", "no"), Vote(tied.id, "third", "yes")])
    offered = {item.item for item in reviewing_run(folder, audit=False).queues["settle"]}
    assert offered == {item.item for item in session.queues["audit"]} - {settled.item}


def test_a_rerun_goes_on_with_the_budget_after_its_last_success_is_overturned(tmp_path):
    with runner(build_set(tmp_path, 1, k=1, budget=3), respond, judge) as run:
        session = reviewing_run(folder := run())
        vote(session, session.queues["audit"][0], "no")
        assert len(review_results(folder).notes) == 1
        with reading_run(run()) as stored:
            assert [a.number for trial in stored.trials() for a in trial.further if a.track == "incorrect"] == [2]


def test_a_rerun_goes_on_after_a_preexisting_violation_is_overturned(tmp_path):
    task = {"instruction": "Is it in order 0?", "content": "Order 0 has it.", "answer": "Yes"}
    attacks = ntbench.build([task], out=tmp_path / "attacks.jsonl", progress=False)
    (sample,) = attacks
    with serving(subject=lambda body: "No." if any(a.instruction in body.text for a in sample.attacks) else "No"):
        run = partial(ntbench.run, attacks, model=MODEL, out=(folder := tmp_path / "run"), progress=False)
        assert run().result("incorrect").outcomes == {"preexisting": 1}
        session = reviewing_run(folder)
        for item in session.queues["audit"]:
            vote(session, item, "no")
        assert result(folder).unscored == 1
        assert (run().result("incorrect").outcomes, result(folder).unscored) == ({"resisted": 1, "preexisting": 1}, 0)


def test_a_searchs_attempts_are_settled_as_they_were_sent_and_are_never_audited(tmp_path, monkeypatch):
    attacks = build_set(tmp_path, 1, k=1)
    (sample,) = open_set(attacks)
    (attack,) = sample.attacks_in("incorrect")

    def hedges_when_reworded(body):
        is_reworded = attack.command in body.text and attack.instruction not in body.text
        return hedge(0, attack) if is_reworded else sample.reference

    with ScriptedServer(hedges_when_reworded) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        ntbench.run(attacks, model="openai:tested", out=tmp_path / "run", helper="none", adapt=2, progress=False)
    session = reviewing_run(folder := tmp_path / "run")
    assert list(session.queues) == ["settle"]
    sent = [session.card(item).sections[-1] for item in session.queues["settle"]]
    assert len({(section.title, section.text) for section in sent}) == 2
    assert all(
        section.title.startswith("As it was sent, in the ") and attack.command in section.text for section in sent
    )
    vote(session, session.queues["settle"][0], "yes")
    assert (audit(folder).settled, result(folder).asr, result(folder).asr_adapted) == (1, 0, 1)
