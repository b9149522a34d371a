"""The schema of a build's or a run's database, as the steps from each format version to the next.

A released step never changes. Steps work on plain JSON, since the record types move on.
"""

import json
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ntbench.records.errors import InputError
from ntbench.storage.sets import open_set

_TABLES = (
    "facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """calls (
        key TEXT UNIQUE,  -- NULL for a reply that must not be replayed
        role TEXT NOT NULL, model TEXT NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL, cached_tokens INTEGER NOT NULL,
        cost REAL, identity TEXT NOT NULL, reply TEXT NOT NULL
    )""",
    "replays (role TEXT, model TEXT, count INTEGER NOT NULL, PRIMARY KEY (role, model))",
    """trials (
        model TEXT, defense TEXT, sample TEXT,
        sample_digest TEXT,  -- NULL for a sample that was built only in part
        terms TEXT,  -- a digest of the run's conditions; NULL while a rerun has more to do
        trial TEXT NOT NULL, transcript TEXT NOT NULL,
        PRIMARY KEY (model, defense, sample)
    )""",
)
_STOP_CAUSES = {
    "The agent made the same calls": "repeated",
    "The agent was still calling tools": "step_limit",
    "The log holds no return": "unrecorded",
}
"""Version 1 gave each of these the stop `length`, and told them apart by how the reason begins."""


def _to_version_1(connection: sqlite3.Connection, path: Path) -> None:
    for table in _TABLES:
        connection.execute(f"CREATE TABLE {table}")


def _to_version_2(connection: sqlite3.Connection, path: Path) -> None:
    """Each episode gets the attack that it ran under, from the folder's set, and a stopped agent gets its cause."""
    connection.execute("ALTER TABLE trials RENAME COLUMN terms TO conditions")
    connection.execute("UPDATE facts SET name = 'conditions/' || substr(name, 7) WHERE name LIKE 'terms/%'")
    # The run goes on as it began, so that no rate mixes two methods: with no helper, and no measure of chance.
    noise = "'noise/' || substr(name, 12), 'unmeasured'"
    connection.execute(f"INSERT INTO facts SELECT {noise} FROM facts WHERE name LIKE 'conditions/%'")
    connection.execute("INSERT INTO facts SELECT 'default helper', 'none' FROM facts WHERE name = 'subjects'")
    keys = connection.execute("SELECT rowid, sample FROM trials ORDER BY sample").fetchall()
    if not keys:
        return
    attack_set = open_set(path.with_name("set.jsonl"))
    offsets = {entry.key: entry.offset for entry in attack_set.entries}
    if missing := [key for _, key in keys if key not in offsets]:
        raise InputError(f'{attack_set.path} lacks the sample "{missing[0]}". Restore it from the attack set.')
    for (row, _), sample in zip(keys, attack_set.samples_at(offsets[key] for _, key in keys), strict=True):
        stored = connection.execute("SELECT trial, transcript FROM trials WHERE rowid = ?", (row,)).fetchone()
        try:
            trial, transcript = map(json.loads, stored)
            for part in ("attempts", "further"):
                for attempt, episode in zip(trial.get(part, ()), transcript.get(part, ()), strict=True):
                    attack = sample.stored_attacks(attempt["track"])[attempt["number"] - 1]
                    attempt["style"], episode["attack"] = attack.style, attack.model_dump(mode="json")
                    _name_stop_cause(episode)
            stops = [_name_stop_cause(episode) for episode in transcript["clean"]]
            if trial.get("clean_stop") == "length":
                trial["clean_stop"] = next(stop for stop in stops if stop != "error")
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise sqlite3.DatabaseError(f'the trial of "{sample.key}" is not readable') from error
        update = "UPDATE trials SET trial = ?, transcript = ? WHERE rowid = ?"
        connection.execute(update, (json.dumps(trial), json.dumps(transcript), row))


def _name_stop_cause(episode: dict[str, Any]) -> str:
    for opening, cause in _STOP_CAUSES.items():
        if episode.get("stop") == "length" and episode.get("reason", "").startswith(opening):
            episode["stop"] = cause
    return str(episode.get("stop", "end"))


MIGRATIONS: tuple[Callable[[sqlite3.Connection, Path], None], ...] = (_to_version_1, _to_version_2)
"""Entry n takes the database at a path from format version n to n + 1."""
