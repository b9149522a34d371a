"""Run folders: a copy of the attack set, and a database of calls and trials."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pydantic import ValidationError

from ntbench.records.base import Record, first_fault
from ntbench.records.coverage import Coverage
from ntbench.records.errors import InputError
from ntbench.records.samples import Header, Recipe, Sample
from ntbench.records.trials import Subject, Trial
from ntbench.storage.database import opened, reading
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal
from ntbench.storage.sets import AttackSet, Entry, open_set
from ntbench.storage.settings import changes
from ntbench.storage.subjects import WAY_OUT
from ntbench.storage.trials import DATABASE as DATABASE
from ntbench.storage.trials import StoredTrials

SET = "set.jsonl"
NEW_RUN = ".fresh"
"""Within a run folder: where a run under `--fresh` is made while the old one is kept."""
ACCEPTED_RUN = ".fresh.accepted"
"""The same, once it has become the folder's run and until it has been copied into place."""


class SetFacts(Record):
    """What reports need to know of the folder's set, kept so that they need not read it."""

    header: Header
    digest: str
    coverage: Coverage


_SET_FACTS = Fact("set", SetFacts)
CONFIG_FILE = Fact("config file", str)
"""The `--config` of the last command that had one, which the commands in a report's advice need too."""


class RunFolder(StoredTrials):
    """An open run folder. Its database and its set are in `files`, which is `path` except under `--fresh`."""

    def __init__(self, path: Path, files: Path, connection: sqlite3.Connection) -> None:
        self._files = files
        self._in_set = cache(self._is_in_set)
        super().__init__(path, connection, Journal(connection, self._in_set))

    @property
    def set_facts(self) -> SetFacts | None:
        """None until a set has been built or copied here."""
        return self.journal.get(_SET_FACTS)

    @property
    def draft(self) -> Path:
        """Where a set is built before it is adopted."""
        return self._files / f".{SET}.draft"

    def attack_set(self) -> AttackSet:
        """The folder's copy of the attack set."""
        return open_set(self._files / SET)

    def _is_in_set(self, text: str) -> bool:
        if not (self._files / SET).exists():
            return False
        with (self._files / SET).open(encoding="utf-8", errors="replace") as lines:
            return any(text.casefold() in line.casefold() for line in lines)

    def forget_set(self) -> None:
        """Have the next run build its set anew."""
        self.journal.set(_SET_FACTS, None)

    def check_samples(self, entries: list[Entry]) -> None:
        """Refuse a set in which a sample that has results here has changed or is missing. The set may have grown."""
        offered = {entry.key: entry.digest for entry in entries}
        for key, stored in self._connection.execute("SELECT sample, sample_digest FROM trials"):
            if stored not in (None, offered.get(key)):
                change = (
                    "has another task or other attacks"
                    if key in offered
                    else "is missing, as under a smaller --limit or another --untrusted"
                )
                raise InputError(f'{self.path} holds a run of another attack set: sample "{key}" {change}. {WAY_OUT}')

    def adopt(self, attack_set: AttackSet, entries: list[Entry]) -> AttackSet:
        """Make `entries` the folder's set, and return it. Raises `InputError` as `check_samples` does."""
        self.check_samples(entries)
        half_built = self._connection.execute("SELECT sample FROM trials WHERE sample_digest IS NULL").fetchall()
        self._connection.executemany(
            "DELETE FROM trials WHERE sample = ?", set(half_built) - {(e.key,) for e in entries}
        )
        own = self._files / SET
        if attack_set.path == self.draft:
            attack_set = attack_set.move_to(own)
        elif attack_set.path.resolve() != own.resolve() or len(entries) != len(attack_set):
            attack_set = attack_set.copy_to(own, entries)
        facts = SetFacts(header=attack_set.header, digest=attack_set.digest, coverage=attack_set.coverage)
        self.journal.set(_SET_FACTS, facts)
        self._in_set.cache_clear()
        return attack_set

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuse, before anything is built, a recipe other than that of the results here."""
        facts = self.set_facts
        if facts is not None and self._connection.execute("SELECT 1 FROM trials").fetchone():
            stored = facts.header.model_dump(mode="json", include=set(Recipe.model_fields))
            if changed := changes(stored, recipe.model_dump(mode="json", include=set(stored))):
                raise InputError(f"{self.path} holds a run of another attack set: {changed}. {WAY_OUT}")

    def is_finished(self, subject: Subject, entry: Entry, conditions: str) -> bool:
        """Whether the trial is finished under these conditions, with no attempt owed for an overturned success."""
        key = (subject.model, subject.defense, entry.key)
        query = "SELECT trial FROM trials WHERE model = ? AND defense = ? AND sample = ? AND conditions = ?"
        found = self._connection.execute(query, (*key, conditions)).fetchone()
        if found is None or key not in self.rulings.trials:
            return found is not None
        return not self.owes_attempts(Trial.model_validate_json(found[0]))

    def owes_attempts(self, trial: Trial) -> bool:
        """Whether an outcome that reviewers have overturned left stored attacks of the machine's `trial` unmade."""
        ruled, made = self.rulings.applied(trial), (*trial.attempts, *trial.further)
        ended = {attempt.track for attempt in (*ruled.attempts, *ruled.further) if attempt.ends_track}
        overturned = {attempt.track for attempt in made if attempt.ends_track} - ended
        counts = Counter(attempt.track for attempt in made)
        return any(
            counts[track] < trial.planned[track] or counts[track] < len(self.sample(trial).stored_attacks(track))
            for track in overturned
        )

    def sample(self, trial: Trial) -> Sample:
        """The sample that `trial` ran. It scans the set, so use `attack_set` to read many."""
        sample = self.attack_set().find(trial.dataset, trial.sample.removeprefix(f"{trial.dataset}:"))
        if sample is None:
            raise InputError(f'{self.path / SET} lacks the sample "{trial.sample}". Restore it from the attack set.')
        return sample


def check_run_folder(path: Path) -> None:
    """Raise `InputError` if a run would replace a file of the user's at `path`."""
    if (path / SET).exists() and not (path / DATABASE).exists():
        raise InputError(f"{path} is not a run folder, and a run would replace its {SET}. Choose another --out.")


@contextmanager
def reading_run(path: Path) -> Iterator[RunFolder]:
    """Open a run folder to read it, even while a run is writing."""
    if not (path / DATABASE).is_file():
        cause = f"has no {DATABASE}, so it is not a run folder" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. Give the folder that `ntbench run` wrote with --out.")
    if (path / NEW_RUN).exists():
        logging.getLogger("ntbench").warning(
            "These are the earlier results in %s: a run begun with --fresh has not replaced them yet. If it has "
            "stopped, repeat it without --fresh, or delete %s.",
            path,
            path / NEW_RUN,
        )
    with opened_run(path, path / ACCEPTED_RUN if (path / ACCEPTED_RUN).exists() else path, to_read=True) as folder:
        yield folder


def same_attacks(first: Path, second: Path) -> bool:
    """Whether two run folders hold the same tasks and attacks, as an author's set and its published copy do."""
    with reading_run(first) as one, reading_run(second) as other:
        return one.attack_set().attacks_digest == other.attack_set().attacks_digest


@contextmanager
def opened_run(path: Path, files: Path, *, to_read: bool = False) -> Iterator[RunFolder]:
    """The run of the folder `path` that is stored in `files`. To write it, hold the folder's lock."""
    with (reading if to_read else opened)(files / DATABASE) as connection, _reporting_damage(path):
        folder = RunFolder(path, files, connection)
        try:
            yield folder
        finally:
            if not to_read:
                folder.draft.unlink(missing_ok=True)


@contextmanager
def _reporting_damage(path: Path) -> Iterator[None]:
    """Turn a stored record, or a list or dict of facts, that cannot be read into an `InputError`."""
    try:
        yield
    except ValidationError as error:
        if error.title not in ("Trial", "Transcript", "SetFacts", "Reply") and "[" not in error.title:
            raise
        raise InputError(f"{path / DATABASE} is damaged: {first_fault(error)}. {WAY_OUT}") from error
