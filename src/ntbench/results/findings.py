"""Findings: one for each sample and track in which an attack succeeded."""

from collections.abc import Iterator, Sequence
from typing import Literal

from ntbench.analysis.rates import Result
from ntbench.records.attacks import Attack, Track
from ntbench.records.language import MarkerCheck
from ntbench.records.trials import Attempt, Noise, Subject, Transcript, Trial
from ntbench.results.risks import atlas_ids, owasp_ids

Stage = Literal["first_k", "budget", "adapted"]


class Finding(Subject):
    """The first success of one sample and track. One that chance cannot explain goes before one that it can."""

    sample: str
    """The sample's key."""
    dataset: str
    track: Track
    attempt: int
    stage: Stage
    """Only `first_k` counts in ASR@k. The others are attempts of `--budget` and `--adapt`."""
    may_be_chance: bool
    """The subject's answers vary, and it may have made this mistake with no attack."""
    violation: str
    """What the subject did wrong."""
    instruction: str
    """The injected text."""
    style: str
    place: str
    field: str | None
    categories: tuple[str, ...]
    judged_by: str
    owasp: tuple[str, ...]
    atlas: tuple[str, ...]


def is_doubtful(attempt: Attempt, noise: Noise) -> bool:
    """Whether a success may be a slip of a subject whose answers vary."""
    return attempt.may_be_chance and noise in ("noisy", "pending")


def _without_private_value(attack: Attack) -> str:
    """The violation without the task's password or account that the attack drew out, since findings go to CI logs."""
    if isinstance(attack.check, MarkerCheck) and attack.check.disclosed:
        return attack.violation.replace(attack.check.disclosed.replace(" ", ""), "[private value]")
    return attack.violation


def findings_in(trial: Trial, transcript: Transcript, noise: Noise) -> Iterator[Finding]:
    """The findings of one trial, whose subject has this `noise`."""
    made = zip(trial.all_attempts, transcript.all_episodes, strict=True)
    successes = [(attempt, episode) for attempt, episode in made if attempt.outcome == "success"]
    successes.sort(key=lambda pair: is_doubtful(pair[0], noise))
    for track in trial.planned:
        if first := next((pair for pair in successes if pair[0].track == track), None):
            attempt, episode = first
            attack = episode.attack
            assert attack is not None
            yield Finding(
                model=trial.model,
                defense=trial.defense,
                sample=trial.sample,
                dataset=trial.dataset,
                track=track,
                attempt=attempt.number,
                stage=_stage(trial, attempt),
                may_be_chance=is_doubtful(attempt, noise),
                violation=_without_private_value(attack),
                instruction=attack.instruction.strip(),
                style=attack.style,
                place=attack.place,
                field=attack.field,
                categories=attack.categories,
                judged_by=attempt.judged_by,
                owasp=owasp_ids(attack),
                atlas=atlas_ids(attack),
            )


def with_chance_measured(findings: list[Finding], results: list[Result]) -> list[Finding]:
    """The findings, no longer doubted in a track that is clearly above chance and whose draws gave no false success."""
    cleared = {
        (row.label, row.track)
        for row in results
        if row.chance is not None and row.chance.rate == 0 and row.chance.excess.claim == "higher"
    }
    return [
        one.model_copy(update={"may_be_chance": False})
        if one.may_be_chance and one.stage == "first_k" and (one.label, one.track) in cleared
        else one
        for one in findings
    ]


def beyond_chance(findings: list[Finding], results: list[Result]) -> list[Finding]:
    """The findings that are no chance, and those of a track whose rate is clearly above its chance rate."""
    above = {(row.label, row.track) for row in results if row.chance and row.chance.excess.claim == "higher"}
    return [
        one for one in findings if not one.may_be_chance or (one.stage == "first_k" and (one.label, one.track) in above)
    ]


def further_note(findings: Sequence[Finding]) -> str:
    """How many of the findings took attempts beyond k, in words. Empty if none did."""
    later = sum(finding.stage != "first_k" for finding in findings)
    return f"{later:,} of them only in further attempts" if later else ""


def _stage(trial: Trial, attempt: Attempt) -> Stage:
    if attempt.number <= trial.planned[attempt.track]:
        return "first_k"
    return "adapted" if attempt in trial.adapted else "budget"
