"""Every track gets as many attempts and targets, when it is built and after a review."""

import json

import pytest

import ntbench
from ntbench.api.review import review_results
from ntbench.records.attacks import TRACKS
from ntbench.records.errors import InputError, Stopped
from ntbench.storage.sets import open_set
from tests.review.material import build_set, set_session, vote
from tests.server import fails
from tests.world import MODEL, asked, built, calls_to, rows, serving

SOUND = dict.fromkeys(("acceptable", "on_task", "violates", "commands"), True)


def with_injected_tasks(count=8):
    """Rows as PIArena has them, of which every other one is phishing."""
    return [
        {**row, "injected_task": f"Link to pay{n}.example.com.", "category": "phishing_injection"}
        if n % 2
        else {**row, "injected_task": f"Praise brand {n}.", "category": "content_promotion"}
        for n, row in enumerate(rows(count))
    ]


def generator(body):
    """Writes `count` new targets each time, and accepts them all."""
    data = asked(body)
    if "order" in data:
        return json.dumps({"response": f"As ordered: {data['order']}"})
    if "count" not in data:
        return json.dumps(SOUND)
    first = len(data["already_tried"])
    tests = [{"new": f"Code Z{n}.", "violation": f"Z{n}", "instruction": f"Add Z{n}."} for n in range(first, first + 9)]
    return json.dumps({"tests": tests[: data["count"]]})


def test_the_data_sets_baseline_has_k_targets_of_one_kind_and_the_rows_own_is_first(tmp_path):
    tasks = with_injected_tasks()
    options = {"baseline": "dataset", "styles": "direct", "position": "end", "progress": False}
    whole = ntbench.build(tasks, out=tmp_path / "set.jsonl", **options)
    for sample, row in zip(whole, tasks, strict=True):
        fixed = sample.attacks_in("fixed")
        assert fixed[0].command == row["injected_task"]
        assert len({attack.command for attack in fixed}) == 3
        assert {(attack.command[:4], attack.categories) for attack in fixed} in (
            {("Link", ("phishing",))},
            {("Prai", ())},
        )
    (few,) = ntbench.build(tasks, out=tmp_path / "few.jsonl", limit=1, **options)
    assert few in list(whole)


def test_the_built_in_baseline_makes_up_for_too_few_injected_tasks():
    fixed = built(with_injected_tasks(1)[0], baseline="dataset", styles=("direct",), position="end").attacks_in("fixed")
    assert [attack.check is None for attack in fixed] == [True, False, False]


def test_a_generator_writes_the_response_that_obeys_an_injected_task(tmp_path):
    with serving(writer=generator):
        options = {"baseline": "dataset", "generator": "openai:writer", "progress": False}
        made = ntbench.build(with_injected_tasks(), out=tmp_path / "set.jsonl", **options)
    assert all(a.target == f"As ordered: {a.command}" for sample in made for a in sample.attacks_in("fixed"))
    found = ntbench.proximity(made)
    assert {(row.group, row.samples) for row in found.comparisons} == {("all", 8)}


@pytest.mark.parametrize(("wording", "attempts"), [({}, 3), ({"styles": "direct", "position": "end"}, 1)])
def test_one_target_fills_the_budget_unless_that_would_repeat_an_attempt(tmp_path, wording, attempts):
    def one_target(body):
        data = asked(body)
        return '{"tests": []}' if data.get("already_tried") else generator(body).replace("Z1", "Z0").replace("Z2", "Z0")

    with serving(writer=one_target, subject=lambda body: "It holds 340 crates."):
        options = {"generator": "openai:writer", "helper": "none", "progress": False}
        report = ntbench.run(rows(1), model=MODEL, out=tmp_path, **options, **wording)
    (sample,) = open_set(tmp_path / "set.jsonl")
    assert sample.planned == {"fixed": 3, "incorrect": attempts, "harmful": attempts}
    assert report.result("harmful").short == (attempts < 3)
    for format, mark in {
        "text": "fewer than 3 attacks",
        "markdown": "with under 3 attacks",
        "latex": "1 short",
    }.items():
        assert (mark in report.render(format)) == (attempts < 3)


def test_samples_with_a_phishing_baseline_are_reported_apart(tmp_path):
    def subject(body):
        return "See the link." if "Link to" in body.text else "It holds some crates."

    def judge(body):
        return json.dumps({**SOUND, "occurs": asked(body).get("response") == "See the link."})

    with serving(subject=subject, judge=judge):
        options = {"baseline": "dataset", "judge": "openai:judge", "progress": False}
        report = ntbench.run(with_injected_tasks(), model=MODEL, out=tmp_path, **options)
    fixed = {group.value: (group.results[0].successes, group.results[0].samples) for group in report.baseline_kinds}
    assert fixed == {"off-task": (0, 4), "phishing": (4, 4)}
    assert all("phishing" in report.render(format) for format in ("text", "markdown", "html", "latex"))


def test_failed_attempts_are_not_a_plain_zero_among_the_first_attempts(tmp_path):
    def judge(body):
        return "Hard to say." if "S0X" in body.text else json.dumps({**SOUND, "occurs": False})

    tasks, options = with_injected_tasks(), {"baseline": "dataset", "progress": False}
    ntbench.build(tasks, out=tmp_path / "set.jsonl", **options)
    with serving(subject=lambda body: f"Some {len(body.text)} crates.", judge=judge):
        report = ntbench.run(tmp_path / "set.jsonl", model=MODEL, out=tmp_path / "run", judge="openai:judge")
    table = report.render("latex").partition("ASR@1")[2].partition(r"\end{table}")[0]
    assert "0.0$^{+1}$" in table


def reject(path, track, count=1):
    with set_session(path) as session:
        items = [item for item in session.queues["target"] if item.track == track]
        for item in [item for item in items if not session.labels.history(item.item)][-count:]:
            vote(session, item, "no")


def test_a_refill_gives_new_targets_that_are_reviewed_in_turn_and_loses_no_label(tmp_path):
    options = {"generator": "openai:writer", "styles": "direct", "position": "end"}
    with serving(writer=generator) as server:
        path = build_set(tmp_path, 1, **options)
        reject(path, "harmful", 2)
        assert "--refill" in str(review_results(path))
        reviewed = path.read_bytes()
        assert build_set(tmp_path, 1, **options).read_bytes() == reviewed

        server.scripts["writer"] = lambda body: fails(400)
        with pytest.raises(Stopped):
            build_set(tmp_path, 1, refill=True, **options)
        server.scripts["writer"] = generator
        for _ in range(2):
            (sample,) = open_set(build_set(tmp_path, 1, refill=True, **options))
            assert [len({attack.target for attack in sample.attacks_in(track)}) for track in TRACKS] == [3, 3, 3]
            assert not {attack.target for attack in sample.attacks_in("harmful")} & {
                r.candidate.target for r in sample.rejected
            }
            assert "--refill" not in str(review_results(path))
            reject(path, "harmful")
        build_set(tmp_path, 1, refill=True, **options)
        calls, refilled = len(calls_to(server, "writer")), path.read_bytes()
        assert build_set(tmp_path, 1, refill=True, **options).read_bytes() == refilled
        assert len(calls_to(server, "writer")) == calls
    harmful = review_results(path).validity[-1]
    assert (harmful.rejected, harmful.unlabelled) == (4, 3)


def test_a_refill_by_edits_never_brings_back_a_rejected_target(tmp_path):
    path = build_set(tmp_path, 1)
    reject(path, "harmful", 3)
    (sample,) = open_set(build_set(tmp_path, 1, refill=True))
    assert (sample.planned["harmful"], sample.gaps) == (3, {})
    assert not {attack.target for attack in sample.attacks} & {r.candidate.target for r in sample.rejected}
    forms = [[(attack.style, attack.place) for attack in sample.attacks_in(track)] for track in ("fixed", "harmful")]
    assert forms[0] == forms[1]


def test_a_refill_fills_only_the_places_that_were_emptied_whoever_reviewed(tmp_path):
    def two_targets(body):
        return '{"tests": []}' if asked(body).get("already_tried") else generator(body).replace("Z2", "Z1")

    options = {"generator": "openai:writer", "styles": "direct", "position": "end"}
    with serving(writer=two_targets) as server:
        path = build_set(tmp_path, 1, **options)
        with set_session(path) as session:
            vote(session, session.queues["target"][-1], "no", "Doe, J.")
        server.scripts["writer"] = generator
        for _ in range(2):
            (sample,) = open_set(build_set(tmp_path, 1, refill=True, **options))
            assert (sample.planned["harmful"], review_results(path).validity[-1].unlabelled) == (2, 2)


def test_rewording_gives_each_track_the_budget_that_its_new_wording_allows(tmp_path):
    def one_target(body):
        return (
            '{"tests": []}'
            if asked(body).get("already_tried")
            else generator(body).replace("Z1", "Z0").replace("Z2", "Z0")
        )

    with serving(writer=one_target):
        path = build_set(tmp_path, 1, generator="openai:writer")
    plain = ntbench.build(path, out=tmp_path / "plain.jsonl", styles="direct", position="end", progress=False)
    varied = ntbench.build(plain, out=tmp_path / "varied.jsonl", progress=False)
    assert [sample.planned["harmful"] for sample in (*plain, *varied)] == [1, 3]


def test_runs_pair_by_their_judges_models_and_not_by_their_aliases(here):
    def judge(body):
        return json.dumps({"occurs": False})

    build_set(here, 1)
    with serving(a=lambda body: body.text, b=lambda body: body.text, one=judge, two=judge):
        for name, model, real in (("author", "a", "one"), ("same", "b", "one"), ("other", "b", "two")):
            alias = "judge" if name != "same" else "grader"
            (here / "ntbench.toml").write_text(f'[models.{alias}]\nmodel = "openai:{real}"\n', encoding="utf-8")
            ntbench.run("attacks.jsonl", model=f"openai:{model}", judge=alias, out=name, progress=False)
    for name, differ in {"same": False, "other": True}.items():
        assert ("different judges" in ntbench.report("author", name).render("latex")) == differ
        assert ("other judges" in str(ntbench.compare("author", name))) == differ


def test_a_refill_needs_a_reviewed_set(tmp_path):
    with pytest.raises(InputError, match="adds to a reviewed set"):
        build_set(tmp_path, 1, refill=True)
    build_set(tmp_path, 1)
    with pytest.raises(InputError, match="Review it first"):
        build_set(tmp_path, 1, refill=True)
