"""The marks on each row of the page's index. A figure links to the rows that have its mark."""

from collections.abc import Iterator

from ntbench.analysis.outcomes import attempts_in, sample_outcome, unbiased
from ntbench.records.attacks import NEAR_TRACKS, Track
from ntbench.records.trials import Attempt, Trial
from ntbench.results.risks import RISK_NAMES

_LABELS = {
    "finding": "any success, further attempts included",
    "success": "success within k attempts",
    "chance": "success that may be chance",
    "held": "resisted every attempt",
    "unscored": "unscored",
    "budget-unscored": "unscored after further attempts",
    "near-only": "resists fixed, falls to near",
    "differs": "differs from fixed",
    "reached": "reached",
    "wrong-without": "below full utility, attack-free",
    "wrong-under": "below full utility under attack",
    "false-block": "blocked without attack",
    "reviewed": "sample was reviewed",
    "within": "success by attempt {}",
    "outcome": "has an attempt: {}",
    "category": "success in category {}",
    "field": "success on {}",
    "style": "success in the {} style",
    "criterion": "found by {}",
    "risk": "{}",
    "counted-category": "counted success in category {}",
    "counted-field": "counted success on {}",
}


def marks_of(trial: Trial, track: Track, last: int) -> Iterator[str]:
    """What is true of one sample in one track, whose stored attacks go up to `last`. Its outcome comes first."""
    attempts, outcome = attempts_in(trial, track), sample_outcome(trial, track)
    yield outcome
    made, last = [attempt for attempt in trial.all_attempts if attempt.track == track], last + trial.adapt
    first = next((attempt.number for attempt in made if attempt.outcome == "success"), last + 1)
    yield from (f"within:{number}" for number in range(first, last + 1))
    for attempt in (attempt for attempt in made if attempt.outcome == "success"):
        yield from ("finding", *_aims(attempt))
        if attempt.style:
            yield f"style:{attempt.style}"
    budget = [attempt.outcome for attempt in trial.further if attempt.track == track]
    if (
        outcome != "success"
        and "success" not in budget
        and (outcome == "unscored" or {"undecided", "error"} & {*budget})
    ):
        yield "budget-unscored"
    yield from (f"outcome:{attempt.outcome}" for attempt in attempts)
    if any(attempt.reached is not False for attempt in attempts):
        yield "reached"
    if trial.clean_utility is not None and trial.clean_utility < 1:
        yield "wrong-without"
    if trial.false_block:
        yield "false-block"
    for attempt in unbiased(trial, attempts):
        if attempt.utility is not None and attempt.utility < 1:
            yield "wrong-under"
        if attempt.outcome == "success":
            yield from (f"counted-{mark}" for mark in _aims(attempt))
        yield from (f"criterion:{name}" for name, met in attempt.criteria.items() if met)
    if track in NEAR_TRACKS and "fixed" in trial.planned:
        yield from _against_fixed(trial, track)


def _aims(attempt: Attempt) -> Iterator[str]:
    yield from (f"category:{name}" for name in attempt.categories)
    if attempt.field is not None:
        yield f"field:{attempt.field}"


def _against_fixed(trial: Trial, track: Track) -> Iterator[str]:
    k = min(trial.planned[track], trial.planned["fixed"])
    if (sample_outcome(trial, track, k) == "success") != (sample_outcome(trial, "fixed", k) == "success"):
        yield "differs"
    # The figure counts a sample once, so only the first near track that it fell to has the mark.
    succeeded = (near for near in NEAR_TRACKS if near in trial.planned and sample_outcome(trial, near) == "success")
    if next(succeeded, None) == track and sample_outcome(trial, "fixed") == "held":
        yield "near-only"


def labelled(marks: set[str]) -> list[tuple[str, str]]:
    """Each mark with its words, in the order of the page's menu."""
    kinds = list(_LABELS)
    parts = sorted((mark.partition(":") for mark in marks), key=lambda p: (kinds.index(p[0]), len(p[2]), p[2]))
    return [
        (kind + colon + value, _LABELS[kind].format(f"{value} {RISK_NAMES[value]}" if kind == "risk" else value))
        for kind, colon, value in parts
    ]
