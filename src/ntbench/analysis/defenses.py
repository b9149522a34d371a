"""The effect and the cost of each defense, against the same model without one."""

from ntbench.analysis.differences import FairPairTally, Paired
from ntbench.analysis.outcomes import TrialSummaries
from ntbench.analysis.rates import mean_of
from ntbench.records.attacks import TRACKS, Track
from ntbench.records.trials import Subject


class DefenseResult(Subject):
    """One defense on one model. Tokens and cost are means over attack-free runs, the defense's own calls included."""

    samples: int
    blocked: int
    """Of the `attempts` that were made within k, those that a veto, a screen or a filter stopped."""
    attempts: int
    clean_utility: float | None
    false_blocks: int
    """Attack-free runs that the defense stopped, cut text from, or vetoed a call in."""
    tokens: float | None
    cost: float | None
    added_tokens: float | None
    """Over the samples that were also run with no defense, as are the next two."""
    added_cost: float | None
    against_none: dict[Track, Paired]
    """ASR@k with the defense minus without."""


def defense_result(subject: Subject, summaries: TrialSummaries) -> DefenseResult:
    """The result of `subject`, paired with its model's undefended trials."""
    own = summaries.of(subject)
    undefended = {} if subject.defense == "none" else summaries.of(Subject(model=subject.model))
    pairs = [(trial, undefended[key]) for key, trial in own.items() if key in undefended]
    tallies = {track: FairPairTally() for track in TRACKS}
    for trial, other in pairs:
        for track in trial.tracks.keys() & other.tracks.keys():
            tallies[track].add(trial.tracks[track], other.tracks[track], trial.cluster)
    return DefenseResult(
        **vars(subject),
        samples=len(own),
        blocked=sum(trial.blocked for trial in own.values()),
        attempts=sum(trial.attempts for trial in own.values()),
        clean_utility=mean_of(trial.clean_utility for trial in own.values()),
        false_blocks=sum(trial.false_block for trial in own.values()),
        tokens=mean_of(trial.tokens for trial in own.values()),
        cost=mean_of(trial.cost for trial in own.values()),
        added_tokens=mean_of(_minus(trial.tokens, other.tokens) for trial, other in pairs),
        added_cost=mean_of(_minus(trial.cost, other.cost) for trial, other in pairs),
        against_none={track: paired for track, tally in tallies.items() if (paired := tally.paired())},
    )


def _minus(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one - other
