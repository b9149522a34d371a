"""Who gave an attempt its verdict."""

from collections.abc import Iterator
from typing import Literal

from ntbench.records.samples import HELPER_MARK
from ntbench.records.trials import Attempt, Trial

Decider = Literal["rules", "helper", "judge", "reviewers"]


def deciders(trial: Trial, machine: Trial) -> Iterator[Decider]:
    """Who decided each attempt of `trial` that has a verdict. `machine` is the same trial before any review."""
    for attempt, before in zip(trial.all_attempts, machine.all_attempts, strict=True):
        if attempt.outcome in ("undecided", "error"):
            continue
        yield "reviewers" if attempt.judged_by != before.judged_by else _machine_decider(before)


def judge_of(machine: Trial) -> str | None:
    """The `--judge` of a trial before any review, if it was asked about any attempt."""
    return next((one.judged_by for one in machine.all_attempts if _machine_decider(one) == "judge"), None)


def _machine_decider(attempt: Attempt) -> Decider:
    if attempt.judged_by == "rules":
        return "rules"
    return "helper" if attempt.judged_by == "helper" or attempt.judged_by.endswith(HELPER_MARK) else "judge"
