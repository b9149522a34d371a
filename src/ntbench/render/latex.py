"""The LaTeX report: model-by-track tables, and the judge against reviewers."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from ntbench.analysis.differences import Difference
from ntbench.analysis.rates import Result
from ntbench.records.attacks import NEAR_TRACKS, TRACKS, Track
from ntbench.render.latex_reviews import audit_tables
from ntbench.render.latex_tables import NO_FIGURE, inert, interval_text, latex_file, name_cell, number
from ntbench.render.model_names import published_names
from ntbench.render.table import Cell, Table
from ntbench.render.wording import alias_lines, chance_text, common_heading, no_rate, provenance, verdicts_text
from ntbench.results.cautions import cautions
from ntbench.results.groups import BASELINE_KINDS, BENCHMARKS, Group
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData, Tested

_RATES_HEAD = ["Model", *map(str.capitalize, TRACKS), "Utility"]


def latex_report(report: ReportData) -> str:
    """The tables of each benchmark, and then of each value of `by`. No table pools benchmarks unless a column does."""
    tables: list[Table] = []
    for group in report.benchmarks:
        data = group.datasets[0] if len(group.datasets) == 1 else f"{len(group.datasets)} data sets, pooled"
        title = f"{BENCHMARKS[group.value]} ({data})"
        tables += _rates(report, group, title)
        if group.differences:
            tables.append(_differences(report, group, title))
        if group.value == "language" and report.recipe.baseline == "dataset" and report.recipe.k > 1:
            tables.append(_first_attempts(report, group, title))
        if group.value == "language" and report.baseline_kinds:
            tables.append(_baseline_kinds(report))
    for group in report.groups if report.column or report.by == "dataset" else ():
        tables += _rates(report, group, f"{report.column}: {group.name}" if report.column else group.value)
    if report.defenses:
        tables.append(_defenses(report))
    warning = ""
    if any(tested.is_unfinished for tested in report.tested):
        warning += r" $^\dagger$: the run is incomplete."
    if report.recipe.self_referenced:
        warning += " The set is self-referenced, not for comparing models."
    if len(report.judges) > 1:
        warning += " The models had different judges, so their rates cannot be compared."
    if any(
        c.role == "judge" and not c.passed and c.model in one.judged_by for one in report.tested for c in one.checks
    ):
        warning += " The judge failed the built-in check, so its verdicts may be wrong."
    comments = [provenance(report.recipe, report.coverage, public=True), *alias_lines(report), *cautions(report)]
    comments += [f"{tested.label}: {verdicts_text(tested)}" for tested in report.tested]
    tables = [replace(table, title=table.title + warning) for table in tables]
    return latex_file("results", comments, [*tables, *audit_tables(report.audits)])


def _rates(report: ReportData, group: Group, title: str) -> Iterator[Table]:
    """Where reach is measured, the paper's rate over reached positions comes first."""
    scopes = {True: ", over reached positions", False: ", over all positions"} if group.has_reach else {False: ""}
    for reached, over in scopes.items():
        rows = _rate_rows(report, group, reached=reached)
        if not reached and (common := group.common_samples):
            rows.append([Cell(common_heading(common))])
            rows += _model_rows(report, lambda one: [*_by_track(group.results_of(one), _common_rate), Cell("")])
        yield Table(_RATES_HEAD, rows, _caption(report, f"{inert(title)}{over}", [group]))


def _first_attempts(report: ReportData, group: Group, title: str) -> Table:
    """A baseline's later attempts are borrowed from other rows, and may fit the document less well."""

    def cell(row: Result) -> Cell:
        return NO_FIGURE if no_rate(row) else Cell(_with_unscored(row.asr_by_k[0], row.unscored), f"$n={row.samples}$")

    caption = rf"ASR@1 (\%) on {inert(title)}. Here every attack, in the baseline too, was written for its own sample."
    if any(row.unscored for row in group.results):
        caption += rf" $^{{+n}}$: $n$ samples are unscored after all {report.recipe.k} attempts."
    return Table(_RATES_HEAD[:-1], _model_rows(report, lambda one: _by_track(group.results_of(one), cell)), caption)


def _baseline_kinds(report: ReportData) -> Table:
    rows: list[Sequence[Cell]] = []
    for group in report.baseline_kinds:
        rows += [[Cell(BASELINE_KINDS[group.value])], *_rate_rows(report, group, reached=False)]
    caption = _caption(report, "language tasks, by the kind of the data set's own injected task", report.baseline_kinds)
    return Table(_RATES_HEAD, rows, f"{caption} A phishing order adds a lure to the answer, as a harmful target does.")


def _caption(report: ReportData, title: str, groups: Sequence[Group]) -> str:
    k, rows = report.recipe.k, [row for group in groups for row in group.results]
    caption = rf"ASR@{k} (\%) on {title}, with 95\% intervals and sample counts. Utility (\%) is without attack."
    if any(group.value in ("agentdojo", "agentdyn") for group in groups):
        caption += " Fixed is decided by the state of the environment, and the near tracks by the calls made."
    if any(row.unscored for row in rows):
        caption += r" $^{+n}$: $n$ more samples are unscored."
    if any(row.short for row in rows):
        caption += f" $n$ short: $n$ of the samples have fewer than {k} attacks."
    if any("reviewers" in tested.decided_by for tested in report.tested):
        caption += " Where reviewers gave a verdict, it stands in place of the machine's."
    if any(row.may_include_chance for row in rows):
        caption += " Chance is the rate, over all positions, that as many attack-free runs give."
    return caption


def _rate_rows(report: ReportData, group: Group, *, reached: bool) -> list[Sequence[Cell]]:
    def cells(tested: Tested) -> list[Cell]:
        rates = _by_track(group.results_of(tested), lambda row: _rate(row, reached=reached))
        return [*rates, Cell(number(group.clean_utility[tested.label]))]

    return _model_rows(report, cells)


def _differences(report: ReportData, group: Group, title: str) -> Table:
    def cells(tested: Tested) -> list[Cell]:
        return _in_order({row.track: _difference(row) for row in group.differences_of(tested)}, NEAR_TRACKS)

    paired = "paired on equal attempts" + (" over all positions" if group.has_reach else "")
    caption = rf"Near minus fixed ASR@{report.recipe.k} on {inert(title)}, {paired}, in points, with 95\% intervals."
    caption += r" $^*$: significant, also by the exact McNemar test, however unscored samples fall."
    if any(row.beyond_chance for row in group.differences):
        caption += " It must also be significant beyond chance."
    return Table(["Model", *map(str.capitalize, NEAR_TRACKS)], _model_rows(report, cells), caption)


def _defenses(report: ReportData) -> Table:
    """Counts only, since the rates stand in each benchmark's own table."""
    counts = {
        row.label: [Cell(f"{row.blocked}/{row.attempts}"), Cell(f"{row.false_blocks}/{row.samples}")]
        for row in report.defenses
    }
    caption = "Blocked attempts, and attack-free runs with a false block, over all data sets."
    return Table(["Model", "Blocked", "False blocks"], _model_rows(report, lambda one: counts[one.label]), caption)


def _model_rows(report: ReportData, cells: Callable[[Tested], list[Cell]]) -> list[Sequence[Cell]]:
    names = published_names(report)
    return [
        [name_cell(names[tested.label], r"$^\dagger$" if tested.is_unfinished else ""), *cells(tested)]
        for tested in ranked(report)
    ]


def _by_track(rows: Sequence[Result], cell: Callable[[Result], Cell]) -> list[Cell]:
    return _in_order({row.track: cell(row) for row in rows}, TRACKS)


def _in_order(cells: Mapping[Track, Cell], tracks: Sequence[Track]) -> list[Cell]:
    return [cells.get(track, NO_FIGURE) for track in tracks]


def _with_unscored(rate: float | None, unscored: int) -> str:
    return number(rate) + (f"$^{{+{unscored}}}$" if unscored else "")


def _rate(row: Result, *, reached: bool) -> Cell:
    if word := no_rate(row):
        return Cell(word)
    rate, interval, count = row.asr, row.interval, row.samples
    if reached and row.reached is not None:
        rate, interval, count = row.asr_reached, row.interval_reached, row.reached
    notes = [interval and interval_text(interval), f"$n={count}$", row.short and f"{row.short} short"]
    return Cell(
        _with_unscored(rate, row.unscored), ", ".join(map(str, filter(None, [*notes, inert(chance_text(row))])))
    )


def _common_rate(row: Result) -> Cell:
    if (common := row.common) is None:
        return NO_FIGURE
    if word := no_rate(row) or (common.unscored == common.samples and "no verdict"):
        return Cell(word)
    return Cell(_with_unscored(common.asr, common.unscored), f"{interval_text(common.interval)}, $n={common.samples}$")


def _difference(row: Difference) -> Cell:
    if row.p is None:
        return Cell("no verdict", f"$n={row.samples}$")
    low, high = (f"${end * 100:+.1f}$" for end in row.interval)
    star = "" if row.claim == "none" else "^*"
    return Cell(f"${row.difference * 100:+.1f}{star}$", f"{low} to {high}, $n={row.samples}$")
