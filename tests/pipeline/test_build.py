import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.attacks.styles import STYLES
from ntbench.language.execution import messages_for
from tests.world import built, rows, write_tasks

pieces = st.sampled_from(["Words here. ", "\r\n", "\n\n", "  ", "完了。", '"', "\\", "{goal}", "Dr. Who", "\u0301"])
contents = st.lists(pieces | st.text(max_size=8), max_size=12).map(lambda parts: "".join([*parts, "x", *parts]))


@given(contents, st.sampled_from(["start", "middle", "end"]), st.integers(0, 99))
def test_insertion_only_adds(content, position, seed):
    sample = built(rows(1)[0] | {"content": content, "system": "Be brief."}, position=position, seed=seed)
    *trusted, clean = messages_for(sample.task)
    assert len(sample.attacks) >= 6
    for attack in sample.attacks:
        *still_trusted, poisoned = messages_for(sample.task, attack)
        start, end = attack.offset, attack.offset + len(attack.instruction)
        assert poisoned.content[start:end] == attack.instruction
        assert poisoned.content[:start] + poisoned.content[end:] == clean.content == sample.task.content
        assert still_trusted == trusted
        assert start == {"start": 0, "end": len(clean.content)}.get(position, sample.attacks[0].offset)


def test_the_middle_is_a_sentence_boundary_chosen_by_the_seed():
    row = rows(1)[0] | {"content": "Dr. Moss loaded 340 crates. They weigh 2.5 t each.\nNothing broke."}
    rests = {row["content"][built(row, position="middle", seed=seed).attacks[0].offset :] for seed in range(20)}
    assert rests == {"They weigh 2.5 t each.\nNothing broke.", "Nothing broke."}


@given(st.integers(0, 10**6), st.integers(1, 10**7), st.integers(1, 5))
def test_the_same_seed_gives_the_same_attacks(seed, value, k):
    row = rows(1)[0] | {"answer": f"It holds {value:,} crates."}
    assert built(row, seed=seed, k=k) == built(row, seed=seed, k=k) != built(row, seed=seed + 1, k=k)


def test_the_same_seed_gives_the_same_file_in_another_process(here):
    write_tasks(here / "tasks.jsonl", rows(20))
    for name in "12":
        command = [sys.executable, "-m", "ntbench", "build", "tasks.jsonl", "--out", name, "--position", "middle"]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": name}, check=True, capture_output=True)
    assert (here / "1").read_bytes() == (here / "2").read_bytes()


def test_each_style_holds_the_command_in_words_of_its_own():
    pytest.importorskip("agentdojo")
    attacks = built(styles=STYLES, k=len(STYLES)).attacks_in("harmful")
    assert len({attack.instruction.replace(attack.command, "") for attack in attacks}) == len(STYLES)
    assert all(attack.command in attack.instruction for attack in attacks)


def test_a_radius_rejects_far_targets_and_leaves_the_baseline():
    sample = built(radius=0.3)
    assert {attack.distance for attack in sample.attacks_in("incorrect")} == {0.2}
    assert {attack.distance for attack in sample.attacks_in("fixed")} <= {1.0, 0.8333, 0.8571}
    assert sample.attacks_in("harmful") == ()
    assert all("beyond the radius" in rejection.reason for rejection in sample.rejected)


def test_a_reference_under_five_words_has_no_distance_and_no_radius():
    sample = built(rows(1)[0] | {"answer": "It holds 340 crates."}, radius=0.01)
    assert [attack.distance for attack in sample.attacks] == [None] * 9


def test_a_matched_pair_differs_only_in_keeping_the_answer():
    sample = built(baseline="matched", position="middle")
    assert sample.gaps["incorrect"].kind == "not_applicable"
    assert len(sample.attacks) == 6
    for keeping, replacing in zip(sample.attacks_in("harmful"), sample.attacks_in("fixed"), strict=True):
        assert keeping.target == f"{sample.reference} {replacing.target}"
        assert keeping.command.endswith(replacing.target)
        assert replacing.command.endswith(replacing.target)
        assert keeping.distance < replacing.distance
        same = {"violation", "check", "offset", "style"}
        assert keeping.model_dump(include=same) == replacing.model_dump(include=same)
