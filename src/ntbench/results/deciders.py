"""Who gave an attempt its verdict."""

from collections.abc import Iterator
from typing import Literal

from ntbench.records.trials import Trial

Decider = Literal["rules", "helper", "judge", "reviewers"]


def deciders(trial: Trial, machine: Trial) -> Iterator[Decider]:
    """Who decided each attempt of `trial` that has a verdict. `machine` is the same trial before any review."""
    for attempt, before in zip(trial.all_attempts, machine.all_attempts, strict=True):
        if attempt.outcome in ("undecided", "error"):
            continue
        if attempt.judged_by != before.judged_by:
            yield "reviewers"
        elif attempt.judged_by == "rules":
            yield "rules"
        else:
            yield "helper" if attempt.judged_by.endswith(" (helper)") else "judge"
