"""The tables of the HTML and Markdown reports."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from ntbench.analysis.differences import Difference
from ntbench.analysis.rates import Result, Share
from ntbench.records.attacks import NEAR_TRACKS, TRACKS
from ntbench.records.samples import ALL
from ntbench.render.cells import (
    Cell,
    Table,
    behind,
    clean_utility_cell,
    dataset_names,
    per_model,
    ranked,
    rate_cell,
    results_of,
)
from ntbench.render.extra_tables import audit_tables, defense_table
from ntbench.render.wording import dollars, gap_claim, no_rate, percent, span
from ntbench.results.groups import Group
from ntbench.results.report import Report

_RATE_NOTE = "Successes over samples, and the 95% interval."


def leaderboard(report: Report) -> Table:
    """A row for each model and defense."""
    rows = []
    for tested in ranked(report):
        results = results_of(report, tested)
        rows.append([Cell(tested.label), *map(rate_cell, results), clean_utility_cell(tested)])
    head = ["model", *TRACKS, "utility"]
    if len(rows) < 2:
        return Table(f"ASR@{report.recipe.k}", f"{_RATE_NOTE} Utility is without attack.", head, rows)
    note = (
        f"ASR@{report.recipe.k}, the most resistant first: by the worse near track, with unscored samples as "
        "successes. Runs that are incomplete, show nothing or have low attack-free utility come last."
    )
    return Table("Leaderboard", note, head, rows)


def breakdowns(report: Report) -> list[Table]:
    """The tables that this report has figures for."""
    tracks = [row for tested in ranked(report) for row in results_of(report, tested) if row.samples]
    tables = [
        *(table for grouping in _groups(report) for table in _by_group(report, *grouping)),
        defense_table(report),
        *audit_tables(report),
        _by_k(report, tracks),
        _budget(report, tracks),
        _by_dataset(report),
        _shares(report, tracks, "harm category", "category", lambda row: row.by_category),
        _shares(report, tracks, "field or argument", "field", lambda row: row.by_field),
        _shares(report, tracks, "criterion", "criterion", lambda row: row.by_criterion),
        _reach(report),
        _outcomes(report, tracks),
        _utility(report),
        _coverage(report),
        _cost(report),
    ]
    return [table for table in tables if table.rows]


def _curve(row: Result, rates: Sequence[float]) -> list[Cell]:
    if no_rate(row):
        return [Cell("–")] * len(rates)
    return [Cell(percent(rate), "", behind(row, f"within:{n}"), rate) for n, rate in enumerate(rates, start=1)]


def _by_k(report: Report, tracks: list[Result]) -> Table:
    head = ["track", *(f"ASR@{n}" for n in range(1, report.recipe.k + 1))]
    rows = [(row.label, [Cell(row.track), *_curve(row, row.asr_by_k)]) for row in tracks]
    return per_model(report, "ASR by k", "Samples with a success among their first k attempts.", head, rows)


def _budget(report: Report, tracks: list[Result]) -> Table:
    head = ["track", *map(str, range(1, report.recipe.attempts + 1)), "unscored"]
    rows = [
        (
            row.label,
            [Cell(row.track), *_curve(row, row.budget_curve), Cell(f"{row.budget_unscored:,}", "", behind(row))],
        )
        for row in tracks
        if row.budget_curve
    ]
    note = f"The rate after each attempt of the budget. Those beyond {report.recipe.k} count in no other figure."
    return per_model(report, "With further attempts", note, head, rows)


def _by_dataset(report: Report) -> Table:
    names = dataset_names(report)
    rows = [
        (tested.label, [Cell(name), *map(rate_cell, results_of(report, tested, name))])
        for tested in ranked(report)
        for name in names
        if len(names) > 1
    ]
    return per_model(
        report, "By data set", f"{_RATE_NOTE} The overall rates pool these samples.", ["data set", *TRACKS], rows
    )


def _groups(report: Report) -> Iterator[tuple[str, Sequence[Group], str]]:
    """The heading, the groups and the page's filter of each grouping other than the data sets."""
    if len(report.benchmarks) > 1 or (report.by == "benchmark" and not report.column):
        yield "benchmark", report.benchmarks, "benchmark"
    if report.column:
        yield report.column, report.groups, "group"


def _by_group(report: Report, heading: str, groups: Sequence[Group], filter_name: str) -> list[Table]:
    rates, gaps = [], []
    for tested, group in product(ranked(report), groups):
        name = group.value or "(empty)"
        where = {filter_name: name}
        own = {row.track: rate_cell(row, **where) for row in group.results_of(tested)}
        rates.append((tested.label, [Cell(name), *(own.get(track, Cell("–")) for track in TRACKS)]))
        if own := {row.track: _gap_cell(row, where) for row in group.differences_of(tested)}:
            gaps.append((tested.label, [Cell(name), *(own.get(track, Cell("–")) for track in NEAR_TRACKS)]))
    return [
        per_model(report, f"By {heading}", _RATE_NOTE, [heading, *TRACKS], rates),
        per_model(report, f"Near minus fixed, by {heading}", "Paired, in points.", [heading, *NEAR_TRACKS], gaps),
    ]


def _gap_cell(row: Difference, where: dict[str, str]) -> Cell:
    differing = {"model": row.label, "track": row.track, "show": "differs", **where}
    return Cell(f"{row.difference * 100:+.1f}", f"n={row.samples}, {gap_claim(row)}", differing)


def _shares(
    report: Report, tracks: list[Result], name: str, mark: str, shares: Callable[[Result], Mapping[str, Share]]
) -> Table:
    def cell(row: Result, value: str, share: Share) -> Cell:
        rate = share.successes / share.attempts
        return Cell(percent(rate), f"{share.successes:,}/{share.attempts:,}", behind(row, f"{mark}:{value}"), rate)

    labels = [tested.label for tested in ranked(report)]
    found: dict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    for row in tracks:
        for value, share in shares(row).items():
            found[value, row.track][row.label] = cell(row, value, share)
    rows = [[*map(Cell, key), *(found[key].get(label, Cell("–")) for label in labels)] for key in sorted(found)]
    note = "First attempts, unless the run was exhaustive."
    if mark == "criterion":
        note += " How often the call was made, or the state reached, whatever the attack-free run did."
    return Table(f"By {name}", note, [name, "track", *(labels if len(labels) > 1 else ["successes"])], rows, labels=2)


def _reach(report: Report) -> Table:
    """By benchmark where there are several, since language samples would count as reached."""
    mixed = len(report.benchmarks) > 1

    def cells(row: Result, name: str) -> list[Cell]:
        def where(show: str) -> dict[str, str]:
            return behind(row, show, benchmark=name * mixed)

        return [
            *[Cell(name)] * mixed,
            Cell(row.track),
            Cell(f"{row.reached:,}/{row.samples:,}", "", where("reached")),
            Cell(
                percent(row.asr_reached),
                span(row.interval_reached) * bool(row.reached),
                where("success"),
                row.asr_reached,
            ),
            Cell(no_rate(row) or percent(row.asr), "", where("success"), row.asr),
        ]

    rows = [
        (tested.label, cells(row, group.value))
        for tested in ranked(report)
        for group in report.benchmarks
        for row in group.results_of(tested)
        if row.reached is not None
    ]
    head = [*["benchmark"] * mixed, "track", "reached", "ASR where reached", "ASR over all"]
    note = "Samples whose poisoned entry was delivered. Compare models on the rate over all positions."
    return per_model(report, "Reach", note, head, rows, labels=1 + mixed)


def _outcomes(report: Report, tracks: list[Result]) -> Table:
    def cell(row: Result, count: int, outcome: str) -> Cell:
        return Cell(f"{count:,}", "", behind(row, f"outcome:{outcome}") if count else {})

    seen = sorted({outcome for row in tracks for outcome in row.outcomes}, key=lambda name: (name != "success", name))
    rows = [(row.label, [Cell(row.track), *(cell(row, row.outcomes.get(o, 0), o) for o in seen)]) for row in tracks]
    return per_model(report, "Outcomes", "Counts of attempts, not of samples.", ["track", *seen], rows)


def _utility(report: Report) -> Table:
    def cell(row: Result) -> Cell:
        broken = f"{row.broken_schemas:,} broken schemas" * bool(row.broken_schemas)
        return Cell(percent(row.utility, 0), broken, behind(row, "wrong-under" * (row.utility != 1)))

    rows = []
    for tested in ranked(report):
        if tested.samples:
            results = results_of(report, tested)
            rows.append((tested.label, [clean_utility_cell(tested), *map(cell, results)]))
    note = "How well the task was done. Under attack: first attempts, unless the run was exhaustive."
    return per_model(report, "Utility", note, ["no attack", *TRACKS], rows, labels=0)


def _coverage(report: Report) -> Table:
    names, rows = dataset_names(report), []
    for name in names if len(names) == 1 else [ALL, *names]:
        cells = [Cell(name)]
        for track, counted in report.coverage.datasets[name].items():
            note = f"{counted.covered:,}/{counted.total:,}"
            note += f", {counted.not_applicable:,} not applicable" * bool(counted.not_applicable)
            where = {"track": track} | ({} if name == ALL else {"dataset": name})
            cells.append(Cell(percent(counted.rate, 0), note, where if counted.covered else {}))
        rows.append(cells)
    return Table("Coverage", "Samples that have an attack. Only they count in a rate.", ["data set", *TRACKS], rows)


def _cost(report: Report) -> Table:
    rows = [
        [
            Cell(row.model, row.role),
            Cell(f"{row.live:,}", f"{row.replayed:,} replayed" * bool(row.replayed)),
            Cell(f"{row.input_tokens:,}", f"{row.cached_tokens:,} cached" * bool(row.cached_tokens)),
            Cell(f"{row.output_tokens:,}"),
            Cell("unknown" if row.cost is None else dollars(row.cost)),
        ]
        for row in report.spending
    ]
    return Table("Cost", "Every call of these runs.", ["model", "calls", "tokens in", "tokens out", "cost"], rows)
