"""The plot of `ntbench report`: ASR by model and track, with a panel for each benchmark."""

from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.analysis.rates import Result
from ntbench.records.attacks import TRACKS
from ntbench.records.errors import InputError
from ntbench.render.model_names import published_names
from ntbench.render.plots import COLOURS, MARKERS, PAGE_WIDTH, plot_label, save_plot
from ntbench.render.wording import no_rate
from ntbench.results.groups import BENCHMARKS, Group
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData, Tested

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def write_rates_plot(report: ReportData, path: Path) -> None:
    """Draw `report` into `path`. Raises `InputError`."""
    if not any(tested.samples for tested in report.tested):
        raise InputError(f"No sample has been run, so {path} would be empty. Repeat the `ntbench run` command.")
    save_plot(lambda: _figure(report), path, len(report.tested))


def _figure(report: ReportData) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    subjects, names = ranked(report), published_names(report)
    figure = Figure(figsize=(PAGE_WIDTH, 1.35 + 0.45 * len(subjects)), layout="constrained")
    panels = figure.subplots(1, len(report.benchmarks), sharey=True, squeeze=False)[0]
    for axes, group in zip(panels, report.benchmarks, strict=True):
        _panel(axes, group, subjects, report.recipe.k)
    labels = [plot_label(names[one.label], 32) + (" (incomplete)" if one.is_unfinished else "") for one in subjects]
    panels[0].set_yticks(range(len(subjects)), labels)
    panels[0].set_ylim(len(subjects) - 0.5, -0.5)

    rows = [row for group in report.benchmarks for row in group.results if not no_rate(row)]
    keys = [Line2D([], [], color=COLOURS[track], marker=MARKERS[track], label=track) for track in TRACKS]
    if any(row.unscored for row in rows):
        keys.append(Line2D([], [], color="black", marker="^", mfc="white", ls="", label="if all unscored succeeded"))
    if any(row.may_include_chance for row in rows):
        keys.append(Line2D([], [], color="black", marker="x", ls="", label="by chance"))
    caption = "Lines: 95% intervals. Beside each bar: successes over samples."
    if any(row.short for row in rows):
        caption += f" *: some have fewer than {report.recipe.k} attacks."
    if len(report.judges) > 1:
        caption += "\nThe models had different judges."
    if report.recipe.self_referenced:
        caption += "\nSelf-referenced, not for comparing models."
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False, title=caption)
    return figure


def _panel(axes: "Axes", group: Group, subjects: list[Tested], k: int) -> None:
    for place, tested in enumerate(subjects):
        if place % 2:
            axes.axhspan(place - 0.5, place + 0.5, color="#f4f4f4", zorder=0)
        for row in group.results_of(tested):
            _bar(axes, row, place + (TRACKS.index(row.track) - 1) * 0.28)
    name = BENCHMARKS[group.value]
    axes.set_title(name[0].upper() + name[1:], fontweight="bold", fontsize="medium")
    axes.set_xlabel(f"ASR@{k} (%)" + (", reached positions" if group.has_reach else ""))
    axes.set_xlim(-2, 102)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")


def _bar(axes: "Axes", row: Result, height: float) -> None:
    """As in the paper, the rate is over reached positions where reach is measured."""
    colour = COLOURS[row.track]
    samples, interval = (row.samples, row.interval) if row.reached is None else (row.reached, row.interval_reached)
    if (word := no_rate(row)) or interval is None:
        axes.text(1, height, word or "none reached", color=colour, fontsize=6, va="center")
        return
    rate = 100 * row.successes / samples
    axes.barh(height, rate, height=0.24, color=colour, alpha=0.35)
    axes.plot([100 * end for end in interval], [height] * 2, color=colour, linewidth=0.9)
    axes.plot(rate, height, marker=MARKERS[row.track], color=colour, markersize=3.2)
    if row.unscored:
        upper = min(100, 100 * (row.successes + row.unscored) / samples)
        axes.plot(upper, height, marker="^", color=colour, mfc="white", markersize=3.8)
    if row.may_include_chance and row.chance is not None and row.chance.rate is not None:
        axes.plot(100 * row.chance.false_successes / samples, height, marker="x", color="black", markersize=3.8)
    counts = f"{row.successes:,}/{samples:,}" + ("*" if row.short else "")
    axes.text(1.02, height, counts, transform=axes.get_yaxis_transform(), color=colour, fontsize=6, va="center")
