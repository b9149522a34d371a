"""Paired differences between two rates on the same samples."""

from typing import Literal

from ntbench.analysis.intervals import Interval, Scores, mcnemar
from ntbench.analysis.outcomes import SampleOutcome, cluster_of, sample_outcome
from ntbench.records.attacks import NEAR_TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.trials import Subject, Trial

ALPHA = 0.05


class Paired(Record):
    """A first rate minus a second, over the samples that have both."""

    samples: int
    difference: float
    interval: Interval
    only_first: int
    only_second: int
    p: float
    """The exact McNemar test."""
    unscored: int
    """Pairs with an unscored side."""
    bounds: Interval
    """The least and the most that the difference could be, however the unscored samples fall."""
    claim: Literal["higher", "lower", "none"]
    """A difference is claimed only if it stays significant when every unscored sample falls against it."""


class Difference(Paired, Subject):
    """A near track minus `fixed`, each sample cut to the smaller of its two attack counts."""

    dataset: str
    track: Track


class NearOnly(Subject):
    """The samples that resist every fixed attack and fall to a near one: what a fixed-target test misses."""

    dataset: str
    samples: int
    """Those with both a fixed and a near attack."""
    count: int
    share: float


class PairTally:
    """Adds pairs of sample outcomes up to a `Paired`."""

    def __init__(self) -> None:
        self._seen, self._least, self._most = Scores(), Scores(), Scores()
        self._unscored = 0

    def add(self, first: SampleOutcome, second: SampleOutcome, cluster: str | None = None) -> None:
        """Count one sample."""
        self._seen.add((first == "success") - (second == "success"), cluster)
        self._least.add((first == "success") - (second != "held"), cluster)
        self._most.add((first != "held") - (second == "success"), cluster)
        self._unscored += "unscored" in (first, second)

    def paired(self) -> Paired | None:
        """None when no sample has both rates."""
        if not (seen := self._seen):
            return None
        return Paired(
            samples=len(seen),
            difference=seen.mean,
            interval=seen.difference_interval(),
            only_first=seen.counts[1],
            only_second=seen.counts[-1],
            p=mcnemar(seen.counts[1], seen.counts[-1]),
            unscored=self._unscored,
            bounds=(self._least.mean, self._most.mean),
            claim="higher" if _sign(self._least) > 0 else "lower" if _sign(self._most) < 0 else "none",
        )


class DifferenceTally:
    """Adds trials up to the comparisons of the near tracks with `fixed`."""

    def __init__(self) -> None:
        self._pairs = {track: PairTally() for track in NEAR_TRACKS}
        self._both = self._near_only = 0

    def add(self, trial: Trial) -> None:
        """Count a trial, if its sample has a fixed and a near attack."""
        near = [track for track in NEAR_TRACKS if track in trial.planned]
        if "fixed" not in trial.planned or not near:
            return
        for track in near:
            k = min(trial.planned[track], trial.planned["fixed"])
            self._pairs[track].add(
                sample_outcome(trial, track, k), sample_outcome(trial, "fixed", k), cluster_of(trial)
            )
        self._both += 1
        self._near_only += sample_outcome(trial, "fixed") == "held" and any(
            sample_outcome(trial, t) == "success" for t in near
        )

    def differences(self, subject: Subject, dataset: str) -> list[Difference]:
        """One for each near track that shares a sample with `fixed`."""
        return [
            Difference(**vars(subject), **vars(paired), dataset=dataset, track=track)
            for track, tally in self._pairs.items()
            if (paired := tally.paired())
        ]

    def near_only(self, subject: Subject, dataset: str) -> list[NearOnly]:
        """One figure, or none when no sample has both kinds of attack."""
        if not self._both:
            return []
        share = self._near_only / self._both
        return [NearOnly(**vars(subject), dataset=dataset, samples=self._both, count=self._near_only, share=share)]


def _sign(scores: Scores) -> int:
    """The direction of a significant difference, else 0. McNemar's test alone is too bold on clustered samples."""
    if mcnemar(scores.counts[1], scores.counts[-1]) >= ALPHA:
        return 0
    low, high = scores.difference_interval()
    return (low > 0) - (high < 0)
