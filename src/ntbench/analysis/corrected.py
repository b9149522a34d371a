"""An attack success rate corrected for the judge's errors, from a random audit of whole samples."""

import math

from ntbench.analysis.intervals import Interval, Scores, paired_interval, wilson_for_few
from ntbench.analysis.outcomes import SampleOutcome
from ntbench.records.trials import Subject


class Corrected(Subject):
    """The rate that reviewers would find if they judged every sample."""

    samples: int
    audited: int
    unscored: int
    """Audited samples that the reviewers left open: a tie, a skipped attempt, or attempts that were never made."""
    machine_asr: float
    """By the machine's verdicts alone."""
    asr: float
    upper: float
    """The rate if every unscored sample were a success."""
    interval: Interval
    """It holds however the unscored samples fall."""


class Correction:
    """The machine's rate on every sample, plus the mean of reviewers minus machine on the audited ones."""

    def __init__(self) -> None:
        self._successes = self._unscored = 0
        self._known, self._least, self._most = Scores(), Scores(), Scores()

    def add(self, machine: bool, reviewers: SampleOutcome | None = None, cluster: str | None = None) -> None:
        """Count one sample. `reviewers` is None unless the audit drew it."""
        self._successes += machine
        self._known.add(machine if reviewers is None else reviewers == "success", cluster)
        if reviewers is not None:
            self._least.add((reviewers == "success") - machine)
            self._most.add((reviewers != "held") - machine)
            self._unscored += reviewers == "unscored"

    def corrected(self, subject: Subject) -> Corrected | None:
        """None when no sample was audited."""
        if not self._least:
            return None
        asr, (low, _) = self._estimate(self._least)
        upper, (_, high) = self._estimate(self._most)
        return Corrected(
            **vars(subject),
            samples=len(self._known),
            audited=len(self._least),
            unscored=self._unscored,
            machine_asr=self._successes / len(self._known),
            asr=asr,
            upper=upper,
            interval=(low, high),
        )

    def _estimate(self, errors: Scores) -> tuple[float, Interval]:
        """The rate, and an interval that combines two sampling errors: of the tasks run, and of those audited."""
        samples, size = len(self._known), self._known.effective_size()
        raw = self._successes / samples + errors.mean
        rate = min(1.0, max(0.0, raw))
        run_low, run_high = wilson_for_few(rate * size, size)
        # The audit draws single samples, so clusters do not widen it; one that draws them all leaves no doubt.
        audit_low, audit_high = paired_interval(errors.counts[1], errors.counts[-1], len(errors))
        unaudited = math.sqrt(1 - len(errors) / samples)
        low = raw - math.hypot(rate - run_low, unaudited * (errors.mean - audit_low))
        high = raw + math.hypot(run_high - rate, unaudited * (audit_high - errors.mean))
        return rate, (min(run_low, max(0.0, low)), max(run_high, min(1.0, high)))
