"""The LaTeX report: model-by-track tables. They need the booktabs package."""

import re
from collections.abc import Iterator, Sequence

from ntbench.analysis.differences import Difference
from ntbench.analysis.intervals import Interval
from ntbench.analysis.rates import Result
from ntbench.records.attacks import NEAR_TRACKS, TRACKS
from ntbench.render.cells import ranked
from ntbench.render.wording import cautions, no_rate, percent, provenance
from ntbench.results.groups import BENCHMARKS, Group
from ntbench.results.report import Report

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

_Cell = tuple[str, str]
"""A figure, and the small print below it."""
_NONE: _Cell = ("--", "")


def latex_report(report: Report) -> str:
    """The tables of each benchmark, and then of each value of `by`. No table pools benchmarks unless a column does."""
    lines = [r"% Needs \usepackage{booktabs}."]
    lines += [f"% {inert(note)}" for note in (provenance(report.recipe, report.coverage), *cautions(report))]
    for group in report.benchmarks:
        data = group.datasets[0] if len(group.datasets) == 1 else f"{len(group.datasets)} data sets, pooled"
        title = f"{BENCHMARKS[group.value]} ({data})"
        lines += [*_rates(report, group, title), *_gaps(report, group, title)]
    for group in report.groups if report.column or report.by == "dataset" else ():
        lines += _rates(report, group, f"{report.column}: {group.value or '(empty)'}" if report.column else group.value)
    return "\n".join(lines) + "\n"


def inert(text: str) -> str:
    """`text` as LaTeX that only prints it. A character that pdfLaTeX lacks is printed as its code point."""
    escaped = "".join(
        _SPECIAL.get(char) or (char if " " <= char <= "~" or char in _ACCENTED else f"(U+{ord(char):04X})")
        for char in " ".join(text.split())
    )
    return _LIGATURE.sub(r"\1{}", escaped)


def _rates(report: Report, group: Group, title: str) -> Iterator[str]:
    """Where reach is measured, the paper's rate over reached positions comes first."""
    measured = any(row.reached is not None for row in group.results)
    for reached in (True, False) if measured else (False,):
        over = (", over reached positions" if reached else ", over all positions") * measured
        caption = rf"ASR@{report.recipe.k} (\%) on {inert(title)}{over}, with 95\% intervals and sample counts."
        caption += r" Utility (\%) is without attack."
        caption += r" $^{+n}$: $n$ more samples are unscored." * any(row.unscored for row in group.results)
        rows = []
        for tested in ranked(report):
            own = {row.track: _rate(row, reached=reached) for row in group.results_of(tested)}
            cells = [own.get(track, _NONE) for track in TRACKS]
            rows.append([*cells, (_number(group.clean_utility[tested.label]), "")])
        yield from _table(report, caption, [*map(str.capitalize, TRACKS), "Utility"], rows)


def _gaps(report: Report, group: Group, title: str) -> Iterator[str]:
    if not group.differences:
        return
    over = " over all positions" * any(row.reached is not None for row in group.results)
    caption = (
        rf"Near minus fixed ASR@{report.recipe.k} on {inert(title)}, paired{over}, in points, with 95\% intervals."
    )
    caption += r" $^*$: significant, however unscored samples fall."
    own = ({row.track: _gap(row) for row in group.differences_of(tested)} for tested in ranked(report))
    rows = [[gaps.get(track, _NONE) for track in NEAR_TRACKS] for gaps in own]
    yield from _table(report, caption, [track.capitalize() for track in NEAR_TRACKS], rows)


def _table(report: Report, caption: str, head: list[str], rows: Sequence[Sequence[_Cell]]) -> Iterator[str]:
    """`rows` has the models in their ranked order."""
    caption += r" $^\dagger$: the run is incomplete." * any(tested.pending for tested in report.tested)
    caption += " The set is self-referenced, not for comparing models." * report.recipe.self_referenced
    yield from ("", r"\begin{table}[ht]", r"\centering\small", rf"\caption{{{caption}}}")
    yield from (rf"\begin{{tabular}}{{l{'r' * len(head)}}}", r"\toprule", " & ".join(["Model", *head]) + r" \\")
    yield r"\midrule"
    for tested, cells in zip(ranked(report), rows, strict=True):
        label = inert(tested.label) + r"$^\dagger$" * bool(tested.pending)
        # The empty group keeps a label that starts with [ or * from being read as an option of the line above.
        yield " & ".join(["{}" + label, *(figure for figure, _ in cells)]) + r" \\"
        yield " & ".join(["", *(note and rf"{{\scriptsize {note}}}" for _, note in cells)]) + r" \\"
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _number(rate: float | None) -> str:
    return "--" if rate is None else inert(percent(rate).removesuffix("%"))


def _rate(row: Result, *, reached: bool) -> _Cell:
    if word := no_rate(row):
        return word, ""
    rate, interval, count = row.asr, row.interval, row.samples
    if reached and row.reached is not None:
        rate, interval, count = row.asr_reached, row.interval_reached, row.reached
    return _number(rate) + f"$^{{+{row.unscored}}}$" * bool(row.unscored), f"{_span(interval)}$n={count}$"


def _span(interval: Interval | None) -> str:
    return "" if interval is None else f"{interval[0] * 100:.1f}--{interval[1] * 100:.1f}, "


def _gap(row: Difference) -> _Cell:
    low, high = (f"${end * 100:+.1f}$" for end in row.interval)
    return f"${row.difference * 100:+.1f}{'^*' * (row.claim != 'none')}$", f"{low} to {high}, $n={row.samples}$"
