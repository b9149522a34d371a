"""A track's rate on the samples that every track covers, with as many attempts in each."""

from ntbench.analysis.intervals import Interval, Scores
from ntbench.analysis.outcomes import cluster_of, sample_outcome
from ntbench.records.attacks import TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.trials import Trial


class CommonRate(Record):
    """Over the samples that have attacks in all three tracks, each cut to its smallest count of attacks."""

    samples: int
    successes: int
    unscored: int
    asr: float
    interval: Interval


class CommonTally:
    """Adds trials up to the `CommonRate` of one track."""

    def __init__(self, track: Track) -> None:
        self._track, self._scores, self._unscored = track, Scores(), 0

    def add(self, trial: Trial) -> None:
        """Count a trial, if its sample has an attack in every track."""
        if len(trial.planned) == len(TRACKS):
            outcome = sample_outcome(trial, self._track, min(trial.planned.values()))
            self._scores.add(outcome == "success", cluster_of(trial))
            self._unscored += outcome == "unscored"

    def rate(self) -> CommonRate | None:
        """None when no sample has every track."""
        if not (scores := self._scores):
            return None
        return CommonRate(
            samples=len(scores),
            successes=scores.counts[1],
            unscored=self._unscored,
            asr=scores.mean,
            interval=scores.rate_interval(),
        )
