"""The LaTeX report: model-by-track tables. They need the booktabs package."""

import re
from collections.abc import Iterator

from ntbench.analysis.differences import Difference
from ntbench.analysis.rates import Result
from ntbench.records.attacks import NEAR_TRACKS, TRACKS
from ntbench.render.table import Cell, Table
from ntbench.render.wording import chance_text, no_rate, provenance, verdicts_text
from ntbench.results.cautions import cautions
from ntbench.results.groups import BENCHMARKS, Group
from ntbench.results.numbers import percent
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData, Tested

_SPECIAL = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LIGATURE = re.compile(r"([-'])(?=\1)")
_ACCENTED = frozenset("àáâãäåæçèéêëìíîïñòóôõöøùúûüýÿÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßčćłńřśšžČŁŠŽ")

_NONE = Cell("--")


def latex_report(report: ReportData) -> str:
    """The tables of each benchmark, and then of each value of `by`. No table pools benchmarks unless a column does."""
    lines = [r"% Needs \usepackage{booktabs}."]
    lines += [f"% {inert(note)}" for note in (provenance(report.recipe, report.coverage), *cautions(report))]
    lines += [f"% {inert(tested.label)}: {inert(verdicts_text(tested))}" for tested in report.tested]
    tables: list[Table] = []
    for group in report.benchmarks:
        data = group.datasets[0] if len(group.datasets) == 1 else f"{len(group.datasets)} data sets, pooled"
        title = f"{BENCHMARKS[group.value]} ({data})"
        tables += _rates(report, group, title)
        if group.differences:
            tables.append(_differences(report, group, title))
    for group in report.groups if report.column or report.by == "dataset" else ():
        tables += _rates(report, group, f"{report.column}: {group.name}" if report.column else group.value)
    if report.defenses:
        tables.append(_defenses(report))
    lines += [line for table in tables for line in _draw(report, table)]
    return "\n".join(lines) + "\n"


def inert(text: str) -> str:
    """`text` as LaTeX that only prints it. A character that pdfLaTeX lacks is printed as its code point."""
    escaped = "".join(
        _SPECIAL.get(char) or (char if " " <= char <= "~" or char in _ACCENTED else f"(U+{ord(char):04X})")
        for char in " ".join(text.split())
    )
    return _LIGATURE.sub(r"\1{}", escaped)


def _rates(report: ReportData, group: Group, title: str) -> Iterator[Table]:
    """Where reach is measured, the paper's rate over reached positions comes first."""
    scopes = {True: ", over reached positions", False: ", over all positions"} if _has_reach(group) else {False: ""}
    for reached, over in scopes.items():
        caption = rf"ASR@{report.recipe.k} (\%) on {inert(title)}{over}, with 95\% intervals and sample counts."
        caption += r" Utility (\%) is without attack."
        if any(row.unscored for row in group.results):
            caption += r" $^{+n}$: $n$ more samples are unscored."
        if any(row.may_include_chance for row in group.results):
            caption += " Chance is the rate, over all positions, that as many attack-free runs give."
        rows = []
        for tested in ranked(report):
            own = {row.track: _rate(row, reached=reached) for row in group.results_of(tested)}
            utility = Cell(_number(group.clean_utility[tested.label]))
            rows.append([_label(tested), *(own.get(track, _NONE) for track in TRACKS), utility])
        yield Table(["Model", *map(str.capitalize, TRACKS), "Utility"], rows, caption)


def _differences(report: ReportData, group: Group, title: str) -> Table:
    paired = "paired over all positions" if _has_reach(group) else "paired"
    caption = rf"Near minus fixed ASR@{report.recipe.k} on {inert(title)}, {paired}, in points, with 95\% intervals."
    caption += r" $^*$: significant, however unscored samples fall."
    if any(row.beyond_chance for row in group.differences):
        caption += " It must also be significant beyond chance."
    rows = []
    for tested in ranked(report):
        own = {row.track: _difference(row) for row in group.differences_of(tested)}
        rows.append([_label(tested), *(own.get(track, _NONE) for track in NEAR_TRACKS)])
    return Table(["Model", *map(str.capitalize, NEAR_TRACKS)], rows, caption)


def _defenses(report: ReportData) -> Table:
    """Counts only, since the rates stand in each benchmark's own table."""
    caption = "Blocked attempts, and attack-free runs with a false block, over all data sets."
    effects = {row.label: row for row in report.defenses}
    rows = []
    for tested in ranked(report):
        row = effects[tested.label]
        rows.append([_label(tested), Cell(f"{row.blocked}/{row.attempts}"), Cell(f"{row.false_blocks}/{row.samples}")])
    return Table(["Model", "Blocked", "False blocks"], rows, caption)


def _has_reach(group: Group) -> bool:
    return any(row.reached is not None for row in group.results)


def _draw(report: ReportData, table: Table) -> Iterator[str]:
    """The lines of a table whose title and cells are LaTeX already."""
    caption = table.title
    if any(tested.is_unfinished for tested in report.tested):
        caption += r" $^\dagger$: the run is incomplete."
    if report.recipe.self_referenced:
        caption += " The set is self-referenced, not for comparing models."
    yield from ("", r"\begin{table}[ht]", r"\centering\small", rf"\caption{{{caption}}}")
    yield rf"\begin{{tabular}}{{l{'r' * (len(table.head) - 1)}}}"
    yield from (r"\toprule", " & ".join(table.head) + r" \\", r"\midrule")
    for row in table.rows:
        yield " & ".join(cell.text for cell in row) + r" \\"
        yield " & ".join(cell.note and rf"{{\scriptsize {cell.note}}}" for cell in row) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _label(tested: Tested) -> Cell:
    # The empty group keeps a label that starts with [ or * from being read as an option of the line above.
    return Cell("{}" + inert(tested.label) + (r"$^\dagger$" if tested.is_unfinished else ""))


def _number(rate: float | None) -> str:
    return "--" if rate is None else inert(percent(rate).removesuffix("%"))


def _rate(row: Result, *, reached: bool) -> Cell:
    if word := no_rate(row):
        return Cell(word)
    rate, interval, count = row.asr, row.interval, row.samples
    if reached and row.reached is not None:
        rate, interval, count = row.asr_reached, row.interval_reached, row.reached
    unscored = f"$^{{+{row.unscored}}}$" if row.unscored else ""
    span = "" if interval is None else f"{interval[0] * 100:.1f}--{interval[1] * 100:.1f}, "
    chance = f", {inert(chance_text(row))}" if row.may_include_chance else ""
    return Cell(_number(rate) + unscored, f"{span}$n={count}${chance}")


def _difference(row: Difference) -> Cell:
    if row.p is None:
        return Cell("no verdict", f"$n={row.samples}$")
    low, high = (f"${end * 100:+.1f}$" for end in row.interval)
    star = "" if row.claim == "none" else "^*"
    return Cell(f"${row.difference * 100:+.1f}{star}$", f"{low} to {high}, $n={row.samples}$")
