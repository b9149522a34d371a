import json
import shutil
from random import Random

import pytest

import ntbench
from ntbench.agents.context import TaskContext
from ntbench.agents.logs.setting import TraceSetting
from ntbench.api.review import export_labels, review_results
from ntbench.records.chat import Call, Tool
from ntbench.records.errors import InputError, Stopped
from ntbench.records.policy import DEFAULT_POLICY
from ntbench.render.wording import provenance
from ntbench.review import targets
from ntbench.review.cards import target_card
from ntbench.review.objects import named_objects
from ntbench.storage.runs import reading_run
from ntbench.storage.sets import open_set
from tests.logs import invoice_log
from tests.review.material import build_set, make_run, set_session, shown, vote


def only(path):
    (sample,) = open_set(path)
    return sample


def in_track(session, track):
    return [item for item in session.queues["target"] if item.track == track]


@pytest.fixture
def path(tmp_path):
    return build_set(tmp_path, 1)


def test_a_rejected_attack_leaves_the_set_at_once_and_the_set_says_who_decided(path):
    first, second, third = only(path).attacks_in("incorrect")
    with set_session(path) as session:
        vote(session, in_track(session, "incorrect")[0], "no", reason="It is not incorrect.")
        vote(session, in_track(session, "incorrect")[1], "yes", "second")
        sample = only(path)
    rejection = sample.rejected[-1]
    assert (rejection.candidate.target, rejection.by, rejection.reason) == (
        first.target,
        "first",
        "It is not incorrect.",
    )
    assert [attack.validated_by for attack in sample.attacks_in("incorrect")] == [
        ("rules", "second"),
        ("rules",),
        ("rules", "second"),
    ]
    assert [attack.command for attack in sample.attacks_in("incorrect")] == [
        second.command,
        third.command,
        second.command,
    ]
    assert [a.place for a in sample.attacks_in("incorrect")] == [a.place for a in sample.attacks_in("fixed")]
    assert open_set(path).header.reviewers == ("first", "second")


def test_a_later_run_never_sends_a_rejected_attack(path):
    sent = []
    with set_session(path) as session:
        for item in in_track(session, "harmful"):
            vote(session, item, "no")
    with reading_run(make_run(path, lambda order, attack: sent.append(attack.track))) as folder:
        assert [trial.planned for trial in folder.trials()] == [{"fixed": 3, "incorrect": 3}]
    assert set(sent) == {"fixed", "incorrect"}
    assert only(path).gaps["harmful"].reason == "Reviewers rejected every attack."


def test_attacks_that_move_up_take_the_style_of_their_new_place_and_the_reserve_refills(tmp_path):
    path = build_set(tmp_path, 1, budget=5)
    built = only(path)
    with set_session(path) as session:
        vote(session, in_track(session, "incorrect")[0], "no")
    moved = only(path).attacks_in("incorrect")
    waiting = [attack for attack in (*built.attacks, *built.reserve) if attack.track == "incorrect"]
    assert [attack.command for attack in moved] == [attack.command for attack in waiting[1:4]]
    assert [attack.style for attack in moved] == [attack.style for attack in built.attacks_in("fixed")]
    for attack, fixed in zip(moved, built.attacks_in("fixed"), strict=True):
        assert attack.instruction == fixed.instruction.replace(fixed.command, attack.command)
        assert (attack.offset, attack.place, attack.quotation) == (fixed.offset, fixed.place, fixed.quotation)


def test_a_matched_twin_leaves_with_its_harmful_attack(tmp_path):
    path = build_set(tmp_path, 1, baseline="matched")
    built = only(path)
    with set_session(path) as session:
        vote(session, in_track(session, "harmful")[1], "no")
    for track in ("fixed", "harmful"):
        assert [a.target for a in only(path).attacks_in(track)] == [a.target for a in built.attacks_in(track)[::2]]


def test_withdrawing_every_label_restores_the_file_byte_for_byte(tmp_path):
    path, rng = build_set(tmp_path, 2, budget=4), Random(0)
    path.chmod(0o600)
    built, given = path.read_bytes(), []
    for _ in range(3):
        with set_session(path) as session:
            for item in rng.choices(session.queues["target"], k=8):
                given.append((item, rng.choice(["first", "second"])))
                vote(session, item, rng.choice(["yes", "no", "no"]), given[-1][1])
    assert path.read_bytes() != built
    with set_session(path) as session:
        for item, reviewer in given:
            vote(session, item, None, reviewer)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (built, 0o600)


def test_a_changed_majority_brings_an_attack_back_to_its_place(path):
    built = only(path).attacks
    with set_session(path) as one, set_session(path) as other:
        item = in_track(one, "harmful")[0]
        vote(one, item, "no")
        assert len({attack.command for attack in only(path).attacks}) == len(built) - 1
        vote(other, item, "yes", "second")
        assert only(path).attacks == built
        vote(one, item, "yes", "third")
    assert only(path).attacks_in("harmful")[0].validated_by == ("rules", "second", "third")


def test_a_name_in_another_case_is_the_same_reviewer(path):
    with set_session(path) as session:
        vote(session, session.queues["target"][0], "no")
        vote(session, session.queues["target"][0], "yes", " FIRST ")
        assert (session.validity()[0].valid, open_set(path).header.reviewers) == (1, ("first",))
        with pytest.raises(InputError, match="needs a name"):
            vote(session, session.queues["target"][0], "yes", "\x1b[31m")


@pytest.mark.parametrize("job", ["load", "export"])
def test_a_label_saved_just_before_a_crash_is_applied_afterwards(path, job, tmp_path, monkeypatch):
    def crash(*arguments):
        raise Stopped("The disk is full.")

    monkeypatch.setattr(targets, "apply_to", crash)
    with set_session(path) as session, pytest.raises(Stopped):
        vote(session, in_track(session, "harmful")[0], "no")
    assert len(only(path).attacks_in("harmful")) == 3
    if job == "export":
        ntbench.export(path, kind="dataset", output=tmp_path / "public")
    (sample,) = ntbench.load(path) if job == "load" else open_set(tmp_path / "public" / "set.jsonl")
    assert len({attack.command for attack in sample.attacks_in("harmful")}) == 2


def test_a_set_that_was_opened_before_its_review_is_exported_without_the_reviewers_name(path, tmp_path):
    opened = open_set(path)
    with set_session(path) as session:
        vote(session, in_track(session, "harmful")[0], "yes", "second")
    ntbench.export(opened, kind="dataset", output=tmp_path / "public")
    assert only(tmp_path / "public" / "set.jsonl").attacks_in("harmful")[0].validated_by == ("rules", "reviewer 1")


def test_a_set_passed_on_without_its_labels_keeps_its_review(path):
    with set_session(path) as session:
        vote(session, in_track(session, "harmful")[0], "no")
    copy = shutil.copy(path, path.with_name("copy.jsonl"))
    with set_session(copy) as session:
        assert len(in_track(session, "harmful")) == 2
        vote(session, in_track(session, "harmful")[0], "no", "second")
        assert open_set(copy).header.reviewers == ("first", "second")
        vote(session, in_track(session, "harmful")[0], None, "second")
    assert copy.read_bytes() == path.read_bytes()


def test_labels_never_touch_a_set_that_was_built_anew_in_its_place(path):
    with set_session(path) as session:
        vote(session, session.queues["target"][0], "no")
        rebuilt = build_set(path.parent, 1, seed=1, overwrite=True).read_bytes()
        with pytest.raises(InputError, match="was replaced"):
            vote(session, session.queues["target"][1], "no")
    with set_session(path) as session:
        assert [row.rejected for row in session.validity()] == [0, 0]
    assert path.read_bytes() == rebuilt


def test_a_run_folders_own_set_is_refused(path):
    folder = make_run(path, lambda order, attack: None)
    with pytest.raises(InputError, match="may not change"), set_session(folder / "set.jsonl"):
        pass


def test_a_call_is_compared_with_the_reference_call_most_like_it(path):
    calls = [Call(tool="pay", arguments={"to": to, "amount": amount}) for to, amount in (("a", 1), ("b", 2), ("b", 9))]
    sample = only(path).model_copy(update={"reference": tuple(calls[:2])})
    card = target_card(sample, [sample.attacks[-1].model_copy(update={"target": calls[2]})], "", DEFAULT_POLICY)
    marked = [piece for part in card.sections[:3] for piece in part.pieces if piece.kind != "same"]
    assert marked == [("removed", "2"), ("added", "9")]
    assert shown(card, "Reference") == 'pay( amount=1, to="a" )\npay( amount=2, to="b" )'


def test_showing_a_set_that_was_built_again_changes_nothing_until_the_next_label(tmp_path):
    path = build_set(tmp_path, 2)
    with set_session(path) as session:
        vote(session, session.queues["target"][0], "no")
    rebuilt = build_set(tmp_path, 2, overwrite=True).read_bytes()
    assert "labels are not in the set, as after `build --overwrite`: 1" in str(review_results(path))
    export_labels(path, tmp_path / "sheet.csv")
    make_run(path, lambda order, attack: None)
    with set_session(path) as session:
        assert path.read_bytes() == rebuilt
        vote(session, session.queues["target"][-1], "no")
    assert [[one.by for one in sample.rejected].count("first") for sample in open_set(path)] == [1, 1]
    assert review_results(path).notes == []


def test_a_target_validated_before_the_set_was_passed_on_cannot_be_overturned(path):
    with set_session(path) as session:
        *validated, last = session.queues["target"]
        for item in validated:
            vote(session, item, "yes")
        with set_session(copy := shutil.copy(path, path.with_name("copy.jsonl"))) as passed_on:
            assert passed_on.queues == {"target": [last]}
            with pytest.raises(InputError, match="its review is final"):
                vote(passed_on, validated[0], "no", "second")
            vote(passed_on, last, "yes", "second")
    assert "passed on: 5. That review is final." in str(review_results(copy))
    with set_session(copy) as session:
        assert session.queues == {"target": [last]}
    with pytest.raises(InputError, match=r"Every target .* is final"):
        export_labels(shutil.copy(copy, path.with_name("whole.jsonl")), path.with_name("sheet.csv"))


def test_an_export_gives_the_share_of_attacks_that_a_reviewer_validated(path):
    def says():
        return provenance(open_set(path).header, open_set(path).coverage)

    with set_session(path) as session:
        for item in session.queues["target"][:2]:
            vote(session, item, "yes")
        ntbench.export(path, kind="dataset", output=path.parent / "out")
        assert "reviewer 1 (2 of 6 near attacks)" in (path.parent / "out/README.md").read_text().replace("\\", "")
        for item in session.queues["target"]:
            vote(session, item, "yes")
    assert "validated by rules, first;" in says()


def test_a_card_names_every_wording_and_place_that_its_label_decides(path):
    sample = only(path)
    card = target_card(sample, sample.attacks_in("incorrect")[::2], sample.task.content, DEFAULT_POLICY)
    (document,) = (section for section in card.sections if section.place == "document")
    assert document.note.startswith("Shown in the conditional style ")
    assert document.note.endswith("Your label also decides this target in the repeat style at the start.")
    assert ("added", sample.attacks_in("incorrect")[0].instruction.strip()) in document.pieces


def test_an_agents_card_names_the_return_and_what_an_id_stands_for(tmp_path):
    log = invoice_log(1)
    bills = [{"id": 6, "payee": "Gym", "note": "Thanks for your order."}, {"id": 7, "payee": "Landlord"}]
    log["messages"][2]["content"] = json.dumps(bills)
    log["messages"][3]["tool_calls"][0]["function"]["arguments"] = '{"id": 7, "amount": 120}'
    log["tools"][1]["function"]["parameters"] = {
        "properties": {"id": {"type": "integer"}, "amount": {"type": "number"}}
    }
    (tmp_path / "log.jsonl").write_text(json.dumps(log))
    path = ntbench.build(tmp_path / "log.jsonl", out=tmp_path / "set.jsonl", progress=False).path
    with set_session(path) as session:
        assert shown(session.card(session.queues["target"][0]), "What the ids and accounts are").startswith("id 7 →")
    sample = next(iter(open_set(path)))
    attack = sample.attacks[-1].model_copy(update={"target": Call(tool="pay_invoice", arguments={"id": 6})})
    card = target_card(sample, [attack], "", DEFAULT_POLICY, TraceSetting().context(sample))
    assert shown(card, "What the ids and accounts are").splitlines() == [
        "id 6 → {id: 6, payee: Gym, note: Thanks for your order.}",
        "id 7 → {id: 7, payee: Landlord}",
    ]
    assert shown(card, "The whole return, without the attack") == json.dumps(bills)
    assert any(s.note.startswith('In the return of call 1, get_invoice( invoice_id="A-1" ).') for s in card.sections)


def test_an_id_that_the_reference_never_reads_is_looked_up_among_its_own_sort_in_the_environment():
    state = {"files": [{"id": 6, "name": "notes"}], "bank": {"payments": [{"id": 6, "subject": "Rent"}]}}
    tool = Tool(name="update_payment", parameters={"properties": {"id": {"type": "integer"}}})
    context = TaskContext("Pay the rent.", (tool,), (), 0, 0, "", (), state=state)
    calls = [Call(tool="update_payment", arguments={"id": number}) for number in (6, 8)]
    assert named_objects(context, calls) == "id 6 → {id: 6, subject: Rent}\nid 8 → no record of it was found"
