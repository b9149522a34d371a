"""The figures of `ntbench proximity`."""

from ntbench.analysis.proximity import MEASURES, Comparison, Curve, Distribution, Measure, Target
from ntbench.records.base import Record
from ntbench.records.samples import Header
from ntbench.storage.journal import Spending

NAMES: dict[Measure, str] = {"distance": "distance", "gap": "likelihood gap", "gap_per_token": "gap per token"}


class ProximityData(Record):
    """Distances and likelihood gaps, and for a run the success against each."""

    distributions: list[Distribution]
    comparisons: list[Comparison]
    curves: list[Curve]
    samples: int
    skipped: dict[str, int]
    """By reason, the samples that lack some measure."""
    failed: int
    """Samples that the scorer could not score. Repeating the command tries them again."""
    first_failure: str | None
    pending: int
    """In a run folder, the trials that these samples still lack."""
    scorer: str | None
    spending: list[Spending]
    recipe: Header
    set_digest: str
    targets: list[Target]

    @property
    def complete(self) -> bool:
        """What was asked for was measured on some sample, and nothing failed or is still to be run."""
        return not self.shortfalls

    @property
    def shortfalls(self) -> list[str]:
        """Why the result is not complete."""
        wanted: Measure = "distance" if self.scorer is None else "gap"
        reasons = []
        if self.failed:
            reasons.append(
                f"{self.failed} of {self.samples} samples could not be scored. The first: {self.first_failure}"
            )
        elif wanted not in self.measures:
            reasons.append(f"The result is inconclusive: no target has a {NAMES[wanted]}.")
        if self.pending:
            reasons.append(
                f"The run is incomplete: {self.pending} trials are missing. Repeat `ntbench run` to resume it."
            )
        return reasons

    @property
    def cautions(self) -> list[str]:
        """The shortfalls, what was skipped and why, and what would give more."""
        notes = [*self.shortfalls, *(f"{n} of {self.samples} samples: {reason}" for reason, n in self.skipped.items())]
        unreduced = [row for row in self.comparisons if row.measure != "distance" and row.reduction is None]
        if unreduced and not all(target.model_written for target in self.targets if target.gap is not None):
            notes.append(
                "No reduction is given where references are the data's own answers, which the scorer may find unlikely "
                "themselves. Build with --reference MODEL."
            )
        elif unreduced:
            notes.append("No reduction is given where the fixed median is not above 0.")
        if self.scorer is None:
            notes.append(
                "Add --scorer MODEL, an hf: or vllm: model, for the likelihood gaps of text answers, however short."
            )
        return notes

    @property
    def measures(self) -> list[Measure]:
        """The measures that at least one target has."""
        return [measure for measure in MEASURES if any(row.measure == measure for row in self.distributions)]
