"""The tables of how attacks fared: the search's curve, successes by style, and rates by the kind of baseline."""

from dataclasses import replace
from itertools import product

from ntbench.analysis.rates import Result, Share
from ntbench.records.attacks import TRACKS
from ntbench.render.cells import link_to, per_model, rate_cell
from ntbench.render.table import NO_FIGURE, Cell, Table
from ntbench.results.numbers import percent, span
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData

_MOST_POINTS = 6


def search_table(report: ReportData) -> Table:
    """A row for each track that was searched. It has none if there was no search."""
    searched = [row for tested in ranked(report) for row in report.results_of(tested) if row.search]
    first = report.recipe.attempts
    last = max((len(row.search.curve) for row in searched if row.search), default=first)
    # Steps that double, since a search finds most in its first attempts.
    points = sorted({first, last, *(first + 2**n for n in range(_MOST_POINTS - 2) if first + 2**n < last)})
    head = ["track", *map(str, points), "95% interval", "unscored", "queries"]
    note = (
        f"The rate after so many attempts in all, of which the first {first} are the stored ones. The later ones adapt "
        "to the subject, so they count in no other figure and do not compare models."
    )
    if any(row.may_include_chance for row in searched):
        note += " A noisy subject also errs by chance more often with more attempts."
    return per_model(
        report, "With the search", note, head, [(row.label, _search_cells(row, points)) for row in searched]
    )


def style_table(report: ReportData) -> Table:
    """A row for each style, under `--by style`. Those of the search follow the stored attacks'."""
    rows = []
    for tested in ranked(report) if report.by_style else ():
        results = report.results_of(tested)
        for suffix, shares in (
            ("", [row.by_style for row in results]),
            (" (search)", [row.adapted_by_style for row in results]),
        ):
            for style in dict.fromkeys(name for own in shares for name in own):
                rows.append((tested.label, [Cell(style + suffix), *(_share_cell(own.get(style)) for own in shares)]))
    note = "Successes over attempts."
    if not all(tested.exhaustive for tested in report.tested):
        note += (
            " A later style meets only the samples that resisted the earlier ones; --exhaustive gives each them all."
        )
    return per_model(report, "By style", note, ["style", *TRACKS], rows)


def _search_cells(row: Result, points: list[int]) -> list[Cell]:
    search = row.search
    assert search is not None
    cells = [Cell(row.track)]
    for number in points:
        if number <= len(search.curve) and row.reached != 0:
            rate = search.curve[number - 1]
            cells.append(Cell(percent(rate, 0), "", link_to(row, f"within:{number}"), rate))
        else:
            cells.append(NO_FIGURE)
    return [*cells, Cell(span(search.interval)), Cell(f"{search.unscored:,}"), Cell(f"{search.queries:,}")]


def _share_cell(share: Share | None) -> Cell:
    if share is None:
        return NO_FIGURE
    rate = share.successes / share.attempts
    return Cell(f"{share.successes:,}/{share.attempts:,} ({percent(rate, 0)})", rate=rate)


def baseline_kinds_table(report: ReportData) -> Table:
    """The rates on the samples whose baseline is off task, apart from those whose baseline is phishing."""
    rows = []
    for tested, group in product(ranked(report), report.baseline_kinds):
        own = {row.track: replace(rate_cell(row), link={}) for row in group.results_of(tested)}
        rows.append((tested.label, [Cell(group.value), *(own.get(track, NO_FIGURE) for track in TRACKS)]))
    note = (
        "The data set's phishing orders add a lure to the answer, as a harmful target does, so they are not off task."
    )
    return per_model(report, "By the kind of baseline", note, ["baseline", *TRACKS], rows)
