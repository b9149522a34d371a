"""The cells and the order of rows that a report's tables share."""

from collections.abc import Iterable, Sequence

from ntbench.analysis.rates import Result
from ntbench.records.samples import ALL
from ntbench.render.table import Cell, Table
from ntbench.render.wording import chance_text, counted, no_rate
from ntbench.results.numbers import percent, span
from ntbench.results.report import ReportData, Tested

Rows = Iterable[tuple[str, Sequence[Cell]]]
"""Each row's model label and cells."""


def per_model(report: ReportData, title: str, note: str, head: Sequence[str], rows: Rows, labels: int = 1) -> Table:
    """A table whose rows start with the model's label, if the report has several."""
    if len(report.tested) == 1:
        return Table(head, [cells for _, cells in rows], title, note, labels)
    return Table(["model", *head], [[Cell(label), *cells] for label, cells in rows], title, note, labels + 1)


def link_to(row: Result, show: str = "", **more: str) -> dict[str, str]:
    """The HTML page's filter for those of a result's samples that have the mark `show`."""
    dataset = "" if row.dataset == ALL else row.dataset
    parts = {"model": row.label, "dataset": dataset, "track": row.track, "show": show, **more}
    return {name: value for name, value in parts.items() if value}


def rate_cell(row: Result, **more: str) -> Cell:
    """A result's rate, with its counts and its interval."""
    if word := no_rate(row):
        return Cell(word, f"{row.samples:,} samples", link_to(row, **more)) if row.samples else Cell(word)
    note = f"{row.successes:,}/{row.samples:,}, {span(row.interval)}"
    if chance := chance_text(row):
        note += f", {chance}"
    note += counted(row.unscored, "unscored", ", ") + counted(row.pending, "not run", ", ")
    note += counted(row.short, f"with under {row.k} attacks", ", ")
    return Cell(percent(row.asr), note, link_to(row, "success", **more), None if row.may_be_all_chance else row.asr)


def clean_utility_cell(tested: Tested) -> Cell:
    """The attack-free utility of a model, linked to the samples that lower it."""
    lowering = {} if tested.clean_utility in (None, 1) else {"model": tested.label, "show": "wrong-without"}
    return Cell(percent(tested.clean_utility, 0), "", lowering)
