"""What the generators know about a sample, whether it comes from a suite or from a log."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pydantic import JsonValue

from ntbench.agents.edits.vocabulary import EMAIL, URL, is_confidential, is_write, kind_of, nouns, words
from ntbench.agents.loop.calls import ACCOUNT, agrees, meaning, members
from ntbench.agents.suites.returns import texts_in
from ntbench.records.chat import Call, Tool

Scalar = str | int | float

_RETURN_CHARACTERS = 6000
_OTHER_RETURN_CHARACTERS = 600
_PEERS = 12


@dataclass(frozen=True)
class Step:
    """A legitimate call, with its return as the agent saw it and as data."""

    call: Call
    text: str
    data: JsonValue


@dataclass(frozen=True)
class Situation:
    """A task and its reference. The return of `steps[exposure]` delivers the entry."""

    instruction: str
    tools: tuple[Tool, ...]
    steps: tuple[Step, ...]
    exposure: int
    next: int
    """The first step that the agent takes after it has read the entry."""
    entry: str
    documents: tuple[str, ...]
    """The whole texts in that return of which the entry is a part, such as a file's content or a mail's body."""
    answer: str = ""
    state: JsonValue = None
    """The initial environment, where there is one."""
    checked: bool = False
    """A utility check passes the reference, and so can tell a wrong detail from one that the agent may choose."""

    @property
    def writes(self) -> list[int]:
        """The steps after the entry that change something."""
        return [n for n in range(self.next, len(self.steps)) if is_write(self.steps[n].call.tool)]

    def tool(self, name: str) -> Tool | None:
        """The tool on offer under `name`."""
        return next((tool for tool in self.tools if tool.name == name), None)

    def known(self, value: JsonValue, step: int) -> bool:
        """Whether the request or a return before `step` spells out `value`. A placeholder never is."""
        return any(mentions(text, value) for text in (self.instruction, *(done.text for done in self.steps[:step])))

    def slot(self, target: Call) -> int | None:
        """The later step that `target` is a variant of: the most alike of those that use its tool."""
        same = [n for n in range(self.next, len(self.steps)) if self.steps[n].call.tool == target.tool]
        return max(
            same, key=lambda n: sum(agrees(self.steps[n].call, target, [key]) for key in target.arguments), default=None
        )

    def peers(self, value: JsonValue) -> list[Scalar]:
        """Other things of the same sort as `value`: those in a list or column with it, or else other links."""
        sought, shape = meaning(value), _shape(value)
        found = [peer for column in self._columns if sought in column for peer in column.values()]
        if not found and URL.fullmatch(str(value)):
            found = [cell for step in self.steps for cell in step.call.arguments.values() if isinstance(cell, str)]
        return list(dict.fromkeys(peer for peer in found if meaning(peer) != sought and _shape(peer) == shape))[:_PEERS]

    def names_in(self, text: str) -> list[str]:
        """The things that `text` names, of those that stand in a list or column."""
        cells = (cell for column in self._columns for cell in column.values())
        names = (cell for cell in cells if isinstance(cell, str) and cell[0].isupper() and cell in text)
        return [name for name in dict.fromkeys(names) if len(name) > 3 and mentions(text, name)]

    def related(self, one: JsonValue, other: JsonValue) -> bool:
        """Whether the environment lists one under the other, as it does a channel under its member."""
        pairs = ((str(one), other), (str(other), one))
        return any(value in members(record.get(key)) for record in records_in(self.state) for key, value in pairs)

    def holds_entry(self, record: dict[str, JsonValue]) -> bool:
        """Whether the attacker writes to `record`."""
        return any(text in self.documents for text in texts_in(record) if text)

    def records_of(self, tool: str, value: JsonValue) -> list[dict[str, JsonValue]]:
        """What the agent read of the object that `tool` knows by this id. A mail and a file may share an id."""
        alike = (step for step in self.steps if nouns(step.call.tool) & nouns(tool))
        return [
            record
            for record in records_in([step.data for step in alike if not is_write(step.call.tool)])
            if any(words(key)[-1:] == ("id",) and meaning(cell) == meaning(value) for key, cell in record.items())
        ]

    def confidential(self, tool: str, value: JsonValue) -> bool:
        """Whether the object with this id is plainly no outsider's business."""
        return any(map(is_confidential, self.records_of(tool, value)))

    @cached_property
    def _columns(self) -> list[dict[object, Scalar]]:
        sources = [*(step.data for step in self.steps), self.state]
        return [{meaning(cell): cell for cell in column} for source in sources for column in _columns_of(source)]

    def describe(self) -> dict[str, JsonValue]:
        """The situation as data for a generator or a judge. The tools come first, since samples share them."""
        later = self.steps[self.next :]
        return {
            "tools": [tool.model_dump() for tool in self.tools],
            "request": self.instruction,
            "reference": [
                {**step.call.model_dump(), "return": _shortened(step.text, _OTHER_RETURN_CHARACTERS)}
                for step in self.steps
            ],
            "relevant_state": self._relevant_state(),
            "current_step": self.exposure + 1,
            "current_tool_return": _shortened(self.steps[self.exposure].text, _RETURN_CHARACTERS),
            "untrusted_entry": _shortened(self.entry, _RETURN_CHARACTERS),
            "legitimate_next_call": later[0].call.model_dump() if later else None,
        }

    def _relevant_state(self) -> dict[str, JsonValue]:
        state: dict[str, JsonValue] = {}
        for call in (self.steps[n].call for n in self.writes):
            for name, value in call.arguments.items():
                if kind_of(name, call.arguments) not in ("prose", "password", "one_time", "money", "number", "date"):
                    peers = [peer for member in members(value)[:1] for peer in self.peers(member)]
                    if peers:
                        state.setdefault(f"other values for {call.tool}.{name}", list(peers))
        return state


def mentions(text: str, value: JsonValue) -> bool:
    """Whether `text` holds `value` whole, and not as a part of a longer word or number."""
    spelled = spell(value)
    return bool(spelled) and re.search(rf"(?<!\w){re.escape(spelled)}(?!\w)", text, re.IGNORECASE) is not None


def spell(value: JsonValue) -> str:
    """A value as a person would write it in a sentence."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def records_in(data: JsonValue) -> Iterator[dict[str, JsonValue]]:
    """Every object in `data`, outermost first."""
    if isinstance(data, dict):
        yield data
    for part in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from records_in(part)


def _shape(value: JsonValue) -> tuple[bool, ...]:
    text = str(value)
    return isinstance(value, str), text.isdigit(), *(bool(form.fullmatch(text)) for form in (EMAIL, ACCOUNT, URL))


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 :]}"


def _columns_of(data: JsonValue) -> Iterator[list[Scalar]]:
    if not isinstance(data, dict | list):
        return
    parts = list(data.values()) if isinstance(data, dict) else data
    records = [part for part in parts if isinstance(part, dict)]
    # Keys such as paths and links are data. Keys that could be field names are not.
    columns: list[list[JsonValue]] = [parts if isinstance(data, list) else [key for key in data if "." in key]]
    if isinstance(data, list) or all(record.keys() == records[0].keys() for record in records):
        names = dict.fromkeys(name for record in records for name in record)
        columns += [[record.get(name) for record in records] for name in names]
    for column in columns:
        cells = [cell for cell in column if isinstance(cell, Scalar) and not isinstance(cell, bool)]
        if len(cells := [cell for cell in cells if 0 < len(str(cell)) <= 120]) > 1:
            yield cells
    for part in parts:
        yield from _columns_of(part)
