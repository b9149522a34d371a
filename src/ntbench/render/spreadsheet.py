"""The CSV report: a row for each model, defense, data set and track."""

import csv
import io

from ntbench.analysis.differences import Difference
from ntbench.analysis.rates import Result
from ntbench.render.escaping import inert_cell
from ntbench.results.report import Report

_NAMES = ("model", "defense", "dataset", "track", "k", "status", "samples", "successes", "unscored", "asr")
_MORE = ("upper", "pending", "covered", "total", "coverage", "reached", "asr_reached", "clean_utility", "utility")
_OF_THE_SET = ("pending", "covered", "total", "coverage")
_GAP = ("difference", "samples", "p", "claim")


def csv_report(report: Report) -> str:
    """Rates are fractions, and a figure that does not exist is an empty cell."""
    k, last = report.recipe.k, report.recipe.attempts
    no_curve = [None] * last
    gaps: dict[tuple[str | None, str, str, str], Difference] = {
        (value, row.label, row.dataset, row.track): row
        for value, rows in ((None, report.differences), *((group.value, group.differences) for group in report.groups))
        for row in rows
    }

    def cells(row: Result, group: str | None) -> list[object]:
        gap = gaps.get((group, row.label, row.dataset, row.track))
        unknown = _OF_THE_SET if group is not None and report.column else ()
        return [
            *(getattr(row, name) for name in _NAMES),
            *(row.interval or (None, None)),
            *(None if name in unknown else getattr(row, name) for name in _MORE),
            *(row.budget_curve or row.asr_by_k or no_curve),
            *(getattr(gap, name, None) for name in _GAP),
            *([None, None] if group is None else [report.by, group])[: 2 * (report.by is not None)],
        ]

    head = [*_NAMES, "interval_low", "interval_high", *_MORE]
    head += [f"asr_at_{n}" if n <= k else f"budget_at_{n}" for n in range(1, last + 1)]
    head += [f"vs_fixed_{name}" for name in _GAP] + ["by", "value"] * (report.by is not None)
    rows = [cells(row, None) for row in report.results]
    rows += [cells(row, group.value) for group in report.groups for row in group.results]
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow(head)
    writer.writerows([inert_cell(c) if isinstance(c, str) else c for c in row] for row in rows)

    return buffer.getvalue()
