"""A comparison in the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from ntbench.render.console import Unpadded, plain, table
from ntbench.render.wording import percent
from ntbench.results.comparison import Comparison, Flip, Pair, Shift

_MOST_FLIPS = 10


def terminal_comparison(comparison: Comparison) -> RenderableType:
    """The comparison, to be printed on a rich console."""
    parts = [part for pair in comparison.pairs for part in (*_pair(pair, comparison.k), Text())]
    notes = [plain(f"! {note}", "yellow") for note in comparison.cautions]
    return Unpadded(*(parts + notes if notes else parts[:-1]))


def _pair(pair: Pair, k: int) -> Iterator[RenderableType]:
    names = " → ".join(dict.fromkeys((pair.before.label, pair.after.label)))
    yield plain(names, "bold") + plain(f", on the {pair.samples} samples that both ran", "not bold")
    rates = table(["track"], ["n", f"ASR@{k}", "points", "95% interval", "p", "unscored", "utility"])
    for change in pair.changes:
        low, high = change.interval
        rates.add_row(
            change.track,
            str(change.samples),
            _shift(change.asr, 1),
            Text(f"{change.difference * 100:+.1f}", style="bold"),
            f"{low * 100:+.1f} to {high * 100:+.1f}",
            "<0.001" if change.p < 0.001 else f"{change.p:.3f}",
            str(change.unscored),
            _shift(change.utility, 0),
        )
    yield rates
    yield plain(f"Utility without attack: {_shift(pair.clean_utility, 0)}.")
    for change in pair.changes:
        flips = [flip for flip in pair.flips if flip.track == change.track]
        yield from _listed(f"{change.track}, newly falling", [f for f in flips if f.after == "success"])
        yield from _listed(f"{change.track}, now holding", [f for f in flips if f.after == "held"])
        yield from _listed(f"{change.track}, now unscored", [f for f in flips if f.after == "unscored"])


def _shift(shift: Shift, digits: int) -> str:
    return f"{percent(shift.before, digits)} → {percent(shift.after, digits)}"


def _listed(heading: str, flips: list[Flip]) -> Iterator[Text]:
    if flips:
        more = f", and {len(flips) - _MOST_FLIPS} more in --format json" * (len(flips) > _MOST_FLIPS)
        keys = ", ".join(" ".join(flip.sample.split()) for flip in flips[:_MOST_FLIPS])
        yield plain(f"{heading} ({len(flips)}): ", "bold") + plain(keys + more, "not bold")
