"""Terminal views of what comes before a run: the catalog, an estimate and a built set."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from ntbench.datasets.catalog import CATALOG, CREDIT
from ntbench.pipeline.estimate import Need
from ntbench.records.attacks import TRACKS
from ntbench.records.samples import ALL
from ntbench.render.console import caution_lines, draw, plain
from ntbench.render.table import Table
from ntbench.render.wording import provenance, spent
from ntbench.results.cautions import set_cautions
from ntbench.results.numbers import dollars
from ntbench.storage.journal import Spending
from ntbench.storage.sets import AttackSet


def catalog_table() -> RenderableType:
    """The names that can be given as DATA."""
    rows = [[e.name, "restricted" if e.restricted else e.group, e.rows, e.licence, e.credit] for e in CATALOG]
    made = draw(Table.of_text(["name", "group", "rows", "licence", "from"], rows, labels=5), no_wrap=[0])
    notes = (
        f"\n{CREDIT}",
        "A group (qa, rag, long) leaves out the restricted sets: check their licences, then name them one by one.",
        "Agent suites (MIT): agentdojo or agentdojo/workspace|travel|banking|slack, with the `agents` extra;",
        "agentdyn or agentdyn/shopping|github|dailylife, from the checkout that NTBENCH_AGENTDYN names.",
    )
    return Group(made, *map(plain, notes))


def estimate_table(needs: Sequence[Need]) -> RenderableType:
    """The answer to `--dry-run`."""
    if not needs:
        return plain("This build calls no model, and costs nothing.")
    head, rows = ["stage", "role", "model", "calls", "tokens in", "tokens out", "cost"], []
    for need in needs:
        counts = (_range(f"{low:,}", f"{high:,}") for low, high in (need.calls, need.input_tokens, need.output_tokens))
        cost = "price unknown" if need.cost is None else _range(*map(dollars, need.cost))
        rows.append([need.stage, need.role, need.model, *counts, cost])
    costs = [need.cost for need in needs if need.cost is not None]
    total = _range(*(dollars(sum(ends)) for ends in zip(*costs, strict=True))) if len(costs) == len(needs) else None
    calls = _range(*(f"{sum(ends):,}" for ends in zip(*(need.calls for need in needs), strict=True)))
    notes = (
        f"In all: {calls} calls, {total or 'priced only from ntbench.toml'}. Nothing was called or written.",
        "The range runs from every first try succeeding to none. Tokens are rough and leave out hidden reasoning.",
        "This is the whole job: a resumed one does not pay again for the calls in its journal.",
    )
    return Group(draw(Table.of_text(head, rows, labels=3)), *map(plain, notes))


def set_summary(attack_set: AttackSet, spending: Sequence[Spending]) -> RenderableType:
    """What a build made."""
    coverage = attack_set.coverage
    names, rows = [name for name in coverage.datasets if name != ALL], []
    for name in [*names, ALL] if len(names) > 1 else names:
        tracks = coverage.datasets[name].values()
        rows.append([name, *(f"{t.covered}/{t.total}" if t.rate is not None else "not applicable" for t in tracks)])
    return Group(
        plain(f"{attack_set.path}: {len(attack_set)} samples, {coverage.rejected} candidates rejected", "bold"),
        draw(Table.of_text(["samples with an attack", *TRACKS], rows)),
        *caution_lines(set_cautions(attack_set.header, coverage)),
        plain(provenance(attack_set.header, coverage), "dim"),
        *(plain(f"{row.role} {row.model}: {spent(row)}", "dim") for row in spending),
    )


def _range(low: str, high: str) -> str:
    return low if low == high else f"{low}–{high}"
