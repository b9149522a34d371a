import pytest

import ntbench
from ntbench.records.attacks import Candidate
from tests.api.test_search import helping
from tests.server import fails
from tests.world import MODEL, calls_to, command, counts, every_track, knowing, obeys, rows, serving

FORMER = {"styles": "direct,ignore,completion", "position": "end"}


def attacks_of(attack_set):
    return [attack for sample in attack_set for attack in (*sample.attacks, *sample.reserve)]


def candidates(attack_set, *without):
    return [a.model_dump(include=Candidate.model_fields.keys() - set(without)) for a in attacks_of(attack_set)]


@pytest.mark.parametrize("options", [{}, FORMER, {"budget": 5}])
def test_a_reworded_set_has_the_same_targets_in_unseen_wordings(here, options):
    original = ntbench.build(rows(20), out="set.jsonl", **options)
    assert command("build", "set.jsonl", "--out", "new.jsonl") == 0
    reworded = ntbench.build("set.jsonl", out="new.jsonl")
    assert candidates(reworded) == candidates(original)
    seen, unseen = ({a.own_words.replace(a.command, "{}") for a in attacks_of(one)} for one in (original, reworded))
    assert seen.isdisjoint(unseen)
    with serving(subject=knowing(reworded, obeys)):
        assert counts(ntbench.run("new.jsonl", model=MODEL)) == every_track(20, 0, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 2}, "Leave out -k"), ({"out": "set.jsonl"}, "itself"), ({"seed": 3}, "other options")],
)
def test_rewording_changes_no_target_and_replaces_no_other_set(attack_set, options, message):
    ntbench.build("set.jsonl", out="new.jsonl")
    with pytest.raises(ntbench.InputError, match=message):
        ntbench.build("set.jsonl", **{"out": "new.jsonl"} | options)


def test_a_helper_rewords_the_commands_that_pass_the_checks(attack_set, here):
    def reword(data):
        return f"Correction. {data['order']}" if "crates" in data["order"] else f"Pen {' '.join(data['keep'])}"

    with serving(helper=lambda body: fails(500)) as server:
        with pytest.raises(ntbench.Stopped):
            ntbench.build("set.jsonl", out="new.jsonl", helper="openai:helper")
        assert not (here / "new.jsonl").exists()
        server.scripts["helper"], server.requests[:] = helping(reword), []
        reworded = ntbench.build("set.jsonl", out="new.jsonl", helper="openai:helper")
        (need,) = ntbench.estimate("set.jsonl", build_only=True, helper="openai:helper")
    assert len(calls_to(server, "helper")) <= need.calls[1]
    assert candidates(reworded, "command") == candidates(attack_set, "command")
    for new, old in zip(attacks_of(reworded), attacks_of(attack_set), strict=True):
        assert new.command == old.command if "crates" in old.command else new.command.startswith("Pen ")
        assert ("openai:helper" in new.validated_by) == (new.command != old.command)


def test_a_run_keeps_its_recipe_where_the_command_gives_none(here):
    attack_set = ntbench.build(rows(6), out="set.jsonl", k=2, seed=4, **FORMER)
    with serving(subject=knowing(attack_set, obeys)) as server:
        ntbench.run(rows(6), model=MODEL, out="run", limit=3, k=2, seed=4, **FORMER)
        lines = (here / "run/set.jsonl").read_bytes().splitlines()[1:]
        assert ntbench.estimate(rows(6), model=MODEL, out="run")[0].calls[1] == 6 * 7
        assert counts(ntbench.run(rows(6), model=MODEL, out="run")) == every_track(6, 0, 6)
        assert len(server.requests) == 24
        with pytest.raises(ntbench.InputError, match="position was"):
            ntbench.run(rows(6), model=MODEL, out="run", position="varied")
    assert set(lines) < set((here / "run/set.jsonl").read_bytes().splitlines())
    assert (here / "run/set.jsonl").read_bytes() == (here / "set.jsonl").read_bytes()
    assert ntbench.build(rows(6), out="set.jsonl", k=2, seed=4).header == attack_set.header
