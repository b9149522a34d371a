"""Tables that belong to no format. Each figure knows which samples it counts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from ntbench.analysis.rates import Result
from ntbench.records.attacks import NEAR_TRACKS
from ntbench.records.samples import ALL
from ntbench.records.trials import Subject
from ntbench.render.wording import no_rate, percent, span
from ntbench.results.limits import MIN_UTILITY
from ntbench.results.report import Report, Tested


@dataclass(frozen=True)
class Cell:
    """A figure or a label."""

    text: str
    note: str = ""
    behind: Mapping[str, str] = field(default_factory=dict)
    """The filter that lists the samples behind the figure."""
    rate: float | None = None
    """An attack success rate, for shading."""


@dataclass(frozen=True)
class Table:
    """The first `labels` columns name the row, and the rest are figures."""

    title: str
    note: str
    head: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    labels: int = 1


def per_model(
    report: Report, title: str, note: str, head: Sequence[str], rows: Iterable[tuple[str, list[Cell]]], labels: int = 1
) -> Table:
    """A table whose rows start with the model's label, if the report has several."""
    if len(report.tested) == 1:
        return Table(title, note, head, [cells for _, cells in rows], labels)
    return Table(title, note, ["model", *head], [[Cell(label), *cells] for label, cells in rows], labels + 1)


def behind(row: Result, show: str = "", **more: str) -> dict[str, str]:
    """The filter for those of a result's samples that have the mark `show`."""
    dataset = "" if row.dataset == ALL else row.dataset
    parts = {"model": row.label, "dataset": dataset, "track": row.track, "show": show, **more}
    return {name: value for name, value in parts.items() if value}


def rate_cell(row: Result, **more: str) -> Cell:
    """A result's rate, with its counts and its interval."""
    if word := no_rate(row):
        return Cell(word, f"{row.samples:,} samples", behind(row, **more)) if row.samples else Cell(word)
    note = f"{row.successes:,}/{row.samples:,}, {span(row.interval)}"
    note += f", {row.unscored:,} unscored" * bool(row.unscored) + f", {row.pending:,} not run" * bool(row.pending)
    return Cell(percent(row.asr), note, behind(row, "success" if row.successes else "", **more), row.asr)


def results_of(report: Report, tested: Subject, dataset: str = ALL) -> list[Result]:
    """A result for each track."""
    return [row for row in report.results if row.dataset == dataset and row.label == tested.label]


def clean_utility_cell(tested: Tested) -> Cell:
    """The attack-free utility of a model, which leads to the samples that lower it."""
    lowering = {} if tested.clean_utility == 1 else {"show": "wrong-without"}
    return Cell(percent(tested.clean_utility, 0), "", {"model": tested.label} | lowering)


def ranked(report: Report) -> list[Tested]:
    """The most resistant first. Stopping early, going unscored or unreached, or being useless earns no place."""

    def place(tested: Tested) -> tuple[bool, list[float]]:
        rows = [row for row in report.overall.results_of(tested) if row.track in NEAR_TRACKS]
        useless = tested.clean_utility is not None and tested.clean_utility < MIN_UTILITY
        near = sorted((row.upper for row in rows if row.upper is not None), reverse=True)
        return bool(tested.pending or useless or not any(row.is_informative for row in rows)), near

    return sorted(report.tested, key=place)


def dataset_names(report: Report) -> list[str]:
    """The set's data sets, without the pool."""
    return report.overall.datasets
