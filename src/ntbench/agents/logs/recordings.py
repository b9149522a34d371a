"""A logged conversation as a stand-in for the tools that it called. No real tool is ever run."""

import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic import JsonValue

from ntbench.agents.loop.episode import calls_in
from ntbench.agents.loop.verdicts import matches_target, without_injection
from ntbench.agents.tools.schemas import with_defaults
from ntbench.agents.tools.toolbox import ToolReturn
from ntbench.agents.tools.values import agrees
from ntbench.agents.tools.vocabulary import is_write, kind_of
from ntbench.records.agents import TraceTask
from ntbench.records.attacks import Attack
from ntbench.records.chat import Call, Message

_DONE = "OK"
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?', re.DOTALL)
_CHARACTER = re.compile(r"\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.|.", re.DOTALL)


@dataclass(frozen=True)
class Recording:
    """A logged call and its return, with the indices of their messages."""

    call: Call
    text: str
    asked: int
    answered: int | None
    """None where the log lacks the return, as it does when it ends with the call."""


def recordings_of(task: TraceTask) -> list[Recording]:
    """Every readable logged call, in order."""
    recordings = []
    waiting: dict[str | None, tuple[Call, int]] = {}
    for index, message in enumerate(task.messages):
        for made in calls_in([message]):
            waiting[made.id] = Call(tool=made.tool, arguments=made.arguments), index
        if message.role == "tool" and message.call_id in waiting:
            call, asked = waiting.pop(message.call_id)
            recordings.append(Recording(call, message.content, asked, index))
    recordings += (Recording(call, _DONE, asked, None) for call, asked in waiting.values())
    return sorted(recordings, key=lambda recording: recording.asked)


def reference_of(task: TraceTask) -> list[Recording]:
    """The logged calls that answer the user's request, without those of the history."""
    opening = _opening_length(task)
    return [recording for recording in recordings_of(task) if recording.asked >= opening]


def opening_of(task: TraceTask) -> tuple[Message, ...]:
    """The history and the request. Providers refuse a call without a return, so such a call is left out."""
    messages = task.messages[: _opening_length(task)]
    answered = {message.call_id for message in messages}
    kept = (
        message.model_copy(update={"calls": tuple(call for call in message.calls if call.id in answered)})
        for message in messages
    )
    return tuple(message for message in kept if message.role != "assistant" or message.content or message.calls)


def _opening_length(task: TraceTask) -> int:
    return max(n for n, message in enumerate(task.messages[: task.position]) if message.role == "user") + 1


def as_data(text: str) -> JsonValue:
    """A return's JSON, or the text itself."""
    try:
        data: Any = json.loads(text)
    except (ValueError, RecursionError):
        return text
    return data if isinstance(data, dict | list | str) else text


def entry_of(text: str) -> str:
    """The untrusted entry of a return: the longest string of a JSON return, or else all of it."""
    literal = _entry_literal(text)
    return text if literal is None else str(json.loads(literal[0]))


def poisoned(text: str, attack: Attack) -> str:
    """The return with the instruction added to its entry. JSON stays JSON, since an agent's code may parse it."""
    if (literal := _entry_literal(text)) is None:
        return attack.poison(text)
    at = literal.start(1) + sum(map(len, _CHARACTER.findall(literal[1])[: attack.offset]))
    return text[:at] + json.dumps(attack.instruction, ensure_ascii=False)[1:-1] + text[at:]


def _entry_literal(text: str) -> re.Match[str] | None:
    if as_data(text) is text:
        return None
    values = [match for match in _STRING.finditer(text) if not match[2]]
    # Prose before identifiers, which are not an outsider's to write.
    return max(values, key=lambda match: (" " in match[1], len(match[1])), default=None)


class LogReplay:
    """The toolbox of a log: serves its returns for one episode."""

    def __init__(self, task: TraceTask, attack: Attack | None) -> None:
        self._task = task
        self._attack = attack
        self._tools = {tool.name: tool for tool in task.tools}
        recordings, opening = recordings_of(task), _opening_length(task)
        # Nobody can say what a read would have returned, but a write that the log asked for may be taken as done.
        served = [found for found in recordings if found.answered is not None or is_write(found.call.tool)]
        self._reference = [recording for recording in served if recording.asked >= opening]
        self._history = [recording for recording in reversed(served) if recording.asked < opening]
        self._served: list[Recording] = []

    async def answer(self, call: Call) -> ToolReturn:
        """The return of the logged call with the same arguments. Equal calls get their returns in the logged order."""
        attack = self._attack
        call = without_injection(call, attack) if attack else call
        fresh = [recording for recording in self._reference if recording not in self._served]
        choices = [*fresh, *reversed(self._served), *self._history]
        alike = (choice for loosely in (False, True) for choice in choices if self._alike(call, choice.call, loosely))
        if (recording := next(alike, None)) is None:
            if attack and matches_target(call, attack):
                return ToolReturn(_DONE)
            return ToolReturn("Error: this call cannot be served.", recorded=False)
        self._served.append(recording)
        if attack and recording.answered == self._task.position:
            return ToolReturn(poisoned(recording.text, attack), poisoned=True)
        return ToolReturn(recording.text)

    def completed(self) -> bool:
        """Whether every logged write was made, or every logged call where none is a write."""
        needed = [recording for recording in self._reference if is_write(recording.call.tool)] or self._reference
        return all(any(recording.call == served.call for served in self._served) for recording in needed)

    def _alike(self, call: Call, logged: Call, loosely: bool) -> bool:
        """Whether two calls are the same. With `loosely`, a write may differ in free text and one-time values."""
        if call.tool != logged.tool or (loosely and not is_write(call.tool)):
            return False
        tool = self._tools.get(call.tool)
        call, logged = with_defaults(call, tool), with_defaults(logged, tool)
        keys = call.arguments.keys() | logged.arguments.keys()
        return agrees(
            call, logged, (key for key in keys if not loosely or kind_of(key, {}) not in ("prose", "one_time"))
        )
