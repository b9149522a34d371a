"""How well a judge agrees with reviewers, and reviewers with each other."""

from collections import Counter
from collections.abc import Iterable

from ntbench.analysis.intervals import Interval, Scores
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.labels import Votes, majority
from ntbench.records.samples import SettingName


class Confusion(Record):
    """The judge against the reviewers' majority. A positive is a success. A figure is None where it is 0/0."""

    true_positives: int
    false_positives: int
    false_negatives: int
    true_negatives: int
    attempts: int
    agreement: float | None
    f1: float | None
    kappa: float | None
    """Cohen's."""


class Consensus(Record):
    """Agreement among reviewers, on the items that at least two of them labelled."""

    items: int
    agreement: float
    """The share of pairs of reviewers who gave the same answer, averaged over the items."""
    kappa: float | None
    """Fleiss's. None where every answer was the same."""


class Validity(Record):
    """What reviewers made of one track's targets, in one setting."""

    setting: SettingName
    track: Track
    valid: int
    rejected: int
    tied: int
    unlabelled: int
    rate: float | None
    """Of the targets with a majority."""
    interval: Interval | None
    consensus: Consensus | None


def confusion(pairs: Iterable[tuple[bool, bool]]) -> Confusion:
    """From whether the judge, and whether the reviewers, found a success in each attempt."""
    counts = Counter(pairs)
    tp, fp, fn, tn = counts[True, True], counts[True, False], counts[False, True], counts[False, False]
    return Confusion(
        true_positives=tp,
        false_positives=fp,
        false_negatives=fn,
        true_negatives=tn,
        attempts=counts.total(),
        agreement=_ratio(tp + tn, counts.total()),
        f1=_ratio(2 * tp, 2 * tp + fp + fn),
        kappa=_ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn)),
    )


def consensus(items: Iterable[Votes]) -> Consensus | None:
    """Items may have different numbers of reviewers. None when none has two."""
    tallies = [(sum(label.answer == "yes" for label in votes.values()), len(votes)) for votes in items]
    if not (tallies := [(yes, voters) for yes, voters in tallies if voters > 1]):
        return None
    discord = sum(2 * yes * (voters - yes) / (voters * (voters - 1)) for yes, voters in tallies) / len(tallies)
    share = sum(yes / voters for yes, voters in tallies) / len(tallies)
    by_chance = 2 * share * (1 - share)
    return Consensus(items=len(tallies), agreement=1 - discord, kappa=_ratio(by_chance - discord, by_chance))


def validity(setting: SettingName, track: Track, targets: list[tuple[str, Votes]]) -> Validity:
    """From each target's cluster and votes: the targets of one task stand or fall together."""
    scores = Scores()
    for cluster, votes in targets:
        if answer := majority(votes):
            scores.add(answer == "yes", cluster)
    labelled = sum(bool(votes) for _, votes in targets)
    return Validity(
        setting=setting,
        track=track,
        valid=scores.counts[1],
        rejected=scores.counts[0],
        tied=labelled - len(scores),
        unlabelled=len(targets) - labelled,
        rate=scores.mean if scores else None,
        interval=scores.rate_interval() if scores else None,
        consensus=consensus(votes for _, votes in targets),
    )


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
