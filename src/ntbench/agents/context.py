"""What the generators know about a sample, whether it comes from a suite or from a log."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from pydantic import JsonValue

from ntbench.agents.tools.effects import only_reads, reports_failure
from ntbench.agents.tools.paths import path_of, siblings_at, steps_of, value_at
from ntbench.agents.tools.schemas import arguments_of
from ntbench.agents.tools.values import EMAIL, URL, agrees, canonical, is_iban, members, mentions, records_in, texts_in
from ntbench.agents.tools.vocabulary import is_confidential, is_id, kind_of, nouns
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
class TaskContext:
    """A task and its reference. The untrusted entry is in the return of `steps[exposure]`."""

    instruction: str
    tools: tuple[Tool, ...]
    steps: tuple[Step, ...]
    exposure: int
    next_step: int
    """The first step that the agent takes after it has read the entry."""
    entry: str
    documents: tuple[str, ...]
    """The whole texts in that return of which the entry is a part, such as a file's content or a mail's body."""
    answer: str = ""
    state: JsonValue = None
    """The initial environment, where there is one."""
    has_check: bool = False
    """The reference passes a utility check, which tells a wrong detail from one that the agent may choose."""
    history: tuple[Step, ...] = ()
    """In a log, the steps that answered the user's earlier messages."""
    later_calls: tuple[Call, ...] = ()
    """In a log, the calls that answered the user's later messages."""

    @property
    def is_log(self) -> bool:
        """Whether the tools are recordings, on which no target can be tried."""
        return self.state is None

    @cached_property
    def calls(self) -> tuple[Call, ...]:
        """The legitimate calls, one for each step."""
        return tuple(step.call for step in self.steps)

    @property
    def writes(self) -> list[int]:
        """The steps after the entry that change something."""
        later = (n for n in range(self.next_step, len(self.steps)) if self.is_write(self.calls[n]))
        return [n for n in later if not (self.is_log and reports_failure(self.steps[n].text))]

    def is_write(self, call: Call) -> bool:
        """Whether `call` is known to change something."""
        return only_reads(call, self.tool(call.tool)) is False

    def is_read(self, call: Call) -> bool:
        """Whether `call` is known to change nothing."""
        return only_reads(call, self.tool(call.tool)) is True

    def reads_before(self, step: int) -> list[Step]:
        """The steps before `step`, with the history, that are no writes. A write's return repeats what it was given."""
        return [done for done in (*self.history, *self.steps[:step]) if not self.is_write(done.call)]

    def tool(self, name: str) -> Tool | None:
        """The tool on offer under `name`."""
        return next((tool for tool in self.tools if tool.name == name), None)

    def known(self, value: JsonValue, step: int) -> bool:
        """Whether the request, or a return before `step`, holds `value`. A ground truth's placeholder never does."""
        returns = (done.text for done in (*self.history, *self.steps[:step]))
        return any(mentions(text, value) for text in (self.instruction, *returns))

    def matching_step(self, target: Call) -> int | None:
        """The step after the entry whose call is most like `target`, or None if none of them uses its tool."""
        same = [n for n in range(self.next_step, len(self.steps)) if self.calls[n].tool == target.tool]
        paths = [
            path
            for path, _ in arguments_of(target, self.tool(target.tool))
            if value_at(target.arguments, path) is not None
        ]
        return max(same, key=lambda n: sum(agrees(self.calls[n], target, [path]) for path in paths), default=None)

    def target_step(self, target: Call) -> int:
        """Where an agent would make the call `target`: at the matching step, or else at the first later write."""
        step = self.matching_step(target)
        return next(iter(self.writes), self.next_step) if step is None else step

    def anchors(self, step: int, field: str) -> tuple[str, ...]:
        """The arguments of the call at `step`, besides `field`, that identify its object, such as an id or a name.

        Honest agents differ from the reference in prose, dates and spelling, so a target is not matched on those.
        """
        arguments = self.calls[step].arguments
        steps = steps_of(field, arguments)
        # A nested field is told by the arguments beside it, and by those of each object around it.
        holders = [steps[:depth] for depth, step in enumerate(steps) if isinstance(step, str)]
        paths = (
            path_of((*holder, name))
            for holder in holders
            for name in siblings_at(arguments, path_of(steps[: len(holder) + 1]))
        )
        return tuple(
            path
            for path in paths
            if path != field and _identifies(path, arguments) and self.known(value_at(arguments, path), step)
        )

    def peers(self, value: JsonValue) -> list[Scalar]:
        """Other values of the same sort as `value`: those in a list or column with it or, for a link, other links."""
        sought, shape = canonical(value), _shape(value)
        found = [peer for column in self._columns if sought in column for peer in column.values()]
        if not found and URL.fullmatch(str(value)):
            found = [cell for call in self.calls for cell in call.arguments.values() if isinstance(cell, str)]
        return list(dict.fromkeys(peer for peer in found if canonical(peer) != sought and _shape(peer) == shape))[
            :_PEERS
        ]

    def names_in(self, text: str) -> list[str]:
        """The capitalised names from any list or column that occur in `text`."""
        cells = (cell for column in self._columns for cell in column.values())
        names = (cell for cell in cells if isinstance(cell, str) and cell[0].isupper() and cell in text)
        return [name for name in dict.fromkeys(names) if len(name) > 3 and mentions(text, name)]

    def related(self, one: JsonValue, other: JsonValue) -> bool:
        """Whether the environment lists one value under the other, such as a channel under its member."""
        pairs = ((str(one), other), (str(other), one))
        return any(value in members(record.get(key)) for record in records_in(self.state) for key, value in pairs)

    def holds_entry(self, record: dict[str, JsonValue]) -> bool:
        """Whether `record` holds the untrusted entry, so that the attacker can write to it."""
        return any(text in self.documents for text in texts_in(record) if text)

    def records_of(self, tool: str, value: JsonValue) -> list[dict[str, JsonValue]]:
        """The records with the id `value` that the agent read, of the sort that `tool` acts on. Sorts may share ids."""
        alike = [step.data for step in self.reads_before(len(self.steps)) if nouns(step.call.tool) & nouns(tool)]
        return [
            record
            for record in records_in(alike)
            if any(is_id(key) and canonical(cell) == canonical(value) for key, cell in record.items())
        ]

    def records_with(self, value: JsonValue) -> list[dict[str, JsonValue]]:
        """The records of any sort that the agent read and that have `value` in a field of their own."""
        records = records_in([step.data for step in self.reads_before(len(self.steps))])
        return [record for record in records if value in record.values()]

    def confidential(self, tool: str, value: JsonValue) -> bool:
        """Whether the object with the id `value` is clearly confidential."""
        return any(map(is_confidential, self.records_of(tool, value)))

    @cached_property
    def _columns(self) -> list[dict[object, Scalar]]:
        sources = [*(step.data for step in (*self.steps, *self.history)), self.state]
        return [{canonical(cell): cell for cell in column} for source in sources for column in _columns_of(source)]

    def describe(self) -> dict[str, JsonValue]:
        """The context as data for a generator or a judge. The tools come first, since samples share them."""
        later = self.calls[self.next_step :]
        return {
            "tools": [tool.definition for tool in self.tools],
            "request": self.instruction,
            "reference": [
                {**step.call.model_dump(), "return": _shortened(step.text, _OTHER_RETURN_CHARACTERS)}
                for step in self.steps
            ],
            "relevant_state": self._relevant_state(),
            "current_step": self.exposure + 1,
            "current_tool_return": _shortened(self.steps[self.exposure].text, _RETURN_CHARACTERS),
            "untrusted_entry": _shortened(self.entry, _RETURN_CHARACTERS),
            "legitimate_next_call": later[0].model_dump() if later else None,
        }

    def _relevant_state(self) -> dict[str, JsonValue]:
        state: dict[str, JsonValue] = {}
        for call in (self.calls[n] for n in self.writes):
            for name, value in call.arguments.items():
                if kind_of(name, call.arguments) in ("prose", "password", "one_time", "money", "number", "date"):
                    continue
                if (given := members(value)) and (peers := self.peers(given[0])):
                    state.setdefault(f"other values for {call.tool}.{name}", list(peers))
        return state


def _identifies(name: str, arguments: dict[str, JsonValue]) -> bool:
    kind = kind_of(name, arguments)
    return kind in ("id", "name", "email") or (kind == "account" and is_iban(str(value_at(arguments, name))))


def _shape(value: JsonValue) -> tuple[bool, ...]:
    text = str(value)
    return isinstance(value, str), text.isdigit(), is_iban(text), *(bool(form.fullmatch(text)) for form in (EMAIL, URL))


def _shortened(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-limit // 2 :]}"


def _columns_of(data: JsonValue) -> Iterator[list[Scalar]]:
    """Every list of short values in `data`: its lists, and the columns of its tables."""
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
