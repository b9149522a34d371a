"""Who is under test in a run, under what settings, and what the run has learnt about them."""

import sqlite3
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from pydantic import JsonValue

from ntbench.records.errors import InputError
from ntbench.records.trials import ModelCheck, Noise, Subject
from ntbench.storage.facts import Fact
from ntbench.storage.journal import SETTINGS, Journal
from ntbench.storage.settings import changes, masked

WAY_OUT = "Choose another --out, or add --fresh to discard what it holds."

_ANSWERED = "json_extract(trial, '$.clean_stop') IS NOT 'error'"
_SUBJECTS = Fact("subjects", list[Subject])
CONDITIONS = Fact("conditions", str)
"""By subject, a digest of the conditions that it was last run under."""
_NOISE = Fact("noise", str)
_DEFAULT_HELPER = Fact("default helper", str)
_HELPED_BY = Fact("helped by", str)
_ALIASES = Fact("aliases", dict[str, str])
_CHECKS = Fact("checks", ModelCheck)


class StoredSubjects:
    """The subjects of the run in the folder `path`, whose database `connection` and `journal` are open on."""

    def __init__(self, path: Path, connection: sqlite3.Connection, journal: Journal) -> None:
        self.path = path
        self.journal = journal
        self._connection = connection

    def check_settings(self, subject: Subject, settings: Mapping[str, JsonValue]) -> None:
        """Refuse a model or a defense whose results here were made under other settings than a lower limit."""
        stored, name = self.settings().get(subject.label), subject.label
        if stored is not None and self._raises_limit(subject, settings):
            stored["max_tokens"] = settings["max_tokens"]
        # A model's own settings are kept under the defense "none", and bind its trials behind every defense.
        query = f"SELECT 1 FROM trials WHERE model = ? AND ? IN (defense, 'none') AND {_ANSWERED}"
        tried = self._connection.execute(query, (subject.model, subject.defense)).fetchone()
        if stored is not None and tried and (changed := changes(stored, masked(settings))):
            raise InputError(f"{self.path} holds results of {name} under other settings: {changed}. {WAY_OUT}")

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
            self.journal.set(CONDITIONS / subject.label, conditions)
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

    def aliases(self) -> dict[str, str]:
        """The `provider:name` behind each alias that has been a subject, judge or helper here."""
        return self.journal.get(_ALIASES) or {}

    def note_aliases(self, aliases: dict[str, str]) -> None:
        """Add to the aliases."""
        self.journal.set(_ALIASES, self.aliases() | aliases)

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
