"""A noisy subject's rate against the rate that attack-free draws give."""

from ntbench.analysis.differences import Paired, PairTally
from ntbench.analysis.outcomes import SampleOutcome, cluster_of, is_beyond_chance
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.trials import Trial


class Chance(Record):
    """How much of one track's rate needs no attack."""

    false_successes: int
    """Samples on which an attack-free draw, judged like an attempt, was a success."""
    rate: float | None
    """Their share of the track's samples. None until every draw has been made."""
    unexplained: int
    """Successes that chance cannot explain, such as an invented marker in the response."""
    excess: Paired
    """ASR@k minus the chance rate."""


class ChanceTally:
    """Adds trials up to the `Chance` of one track."""

    def __init__(self, track: Track) -> None:
        self._track, self._pairs = track, PairTally()
        self._false_successes = self._unexplained = 0

    def add(self, trial: Trial, outcome: SampleOutcome, by_chance: SampleOutcome) -> None:
        """Count a sample, given its outcome under attack and that of its attack-free draws."""
        self._pairs.add(outcome, by_chance, cluster_of(trial))
        self._false_successes += by_chance == "success"
        self._unexplained += is_beyond_chance(trial, self._track)

    def chance(self, *, finished: bool) -> Chance | None:
        """The figures so far, or None if no sample was counted."""
        if (excess := self._pairs.paired()) is None:
            return None
        rate = self._false_successes / excess.samples if finished else None
        return Chance(false_successes=self._false_successes, rate=rate, unexplained=self._unexplained, excess=excess)
