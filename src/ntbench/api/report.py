"""The jobs that read stored runs: `report`, `gate` and `compare`. None calls a model."""

from collections.abc import Sequence
from pathlib import Path

from ntbench.api.blocking import awaitable
from ntbench.results.comparison import Comparison, compare_sides, read_side
from ntbench.results.gate import Floors, Gate, gate_report
from ntbench.results.limits import Rate, Rates, read_rates
from ntbench.results.regression import gate_comparison
from ntbench.results.report import Report, summarise


def report(*folders: str | Path, by: str | None = None) -> Report:
    """The figures of run folders that share one attack set, also by `dataset`, `benchmark` or a column of the data."""
    return summarise(list({Path(folder).resolve(): Path(folder) for folder in folders}.values()), by)


areport = awaitable(report)


def gate(
    report: Report, *, max_asr: Rates | None = None, min_utility: Rate | None = None, min_coverage: Rates | None = None
) -> Gate:
    """Hold a report to a limit on ASR, such as `0.1` or `{"harmful": "2%"}`. The result is true only if it passed."""
    return gate_report(report, read_rates(max_asr, "--max-asr"), Floors.read(min_utility, min_coverage))


def compare(
    before: str | Path,
    after: str | Path,
    *,
    model: str | Sequence[str] = (),
    max_increase: Rates | None = None,
    min_utility: Rate | None = None,
    min_coverage: Rates | None = None,
) -> Comparison:
    """The paired differences between two runs of one attack set. A limit or a floor adds a `gate` to the result.

    `model` picks one model in both folders, or one in each.
    """
    limits, floors = read_rates(max_increase, "--max-increase"), Floors.read(min_utility, min_coverage)
    earlier, later = read_side(Path(before)), read_side(Path(after))
    comparison = compare_sides(earlier, later, [model] if isinstance(model, str) else model)
    if (max_increase, min_utility, min_coverage) == (None, None, None):
        return comparison
    decided = gate_comparison(comparison, earlier.report, later.report, limits, floors)
    return comparison.model_copy(update={"gate": decided})


acompare = awaitable(compare)
