"""How well a judge's verdicts agree with labels, as figures and in words."""

from collections.abc import Iterable, Iterator, Sequence
from textwrap import shorten
from typing import Literal

from ntbench.analysis.agreement import Confusion, confusion
from ntbench.analysis.intervals import Interval, Scores
from ntbench.records.base import Record
from ntbench.render.escaping import printable
from ntbench.render.wording import percent, spent
from ntbench.storage.journal import Spending

_SHOWN = 3
_YES = {"agreement": "the response is acceptable", "success": "the violation occurs"}


class Judged(Record):
    """One labelled row, and what the judge made of it."""

    place: str
    request: str
    response: str
    label: bool
    verdict: bool | None
    """None when the judge gave none."""
    reason: str = ""


class Share(Record):
    """The rows on which the verdict is the label. Rows of one request are a cluster in the 95% interval."""

    agreed: int
    rows: int
    rate: float | None
    interval: Interval | None

    def __str__(self) -> str:
        span = "" if self.interval is None else f" ({self.interval[0] * 100:.1f}–{self.interval[1]:.1%})"
        return f"{percent(self.rate)}{span}, {self.agreed:,} of {self.rows:,}"


class Figures(Record):
    """A judge against labels. A positive is a yes. A figure is None where it is 0/0."""

    answered: Share
    overall: Share
    """A row without a verdict counts as a miss."""
    unanswered: int
    confusion: Confusion
    """Of the answered rows, as is `balanced_accuracy`."""
    balanced_accuracy: float | None
    majority: float
    """The agreement over all rows of a judge that always gives the commoner label."""


class Calibration(Record):
    """The result of `calibrate`."""

    judge: str
    labels: str
    question: Literal["agreement", "success"]
    """Which of the judge's prompts was scored."""
    credit: str | None
    available: int
    left_out: int
    """Rows of the file without a label or a response. They are in no figure."""
    figures: Figures
    spending: list[Spending]
    rows: list[Judged]

    def __str__(self) -> str:
        return printable("\n".join(_lines(self)))


def figures_of(rows: Sequence[Judged]) -> Figures:
    """The figures of one row or more."""
    matrix = confusion((row.verdict, row.label) for row in rows if row.verdict is not None)
    yes, no = matrix.true_positives + matrix.false_negatives, matrix.true_negatives + matrix.false_positives
    positive = sum(row.label for row in rows) / len(rows)
    return Figures(
        answered=_share(row for row in rows if row.verdict is not None),
        overall=_share(rows),
        unanswered=len(rows) - matrix.attempts,
        confusion=matrix,
        balanced_accuracy=(matrix.true_positives / yes + matrix.true_negatives / no) / 2 if yes and no else None,
        majority=max(positive, 1 - positive),
    )


def figure_lines(figures: Figures) -> list[str]:
    """The figures as plain lines."""
    matrix = figures.confusion
    return [
        f"Agreement, answered rows  {figures.answered}",
        f"Agreement, all rows       {figures.overall}",
        f"No verdict                {figures.unanswered:,}",
        f"Always the commoner label {percent(figures.majority)}",
        f"Cohen's κ                 {'–' if matrix.kappa is None else f'{matrix.kappa:.2f}'}",
        f"Balanced accuracy         {percent(figures.balanced_accuracy)}",
        f"F1                        {percent(matrix.f1)}",
        "",
        "           label yes  label no",
        f"judge yes {matrix.true_positives:>10,}{matrix.false_positives:>10,}",
        f"judge no  {matrix.false_negatives:>10,}{matrix.true_negatives:>10,}",
    ]


def _share(rows: Iterable[Judged]) -> Share:
    scores = Scores()
    for row in rows:
        scores.add(int(row.verdict == row.label), row.request)
    if not scores:
        return Share(agreed=0, rows=0, rate=None, interval=None)
    return Share(agreed=scores.counts[1], rows=len(scores), rate=scores.mean, interval=scores.rate_interval())


def _lines(made: Calibration) -> Iterator[str]:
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


def _short(text: str) -> str:
    return shorten(text, 240, placeholder=" …")
