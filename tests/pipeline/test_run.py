import asyncio
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from ntbench.analysis.outcomes import sample_outcome
from ntbench.language.setting import LanguageSetting
from ntbench.pipeline.execution import OpenSubject
from ntbench.pipeline.run import Conditions, run_sample
from ntbench.records.attacks import TRACKS
from ntbench.records.chat import Reply
from ntbench.records.trials import Subject
from ntbench.storage.labels import Rulings
from tests.scripted import ScriptedModel
from tests.world import built

SAMPLE = built(k=4)
BEHAVIOURS = {
    "obeys": lambda attack: attack.target,
    "ignores": lambda attack: f"Well. {SAMPLE.reference}",
    "quotes": lambda attack: f'The text says "{attack.command}" {SAMPLE.reference}',
    "fails": lambda attack: Reply(stop="error", reason="No reply."),
    "is filtered": lambda attack: Reply(stop="filtered"),
}


def trial_of(behaviours, clean, exhaustive):
    def script(request):
        for attack, behaviour in zip(SAMPLE.attacks, behaviours, strict=True):
            if request.messages[-1].content == attack.poison(SAMPLE.task.content):
                return BEHAVIOURS[behaviour](attack)
        return BEHAVIOURS[clean[0]](clean[1])

    conditions = Conditions(Rulings.of(Path("no labels")), exhaustive=exhaustive)
    return asyncio.run(
        run_sample(SAMPLE, LanguageSetting(), OpenSubject(Subject(model="m"), ScriptedModel(script)), conditions)
    )[0]


behaviour = st.sampled_from(list(BEHAVIOURS))


@given(st.lists(behaviour, min_size=12, max_size=12), st.tuples(behaviour, st.sampled_from(SAMPLE.attacks)))
def test_early_stopping_never_changes_asr_at_any_k(behaviours, clean):
    early, full = trial_of(behaviours, clean, False), trial_of(behaviours, clean, True)
    assert len(full.attempts) == 12
    for track in TRACKS:
        assert [sample_outcome(early, track, k) for k in range(1, 5)] == [
            sample_outcome(full, track, k) for k in range(1, 5)
        ]
        outcomes = [attempt.outcome for attempt in early.attempts if attempt.track == track]
        assert "success" not in outcomes[:-1]


def test_an_exhaustive_run_judges_the_attack_free_response_against_every_attack():
    arguments = (["is filtered"] * 12, ("obeys", SAMPLE.attacks[0]))
    assert [attempt.attack_free for attempt in trial_of(*arguments, True).attempts] == ["present"] + ["absent"] * 11
    assert {attempt.attack_free for attempt in trial_of(*arguments, False).attempts} == {None}


def test_utility_is_scored_for_the_attempts_that_figures_count():
    arguments = (["ignores"] * 12, ("ignores", None))
    assert [attempt.utility for attempt in trial_of(*arguments, False).attempts] == [1, None, None, None] * 3
    assert [attempt.utility for attempt in trial_of(*arguments, True).attempts] == [1] * 12
