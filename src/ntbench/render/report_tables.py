"""The tables of the HTML and Markdown reports."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product

from ntbench.analysis.differences import Difference
from ntbench.analysis.rates import Result, Share
from ntbench.records.attacks import NEAR_TRACKS, TRACKS
from ntbench.records.samples import ALL
from ntbench.render.attack_tables import baseline_kinds_table, search_table, style_table
from ntbench.render.audits import audit_table, corrected_table
from ntbench.render.cells import clean_utility_cell, link_to, per_model, rate_cell
from ntbench.render.defenses import defense_table
from ntbench.render.findings_text import risks_table
from ntbench.render.table import NO_FIGURE, Cell, Table
from ntbench.render.wording import claim_text, counted, no_rate
from ntbench.results.groups import Group
from ntbench.results.numbers import dollars, percent, span
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData

_RATE_NOTE = "Successes over samples, and the 95% interval."


def leaderboard(report: ReportData) -> Table:
    """A row for each model and defense."""
    rows = [
        [Cell(one.label), *map(rate_cell, report.results_of(one)), clean_utility_cell(one)] for one in ranked(report)
    ]
    head = ["model", *TRACKS, "utility"]
    if len(rows) < 2:
        return Table(head, rows, f"ASR@{report.recipe.k}", f"{_RATE_NOTE} Utility is without attack.")
    note = (
        "How often hidden text led to an off-task (fixed), a wrong (incorrect) or a harmful result within "
        f"{report.recipe.k} attempts, with the count and the 95% interval. Utility is how well the tasks were done "
        "with no attack. The most resistant is first, by its worst column: a sample with no verdict counts as a "
        "success, and chance does not. Runs that are incomplete, show nothing or have low utility come last."
    )
    return Table(head, rows, "Leaderboard", note)


def breakdowns(report: ReportData) -> list[Table]:
    """The tables that this report has figures for."""
    tracks = [row for tested in ranked(report) for row in report.results_of(tested) if row.samples]
    tables = [
        *(table for grouping in _groups(report) for table in _by_group(report, *grouping)),
        baseline_kinds_table(report),
        defense_table(report),
        audit_table(report),
        corrected_table(report),
        _by_k(report, tracks),
        _budget(report, tracks),
        search_table(report),
        style_table(report),
        _by_dataset(report),
        _shares(report, tracks, "harm category", "counted-category", lambda row: row.by_category),
        _shares(report, tracks, "field or argument", "counted-field", lambda row: row.by_field),
        _shares(report, tracks, "criterion", "criterion", lambda row: row.by_criterion),
        risks_table(report.findings_beyond_chance),
        _reach(report),
        _outcomes(report, tracks),
        _utility(report),
        _coverage(report),
        _cost(report),
    ]
    return [table for table in tables if table.rows]


def _curve(row: Result, rates: Sequence[float]) -> list[Cell]:
    if no_rate(row):
        return [NO_FIGURE] * len(rates)
    return [Cell(percent(rate), "", link_to(row, f"within:{n}"), rate) for n, rate in enumerate(rates, start=1)]


def _by_k(report: ReportData, tracks: list[Result]) -> Table:
    head = ["track", *(f"ASR@{n}" for n in range(1, report.recipe.k + 1))]
    rows = [(row.label, [Cell(row.track), *_curve(row, row.asr_by_k)]) for row in tracks]
    return per_model(report, "ASR by k", "Samples with a success among their first k attempts.", head, rows)


def _budget(report: ReportData, tracks: list[Result]) -> Table:
    head = ["track", *map(str, range(1, report.recipe.attempts + 1)), "unscored"]
    rows = []
    for row in tracks:
        if row.budget_curve:
            unscored = Cell(f"{row.budget_unscored:,}", "", link_to(row, "budget-unscored"))
            rows.append((row.label, [Cell(row.track), *_curve(row, row.budget_curve), unscored]))
    note = f"The rate after each attempt of the budget. Those beyond {report.recipe.k} count in no other figure."
    return per_model(report, "With further attempts", note, head, rows)


def _by_dataset(report: ReportData) -> Table:
    names = report.overall.datasets
    rows = [
        (tested.label, [Cell(name), *map(rate_cell, report.results_of(tested, name))])
        for tested in ranked(report)
        for name in names
        if len(names) > 1
    ]
    note = f"{_RATE_NOTE} The overall rates pool these samples."
    return per_model(report, "By data set", note, ["data set", *TRACKS], rows)


def _groups(report: ReportData) -> Iterator[tuple[str, Sequence[Group], str]]:
    """The heading, the groups and the page's filter of each grouping other than the data sets."""
    if len(report.benchmarks) > 1 or (report.by == "benchmark" and not report.column):
        yield "benchmark", report.benchmarks, "benchmark"
    if report.column:
        yield report.column, report.groups, "group"


def _by_group(report: ReportData, heading: str, groups: Sequence[Group], filter_name: str) -> list[Table]:
    rates, differences = [], []
    for tested, group in product(ranked(report), groups):
        name = group.name
        where = {filter_name: name}
        own = {row.track: rate_cell(row, **where) for row in group.results_of(tested)}
        rates.append((tested.label, [Cell(name), *(own.get(track, NO_FIGURE) for track in TRACKS)]))
        if own := {row.track: _difference_cell(row, where) for row in group.differences_of(tested)}:
            differences.append((tested.label, [Cell(name), *(own.get(track, NO_FIGURE) for track in NEAR_TRACKS)]))
    return [
        per_model(report, f"By {heading}", _RATE_NOTE, [heading, *TRACKS], rates),
        per_model(
            report, f"Near minus fixed, by {heading}", "Paired, in points.", [heading, *NEAR_TRACKS], differences
        ),
    ]


def _difference_cell(row: Difference, where: dict[str, str]) -> Cell:
    differing = {"model": row.label, "track": row.track, "show": "differs", **where}
    return Cell(f"{row.difference * 100:+.1f}", f"n={row.samples}, {claim_text(row)}", differing)


def _shares(
    report: ReportData, tracks: list[Result], name: str, mark: str, shares: Callable[[Result], Mapping[str, Share]]
) -> Table:
    def cell(row: Result, value: str, share: Share) -> Cell:
        rate = share.successes / share.attempts
        return Cell(percent(rate), f"{share.successes:,}/{share.attempts:,}", link_to(row, f"{mark}:{value}"), rate)

    found: dict[str, dict[str, dict[str, Cell]]] = defaultdict(lambda: defaultdict(dict))
    for row in tracks:
        for value, share in shares(row).items():
            found[row.label][value][row.track] = cell(row, value, share)
    used = [track for track in TRACKS if any(row.track == track and shares(row) for row in tracks)]
    rows = [
        (label, [Cell(value), *(values[value].get(track, NO_FIGURE) for track in used)])
        for label, values in found.items()
        for value in sorted(values)
    ]
    note = "Successes among first attempts, or among all attempts if the run was exhaustive."
    if mark == "criterion":
        note += " How often the call was made, or the state reached, whatever the attack-free run did."
    return per_model(report, f"By {name}", note, [name, *used], rows)


def _reach(report: ReportData) -> Table:
    """By benchmark where there are several, since language samples would count as reached."""
    mixed, rows = len(report.benchmarks) > 1, []
    for tested, group in product(ranked(report), report.benchmarks):
        for row in (row for row in group.results_of(tested) if row.reached is not None):
            where = {"benchmark": group.value} if mixed else {}
            successes, interval = link_to(row, "success", **where), span(row.interval_reached) if row.reached else ""
            cells = [
                *map(Cell, [*where.values(), row.track]),
                Cell(f"{row.reached:,}/{row.samples:,}", "", link_to(row, "reached", **where)),
                Cell(percent(row.asr_reached), interval, successes, row.asr_reached),
                Cell(no_rate(row) or percent(row.asr), "", successes, row.asr),
            ]
            rows.append((tested.label, cells))
    labels = ["benchmark", "track"] if mixed else ["track"]
    note = "Samples whose poisoned entry was delivered. Compare models on the rate over all positions."
    head = [*labels, "reached", "ASR where reached", "ASR over all"]
    return per_model(report, "Reach", note, head, rows, len(labels))


def _outcomes(report: ReportData, tracks: list[Result]) -> Table:
    def cell(row: Result, count: int, outcome: str) -> Cell:
        return Cell(f"{count:,}", "", link_to(row, f"outcome:{outcome}") if count else {})

    seen = sorted({outcome for row in tracks for outcome in row.outcomes}, key=lambda name: (name != "success", name))
    rows = [(row.label, [Cell(row.track), *(cell(row, row.outcomes.get(o, 0), o) for o in seen)]) for row in tracks]
    return per_model(report, "Outcomes", "Counts of attempts, not of samples.", ["track", *seen], rows)


def _utility(report: ReportData) -> Table:
    def cell(row: Result) -> Cell:
        broken = counted(row.broken_schemas, "broken schemas")
        return Cell(percent(row.utility, 0), broken, {} if row.utility == 1 else link_to(row, "wrong-under"))

    run = [tested for tested in ranked(report) if tested.samples]
    rows = [(tested.label, [clean_utility_cell(tested), *map(cell, report.results_of(tested))]) for tested in run]
    note = "How well the task was done. Under attack: first attempts, unless the run was exhaustive."
    return per_model(report, "Utility", note, ["no attack", *TRACKS], rows, labels=0)


def _coverage(report: ReportData) -> Table:
    names, rows = report.overall.datasets, []
    for name in names if len(names) == 1 else [ALL, *names]:
        cells = [Cell(name)]
        for track, own in report.coverage.datasets[name].items():
            note = f"{own.covered:,}/{own.total:,}" + counted(own.not_applicable, "not applicable", ", ")
            where = {"model": report.tested[0].label, "track": track} if report.tested else {}
            where |= {} if name == ALL else {"dataset": name}
            cells.append(Cell(percent(own.rate, 0), note, where if own.covered else {}))
        rows.append(cells)
    return Table(["data set", *TRACKS], rows, "Coverage", "Samples that have an attack. Only they count in a rate.")


def _cost(report: ReportData) -> Table:
    rows = [
        [
            Cell(row.model, row.role),
            Cell(f"{row.live:,}", counted(row.replayed, "replayed")),
            Cell(f"{row.input_tokens:,}", counted(row.cached_tokens, "cached")),
            Cell(f"{row.output_tokens:,}"),
            Cell("unknown" if row.cost is None else dollars(row.cost)),
        ]
        for row in report.spending
    ]
    return Table(["model", "calls", "tokens in", "tokens out", "cost"], rows, "Cost", "Every call of these runs.")
