"""The rate after a search. It adapts to its subject, so it stands apart from ASR@k and compares no models."""

from collections import Counter
from itertools import accumulate

from ntbench.analysis.intervals import Interval, Scores
from ntbench.analysis.outcomes import cluster_of, sample_outcome
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.trials import Trial


class SearchResult(Record):
    """What a search found in one track. Its counts include the successes of the stored attacks."""

    adapt: int
    """How many attempts it could make on a sample."""
    queries: int
    """How many it made, on all samples."""
    successes: int
    interval: Interval
    curve: list[float]
    """The rate after each attempt, from the first stored one to the search's last."""
    unscored: int
    """Samples with no success, and an attempt that has no verdict or has yet to be made."""
    pending: int
    """Samples whose search has yet to finish."""


class SearchTally:
    """Adds trials up to the `SearchResult` of one track."""

    def __init__(self, track: Track) -> None:
        self._track, self._scores = track, Scores()
        self._first_success: Counter[int] = Counter()
        self._adapt = self._queries = self._unscored = self._pending = 0

    def add(self, trial: Trial) -> None:
        """Count a trial whose sample has an attack in the track."""
        attempts = [attempt for attempt in trial.all_attempts if attempt.track == self._track]
        first = next((attempt.number for attempt in attempts if attempt.outcome == "success"), None)
        self._scores.add(first is not None, cluster_of(trial))
        self._adapt = max(self._adapt, trial.adapt)
        self._queries += sum(attempt.track == self._track for attempt in trial.adapted)
        if first is not None:
            self._first_success[first] += 1
            return
        # A sample that was added after the search has had none.
        pending = self._track in trial.unsearched or not trial.adapt
        doubtful = any(attempt.outcome in ("undecided", "error") for attempt in attempts)
        self._pending += pending
        self._unscored += pending or doubtful or sample_outcome(trial, self._track) == "unscored"

    def result(self, stored_attempts: int) -> SearchResult | None:
        """The figures, where a track has `stored_attempts` before the search. None if there was no search."""
        if not self._adapt:
            return None
        counts = accumulate(self._first_success[number + 1] for number in range(stored_attempts + self._adapt))
        return SearchResult(
            adapt=self._adapt,
            queries=self._queries,
            successes=self._first_success.total(),
            interval=self._scores.rate_interval(),
            curve=[count / len(self._scores) for count in counts],
            unscored=self._unscored,
            pending=self._pending,
        )
