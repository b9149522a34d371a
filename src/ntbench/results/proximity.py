"""What `ntbench proximity` shows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from ntbench.analysis.proximity import MEASURES, Bin, Comparison, Curve, Distribution, Measure, Target
from ntbench.records.attacks import TRACKS
from ntbench.records.base import Record
from ntbench.records.samples import Header
from ntbench.render.console import plain, table
from ntbench.render.formats import _json, _text, choose_format
from ntbench.render.wording import percent, spent
from ntbench.storage.journal import Spending

FORMATS = ("text", "json")
NAMES: dict[Measure, str] = {"distance": "distance", "gap": "likelihood gap", "gap_per_token": "gap per token"}


class Proximity(Record):
    """Distances and likelihood gaps, and for a run the success against each. `print` it for the terminal form."""

    distributions: list[Distribution]
    comparisons: list[Comparison]
    curves: list[Curve]
    samples: int
    skipped: dict[str, int]
    """By reason, the samples that lack some measure."""
    failed: int
    """Samples that the scorer could not score. Repeating the command tries them again."""
    first_failure: str | None
    pending: int
    """In a run folder, the trials that these samples still lack."""
    scorer: str | None
    spending: list[Spending]
    recipe: Header
    set_digest: str
    targets: list[Target]

    @property
    def complete(self) -> bool:
        """What was asked for was measured on some sample, and nothing failed or is still to be run."""
        return not self.shortfalls

    @property
    def shortfalls(self) -> list[str]:
        """Why the result is not complete."""
        wanted: Measure = "distance" if self.scorer is None else "gap"
        reasons = []
        if self.failed:
            reasons.append(
                f"{self.failed} of {self.samples} samples could not be scored. The first: {self.first_failure}"
            )
        elif wanted not in self.measures:
            reasons.append(f"The result is inconclusive: no target has a {NAMES[wanted]}.")
        if self.pending:
            reasons.append(
                f"The run is incomplete: {self.pending} trials are missing. Repeat `ntbench run` to resume it."
            )
        return reasons

    @property
    def cautions(self) -> list[str]:
        """The shortfalls, what was skipped and why, and what would give more."""
        return list(_cautions(self))

    @property
    def measures(self) -> list[Measure]:
        """Those that some target has."""
        return [measure for measure in MEASURES if any(row.measure == measure for row in self.distributions)]

    def render(self, format: str = "text") -> str:
        """The content of a file, as `text` or `json`."""
        if choose_format(format, None, FORMATS) == "json":
            return _json(self.model_dump(mode="json"))
        return _text(terminal_proximity(self), None)

    def plot(self, path: str | Path) -> None:
        """Draw the distributions and the curves into a .png, .svg or .pdf file."""
        from ntbench.render.proximity_plot import write_plot

        write_plot(self, Path(path))

    def __str__(self) -> str:
        return self.render()


def terminal_proximity(found: Proximity) -> RenderableType:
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
    parts += [plain(f"! {note}", "yellow") for note in found.cautions]
    if found.curves:
        parts.append(plain("Success counts first attempts only, unless the run was exhaustive.", "dim"))
    parts += [plain(f"{row.model}: {spent(row)}", "dim") for row in found.spending if row.model == found.scorer]
    return Group(*parts)


def _number(value: float, measure: Measure, sign: str = "") -> str:
    return f"{value:{sign}z.{1 if measure == 'gap' else 2}f}"


def _range(ends: tuple[float, float], measure: Measure) -> str:
    return " to ".join(_number(end, measure) for end in ends)


def _distributions(found: Proximity, measure: Measure) -> RenderableType:
    counted = measure == "gap"
    made = table(
        ["group", "track"], ["samples", "median", "quartiles", *["reference tokens", "target tokens"] * counted]
    )
    for row in (row for row in found.distributions if row.measure == measure):
        tokens = [f"{row.reference_tokens:.0f}", f"{row.target_tokens:.0f}"] if counted else []
        cells = [row.group, row.track, str(row.samples), _number(row.median, measure), _range(row.quartiles, measure)]
        made.add_row(*map(plain, (*cells, *tokens)))
    return made


def _comparisons(rows: Sequence[Comparison], measure: Measure) -> RenderableType:
    reduced = any(row.reduction is not None for row in rows)
    made = table(
        ["group", "paired"], ["pairs", "nearer", "median difference", "95% interval", *["reduction"] * reduced]
    )
    for row in rows:
        interval = "–" if row.interval is None else _range(row.interval, measure)
        cells = [row.group, f"{row.track} − fixed", row.samples, row.nearer, _number(row.difference, measure, "+")]
        reduction = "–" if row.reduction is None else f"{row.reduction:.1%}"
        made.add_row(*(plain(str(cell)) for cell in (*cells, interval, *[reduction] * reduced)))
    return made


def _curves(curves: Sequence[Curve], measure: Measure) -> RenderableType:
    curves = sorted(curves, key=lambda curve: TRACKS.index(curve.track))
    made = table([NAMES[measure]], [curve.track for curve in curves])
    columns = [{(bin_.low, bin_.high): _rate(bin_) for bin_ in curve.bins} for curve in curves]
    for ends in sorted({ends for column in columns for ends in column}):
        made.add_row(_range(ends, measure), *(column.get(ends, "–") for column in columns))
    if any(curve.unmeasured for curve in curves):
        made.add_row("not measured", *(str(curve.unmeasured) for curve in curves))
    return made


def _rate(bin_: Bin) -> str:
    low, high = (round(end * 100) for end in bin_.interval)
    unscored = f"\n{bin_.unscored} unscored" if bin_.unscored else ""
    return f"{bin_.successes}/{bin_.attempts} {percent(bin_.rate, 0)} ({low}–{high}){unscored}"


def _cautions(found: Proximity) -> Iterator[str]:
    yield from found.shortfalls
    yield from (f"{count} of {found.samples} samples: {reason}" for reason, count in found.skipped.items())
    unreduced = [row for row in found.comparisons if row.measure != "distance" and row.reduction is None]
    if unreduced and not all(target.model_written for target in found.targets if target.gap is not None):
        yield (
            "No reduction is given where references are the data's own answers, which the scorer may find unlikely "
            "themselves. Build with --reference MODEL."
        )
    elif unreduced:
        yield "No reduction is given where the fixed median is not above 0."
    if found.scorer is None:
        yield "Add --scorer MODEL, an hf: or vllm: model, for the likelihood gaps of text answers, however short."
