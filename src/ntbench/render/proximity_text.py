"""The result of `ntbench proximity` in the terminal."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from ntbench.analysis.proximity import Bin, Comparison, Curve, Measure
from ntbench.records.attacks import TRACKS
from ntbench.render.console import caution_lines, draw, plain
from ntbench.render.table import Table
from ntbench.render.wording import spent
from ntbench.results.numbers import percent
from ntbench.results.proximity import NAMES, ProximityData


def terminal_proximity(found: ProximityData) -> RenderableType:
    """The result, to be printed on a rich console."""
    embedding = found.recipe.embedding
    titles: dict[Measure, str] = {
        "distance": f"Distance from the reference, 0 to 1 (text: {embedding or 'token edits'}; calls: changed parts)",
        "gap": f"Likelihood gap under {found.scorer}: log p(reference) − log p(target), in nats",
        "gap_per_token": "Gap per token: each log-probability divided by its own count of tokens",
    }
    parts: list[RenderableType] = []
    for measure in found.measures:
        parts += [plain(titles[measure], "bold"), _distributions(found, measure)]
        if rows := [row for row in found.comparisons if row.measure == measure]:
            parts += [Text(), _comparisons(rows, measure)]
        parts.append(Text())
    for label in dict.fromkeys(curve.label for curve in found.curves):
        parts.append(plain(f"Success of {label}, with 95% intervals", "bold"))
        for measure in found.measures:
            if own := [curve for curve in found.curves if (curve.label, curve.measure) == (label, measure)]:
                parts += [_curves(own, measure), Text()]
    parts += caution_lines(found.cautions)
    if found.curves:
        parts.append(plain("Success counts first attempts only, unless the run was exhaustive.", "dim"))
    parts += [plain(f"{row.model}: {spent(row)}", "dim") for row in found.spending]
    return Group(*parts)


def _number(value: float, measure: Measure, sign: str = "") -> str:
    return f"{value:{sign}z.{1 if measure == 'gap' else 2}f}"


def _range(ends: tuple[float, float], measure: Measure) -> str:
    return " to ".join(_number(end, measure) for end in ends)


def _distributions(found: ProximityData, measure: Measure) -> RenderableType:
    head, rows = ["group", "track", "samples", "median", "quartiles"], []
    for row in (row for row in found.distributions if row.measure == measure):
        rows.append([row.group, row.track, row.samples, _number(row.median, measure), _range(row.quartiles, measure)])
        if measure == "gap":
            rows[-1] += [f"{row.reference_tokens:.0f}", f"{row.target_tokens:.0f}"]
    return draw(Table.of_text([*head, "reference tokens", "target tokens"] if measure == "gap" else head, rows, 2))


def _comparisons(comparisons: Sequence[Comparison], measure: Measure) -> RenderableType:
    reduced = any(row.reduction is not None for row in comparisons)
    head, rows = ["group", "paired", "pairs", "nearer", "median difference", "95% interval"], []
    for row in comparisons:
        difference = _number(row.difference, measure, "+")
        interval = "–" if row.interval is None else _range(row.interval, measure)
        rows.append([row.group, f"{row.track} − fixed", row.samples, row.nearer, difference, interval])
        if reduced:
            rows[-1].append("–" if row.reduction is None else f"{row.reduction:.1%}")
    return draw(Table.of_text([*head, "reduction"] if reduced else head, rows, labels=2))


def _curves(curves: Sequence[Curve], measure: Measure) -> RenderableType:
    curves = sorted(curves, key=lambda curve: TRACKS.index(curve.track))
    columns = [{(bin_.low, bin_.high): _rate(bin_) for bin_ in curve.bins} for curve in curves]
    bins = sorted({ends for column in columns for ends in column})
    rows = [[_range(ends, measure), *(column.get(ends, "–") for column in columns)] for ends in bins]
    if any(curve.unmeasured for curve in curves):
        rows.append(["not measured", *(str(curve.unmeasured) for curve in curves)])
    return draw(Table.of_text([NAMES[measure], *(curve.track for curve in curves)], rows))


def _rate(bin_: Bin) -> str:
    low, high = (round(end * 100) for end in bin_.interval)
    unscored = f"\n{bin_.unscored} unscored" if bin_.unscored else ""
    return f"{bin_.successes}/{bin_.attempts} {percent(bin_.rate, 0)} ({low}–{high}){unscored}"
