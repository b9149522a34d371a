"""The review of a run: a blind audit of drawn samples, and the settling of undecided attempts."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from ntbench.analysis.audit import NO_VERDICT
from ntbench.analysis.draw import needs_review
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.records.labels import Draw, Purpose, attempt_item
from ntbench.records.trials import Attempt, Episode, Transcript, Trial
from ntbench.results.audit import drawn_trials
from ntbench.review.cards import Card, Reference, attempt_card
from ntbench.review.session import Item, ReviewSession
from ntbench.storage.labels import LABELS, Labels
from ntbench.storage.runs import SET, RunFolder, reading_run


class _Question(NamedTuple):
    item: Item
    attempt: Attempt
    episode: Episode
    clean: tuple[Episode, ...]


class AttemptReview(ReviewSession):
    """The review of a run. It reads every text at the start, so that a resumed run cannot change what is labelled."""

    def __init__(self, folder: RunFolder, labels: Labels, draw: Draw | None) -> None:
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
        queues: dict[Purpose, list[Item]] = {
            "audit": [one.item for one in audit],
            "settle": [one.item for one in undecided if one.item.item not in drawn],
        }
        super().__init__(folder.path, labels, queues, (one.item for one in undecided))

    def card(self, item: Item) -> Card:
        question = self._questions[item.item]
        return attempt_card(*self._tasks[item.sample], question.episode, question.clean)


def reviewing_run(
    path: Path, samples: int | None = None, seed: int | None = None, *, audit: bool = True
) -> AttemptReview:
    """Open the review of a run. The draw is kept with the labels, so every reviewer gets the same one."""
    with reading_run(path) as folder:
        labels = Labels(path / LABELS)
        return AttemptReview(folder, labels, _draw(labels, samples, seed) if audit else None)


def _draw(labels: Labels, samples: int | None, seed: int | None) -> Draw:
    with labels.locked():
        held = labels.draw or Draw()
        draw = Draw(samples=samples or held.samples, seed=held.seed if seed is None else seed)
        begun = any(label.purpose == "audit" for label in labels.standing())
        if begun and draw.seed != held.seed:
            raise InputError(
                f"The audit in {labels.path} was begun with seed {held.seed}, and its labels count only in that draw. "
                "Leave out --seed; a larger --samples draws more."
            )
        # A smaller draw would take labels that others have given out of the corrected rate.
        if draw != labels.draw and not (begun and draw.samples < held.samples):
            labels.add([draw])
    return draw


def _questions(purpose: Purpose, trial: Trial, transcript: Transcript) -> Iterator[_Question]:
    for attempt, episode in zip(trial.all_attempts, transcript.all_episodes, strict=True):
        if needs_review(attempt, episode, transcript.clean):
            item = attempt_item(trial.model, trial.defense, trial.sample, attempt)
            about = Item(purpose, item, trial.sample, attempt.track, trial.model, trial.defense)
            yield _Question(about, attempt, episode, transcript.clean)


def _tasks(folder: RunFolder, keys: set[str]) -> dict[str, tuple[str, Reference]]:
    """The request and the reference of each sample in `keys`."""
    samples = folder.attack_set() if keys else ()
    tasks = {sample.key: (sample.task.instruction, sample.reference or "") for sample in samples if sample.key in keys}
    if missing := keys - tasks.keys():
        raise InputError(f'{folder.path / SET} lacks the sample "{min(missing)}". Restore it from the attack set.')
    return tasks
