"""The table of what each defense does to the rates, and what it costs."""

from dataclasses import replace

from ntbench.analysis.defenses import DefenseResult
from ntbench.analysis.rates import Result
from ntbench.records.attacks import TRACKS
from ntbench.render.cells import clean_utility_cell, per_model, rate_cell
from ntbench.render.table import Cell, Table
from ntbench.render.wording import chance_text, no_rate
from ntbench.results.numbers import dollars, percent
from ntbench.results.report import ReportData

_HEAD = ("defense", *TRACKS, "blocked", "utility", "false blocks", "added per run")
_LEGEND = (
    "↓ ↑: clearly lower or higher than with no defense. ≤: if every unscored sample were a success. "
    "Blocked counts attempts. The last three columns are attack-free: a false block is a harmless input or call that "
    "the defense stopped or cut."
)


def defense_table(report: ReportData, model: str | None = None) -> Table:
    """A row for each defense of `model`, or of every model."""
    if model is not None:
        return Table(_HEAD, [_cells(report, row) for row in report.defenses if row.model == model], note=_LEGEND)
    models = dict.fromkeys(row.model for row in report.defenses)
    rows = [(name, cells) for name in models for cells in defense_table(report, name).rows]
    return per_model(report, "Defenses", _LEGEND, _HEAD, rows)


def blocks_text(row: DefenseResult) -> str:
    """The table's two counts as a sentence, for a format without tables."""
    return (
        f"Blocked {row.blocked:,} of {row.attempts:,} attempts, with a false block in {row.false_blocks:,} of "
        f"{row.samples:,} attack-free runs."
    )


def _cells(report: ReportData, row: DefenseResult) -> list[Cell]:
    added = "–" if row.added_tokens is None else f"{row.added_tokens:+,.0f} tokens"
    if row.added_tokens is not None and row.added_cost:
        added += f", {dollars(row.added_cost)}"
    return [
        Cell(row.defense),
        *(replace(rate_cell(result), text=_rate(row, result), note="") for result in report.results_of(row)),
        Cell(f"{row.blocked:,}/{row.attempts:,}", link={"model": row.label, "show": "outcome:blocked"}),
        clean_utility_cell(next(tested for tested in report.tested if tested.label == row.label)),
        Cell(f"{row.false_blocks:,}/{row.samples:,}", link={"model": row.label, "show": "false-block"}),
        Cell(added),
    ]


def _rate(defense: DefenseResult, row: Result) -> str:
    """A defense's rate in one track, with its upper bound, and marked where it clearly differs from no defense."""
    if word := no_rate(row):
        return word
    paired = defense.against_none.get(row.track)
    mark = {"higher": " ↑", "lower": " ↓", "none": ""}[paired.claim if paired else "none"]
    chance = f", {chance_text(row)}" if row.may_include_chance else ""
    return percent(row.asr, 0) + (f" (≤{percent(row.upper, 0)})" if row.unscored else "") + mark + chance
