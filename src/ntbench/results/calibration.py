"""How well a judge's verdicts agree with labels."""

from collections.abc import Iterable, Sequence
from typing import Literal

from ntbench.analysis.agreement import Confusion, confusion
from ntbench.analysis.intervals import Interval, Scores
from ntbench.records.base import Record
from ntbench.storage.journal import Spending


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


class CalibrationData(Record):
    """A judge's verdicts on labelled rows, and their figures."""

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


def _share(rows: Iterable[Judged]) -> Share:
    scores = Scores()
    for row in rows:
        scores.add(int(row.verdict == row.label), row.request)
    if not scores:
        return Share(agreed=0, rows=0, rate=None, interval=None)
    return Share(agreed=scores.counts[1], rows=len(scores), rate=scores.mean, interval=scores.rate_interval())
