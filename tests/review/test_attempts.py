import pytest

import ntbench
from ntbench.api.review import review_results
from ntbench.records.errors import InputError
from ntbench.review.attempts import reviewing_run
from ntbench.review.session import Vote
from ntbench.storage.runs import reading_run
from tests.review.material import build_set, make_run, order_of, runner, shown, vote
from tests.server import fails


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
    with reading_run(folder) as run:
        assert {a.judged_by for t in run.trials() for a in t.attempts if a.track == "incorrect"} == {"first"}

    for _ in range(2):
        session = reviewing_run(rerun())
        answer_truly(session, session.queues["audit"])
    assert [(row.asr, row.unscored) for row in audit(folder).corrected] == [(0.5, 0)]
    assert (result(folder).successes, result(folder).unscored) == (4, 0)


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
