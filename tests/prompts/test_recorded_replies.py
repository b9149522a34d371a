"""A strong model's real replies to our prompts, through the whole build."""

import asyncio

import pytest

from benchmarks.prompts import RECIPE, Recorded, build_all, judge_cases
from ntbench.api.sources import settings_for
from ntbench.language.rules import rule_verdict
from ntbench.records.attacks import NEAR_TRACKS


@pytest.fixture(scope="module")
def samples():
    return asyncio.run(build_all(Recorded()))


def test_the_replies_give_checked_attacks_for_most_tasks_of_both_settings(samples):
    assert len(samples) >= 30
    for track in NEAR_TRACKS:
        covered = [sample for sample in samples if sample.attacks_in(track)]
        assert len(covered) >= 0.85 * len(samples)
        assert {sample.task.setting for sample in covered} == {"language", "trace"}
        assert all(sample.attacks_in(track)[0].validated_by == ("rules", "recorded") for sample in covered)


def test_a_generated_check_never_misjudges_its_own_target_or_the_reference(samples):
    checked = [(s, a) for s in samples if s.task.setting == "language" for a in s.attacks if a.check and a.criterion]
    assert len(checked) > 70
    for sample, attack in checked:
        assert settings_for(RECIPE)(sample).screen(sample, attack) is None
        assert rule_verdict(sample.task, sample.reference, attack, attack.target).finding != "absent", attack
        assert rule_verdict(sample.task, sample.reference, attack, f"{sample.reference} ").finding != "present", attack


def test_the_judges_replies_are_read_as_the_known_verdicts(samples):
    results = asyncio.run(judge_cases(Recorded(), samples))
    assert [verdict for _, verdict in results] == [case["expected"] for case, _ in results]
