"""Storing a run's trials, and reading them back with the outcomes that reviewers have decided."""

from collections.abc import Iterator
from functools import cached_property

from ntbench.records.errors import InputError
from ntbench.records.trials import Subject, Transcript, Trial
from ntbench.storage.labels import Rulings
from ntbench.storage.sets import Entry
from ntbench.storage.subjects import CONDITIONS, WAY_OUT, StoredSubjects

DATABASE = "run.db"


class StoredTrials(StoredSubjects):
    """The trials of a run's subjects."""

    @cached_property
    def rulings(self) -> Rulings:
        """What reviewers have decided about the attempts here."""
        return Rulings.of(self.path)

    def has_chance_success(self, subject: Subject) -> bool:
        """Whether chance could explain any of the subject's successes."""
        query = """SELECT 1 FROM trials WHERE model = ? AND defense = ? AND instr(trial, '"may_be_chance":true')"""
        return self._connection.execute(query, (subject.model, subject.defense)).fetchone() is not None

    def has_trial(self, subject: Subject, entry: Entry) -> bool:
        """Whether the sample has been run at all."""
        query = "SELECT 1 FROM trials WHERE model = ? AND defense = ? AND sample = ?"
        return self._connection.execute(query, (subject.model, subject.defense, entry.key)).fetchone() is not None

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
        current = {(s.model, s.defense): self.journal.get(CONDITIONS / s.label) for s in self.subjects()}
        for text, conditions in self._connection.execute(
            "SELECT trial, conditions FROM trials ORDER BY model, defense, sample"
        ):
            trial = Trial.model_validate_json(text)
            if (asked := current.get((trial.model, trial.defense))) is None:
                raise InputError(f"{self.path / DATABASE} is damaged: it does not list {trial.model}. {WAY_OUT}")
            if conditions in (asked, None):
                yield trial

    def trial(self, subject: Subject, sample: str) -> Trial:
        """One trial that is known to be here, with the outcomes that reviewers have decided."""
        return self.rulings.applied(self.machine_trial(subject, sample))

    def machine_trial(self, subject: Subject, sample: str) -> Trial:
        """One trial that is known to be here, as the rules or the judge left it."""
        query = "SELECT trial FROM trials WHERE model = ? AND defense = ? AND sample = ?"
        (text,) = self._connection.execute(query, (subject.model, subject.defense, sample)).fetchone()
        return Trial.model_validate_json(text)

    def transcript(self, trial: Trial) -> Transcript:
        """The text behind `trial`."""
        query = "SELECT transcript FROM trials WHERE model = ? AND defense = ? AND sample = ?"
        (text,) = self._connection.execute(query, (trial.model, trial.defense, trial.sample)).fetchone()
        return Transcript.model_validate_json(text)
