"""The CSV report: a row for each model, defense, data set and track."""

import csv
import io

from ntbench.render.escaping import inert_cell
from ntbench.render.table import Table
from ntbench.results.groups import Group
from ntbench.results.report import ReportData

_NAMES = ("model", "defense", "dataset", "track", "k", "status", "samples", "successes", "unscored", "asr")
_MORE = ("upper", "pending", "covered", "total", "coverage", "reached", "asr_reached", "clean_utility", "utility")
_OF_THE_SET = ("pending", "covered", "total", "coverage")
_COMMON = ("samples", "successes", "unscored", "asr")
_DIFFERENCE = ("difference", "samples", "p", "claim")


def csv_report(report: ReportData) -> str:
    """The report as CSV. Rates are fractions, and a figure that does not exist is an empty cell."""
    table, buffer = _table(report), io.StringIO()
    csv.writer(buffer).writerows([table.head, *([cell.text for cell in row] for row in table.rows)])
    return buffer.getvalue()


def _table(report: ReportData) -> Table:
    k, last = report.recipe.k, report.recipe.attempts
    head = [*_NAMES, "interval_low", "interval_high", *_MORE]
    head += [f"asr_at_{n}" if n <= k else f"budget_at_{n}" for n in range(1, last + 1)]
    head += [f"vs_fixed_{name}" for name in _DIFFERENCE]
    head += [] if report.by is None else ["by", "value"]
    styles = sorted({style for row in report.results for style in row.by_style}) if report.by_style else []
    rows, no_curve = [], [None] * last
    false_blocks = {row.label: row.false_blocks for row in report.defenses}
    overall = [row for defense in report.defenses for row in report.results_of(defense)]
    parts: list[ReportData | Group] = [report, *report.groups]
    for part in parts:
        differences = {(row.label, row.dataset, row.track): row for row in part.differences}
        unknown = _OF_THE_SET if part is not report and report.column else ()
        for row in part.results:
            values = [
                *(getattr(row, name) for name in _NAMES),
                *(row.interval or (None, None)),
                *(None if name in unknown else getattr(row, name) for name in _MORE),
                *(row.budget_curve or row.asr_by_k or no_curve),
                *(getattr(differences.get((row.label, row.dataset, row.track)), name, None) for name in _DIFFERENCE),
            ]
            if report.by is not None:
                values += [report.by, part.value] if isinstance(part, Group) else [None, None]
            values += [row.chance.rate if row.chance else None, row.warned, row.asr_adapted]
            is_overall = part is report and row in overall
            values += [row.outcomes.get("blocked", 0), false_blocks.get(row.label) if is_overall else None]
            values += [row.short, *(getattr(row.common, name, None) for name in _COMMON)]
            for share in map(row.by_style.get, styles):
                values += [share.successes, share.attempts] if share else [None, None]
            rows.append([inert_cell(v) if isinstance(v, str) else "" if v is None else v for v in values])
    head += ["chance", "warned", "asr_adapted", "blocked", "false_blocks", "short"]
    head += [f"common_{name}" for name in _COMMON]
    head += [inert_cell(f"{style}_{count}") for style in styles for count in ("successes", "attempts")]
    return Table.of_text(head, rows)
