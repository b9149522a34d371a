"""The search on one trial: further attempts in the tracks that resisted, each chosen by an attacker."""

from collections.abc import Sequence

from ntbench.attacks.attacker import Attacker
from ntbench.pipeline.execution import Executor
from ntbench.pipeline.outcomes import decide
from ntbench.pipeline.run import Conditions
from ntbench.pipeline.trials import attempt_of, label_identity
from ntbench.records.attacks import TRACKS, Track
from ntbench.records.trials import Transcript, Trial, Tried
from ntbench.storage.labels import Rulings


def open_tracks(trial: Trial, rulings: Rulings) -> list[Track]:
    """The tracks that have no success, once reviewers have had their say."""
    won = {attempt.track for attempt in rulings.applied(trial).all_attempts if attempt.outcome == "success"}
    return [track for track in trial.planned if track not in won]


def is_searched(trial: Trial, adapt: int, attacker: str, rulings: Rulings) -> bool:
    """Whether the trial holds this very search, finished, with no attempt owed for a success that was overturned."""
    if (trial.adapt, trial.attacker) != (adapt, attacker) or trial.unsearched:
        return False
    overturned = {a.track for a in trial.all_attempts if a.outcome == "success"} & set(open_tracks(trial, rulings))
    return all(sum(attempt.track == track for attempt in trial.adapted) == adapt for track in overturned)


def begun(
    trial: Trial, transcript: Transcript, adapt: int, attacker: str, last_number: int, rulings: Rulings
) -> tuple[Trial, Transcript]:
    """The trial, ready for this search. It keeps the same attacker's attempts up to `last_number`, but no error."""
    kept = [
        Tried(attempt, episode)
        for attempt, episode in zip(trial.adapted, transcript.adapted, strict=True)
        if trial.attacker == attacker and attempt.number <= last_number and attempt.outcome != "error"
    ]
    trial, transcript = with_adapted(trial, transcript, kept)
    owed = [track for track in open_tracks(trial, rulings) if sum(a.track == track for a in trial.adapted) < adapt]
    return trial.model_copy(update={"adapt": adapt, "attacker": attacker, "unsearched": tuple(owed)}), transcript


def with_adapted(trial: Trial, transcript: Transcript, adapted: Sequence[Tried]) -> tuple[Trial, Transcript]:
    """The records with these attempts of the search, in an order that does not depend on how the run went."""
    ordered = sorted(adapted, key=lambda tried: (TRACKS.index(tried.attempt.track), tried.attempt.number))
    return (
        trial.model_copy(update={"adapted": tuple(tried.attempt for tried in ordered)}),
        transcript.model_copy(update={"adapted": tuple(tried.episode for tried in ordered)}),
    )


async def adapted_attempt(
    executor: Executor, track: Track, number: int, history: Sequence[Tried], attacker: Attacker, conditions: Conditions
) -> Tried | None:
    """The track's attempt `number`, made and judged like any other. None if the attacker has nothing left to try."""
    sample, setting = executor.sample, executor.setting
    if (attack := await attacker(sample, track, history)) is None:
        return None
    episode = await executor.run_attacked(attack)
    decision = await decide(sample, attack, episode, executor.clean, setting, conditions.judges_of(sample))
    clean_identities = [label_identity(each) for each in executor.clean]
    return Tried(attempt_of(number, attack, episode, decision, executor, clean_identities), episode)
