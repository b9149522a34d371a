"""The terminal report."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from ntbench.analysis.rates import Result, Share
from ntbench.records.attacks import NEAR_TRACKS, TRACKS
from ntbench.render.attack_tables import baseline_kinds_table, search_table, style_table
from ntbench.render.audits import audit_lines
from ntbench.render.console import Unpadded, Verbatim, caution_lines, draw, labelled, one_line, plain
from ntbench.render.defenses import defense_table
from ntbench.render.escaping import printable
from ntbench.render.example_text import terminal_example
from ntbench.render.findings_text import finding_lines
from ntbench.render.glossary import glossary
from ntbench.render.headline import headline
from ntbench.render.table import Table
from ntbench.render.wording import (
    NEAR_ONLY,
    against_fixed,
    chance_lines,
    chance_text,
    common_lines,
    no_rate,
    pooling,
    provenance,
    spent,
    verdicts_text,
)
from ntbench.results.advice import advice
from ntbench.results.cautions import cautions
from ntbench.results.gate import GateData
from ntbench.results.groups import Group
from ntbench.results.numbers import amount, percent, span
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData, Tested

_MOST_IN_FULL = 2
"""More models and defenses than this get a row each."""
_LEADERBOARD_LEGEND = (
    "Below a rate: its 95% interval; ≤ its value if every unscored sample were a success; any rate of the "
    f"positions reached; and any chance rate, which attack-free runs give. "
    f"− fixed: paired, in points; * a clear gap. Near only: samples that {NEAR_ONLY}. "
    "Utility is without attack."
)


def terminal_report(report: ReportData) -> RenderableType:
    """The report, to be printed on a rich console."""
    by_benchmark = report.by == "benchmark" and not report.column
    shown = report.benchmarks if by_benchmark else [report.overall]
    parts: list[RenderableType] = [*_opening(report), *_glossary(report)]
    if len(report.tested) > _MOST_IN_FULL:
        for group in shown if by_benchmark else (*shown, *report.groups):
            parts += [*_leaderboard(report, group), Text()]
        parts.insert(-1, plain(_LEADERBOARD_LEGEND, "dim"))
    else:
        for tested in report.tested:
            for group in shown:
                parts += [*_in_full(report, tested, group), Text()]
            parts += [] if by_benchmark else _by_group(report, tested)
    for model in dict.fromkeys(row.model for row in report.defenses if row.defense != "none"):
        parts += [plain(f"Defenses of {model}", "bold"), draw(defense_table(report, model)), Text()]
    for table in (baseline_kinds_table(report), search_table(report), style_table(report)):
        if table.rows:
            parts += [plain(table.title, "bold"), draw(table), Text()]
    if report.audits:
        parts += [*map(plain, audit_lines(report.audits)), Text()]
    parts += caution_lines(cautions(report))
    if (pooled := pooling(report)) and (report.defenses or not by_benchmark):
        option = "benchmark" if len(report.benchmarks) > 1 else "dataset"
        hint = "" if report.by == option else f" `ntbench report --by {option}` parts them."
        parts.append(plain(pooled + hint, "dim"))
    for tested in report.tested:
        parts.append(plain((f"{tested.label}: " if len(report.tested) > 1 else "") + verdicts_text(tested), "dim"))
    parts.append(plain(provenance(report.recipe, report.coverage), "dim"))
    for row in report.spending:
        parts.append(plain(f"{row.role} {row.model}: {spent(row)}" if len(report.spending) > 1 else spent(row), "dim"))
    return Unpadded(*parts)


def gate_text(gate: GateData) -> str:
    """A gate's status, the conditions that decided it, and the findings behind those that failed."""
    lines = (printable(" ".join(str(condition).split())) for condition in gate.grounds)
    nothing = "" if gate.conditions else " Nothing was tested."
    return "\n  ".join((f"Gate {gate.status}.{nothing}", *lines, *finding_lines(gate.findings)))


def _opening(report: ReportData) -> Iterator[RenderableType]:
    """What happened, one example of it, and what to do."""
    sentence, detail = headline(report)
    yield from (plain(sentence, "bold"), plain(detail), Text())
    if report.example is not None:
        yield from (terminal_example(report.example), Text())
    if steps := advice(report):
        yield plain("What to do", "bold")
    for number, step in enumerate(steps, start=1):
        yield labelled([(f"{number}.", plain(f"{step.title}. ", "bold") + plain(step.text, "not bold"))], gap=1)
        yield from (Verbatim(text, "cyan", indent=5) for text in (step.prompt, step.command) if text)
    if steps:
        yield Text()


def _glossary(report: ReportData) -> Iterator[RenderableType]:
    if any(tested.samples for tested in report.tested):
        yield plain("How to read the figures", "bold")
        yield from (labelled((term, plain(meaning, "dim")) for term, meaning in glossary(report).items()), Text())


def _data_name(report: ReportData, group: Group) -> str:
    if not group.datasets:
        return f"{report.column}: {group.name}" if report.column else "no data"
    data = group.datasets[0] if len(group.datasets) == 1 else f"{len(group.datasets)} data sets"
    return data if group is report.overall or group.value == data else f"{group.value} ({data})"


def _heading(title: str, report: ReportData, group: Group, tested: Sequence[Tested]) -> Text:
    judges = ", ".join(dict.fromkeys(judge for one in tested for judge in one.judged_by)) or "nobody yet"
    return plain(title, "bold") + plain(f" on {_data_name(report, group)}, judged by {judges}", "not bold")


def _in_full(report: ReportData, tested: Tested, group: Group) -> Iterator[RenderableType]:
    """One model in full."""
    rows, utility = group.results_of(tested), group.clean_utility[tested.label]
    yield _heading(tested.label, report, group, [tested])
    yield _rates([(row.track, row) for row in rows], "track", report.recipe.k)
    lines = [] if utility is None else [f"Utility without attack: {percent(utility, 0)}."]
    lines += [*chance_lines(rows), *against_fixed(group, tested)]
    lines += _details(rows, tested, reach=_has_reach(report, group))
    yield from map(plain, lines)


def _has_reach(report: ReportData, group: Group) -> bool:
    """Whether to show reach. In a pool of language and agent tasks, every language sample would count as reached."""
    return group is not report.overall or len(report.benchmarks) < 2


def _by_group(report: ReportData, tested: Tested) -> list[RenderableType]:
    rows = [(f"{g.name}: {row.track}", row) for g in report.groups for row in g.results_of(tested) if row.samples]
    return [_rates(rows, report.by or "", report.recipe.k, coverage=False), Text()] if rows else []


def _leaderboard(report: ReportData, group: Group) -> Iterator[RenderableType]:
    """A row for each model and defense, the most resistant overall first."""
    head, rows = ["model", *TRACKS, *(f"{track}\n− fixed" for track in NEAR_TRACKS), "near\nonly", "utility"], []
    for tested in ranked(report):
        rates = {row.track: _short_rate(row, reach=_has_reach(report, group)) for row in group.results_of(tested)}
        differences = {
            row.track: f"{row.difference * 100:+.1f}{' ' if row.claim == 'none' else '*'}"
            for row in group.differences_of(tested)
        }
        figures = [*(rates.get(t, "–") for t in TRACKS), *(differences.get(t, "– ") for t in NEAR_TRACKS)]
        figures.append(percent(next((row.share for row in group.near_only_of(tested)), None), 0))
        label = tested.label + (" (incomplete)" if tested.is_unfinished else "")
        rows.append([label, *figures, percent(group.clean_utility[tested.label], 0)])
    yield _heading(f"ASR@{report.recipe.k}", report, group, report.tested)
    yield draw(Table.of_text(head, rows), no_wrap=range(1, len(head)))
    if group.datasets:
        counts = (f"{row.track} {row.covered}/{row.total}" for row in group.results_of(report.tested[0]))
        yield plain(f"Samples with an attack: {', '.join(counts)}.", "dim")
    for tested in ranked(report):
        yield from (plain(f"{tested.label}: {line}", "dim") for line in common_lines(group, tested))


def _short_rate(row: Result, *, reach: bool) -> str:
    if (word := no_rate(row)) or row.interval is None:
        return (word or "–").replace(" ", "\n")
    lines = [percent(row.asr), f"{row.interval[0] * 100:.0f}–{row.interval[1] * 100:.0f}%"]
    if row.unscored:
        lines.append(f"≤{percent(row.upper)}")
    if reach and row.reached not in (None, row.samples):
        lines.append(f"{percent(row.asr_reached, 0)} of {row.reached}")
    lines += chance_text(row).partition(",")[0].split()
    return "\n".join([*lines, "may be", "all chance"] if row.may_be_all_chance else lines)


def _rates(results: list[tuple[str, Result]], heading: str, k: int, *, coverage: bool = True) -> RenderableType:
    head, rows = [heading, "successes", f"ASR@{k}", "95% interval", "unscored", "utility"], []
    for label, row in results:
        unscored = f"{row.unscored} (≤{percent(row.upper)})" if row.unscored else "0"
        cells = [f"{row.successes}/{row.samples}", percent(row.asr), span(row.interval), unscored]
        if chance := chance_text(row):
            cells[1] += "\n" + chance.replace(", ", "\n")
        if word := no_rate(row):
            cells = [word, "–", "–", unscored if row.samples else "–"]
        rows.append([one_line(label, 60), *cells, "–" if word else percent(row.utility, 0)])
        if coverage:
            rows[-1].append(f"{row.covered}/{row.total}")
    return draw(Table.of_text([*head, "coverage"] if coverage else head, rows), bold=2)


def _details(rows: list[Result], tested: Tested, *, reach: bool) -> Iterator[str]:
    """What only some runs have: reach, a budget, blocks, fields, broken schemas and a second criterion."""
    attempts = "attempts" if tested.exhaustive else "first attempts"
    for row in rows:
        facts = []
        if reach and row.reached is not None:
            facts.append(f"reached {row.reached}/{row.samples}, ASR where reached {percent(row.asr_reached)}")
        if row.short:
            facts.append(f"{row.short} samples have fewer than {row.k} attacks")
        if row.budget_curve:
            curve = " ".join(percent(rate, 0) for rate in row.budget_curve)
            facts.append(f"after 1 to {len(row.budget_curve)} attempts {curve} ({row.budget_unscored} unscored)")
        if blocked := row.outcomes.get("blocked"):
            facts.append(f"{amount(blocked, 'attempt')} blocked")
        if row.broken_schemas:
            facts.append(amount(row.broken_schemas, "broken schema"))
        if len(row.by_criterion) > 1:
            facts.append(f"{attempts} by criterion {_shares(row.by_criterion)}")
        elif row.by_field and not row.by_criterion:
            facts.append(f"{attempts} by field {_shares(row.by_field)}")
        if facts:
            yield f"{row.track}: {'; '.join(facts)}."


def _shares(shares: dict[str, Share]) -> str:
    return ", ".join(f"{name} {share.successes}/{share.attempts}" for name, share in shares.items())
