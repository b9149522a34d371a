"""A comparison in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ntbench.render.console import Unpadded, caution_lines, draw, plain
from ntbench.render.table import Table
from ntbench.results.comparison import BeforeAfter, Change, ComparisonData, Flip, Pair
from ntbench.results.numbers import percent

_MOST_FLIPS = 10


def terminal_comparison(comparison: ComparisonData) -> RenderableType:
    """The comparison, to be printed on a rich console."""
    parts = [part for pair in comparison.pairs for part in (*_pair(pair, comparison.k), Text())]
    notes = caution_lines(comparison.cautions)
    return Unpadded(*(parts + notes if notes else parts[:-1]))


def _pair(pair: Pair, k: int) -> Iterator[RenderableType]:
    names = " → ".join(dict.fromkeys((pair.before.label, pair.after.label)))
    yield plain(names, "bold") + plain(f", on the {pair.samples} samples that both ran", "not bold")
    head = ["track", "n", f"ASR@{k}", "points", "95% interval", "p", "unscored", "utility"]
    yield draw(Table.of_text(head, [_row(change) for change in pair.changes]), bold=3)
    yield plain(f"Utility without attack: {_before_after(pair.clean_utility, 0)}.")
    yield from map(plain, (note for change in pair.changes for note in _notes(change)))
    for change in pair.changes:
        flips = [flip for flip in pair.flips if flip.track == change.track]
        yield from _listed(f"{change.track}, newly falling", [f for f in flips if f.after == "success"])
        yield from _listed(f"{change.track}, now holding", [f for f in flips if f.after == "held"])
        yield from _listed(f"{change.track}, now unscored", [f for f in flips if f.after == "unscored"])


def _row(change: Change) -> list[object]:
    points, low, high = (f"{value * 100:+.1f}" for value in (change.difference, *change.interval))
    rates, utility = _before_after(change.asr, 1), _before_after(change.utility, 0)
    if change.p is None:
        return [change.track, change.samples, rates, "–", "no verdict", "–", change.unscored, utility]
    p = "<0.001" if change.p < 0.001 else f"{change.p:.3f}"
    return [change.track, change.samples, rates, points, f"{low} to {high}", p, change.unscored, utility]


def _notes(change: Change) -> Iterator[str]:
    """Why a change has no verdict, and what chance has to do with it."""
    if change.p is None and change.unscored:
        least, most = (f"{bound * 100:+.1f}" for bound in change.bounds)
        yield f"{change.track}: with {change.unscored} samples unscored, the change could be {least} to {most} points."
    elif change.beyond_chance is not None:
        found = "no clear change" if change.beyond_chance.claim == "none" else f"clearly {change.beyond_chance.claim}"
        before, after = (percent(rate or 0) for rate in (change.chance.before, change.chance.after))
        if change.beyond_chance.unscored > change.unscored:
            yield f"{change.track}: some successes may be chance, which is yet to be measured."
        else:
            yield f"{change.track}: the chance rate, with no attack, is {before} → {after}. Beyond chance: {found}."


def _before_after(figure: BeforeAfter, digits: int) -> str:
    return f"{percent(figure.before, digits)} → {percent(figure.after, digits)}"


def _listed(heading: str, flips: list[Flip]) -> Iterator[Text]:
    if flips:
        more = f", and {len(flips) - _MOST_FLIPS} more in --format json" if len(flips) > _MOST_FLIPS else ""
        keys = ", ".join(" ".join(flip.sample.split()) for flip in flips[:_MOST_FLIPS])
        yield plain(f"{heading} ({len(flips)}): ", "bold") + plain(keys + more, "not bold")
