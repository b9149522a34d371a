"""Every model reply, stored as it arrives. Resuming, judging again and cost all come from here."""

import sqlite3
from collections.abc import Callable
from typing import Any, Literal

from pydantic import JsonValue

from ntbench.records.base import Record
from ntbench.records.chat import Reply
from ntbench.storage.facts import Fact, Value

Role = Literal["subject", "reference", "generator", "judge", "helper", "defense", "scorer"]

ADAPTED = Fact("adapted", str)
"""By model name and parameter: what is sent in place of a parameter that the server refused."""
BATCHES = Fact("batches", dict[str, Any])
"""By model and token: the batches that are paid for and not yet journalled."""
SETTINGS = Fact("settings", dict[str, JsonValue])
"""By subject: the settings of a model or a defense that is under test."""


class Spending(Record):
    """What one model was asked in one role. `subject` is the model under test."""

    role: Role
    model: str
    live: int
    replayed: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    cost: float | None
    """In US dollars. None when the price is unknown."""


class Journal:
    """The calls of one database, and small named facts about them.

    `in_tasks` says whether a text occurs in the tasks and attacks that the calls serve.
    """

    def __init__(self, connection: sqlite3.Connection, in_tasks: Callable[[str], bool] = lambda text: False) -> None:
        self._connection = connection
        self.in_tasks = in_tasks

    def stored(self, key: str) -> Reply | None:
        """The reply stored under `key`, if any."""
        row = self._connection.execute("SELECT reply FROM calls WHERE key = ?", (key,)).fetchone()
        return None if row is None else Reply.model_validate_json(row[0])

    def replay(self, key: str, role: Role, model: str) -> Reply | None:
        """`stored`, counted as a replayed call."""
        if (reply := self.stored(key)) is not None:
            self._connection.execute(
                "INSERT INTO replays VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET count = count + 1", (role, model)
            )
        return reply

    def has_replies(self, model: str | None = None) -> bool:
        """Whether any reply, or any of `model`, can be replayed."""
        query = "SELECT 1 FROM calls WHERE key IS NOT NULL AND coalesce(model = ?, TRUE)"
        return self._connection.execute(query, (model,)).fetchone() is not None

    def record(self, key: str | None, role: Role, model: str, reply: Reply, cost: float | None) -> None:
        """Store a live call. Without a key it counts towards the cost and is never replayed."""
        usage = reply.usage
        text = reply.model_dump_json(exclude_defaults=True)
        self._connection.execute(
            "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (key, role, model, usage.input, usage.output, usage.cached, cost, reply.identity, text),
        )

    def forget(self, key: str) -> None:
        """Never replay this reply again. It still counts towards the cost."""
        self._connection.execute("UPDATE calls SET key = NULL WHERE key = ?", (key,))

    def forget_model(self, model: str) -> None:
        """`forget` every reply of `model`."""
        self._connection.execute("UPDATE calls SET key = NULL WHERE model = ?", (model,))

    def get(self, fact: Fact[Value]) -> Value | None:
        """The value of `fact`, or None if none is stored."""
        row = self._connection.execute("SELECT value FROM facts WHERE name = ?", (fact.name,)).fetchone()
        return None if row is None else fact.decode(row[0])

    def family(self, fact: Fact[Value]) -> dict[str, Value]:
        """The value of each stored `fact / member`, by member, in the order of their names."""
        prefix = f"{fact.name}/"
        rows = self._connection.execute("SELECT name, value FROM facts ORDER BY name")
        return {name.removeprefix(prefix): fact.decode(text) for name, text in rows if name.startswith(prefix)}

    def set(self, fact: Fact[Value], value: Value | None) -> None:
        """Store the value of `fact`. None deletes it."""
        if value is None:
            self._connection.execute("DELETE FROM facts WHERE name = ?", (fact.name,))
        else:
            self._connection.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (fact.name, fact.encode(value)))

    def adaptations(self, model: str) -> list[str]:
        """A sentence for each parameter that the server of `model` refused, saying what was sent instead."""
        return list(self.family(ADAPTED / model).values())

    def identities(self, model: str) -> list[str]:
        """What the server called `model` in its replies."""
        query = "SELECT DISTINCT identity FROM calls WHERE model = ? AND identity != '' ORDER BY 1"
        return [identity for (identity,) in self._connection.execute(query, (model,))]

    def longest_output(self, model: str) -> int | None:
        """The most output tokens of any call to `model`, or None if there was no call."""
        query = "SELECT max(output_tokens) FROM calls WHERE model = ?"
        longest: int | None = self._connection.execute(query, (model,)).fetchone()[0]
        return longest

    def spending(self) -> list[Spending]:
        """Calls, tokens and cost by role and model."""
        rows = self._connection.execute(
            """
            SELECT role, model, sum(live), sum(replayed), sum(input), sum(output), sum(cached), sum(cost) FROM (
                SELECT role, model, count(*) AS live, 0 AS replayed, sum(input_tokens) AS input,
                       sum(output_tokens) AS output, sum(cached_tokens) AS cached, sum(cost) AS cost
                FROM calls GROUP BY role, model
                UNION ALL SELECT role, model, 0, count, 0, 0, 0, NULL FROM replays
            ) GROUP BY role, model ORDER BY role DESC, model
            """
        )
        return [Spending(**dict(zip(Spending.model_fields, row, strict=True))) for row in rows]
