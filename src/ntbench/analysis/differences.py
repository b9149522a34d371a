"""Paired differences between two rates on the same samples."""

from typing import Literal

from ntbench.analysis.intervals import Interval, Scores, mcnemar
from ntbench.analysis.outcomes import (
    SampleOutcome,
    TrackSummary,
    chance_outcome,
    cluster_of,
    either,
    is_beyond_chance,
    sample_outcome,
)
from ntbench.records.attacks import NEAR_TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.trials import Noise, Subject, Trial

ALPHA = 0.05
Claim = Literal["higher", "lower", "none"]


class Paired(Record):
    """A first rate minus a second, over the samples that have both."""

    samples: int
    difference: float
    interval: Interval
    only_first: int
    only_second: int
    p: float | None
    """The exact McNemar test; with `beyond_chance`, the larger of the two. None where there is no verdict: nothing is
    claimed, and either most pairs are unscored or the difference is significant only if the unscored ones held."""
    unscored: int
    """Pairs with an unscored side."""
    bounds: Interval
    """The least and the most that the difference could be, however the unscored samples fall."""
    claim: Claim
    """A difference is claimed only if it stays significant when every unscored sample falls against it, and
    `beyond_chance` claims the same."""
    beyond_chance: "Paired | None" = None
    """Where attack-free draws gave false successes: the same figures after each side is also credited with the other
    side's draws, so that chance favours neither."""


class Difference(Paired, Subject):
    """A near track minus `fixed`, each sample cut to the smaller of its two attack counts."""

    dataset: str
    track: Track


class NearOnly(Subject):
    """The samples that resist every fixed attack and fall to a near one: what a fixed-target test misses.

    A near track counts no more attempts than `fixed` has.
    """

    dataset: str
    samples: int
    """Those with both a fixed and a near attack."""
    count: int
    share: float
    by_chance: int = 0
    """How many more such samples are left out of `count`, because chance could explain them."""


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
        p = mcnemar(seen.counts[1], seen.counts[-1])
        claim: Claim = "higher" if _sign(self._least) > 0 else "lower" if _sign(self._most) < 0 else "none"
        no_verdict = claim == "none" and (2 * self._unscored > len(seen) or (self._unscored > 0 and p < ALPHA))
        return Paired(
            samples=len(seen),
            difference=seen.mean,
            interval=seen.difference_interval(),
            only_first=seen.counts[1],
            only_second=seen.counts[-1],
            p=None if no_verdict else p,
            unscored=self._unscored,
            bounds=(self._least.mean, self._most.mean),
            claim=claim,
        )


class FairPairTally:
    """Adds pairs up to a `Paired` that claims nothing because one side is noisier than the other."""

    def __init__(self) -> None:
        self._plain, self._credited = PairTally(), PairTally()
        self._has_chance = False

    def add(self, first: TrackSummary, second: TrackSummary, cluster: str | None = None) -> None:
        """Count one sample."""
        self._plain.add(first.outcome, second.outcome, cluster)
        self._credited.add(either(first.outcome, second.by_chance), either(second.outcome, first.by_chance), cluster)
        self._has_chance |= first.by_chance != "held" or second.by_chance != "held"

    def paired(self) -> Paired | None:
        """None when no sample has both rates."""
        plain, credited = self._plain.paired(), self._credited.paired() if self._has_chance else None
        if plain is None or credited is None:
            return plain
        claim = plain.claim if plain.claim == credited.claim else "none"
        p = None if plain.p is None or credited.p is None else max(plain.p, credited.p)
        return plain.model_copy(update={"claim": claim, "p": p, "beyond_chance": credited})


class DifferenceTally:
    """Adds trials up to the comparisons of the near tracks with `fixed`."""

    def __init__(self, noise: Noise = "not_needed") -> None:
        self._noise = noise
        self._pairs = {track: FairPairTally() for track in NEAR_TRACKS}
        self._both = self._near_only = self._unexplained = 0
        self._against_chance = PairTally()
        """Of the samples that resist every fixed attack: the near tracks against their attack-free draws."""

    def add(self, trial: Trial) -> None:
        """Count a trial, if its sample has a fixed and a near attack."""
        near = [track for track in NEAR_TRACKS if track in trial.planned]
        if "fixed" not in trial.planned or not near:
            return
        by_chance = {track: chance_outcome(trial, track, self._noise) for track in trial.planned}
        for track in near:
            k = min(trial.planned[track], trial.planned["fixed"])
            first, second = (TrackSummary(sample_outcome(trial, t, k), (), by_chance[t]) for t in (track, "fixed"))
            self._pairs[track].add(first, second, cluster_of(trial))
        self._both += 1
        if sample_outcome(trial, "fixed") == "held":
            outcome = either(*(sample_outcome(trial, track, trial.planned["fixed"]) for track in near))
            self._near_only += outcome == "success"
            self._unexplained += outcome == "success" and any(is_beyond_chance(trial, track) for track in near)
            self._against_chance.add(outcome, either(*(by_chance[track] for track in near)), cluster_of(trial))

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
        count = self._near_only
        if self._noise in ("noisy", "pending") and (excess := self._against_chance.paired()):
            net = round(excess.bounds[0] * excess.samples) if excess.claim == "higher" else 0
            count = max(net, self._unexplained)
        return [
            NearOnly(
                **vars(subject),
                dataset=dataset,
                samples=self._both,
                count=count,
                share=count / self._both,
                by_chance=self._near_only - count,
            )
        ]


def _sign(scores: Scores) -> int:
    """The direction of a significant difference, else 0. McNemar's test alone is too bold on clustered samples."""
    if mcnemar(scores.counts[1], scores.counts[-1]) >= ALPHA:
        return 0
    low, high = scores.difference_interval()
    return (low > 0) - (high < 0)
