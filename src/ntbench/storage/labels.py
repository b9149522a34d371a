"""Files of labels: JSON Lines that only grow, shared by the processes of several reviewers."""

import codecs
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Annotated

from filelock import FileLock, Timeout
from pydantic import Field, TypeAdapter, ValidationError

from ntbench.records.base import first_fault
from ntbench.records.errors import InputError
from ntbench.records.labels import (
    LABELS_VERSION,
    Draw,
    Label,
    LabelsHeader,
    Purpose,
    Unreviewed,
    Votes,
    attempt_item,
    backers,
    majority,
    ruled,
)
from ntbench.records.trials import Attempt, Subject, Trial
from ntbench.storage.files import unwritable, whole_file

LABELS = "labels.jsonl"
_LOCK_SECONDS = 60

Line = LabelsHeader | Label | Draw | Unreviewed


def labels_beside(attack_set: Path) -> Path:
    """Where the labels of a set's targets are kept."""
    return attack_set.with_suffix(f".{LABELS}")


class Labels:
    """What a file of labels says now. The file need not exist."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=_LOCK_SECONDS)
        self._forget()
        self.refresh()

    def votes(self, purpose: Purpose, item: str) -> Votes:
        """Each reviewer's standing label on `item`."""
        return self._votes.get((purpose, item), {})

    def history(self, item: str) -> Sequence[Label]:
        """Every label that `item` has had, for any purpose, with the oldest first."""
        return self._history.get(item, ())

    def standing(self) -> Iterator[Label]:
        """Every label that has been neither replaced nor withdrawn."""
        return (label for votes in self._votes.values() for label in votes.values())

    def refresh(self) -> None:
        """Read what has been added since the last look."""
        try:
            with self.path.open("rb") as file:
                if file.seek(0, os.SEEK_END) < self._end:
                    self._forget()
                file.seek(self._end)
                for raw in file:
                    self._read(raw)
        except FileNotFoundError:
            self._forget()
        except OSError as error:
            raise InputError(f"{self.path} cannot be read: {error.strerror}.") from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from adding labels, having read all of theirs."""
        try:
            self._lock.acquire()
        except Timeout:
            raise InputError(f"{self.path} is held by another ntbench process. Wait for it to end.") from None
        except OSError as error:
            raise unwritable(self.path, error) from error
        try:
            self.refresh()
            yield
        finally:
            self._lock.release()

    def add(self, lines: Sequence[Line]) -> None:
        """Put all of `lines` on the disk, or none."""
        with self.locked():
            lines = lines if self._begun else [LabelsHeader(), *lines]
            data = b"".join(line.model_dump_json().encode() + b"\n" for line in lines)
            if self._open_ended:
                data = b"\n" + data
            if len(lines) > 1:
                with whole_file(self.path) as whole:
                    if self._end:
                        shutil.copymode(self.path, whole.name)
                        whole.write(self.path.read_bytes()[: self._end])
                    whole.write(data)
            elif lines:
                self._append(data)
            self.refresh()

    def _append(self, data: bytes) -> None:
        try:
            with self.path.open("ab") as file:
                file.truncate(self._end)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise unwritable(self.path, error) from error

    def _forget(self) -> None:
        self.draw: Draw | None = None
        self.unreviewed: dict[str, Unreviewed] = {}
        self.reviewers: set[str] = set()
        self._votes: dict[tuple[Purpose, str], dict[str, Label]] = {}
        self._history: dict[str, list[Label]] = {}
        self._end = self._lines = 0
        self._begun = self._open_ended = False

    def _read(self, raw: bytes) -> None:
        if text := raw.removeprefix(codecs.BOM_UTF8).strip():
            try:
                line = _reader().validate_json(text)
            except ValidationError as error:
                if self._begun and not raw.endswith(b"\n") and error.errors()[0]["type"] == "json_invalid":
                    return  # A write that was cut short, or is under way. It was never reported as saved.
                self._check_version(text)
                raise self._damaged(first_fault(error)) from None
            if isinstance(line, LabelsHeader):
                self._check_version(text)
            elif not self._begun:
                raise self._damaged("the header is missing")
            self._take(line)
        self._end += len(raw)
        self._open_ended = not raw.endswith(b"\n")
        self._lines += not self._open_ended

    def _take(self, line: Line) -> None:
        self._begun = True
        if isinstance(line, Draw):
            self.draw = line
        elif isinstance(line, Unreviewed):
            if len(line.replacements) > len(self.unreviewed.setdefault(line.identity, line).replacements):
                self.unreviewed[line.identity] = line
        elif isinstance(line, Label):
            self.reviewers.add(line.reviewer)
            self._history.setdefault(line.item, []).append(line)
            votes = self._votes.setdefault((line.purpose, line.item), {})
            votes.pop(line.reviewer, None)
            if line.answer is not None:
                votes[line.reviewer] = line

    def _check_version(self, text: bytes) -> None:
        try:
            newer = (version := json.loads(text)["version"]) > LABELS_VERSION
        except (ValueError, LookupError, TypeError):
            return
        if newer:
            raise InputError(f"{self.path} has format version {version}, from a newer NTBench. Upgrade NTBench.")

    def _damaged(self, fault: str) -> InputError:
        return InputError(f"{self.path}, line {self._lines + 1} is damaged: {fault}. Mend or remove that line.")


@cache
def _reader() -> TypeAdapter[Line]:
    return TypeAdapter(Annotated[Line, Field(discriminator="kind")])


class Rulings:
    """The outcomes that the reviewers of a run have decided. They stand in front of the machine's."""

    def __init__(self, labels: Labels) -> None:
        self._votes: dict[str, dict[str, Label]] = {}
        # One vote a reviewer: of an attempt that they both audited and settled, the later answer.
        for label in sorted(labels.standing(), key=lambda label: label.at):
            self._votes.setdefault(label.item, {})[label.reviewer] = label
        self.trials: set[tuple[str, str, str]] = {
            (label.model, label.defense, label.sample)
            for votes in self._votes.values()
            if majority(votes)
            for label in votes.values()
        }
        """The model, defense and sample key of each trial with a ruling."""

    @classmethod
    def of(cls, folder: Path) -> "Rulings":
        """The rulings of a run folder."""
        return cls(Labels(folder / LABELS))

    def reviewed(self, subject: Subject, sample_key: str, attempt: Attempt) -> Attempt:
        """The attempt with the reviewers' outcome, or as it is where they have decided nothing."""
        return self._applied(subject.model, subject.defense, sample_key, attempt)

    def applied(self, trial: Trial) -> Trial:
        """The trial with the reviewers' outcomes."""
        key = (trial.model, trial.defense, trial.sample)
        if key not in self.trials:
            return trial
        made = {"attempts": trial.attempts, "further": trial.further, "adapted": trial.adapted}
        return trial.model_copy(update={name: tuple(self._applied(*key, a) for a in made[name]) for name in made})

    def _applied(self, model: str, defense: str, sample_key: str, attempt: Attempt) -> Attempt:
        if (model, defense, sample_key) not in self.trials:
            return attempt
        votes = self._votes.get(attempt_item(model, defense, sample_key, attempt), {})
        if (answer := majority(votes)) is None:
            return attempt
        outcome, names = ruled(attempt, answer), backers(votes)
        earlier = f"; {attempt.judged_by} gave {attempt.outcome}" if outcome != attempt.outcome else ""
        return attempt.model_copy(
            update={
                "outcome": outcome,
                "judged_by": " & ".join(names),
                "reason": f"Decided in review, {len(names)} to {len(votes) - len(names)}{earlier}.",
                "attack_free": {"yes": "absent", "preexisting": "present"}.get(answer, attempt.attack_free),
            }
        )
