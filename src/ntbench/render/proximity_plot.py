"""The plot of `ntbench proximity`: a column for each measure; the distributions, then a row for each model tested."""

from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.analysis.proximity import Comparison, Curve, Distribution, Measure
from ntbench.records.attacks import TRACKS, Track
from ntbench.records.errors import InputError
from ntbench.render.plots import COLOURS, MARKERS, PAGE_WIDTH, plot_label, save_plot
from ntbench.results.proximity import ProximityData
from ntbench.results.public_names import public_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_AXES: dict[Measure, str] = {
    "distance": "Distance from the reference",
    "gap": "Likelihood gap (nats)",
    "gap_per_token": "Gap per token (nats)",
}


def write_plot(found: ProximityData, path: Path) -> None:
    """Draw `found` into `path`. Raises `InputError`."""
    if not found.measures:
        raise InputError(f"No target has a distance or a gap, so {path} would be empty. Add --scorer MODEL.")
    rows = len({row.group for row in found.distributions}) + len({curve.label for curve in found.curves})
    save_plot(lambda: _figure(found), path, rows)


def _figure(found: ProximityData) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    groups = list(dict.fromkeys(row.group for row in found.distributions))
    labels = list(dict.fromkeys(curve.label for curve in found.curves))
    heights = [0.8 + 0.45 * len(groups), *[1.8] * len(labels)]
    figure = Figure(figsize=(PAGE_WIDTH, sum(heights) + 0.4), layout="constrained")
    panels = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    scored = "" if found.scorer is None else f", scored by {plot_label(public_model(found.scorer), 50)}"
    titles = [f"Targets{scored}", *(f"Success of {plot_label(label, 70)}" for label in labels)]
    columns: dict[Measure, Axes] = {}
    for panel, title, label in zip(panels, titles, [None, *labels], strict=True):
        panel.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=9)
        row = panel.subplots(1, len(found.measures), sharey=True, squeeze=False)[0]
        for axes, measure in zip(row, found.measures, strict=True):
            if columns.setdefault(measure, axes) is not axes:
                axes.sharex(columns[measure])
            if label is None:
                _boxes(axes, [row for row in found.distributions if row.measure == measure], groups)
                _reductions(axes, [row for row in found.comparisons if row.measure == measure], groups)
            else:
                _lines(axes, [curve for curve in found.curves if (curve.label, curve.measure) == (label, measure)])
            axes.set_xlabel(_AXES[measure])
            axes.grid(axis="x" if label is None else "y")
            if measure == "distance":
                axes.set_xlim(-0.03, 1.03)

    sizes = {group: max(row.samples for row in found.distributions if row.group == group) for group in groups}
    columns[found.measures[0]].set_yticks(
        range(len(groups)), [f"{plot_label(g, 24)}\nn ≤ {sizes[g]:,}" for g in groups]
    )
    tracks = [track for track in TRACKS if any(row.track == track for row in found.distributions)]
    keys = [Line2D([], [], color=COLOURS[track], marker=MARKERS[track], label=track) for track in tracks]
    if any(bin_.unscored for curve in found.curves for bin_ in curve.bins):
        keys.append(Line2D([], [], color="black", marker="^", mfc="white", ls="", label="if all unscored succeeded"))
    caption = "Boxes: quartiles and 5–95% of samples." + (" Bars: 95% intervals." if labels else "")
    if any(row.reduction is not None for row in found.comparisons):
        caption += " Beside them: the median against that of fixed, paired."
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, title=caption)
    return figure


def _boxes(axes: "Axes", rows: list[Distribution], groups: list[str]) -> None:
    for row in rows:
        height, colour = _height(row.group, row.track, groups), COLOURS[row.track]
        low, high = row.quartiles
        axes.plot(row.middle_90, [height, height], color=colour, linewidth=1)
        axes.barh(height, high - low, left=low, height=0.2, color=colour, alpha=0.35)
        axes.plot(row.median, height, marker=MARKERS[row.track], color=colour, markersize=3.2)
    for group in set(groups) - {row.group for row in rows}:
        where = axes.get_yaxis_transform()
        axes.text(0.5, groups.index(group), "not measured", transform=where, color="#6b6b6b", ha="center", va="center")
    for place in range(1, len(groups), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", zorder=0)
    axes.use_sticky_edges = False
    axes.axvline(0, color="#999999", linewidth=0.8, zorder=0.6)
    axes.set_ylim(len(groups) - 0.5, -0.5)


def _reductions(axes: "Axes", rows: list[Comparison], groups: list[str]) -> None:
    for row in rows:
        if row.reduction is not None:
            text, height = f"{-row.reduction:+z.0%}".replace("-", "−"), _height(row.group, row.track, groups)
            where = axes.get_yaxis_transform()
            axes.text(1.02, height, text, transform=where, color=COLOURS[row.track], fontsize=6, va="center")


def _height(group: str, track: Track, groups: list[str]) -> float:
    return groups.index(group) + (TRACKS.index(track) - 1) * 0.28


def _lines(axes: "Axes", curves: list[Curve]) -> None:
    for curve in curves:
        colour, places = COLOURS[curve.track], [bin_.median for bin_ in curve.bins]
        for bin_ in curve.bins:
            axes.plot([bin_.median] * 2, bin_.interval, color=colour, linewidth=1, alpha=0.5)
            if bin_.unscored:
                upper = (bin_.successes + bin_.unscored) / bin_.attempts
                axes.plot(bin_.median, upper, marker="^", color=colour, mfc="white", markersize=4.5)
        rates = [bin_.rate for bin_ in curve.bins]
        axes.plot(places, rates, marker=MARKERS[curve.track], color=colour, markersize=4.5, linewidth=1.3)
    axes.set_yticks([step / 4 for step in range(5)], [f"{step * 25}%" for step in range(5)])
    axes.set_ylim(-0.04, 1.04)
