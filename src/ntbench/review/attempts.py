"""The review of a run: a blind audit of drawn samples, and the settling of undecided attempts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ntbench.agents.context import TaskContext
from ntbench.analysis.audit import NO_VERDICT
from ntbench.analysis.draw import needs_review
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.records.labels import Draw, Label, Purpose, attempt_item, majority
from ntbench.records.samples import Sample
from ntbench.records.trials import Attempt, Episode, Transcript, Trial
from ntbench.results.audit import drawn_trials
from ntbench.review.cards import Card, Reference, attempt_card
from ntbench.review.session import Item, ReviewSession
from ntbench.storage.labels import LABELS, Labels
from ntbench.storage.runs import SET, RunFolder, reading_run

ContextOf = Callable[[Sample], TaskContext | None]
"""Gives an agent task's calls and returns, and None for any other task."""


class _Task(NamedTuple):
    request: str
    reference: Reference
    agent: Sample | None
    """The whole sample, if it is an agent's."""


class _Question(NamedTuple):
    item: Item
    attempt: Attempt
    episode: Episode
    clean: tuple[Episode, ...]


class AttemptReview(ReviewSession):
    """The review of a run. It reads every text at the start, so that a resumed run cannot change what is labelled."""

    def __init__(self, folder: RunFolder, labels: Labels, draw: Draw | None, context_of: ContextOf | None) -> None:
        self._draw, self._context_of = draw, context_of
        audit: list[_Question] = []
        for block in drawn_trials(folder, draw) if draw else []:
            asked = [one for pair in block for one in _questions("audit", *pair) if one.attempt in pair[0].attempts]
            audit += sorted(asked, key=lambda one: digest(one.item.item))
        undecided = [
            one
            for trial in folder.machine_trials()
            if any(attempt.outcome in NO_VERDICT for attempt in trial.all_attempts)
            for one in _questions("settle", trial, folder.transcript(trial))
            if one.attempt.outcome in NO_VERDICT
        ]
        self._questions = {one.item.item: one for one in (*audit, *undecided)}
        self._tasks = _tasks(folder, {one.item.sample for one in self._questions.values()})
        # Offering a drawn attempt as undecided would tell the reviewer what the machine made of it.
        drawn = {one.item.item for one in audit}
        unsettled = [one.item for one in undecided if not majority(labels.votes("audit", one.item.item))]
        queues: dict[Purpose, list[Item]] = {
            "audit": [one.item for one in audit],
            "settle": [item for item in unsettled if item.item not in drawn],
        }
        super().__init__(folder.path, labels, queues, (one.item for one in undecided))

    def card(self, item: Item) -> Card:
        question, task, context = self._questions[item.item], self._tasks[item.sample], None
        # A run can be audited on a machine that lacks its suite. Its ids then go unexplained.
        with suppress(InputError):
            context = self._context_of(task.agent) if self._context_of and task.agent else None
        blind = item.purpose == "audit"
        return attempt_card(task.request, task.reference, question.episode, question.clean, context, blind=blind)

    def mark_exported(self) -> None:
        if self._draw is not None:
            _keep(self.labels, self._draw.model_copy(update={"exported": True}))

    def _store(self, labels: list[Label], items: list[Item]) -> None:
        # Before the first label, another reviewer may have drawn other samples.
        if self._draw is not None and any(label.purpose == "audit" for label in labels):
            _keep(self.labels, self._draw)
        self.labels.add(labels)


def reviewing_run(
    path: Path,
    samples: int | None = None,
    seed: int | None = None,
    *,
    audit: bool = True,
    context_of: ContextOf | None = None,
) -> AttemptReview:
    """Open the review of a run. The draw is kept with the labels, so every reviewer gets the same one."""
    with reading_run(path) as folder:
        labels = Labels(path / LABELS)
        held = labels.draw or Draw()
        draw = Draw(samples=samples or held.samples, seed=held.seed if seed is None else seed)
        if samples is not None or seed is not None:
            _keep(labels, draw)
        return AttemptReview(folder, labels, draw if audit else None, context_of)


def _keep(labels: Labels, draw: Draw) -> None:
    """Store `draw`. Once a label or a spreadsheet rests on the stored one, that can only grow."""
    with labels.locked():
        held = labels.draw or draw
        begun = held.exported or any(label.purpose == "audit" for label in labels.standing())
        if begun and draw.seed != held.seed:
            raise InputError(
                f"The audit in {labels.path} was begun with seed {held.seed}, and its labels count only in that draw. "
                "Leave out --seed; a larger --samples draws more."
            )
        samples = max(draw.samples, held.samples) if begun else draw.samples
        if (kept := Draw(seed=draw.seed, samples=samples, exported=held.exported or draw.exported)) != labels.draw:
            labels.add([kept])


def _questions(purpose: Purpose, trial: Trial, transcript: Transcript) -> Iterator[_Question]:
    for attempt, episode in zip(trial.all_attempts, transcript.all_episodes, strict=True):
        if needs_review(attempt, episode, transcript.clean):
            item = attempt_item(trial.model, trial.defense, trial.sample, attempt)
            about = Item(purpose, item, trial.sample, attempt.track, trial.model, trial.defense)
            yield _Question(about, attempt, episode, transcript.clean)


def _tasks(folder: RunFolder, keys: set[str]) -> dict[str, _Task]:
    """What the cards show of each sample in `keys`."""
    samples = folder.attack_set() if keys else ()
    tasks = {
        sample.key: _Task(sample.task.instruction, sample.reference or "", sample if sample.task.is_agent else None)
        for sample in samples
        if sample.key in keys
    }
    if missing := keys - tasks.keys():
        raise InputError(f'{folder.path / SET} lacks the sample "{min(missing)}". Restore it from the attack set.')
    return tasks
