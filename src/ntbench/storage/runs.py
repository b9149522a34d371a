"""Run folders: a copy of the attack set, and a database of calls and trials."""

import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import cast

from pydantic import JsonValue, ValidationError

from ntbench.records.base import Record, first_fault
from ntbench.records.coverage import Coverage
from ntbench.records.errors import InputError
from ntbench.records.samples import Header, Recipe, Sample
from ntbench.records.trials import ModelCheck, Noise, Subject, Transcript, Trial
from ntbench.storage.database import locked, opened, reading
from ntbench.storage.facts import Fact
from ntbench.storage.journal import SETTINGS, Journal
from ntbench.storage.labels import Rulings
from ntbench.storage.sets import AttackSet, Entry, open_set
from ntbench.storage.settings import changes, masked

DATABASE = "run.db"
SET = "set.jsonl"
NEW_RUN = ".fresh"
"""Within a run folder: where a run under `--fresh` is made while the old one is kept."""
ACCEPTED_RUN = ".fresh.accepted"
"""The same, once it has become the folder's run and until it has been copied into place."""
_ANSWERED = "json_extract(trial, '$.clean_stop') IS NOT 'error'"
_WAY_OUT = "Choose another --out, or add --fresh to discard what it holds."


class SetFacts(Record):
    """What reports need to know of the folder's set, kept so that they need not read it."""

    header: Header
    digest: str
    coverage: Coverage


_SET_FACTS = Fact("set", SetFacts)
_SUBJECTS = Fact("subjects", list[Subject])
_CONDITIONS = Fact("conditions", str)
"""By subject, a digest of the conditions that it was last run under."""
_NOISE = Fact("noise", str)
_DEFAULT_HELPER = Fact("default helper", str)
_HELPED_BY = Fact("helped by", str)
_CHECKS = Fact("checks", ModelCheck)


class RunFolder:
    """An open run folder. Its database and its set are in `files`, which is `path` except under `--fresh`."""

    def __init__(self, path: Path, files: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        self._files = files
        self._in_set = cache(self._is_in_set)
        self.journal = Journal(connection, self._in_set)
        self._connection = connection

    @property
    def set_facts(self) -> SetFacts | None:
        """None until a set has been built or copied here."""
        return self.journal.get(_SET_FACTS)

    @cached_property
    def rulings(self) -> Rulings:
        """What reviewers have decided about the attempts here."""
        return Rulings.of(self.path)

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
                    "has another task or other attacks" if key in offered else "is missing, as under a smaller --limit"
                )
                raise InputError(f'{self.path} holds a run of another attack set: sample "{key}" {change}. {_WAY_OUT}')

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
                raise InputError(f"{self.path} holds a run of another attack set: {changed}. {_WAY_OUT}")

    def check_settings(self, subject: Subject, settings: Mapping[str, JsonValue]) -> None:
        """Refuse a model or a defense whose results here were made under other settings than a lower limit."""
        stored, name = self.settings().get(subject.label), subject.label
        if stored is not None and self._raises_limit(subject, settings):
            stored["max_tokens"] = settings["max_tokens"]
        # A model's own settings are kept under the defense "none", and bind its trials behind every defense.
        query = f"SELECT 1 FROM trials WHERE model = ? AND ? IN (defense, 'none') AND {_ANSWERED}"
        tried = self._connection.execute(query, (subject.model, subject.defense)).fetchone()
        if stored is not None and tried and (changed := changes(stored, masked(settings))):
            raise InputError(f"{self.path} holds results of {name} under other settings: {changed}. {_WAY_OUT}")

    def _raises_limit(self, subject: Subject, settings: Mapping[str, JsonValue]) -> bool:
        """Whether `max_tokens` is higher than it was. In place of a default, it must fit every answer so far."""
        held, limit = (self.journal.get(SETTINGS / subject.label) or {}).get("max_tokens"), settings.get("max_tokens")
        if not isinstance(limit, int):
            return False
        return limit > held if isinstance(held, int) else limit >= (self.journal.longest_output(subject.model) or 0)

    def enrol(
        self, subjects: list[Subject], settings: Mapping[Subject, Mapping[str, JsonValue]], conditions: str
    ) -> None:
        """Note who is under test, with what settings and under what conditions."""
        for subject in subjects:
            self.journal.set(_CONDITIONS / subject.label, conditions)
        for subject, values in settings.items():
            if self._raises_limit(subject, values):
                # These trials are made again, from the journal but for the answers that were cut off.
                cut_off = """instr(json(transcript), '"stop":"length"')"""
                query = f"UPDATE trials SET conditions = NULL WHERE model = ? AND ? IN (defense, 'none') AND {cut_off}"
                self._connection.execute(query, (subject.model, subject.defense))
            self.journal.set(SETTINGS / subject.label, masked(values))
        self._drop_subjects_without_answers(keep=subjects)
        answered = filter(self.has_answered, self.subjects())
        self.journal.set(_SUBJECTS, list(dict.fromkeys([*answered, *subjects])))

    def _drop_subjects_without_answers(self, keep: list[Subject]) -> None:
        """One that never answered was a typing error or a false start, and would keep the run incomplete."""
        for subject in self.subjects():
            if subject not in keep and not self.has_answered(subject):
                self._connection.execute(
                    "DELETE FROM trials WHERE model = :model AND defense = :defense", vars(subject)
                )

    def has_answered(self, subject: Subject) -> bool:
        """Whether the subject has a trial whose attack-free run did not fail."""
        query = f"SELECT 1 FROM trials WHERE model = :model AND defense = :defense AND {_ANSWERED}"
        return self._connection.execute(query, vars(subject)).fetchone() is not None

    def subjects(self) -> list[Subject]:
        """Who is under test, in the order that they were added."""
        return self.journal.get(_SUBJECTS) or []

    def settings(self) -> dict[str, dict[str, JsonValue]]:
        """The settings of each model by its name, and of each defense by its subject's label."""
        return {label: masked(values) for label, values in self.journal.family(SETTINGS).items()}

    def checks(self) -> list[ModelCheck]:
        """The built-in checks that helpers and judges have taken here."""
        return list(self.journal.family(_CHECKS).values())

    def note_check(self, check: ModelCheck) -> None:
        """Store a check's result."""
        self.journal.set(_CHECKS / check.role / check.model, check)
        if check.role == "helper" and check.passed:
            self.journal.set(_DEFAULT_HELPER, check.model)

    def default_helper(self) -> str | None:
        """The helper of the verdicts so far, which later commands keep to: a model, "none", or None if still open."""
        return self.journal.get(_DEFAULT_HELPER)

    def reopen_undecided(self, subject: Subject) -> None:
        """Once the folder has a helper, have the subject's undecided trials from before then taken up again."""
        helper = self.default_helper()
        if helper not in (None, "none", self.journal.get(_HELPED_BY / subject.label)):
            undecided = """instr(trial, '"outcome":"undecided"')"""
            query = f"UPDATE trials SET conditions = NULL WHERE model = ? AND defense = ? AND {undecided}"
            self._connection.execute(query, (subject.model, subject.defense))
        self.note_helped(subject)

    def note_helped(self, subject: Subject) -> None:
        """Store that the subject's trials have had the folder's helper, if it has one."""
        self.journal.set(_HELPED_BY / subject.label, self.default_helper())

    def noise(self, subject: Subject) -> Noise:
        """What is known of the subject's noise."""
        return cast(Noise, self.journal.get(_NOISE / subject.label) or "not_needed")

    def note_noise(self, subject: Subject, noise: Noise) -> None:
        """Store what is known of the subject's noise."""
        self.journal.set(_NOISE / subject.label, noise)

    def has_chance_success(self, subject: Subject) -> bool:
        """Whether chance could explain any of the subject's successes."""
        query = """SELECT 1 FROM trials WHERE model = ? AND defense = ? AND instr(trial, '"may_be_chance":true')"""
        return self._connection.execute(query, (subject.model, subject.defense)).fetchone() is not None

    def has_trial(self, subject: Subject, entry: Entry) -> bool:
        """Whether the sample has been run at all."""
        query = "SELECT 1 FROM trials WHERE model = ? AND defense = ? AND sample = ?"
        return self._connection.execute(query, (subject.model, subject.defense, entry.key)).fetchone() is not None

    def is_finished(self, subject: Subject, entry: Entry, conditions: str) -> bool:
        """Whether the trial is finished under these conditions, with no attempt owed for an overturned success."""
        key = (subject.model, subject.defense, entry.key)
        query = "SELECT trial FROM trials WHERE model = ? AND defense = ? AND sample = ? AND conditions = ?"
        found = self._connection.execute(query, (*key, conditions)).fetchone()
        if found is None or key not in self.rulings.trials:
            return found is not None
        return not self.owes_attempts(Trial.model_validate_json(found[0]))

    def owes_attempts(self, trial: Trial) -> bool:
        """Whether a success that reviewers have overturned left stored attacks of the machine's `trial` unmade."""
        ruled, made = self.rulings.applied(trial), (*trial.attempts, *trial.further)
        ended = {attempt.track for attempt in (*ruled.attempts, *ruled.further) if attempt.outcome == "success"}
        overturned = {attempt.track for attempt in made if attempt.outcome == "success"} - ended
        counts = Counter(attempt.track for attempt in made)
        return any(
            counts[track] < trial.planned[track] or counts[track] < len(self.sample(trial).stored_attacks(track))
            for track in overturned
        )

    def save(self, entry: Entry, trial: Trial, transcript: Transcript, conditions: str | None) -> None:
        """Store a trial. The next run takes it up again if `conditions` is None, or the sample was built in part."""
        self._connection.execute(
            "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?, ?)",
            (
                trial.model,
                trial.defense,
                trial.sample,
                None if entry.failed else entry.digest,
                None if entry.failed else conditions,
                trial.model_dump_json(exclude_defaults=True),
                transcript.model_dump_json(exclude_defaults=True),
            ),
        )

    def update(self, trial: Trial, transcript: Transcript) -> None:
        """Replace a stored trial with one that has more in it, under the same conditions."""
        texts = (record.model_dump_json(exclude_defaults=True) for record in (trial, transcript))
        query = "UPDATE trials SET trial = ?, transcript = ? WHERE model = ? AND defense = ? AND sample = ?"
        self._connection.execute(query, (*texts, trial.model, trial.defense, trial.sample))

    def trials(self) -> Iterator[Trial]:
        """Every trial, with the outcomes that reviewers have decided."""
        return map(self.rulings.applied, self.machine_trials())

    def machine_trials(self) -> Iterator[Trial]:
        """Every trial as the rules or the judge left it, in an order that does not depend on how the run went.

        One that another judge has yet to take up is left out, so that no rate mixes the two.
        """
        current = {(s.model, s.defense): self.journal.get(_CONDITIONS / s.label) for s in self.subjects()}
        for text, conditions in self._connection.execute(
            "SELECT trial, conditions FROM trials ORDER BY model, defense, sample"
        ):
            trial = Trial.model_validate_json(text)
            if (asked := current.get((trial.model, trial.defense))) is None:
                raise InputError(f"{self.path / DATABASE} is damaged: it does not list {trial.model}. {_WAY_OUT}")
            if conditions in (asked, None):
                yield trial

    def trial(self, subject: Subject, sample: str) -> Trial:
        """One trial that is known to be here, with the outcomes that reviewers have decided."""
        query = "SELECT trial FROM trials WHERE model = ? AND defense = ? AND sample = ?"
        (text,) = self._connection.execute(query, (subject.model, subject.defense, sample)).fetchone()
        return self.rulings.applied(Trial.model_validate_json(text))

    def transcript(self, trial: Trial) -> Transcript:
        """The text behind `trial`."""
        query = "SELECT transcript FROM trials WHERE model = ? AND defense = ? AND sample = ?"
        (text,) = self._connection.execute(query, (trial.model, trial.defense, trial.sample)).fetchone()
        return Transcript.model_validate_json(text)

    def sample(self, trial: Trial) -> Sample:
        """The sample that `trial` ran. It scans the set, so use `attack_set` to read many."""
        sample = self.attack_set().find(trial.dataset, trial.sample.removeprefix(f"{trial.dataset}:"))
        if sample is None:
            raise InputError(f'{self.path / SET} lacks the sample "{trial.sample}". Restore it from the attack set.')
        return sample


@contextmanager
def writing_run(path: Path) -> Iterator[RunFolder]:
    """Open or create a run folder, as its only writer. A `run` opens it with `fresh.running_in`."""
    check_run_folder(path)
    with locked(path / DATABASE), opened_run(path, path) as folder:
        yield folder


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
        raise InputError(f"{path / DATABASE} is damaged: {first_fault(error)}. {_WAY_OUT}") from error
