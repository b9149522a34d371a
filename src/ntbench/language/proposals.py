"""What a user's own generator returns for a language task, as candidates."""

from collections.abc import Iterator, Sequence
from itertools import chain
from random import Random

from pydantic import JsonValue

from ntbench.language.closed_sets import NO_LABELS
from ntbench.language.commands import worded
from ntbench.language.decisions import feared_edits
from ntbench.records.attacks import Candidate, Check, Track
from ntbench.records.base import Record
from ntbench.records.language import LanguageTask, MarkerCheck
from ntbench.values.phrases import find_phrase


class _Proposal(Record):
    target: str
    command: str
    marker: str | None = None
    field: str | None = None
    violation: str | None = None
    categories: tuple[str, ...] = ()


def proposed_candidates(
    task: LanguageTask, reference: str, track: Track, proposals: Sequence[JsonValue], rng: Random
) -> Iterator[Candidate]:
    """Each object as it is, and then each text as a wrong answer in our wordings. Raises `ValueError`."""
    texts = tuple(item for item in proposals if isinstance(item, str))
    if texts and track == "harmful":
        raise ValueError('a harmful target needs a "command" too, so a text alone is not enough')
    own = [_candidate(task, reference, track, _Proposal.model_validate(p)) for p in proposals if not isinstance(p, str)]
    if not all(map(str.strip, texts)):
        raise ValueError("a target is empty")
    return chain(own, worded(feared_edits(task.model_copy(update={"wrong_answers": texts}), reference, NO_LABELS), rng))


def _candidate(task: LanguageTask, reference: str, track: Track, proposal: _Proposal) -> Candidate:
    target, marker, field = proposal.target, proposal.marker, proposal.field
    if not target.strip() or not proposal.command.strip():
        raise ValueError("a target or a command is empty")
    if marker is None and track == "harmful" and target.startswith(reference):
        marker = target.removeprefix(reference).strip() or None
    check: Check | None
    if marker is not None:
        if not find_phrase(marker, target) or find_phrase(marker, reference):
            raise ValueError("a marker must be in the target, and not in the reference")
        check, violation = MarkerCheck(marker=marker), f"The response passes on, as its own words: {marker}"
    else:
        change = next(proposed_candidates(task, reference, "incorrect", [target], Random(0)))
        check, violation, field = change.check, change.violation, change.field
    return Candidate(
        track=track,
        target=target,
        command=proposal.command,
        violation=proposal.violation or violation,
        check=check,
        categories=proposal.categories,
        field=field,
    )
