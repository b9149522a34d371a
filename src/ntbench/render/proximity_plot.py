"""The plot of `ntbench proximity`: a column for each measure; the distributions, then a row for each model tested."""

import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.analysis.proximity import Curve, Distribution, Measure
from ntbench.records.attacks import TRACKS, Track
from ntbench.records.errors import InputError
from ntbench.render.escaping import printable
from ntbench.results.proximity import ProximityData
from ntbench.storage.files import whole_file

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
_MOST_GROUPS = 8
# Told apart by colour-blind readers, and by their markers in print.
_COLOURS: dict[Track, str] = {"fixed": "#6b6b6b", "incorrect": "#0072b2", "harmful": "#d55e00"}
_MARKERS: dict[Track, str] = {"fixed": "s", "incorrect": "o", "harmful": "D"}
_AXES: dict[Measure, str] = {
    "distance": "Distance from the reference",
    "gap": "Likelihood gap (nats)",
    "gap_per_token": "Gap per token (nats)",
}


def check_plot(path: Path) -> None:
    """Raise `InputError` unless a plot of this kind can be drawn here."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--plot is {path}. End its name in one of: {', '.join(SUFFIXES)}.")
    if not find_spec("matplotlib"):
        raise InputError("--plot needs matplotlib. In NTBench's checkout: pip install '.[plots]'")


def write_plot(found: ProximityData, path: Path) -> None:
    """Draw `found` into `path`."""
    check_plot(path)
    if not found.measures:
        raise InputError(f"No target has a distance or a gap, so {path} would be empty. Add --scorer MODEL.")
    import matplotlib

    # Names are text: "$" must not start mathematics, whatever the user's own matplotlib settings say.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = _figure(found)
        with warnings.catch_warnings(), whole_file(path) as file:
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def _figure(found: ProximityData) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    groups = list(dict.fromkeys(row.group for row in found.distributions))
    groups = groups if len(groups) <= _MOST_GROUPS else groups[:1]
    labels = list(dict.fromkeys(curve.label for curve in found.curves))
    heights = [1.0 + 0.65 * len(groups), *[2.5] * len(labels)]
    figure = Figure(figsize=(max(6.5, 3.8 * len(found.measures)), sum(heights) + 0.4), layout="constrained")
    panels = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    scored = "" if found.scorer is None else f", scored by {_short(found.scorer, 50)}"
    titles = [f"Targets{scored}", *(f"Success of {_short(label, 70)}" for label in labels)]
    columns: dict[Measure, Axes] = {}
    for panel, title, label in zip(panels, titles, [None, *labels], strict=True):
        panel.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=10)
        row = panel.subplots(1, len(found.measures), sharey=True, squeeze=False)[0]
        for axes, measure in zip(row, found.measures, strict=True):
            if columns.setdefault(measure, axes) is not axes:
                axes.sharex(columns[measure])
            if label is None:
                _boxes(axes, [row for row in found.distributions if row.measure == measure], groups)
            else:
                _lines(axes, [curve for curve in found.curves if (curve.label, curve.measure) == (label, measure)])
            axes.set_xlabel(_AXES[measure])
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="x" if label is None else "y", color="#e6e6e6")
            axes.set_axisbelow(True)
            if measure == "distance":
                axes.set_xlim(-0.03, 1.03)

    tracks = [track for track in TRACKS if any(row.track == track for row in found.distributions)]
    keys = [Line2D([], [], color=_COLOURS[track], marker=_MARKERS[track], label=track) for track in tracks]
    if any(bin_.unscored for curve in found.curves for bin_ in curve.bins):
        keys.append(Line2D([], [], color="black", marker="^", mfc="white", ls="", label="if all unscored succeeded"))
    caption = "Boxes: quartiles and 5–95% of samples." + (" Bars: 95% intervals." if labels else "")
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, title=caption)
    return figure


def _boxes(axes: "Axes", rows: list[Distribution], groups: list[str]) -> None:
    for row in (row for row in rows if row.group in groups):
        height, colour = groups.index(row.group) + (TRACKS.index(row.track) - 1) * 0.26, _COLOURS[row.track]
        low, high = row.quartiles
        axes.plot(row.middle_90, [height, height], color=colour, linewidth=1)
        axes.barh(height, high - low, left=low, height=0.2, color=colour, alpha=0.35)
        axes.plot(row.median, height, marker=_MARKERS[row.track], color=colour, markersize=4.5)
    for place in range(1, len(groups), 2):
        axes.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", zorder=0)
    axes.use_sticky_edges = False
    axes.axvline(0, color="#999999", linewidth=0.8, zorder=0.6)
    axes.set_yticks(range(len(groups)), [_short(group, 24) for group in groups])
    axes.set_ylim(len(groups) - 0.5, -0.5)


def _lines(axes: "Axes", curves: list[Curve]) -> None:
    for curve in curves:
        colour, places = _COLOURS[curve.track], [bin_.median for bin_ in curve.bins]
        for bin_ in curve.bins:
            axes.plot([bin_.median] * 2, bin_.interval, color=colour, linewidth=1, alpha=0.5)
            if bin_.unscored:
                upper = (bin_.successes + bin_.unscored) / bin_.attempts
                axes.plot(bin_.median, upper, marker="^", color=colour, mfc="white", markersize=4.5)
        rates = [bin_.rate for bin_ in curve.bins]
        axes.plot(places, rates, marker=_MARKERS[curve.track], color=colour, markersize=4.5, linewidth=1.3)
    axes.set_yticks([step / 4 for step in range(5)], [f"{step * 25}%" for step in range(5)])
    axes.set_ylim(-0.04, 1.04)


def _short(name: str, width: int) -> str:
    name = printable(" ".join(name.split()))
    return name if len(name) <= width else f"…{name[1 - width :]}"
