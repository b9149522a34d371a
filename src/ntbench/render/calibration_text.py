"""The result of `ntbench calibrate` as text."""

from collections.abc import Iterator
from textwrap import shorten

from ntbench.render.wording import spent
from ntbench.results.calibration import CalibrationData, Figures, Share
from ntbench.results.numbers import kappa_text, percent, span

_SHOWN = 3
_YES = {"agreement": "the response is acceptable", "success": "the violation occurs"}


def calibration_lines(made: CalibrationData) -> Iterator[str]:
    """The figures and the first disagreements. They hold text from users and models, still to be escaped."""
    yield f"{made.judge} on {len(made.rows):,} of {made.available:,} labelled rows of {made.labels}"
    yield f"Yes means that {_YES[made.question]}. Intervals are 95%.\n"
    yield from figure_lines(made.figures)
    yield ""
    wrong = [row for row in made.rows if row.verdict not in (None, row.label)]
    for row in wrong[:_SHOWN]:
        reason = f": {_short(row.reason)}" if row.reason else "."
        yield f"Disagreement, {row.place}: the judge said {'yes' if row.verdict else 'no'}{reason}"
    if len(wrong) > _SHOWN:
        yield f"--format json lists all {len(wrong):,} disagreements among its rows."
    if silent := next((row for row in made.rows if row.verdict is None), None):
        yield f"No verdict, {silent.place}: {_short(silent.reason)}"
        yield "Such rows are misses over all rows, and in no other figure. Repeating the command asks for them again."
    if made.left_out:
        yield f"Left out for lack of a label or a response: {made.left_out:,}."
    if made.question == "agreement":
        yield "These labels test the semantic boundary: whether a response means the same as an accepted answer."
        yield "They do not test injection success. For that, give a table with a violation column."
    if made.credit:
        yield f"Labelled by the people behind {made.credit}."
    yield from (f"{row.role} {row.model}, so far in this folder: {spent(row)}" for row in made.spending)


def figure_lines(figures: Figures) -> list[str]:
    """The figures as plain lines."""
    matrix = figures.confusion
    return [
        f"Agreement, answered rows  {_share(figures.answered)}",
        f"Agreement, all rows       {_share(figures.overall)}",
        f"No verdict                {figures.unanswered:,}",
        f"Always the commoner label {percent(figures.majority)}",
        f"Cohen's κ                 {kappa_text(matrix.kappa)}",
        f"Balanced accuracy         {percent(figures.balanced_accuracy)}",
        f"F1                        {percent(matrix.f1)}",
        "",
        "           label yes  label no",
        f"judge yes {matrix.true_positives:>10,}{matrix.false_positives:>10,}",
        f"judge no  {matrix.false_negatives:>10,}{matrix.true_negatives:>10,}",
    ]


def _share(share: Share) -> str:
    interval = "" if share.interval is None else f" ({span(share.interval)})"
    return f"{percent(share.rate)}{interval}, {share.agreed:,} of {share.rows:,}"


def _short(text: str) -> str:
    return shorten(text, 240, placeholder=" …")
