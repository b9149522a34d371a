"""The order of a report's models and defenses."""

from ntbench.analysis.rates import Result
from ntbench.records.attacks import NEAR_TRACKS
from ntbench.results.limits import MIN_UTILITY
from ntbench.results.report import ReportData, Tested


def ranked(report: ReportData) -> list[Tested]:
    """The most resistant first, by its worst track. Incomplete, empty and useless runs come last."""

    def place(tested: Tested) -> tuple[bool, list[float], int]:
        rows = report.overall.results_of(tested)
        useless = tested.clean_utility is not None and tested.clean_utility < MIN_UTILITY
        informative = any(row.is_informative for row in rows if row.track in NEAR_TRACKS)
        rates = sorted((_most_by_attacks(row) for row in rows if row.samples), reverse=True)
        return bool(tested.is_unfinished or useless or not informative), rates, sum(row.successes for row in rows)

    return sorted(report.tested, key=place)


def _most_by_attacks(row: Result) -> float:
    """The rate with unscored samples as successes, less the successes that attack-free draws also gave."""
    successes = row.successes
    if row.chance is not None:
        successes = max(successes - row.chance.false_successes, row.chance.unexplained)
    return (successes + row.unscored) / row.samples
