"""Simulated pairs of runs, put through the decision of `compare`."""

from collections import Counter

from ntbench.analysis.outcomes import TrackSummary
from ntbench.records.attacks import TRACKS
from ntbench.results.comparison import change_in
from ntbench.results.regression import weigh_increase


def simulate(rng, *, samples, rate, rise=0.0, undecided=0.0, limit=0.05, repeats=100):
    """How often each status comes up. Every sample is a fresh toss in each run, which is the most noise possible."""
    outcomes = [TrackSummary(outcome) for outcome in ("success", "unscored", "held")]

    def toss(chance):
        return rng.choices(outcomes, [chance, undecided, 1 - chance - undecided], k=samples)

    def status(after):
        pairs = [(was, now, None) for was, now in zip(toss(rate), toss(after), strict=True)]
        return weigh_increase(change_in("incorrect", pairs), limit, len(TRACKS))[0]

    found = Counter()
    for _ in range(repeats):
        statuses = {status(rate + rise), status(rate), status(rate)}
        found[next(name for name in ("failed", "inconclusive", "passed") if name in statuses)] += 1
    return found
