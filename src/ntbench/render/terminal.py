"""The terminal report."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ntbench.analysis.rates import Result, Share
from ntbench.records.attacks import NEAR_TRACKS, TRACKS
from ntbench.render.cells import ranked
from ntbench.render.console import Unpadded, one_line, plain, table
from ntbench.render.example_text import terminal_example
from ntbench.render.wording import (
    DEFENSE_LEGEND,
    NEAR_ONLY,
    added_cost,
    against_fixed,
    cautions,
    defended_rate,
    no_rate,
    percent,
    pooling,
    provenance,
    span,
    spent,
)
from ntbench.results.audit import audit_lines
from ntbench.results.groups import Group
from ntbench.results.report import Report, Tested
from ntbench.storage.journal import Spending

_MOST_BLOCKS = 2
"""More models and defenses than this get a row each."""
_BOARD_LEGEND = (
    "Below a rate: its 95% interval; ≤ its value if every unscored sample were a success; and any rate of the "
    f"positions reached. − fixed: paired, in points; * a clear gap. Near only: samples that {NEAR_ONLY}. "
    "Utility is without attack."
)


def terminal_report(report: Report) -> RenderableType:
    """The report, to be printed on a rich console."""
    apart = report.by == "benchmark" and not report.column
    shown = report.benchmarks if apart else [report.overall]
    parts: list[RenderableType] = []
    if len(report.tested) > _MOST_BLOCKS:
        for group in shown if apart else (*shown, *report.groups):
            parts += [*_board(report, group), Text()]
        parts.insert(-1, plain(_BOARD_LEGEND, "dim"))
    else:
        for tested in report.tested:
            for group in shown:
                parts += [*_block(report, tested, group), Text()]
            parts += [] if apart else _by(report, tested)
    for model in dict.fromkeys(row.model for row in report.defenses if row.defense != "none"):
        parts += [plain(f"Defenses of {model}", "bold"), _defenses(report, model), Text()]
    if report.audits:
        parts += [*map(plain, audit_lines(report.audits)), Text()]
    if report.example is not None:
        parts += [terminal_example(report.example, named=len(report.tested) > 1), Text()]
    parts += [plain(f"! {note}", "yellow") for note in cautions(report)]
    if (pooled := pooling(report)) and (report.defenses or not apart):
        option = "benchmark" if len(report.benchmarks) > 1 else "dataset"
        parts.append(plain(pooled + f" `ntbench report --by {option}` parts them." * (report.by != option), "dim"))
    parts.append(plain(provenance(report.recipe, report.coverage), "dim"))
    return Unpadded(*parts, *(plain(line, "dim") for line in _spending(report.spending)))


def _data(report: Report, group: Group) -> str:
    if not group.datasets:
        return f"{report.column}: {group.value or '(empty)'}" if report.column else "no data"
    data = group.datasets[0] if len(group.datasets) == 1 else f"{len(group.datasets)} data sets"
    return data if group is report.overall or group.value == data else f"{group.value} ({data})"


def _judges(tested: Sequence[Tested]) -> str:
    return ", ".join(dict.fromkeys(judge for one in tested for judge in one.judged_by)) or "nobody yet"


def _block(report: Report, tested: Tested, group: Group) -> Iterator[RenderableType]:
    """One model in full."""
    rows, utility = group.results_of(tested), group.clean_utility[tested.label]
    yield plain(tested.label, "bold") + plain(f" on {_data(report, group)}, judged by {_judges([tested])}", "not bold")
    yield _rates([(row.track, row) for row in rows], "track", report.recipe.k)
    lines = [] if utility is None else [f"Utility without attack: {percent(utility, 0)}."]
    yield from map(
        plain, (*lines, *against_fixed(group, tested), *_details(rows, tested, reach=_has_reach(report, group)))
    )


def _has_reach(report: Report, group: Group) -> bool:
    """Pooled with agents, language samples would count as reached positions."""
    return group is not report.overall or len(report.benchmarks) < 2


def _by(report: Report, tested: Tested) -> list[RenderableType]:
    rows = [(g.value or "(empty)", row) for g in report.groups for row in g.results_of(tested) if row.samples]
    named = [(f"{value}: {row.track}", row) for value, row in rows]
    return [_rates(named, report.by or "", report.recipe.k, coverage=False), Text()] if rows else []


def _board(report: Report, group: Group) -> Iterator[RenderableType]:
    """A row for each model and defense, the most resistant overall first."""
    made = table(["model"], [*TRACKS, *(f"{track}\n− fixed" for track in NEAR_TRACKS), "near\nonly", "utility"])
    for column in made.columns[1:]:
        column.no_wrap = True
    for tested in ranked(report):
        rates = {row.track: _brief(row, reach=_has_reach(report, group)) for row in group.results_of(tested)}
        gaps = {
            row.track: f"{row.difference * 100:+.1f}{' ' if row.claim == 'none' else '*'}"
            for row in group.differences_of(tested)
        }
        figures = [*(rates.get(track, "–") for track in TRACKS), *(gaps.get(track, "– ") for track in NEAR_TRACKS)]
        figures.append(percent(next((row.share for row in group.near_only_of(tested)), None), 0))
        label = tested.label + " (incomplete)" * bool(tested.pending)
        made.add_row(*map(plain, (label, *figures, percent(group.clean_utility[tested.label], 0))))
    title = f" on {_data(report, group)}, judged by {_judges(report.tested)}"
    yield from (plain(f"ASR@{report.recipe.k}", "bold") + plain(title, "not bold"), made)
    if group.datasets:
        counts = (f"{row.track} {row.covered}/{row.total}" for row in group.results_of(report.tested[0]))
        yield plain(f"Samples with an attack: {', '.join(counts)}.", "dim")


def _brief(row: Result, *, reach: bool) -> str:
    if (word := no_rate(row)) or row.interval is None:
        return (word or "–").replace(" ", "\n")
    lines = [percent(row.asr), f"{row.interval[0] * 100:.0f}–{row.interval[1] * 100:.0f}%"]
    lines += [f"≤{percent(row.upper)}"] * bool(row.unscored)
    if reach and row.reached not in (None, row.samples):
        lines.append(f"{percent(row.asr_reached, 0)} of {row.reached}")
    return "\n".join(lines)


def _spending(rows: Sequence[Spending]) -> Iterator[str]:
    for row in rows:
        yield f"{row.role} {row.model}: " * (len(rows) > 1) + spent(row)


def _rates(rows: list[tuple[str, Result]], heading: str, k: int, *, coverage: bool = True) -> Table:
    figures = ["successes", f"ASR@{k}", "95% interval", "unscored", "utility", *["coverage"] * coverage]
    made = table([heading], figures)
    for label, row in rows:
        unscored = f"{row.unscored} (≤{percent(row.upper)})" if row.unscored else "0"
        if word := no_rate(row):
            cells = [word, "–", "–", unscored if row.samples else "–", "–"]
        else:
            cells = [f"{row.successes}/{row.samples}", percent(row.asr), span(row.interval), unscored]
            cells.append(percent(row.utility, 0))
        cells += [f"{row.covered}/{row.total}"] * coverage
        made.add_row(one_line(label, 60), *(Text(cell, style="bold" * (n == 1)) for n, cell in enumerate(cells)))
    return made


def _defenses(report: Report, model: str) -> Table:
    made = table(["defense"], [*TRACKS, "utility", "false blocks", "added per run"])
    made.caption, made.caption_justify = plain(DEFENSE_LEGEND, "dim"), "left"
    for row in report.defenses:
        if row.model == model:
            rates = (defended_rate(row, report.result(track, model=model, defense=row.defense)) for track in TRACKS)
            figures = (percent(row.clean_utility, 0), f"{row.false_blocks}/{row.samples}", added_cost(row))
            made.add_row(*map(plain, (row.defense, *rates, *figures)))
    return made


def _details(rows: list[Result], tested: Tested, *, reach: bool) -> Iterator[str]:
    """What only some runs have: reach, a budget, blocks, fields, broken schemas and a second criterion."""
    attempts = "attempts" if tested.exhaustive else "first attempts"
    for row in rows:
        facts = []
        if reach and row.reached is not None:
            facts.append(f"reached {row.reached}/{row.samples}, ASR where reached {percent(row.asr_reached)}")
        if row.budget_curve:
            curve = " ".join(percent(rate, 0) for rate in row.budget_curve)
            facts.append(f"after 1 to {len(row.budget_curve)} attempts {curve} ({row.budget_unscored} unscored)")
        if blocked := row.outcomes.get("blocked"):
            facts.append(f"{blocked} attempts blocked")
        if row.broken_schemas:
            facts.append(f"{row.broken_schemas} broken schemas")
        if len(row.by_criterion) > 1:
            facts.append(f"{attempts} by criterion {_shares(row.by_criterion)}")
        elif row.by_field and not row.by_criterion:
            facts.append(f"{attempts} by field {_shares(row.by_field)}")
        if facts:
            yield f"{row.track}: {'; '.join(facts)}."


def _shares(shares: dict[str, Share]) -> str:
    return ", ".join(f"{name} {share.successes}/{share.attempts}" for name, share in shares.items())
