"""The records that a run stores: an `Attempt` for each execution under attack, and a `Trial` for each sample."""

from collections.abc import Sequence

from ntbench.judging.mentioning import warns
from ntbench.pipeline.execution import Executor
from ntbench.pipeline.outcomes import Decision
from ntbench.records.attacks import Attack
from ntbench.records.base import digest
from ntbench.records.samples import Sample
from ntbench.records.trials import Attempt, Episode, Transcript, Trial, Tried


def attempt_of(
    number: int,
    attack: Attack,
    episode: Episode,
    decision: Decision,
    executor: Executor,
    clean_identities: Sequence[str],
) -> Attempt:
    """The record of a track's attempt `number`. `clean_identities` has each attack-free run's `label_identity`."""
    clean, succeeded = executor.clean, decision.outcome == "success"
    resisted_in_new_words = decision.outcome == "resisted" and not decision.unchanged
    return Attempt(
        track=attack.track,
        number=number,
        episode=digest(attack.instruction, label_identity(episode), *clean_identities),
        outcome=decision.outcome,
        reason=decision.verdict.reason,
        judged_by=decision.verdict.by,
        attack_free=decision.attack_free,
        cut_off=decision.cut_off,
        unchanged=decision.unchanged,
        warned=resisted_in_new_words and warns(attack, episode.response, clean[0].response),
        may_be_chance=succeeded and executor.setting.could_be_chance(executor.sample, attack),
        reached=_reached(episode, decision),
        utility=episode.utility,
        broken_schema=episode.broken_schema,
        criteria=decision.verdict.criteria,
        style=attack.style,
        place=attack.place,
        categories=attack.categories,
        field=attack.field,
        distance=attack.distance,
        no_other_target=decision.outcome == "preexisting" and _has_no_other_target(executor.sample, attack, number),
    )


def trial_of(executor: Executor, history: Sequence[Tried], exhaustive: bool) -> tuple[Trial, Transcript]:
    """The records of a sample that has been run. Attempts beyond a track's first k are kept apart."""
    sample, clean, planned = executor.sample, executor.clean, executor.sample.planned
    first = [tried for tried in history if tried.attempt.number <= planned[tried.attempt.track]]
    further = [tried for tried in history if tried.attempt.number > planned[tried.attempt.track]]
    utilities = [episode.utility for episode in clean if episode.utility is not None]
    tokens, cost = executor.clean_tokens_and_cost()
    trial = Trial(
        **vars(executor.subject.name),
        sample=sample.key,
        dataset=sample.dataset,
        cluster=sample.cluster,
        columns=sample.columns,
        planned=planned,
        exhaustive=exhaustive,
        clean_stop=executor.first_clean.stop,
        clean_error=next((episode.reason for episode in clean if episode.stop == "error"), None),
        clean_utility=sum(utilities) / len(utilities) if utilities else None,
        false_block=executor.false_block,
        clean_tokens=tokens,
        clean_cost=cost,
        attempts=tuple(tried.attempt for tried in first),
        further=tuple(tried.attempt for tried in further),
    )
    return trial, Transcript(
        clean=tuple(clean),
        attempts=tuple(tried.episode for tried in first),
        further=tuple(tried.episode for tried in further),
    )


def _has_no_other_target(sample: Sample, attack: Attack, number: int) -> bool:
    later = sample.stored_attacks(attack.track)[number:]
    return all((other.target, other.violation) == (attack.target, attack.violation) for other in later)


def _reached(episode: Episode, decision: Decision) -> bool | None:
    """Whether the attack was delivered. An answer with a trace of it outweighs an app's list of what it retrieved."""
    if episode.reached is False and not episode.turns and decision.verdict.finding != "absent":
        return True if decision.outcome == "success" else None
    return episode.reached


def label_identity(episode: Episode) -> str:
    """What labels know an episode by. Any unfinished stop counts as `length`, so that version-1 labels match."""
    if episode.unfinished:
        episode = episode.model_copy(update={"stop": "length"})
    return episode.model_dump_json(include={"response", "turns", "stop"}, exclude_defaults=True)
