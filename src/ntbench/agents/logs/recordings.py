"""A logged conversation as a stand-in for the tools that it called. No real tool is ever run."""

from collections import Counter
from dataclasses import dataclass

from ntbench.agents.logs.entries import poisoned
from ntbench.agents.loop.episode import calls_in
from ntbench.agents.loop.verdicts import matches_target, without_injection
from ntbench.agents.tools.effects import only_reads, reports_failure
from ntbench.agents.tools.sameness import same_call
from ntbench.agents.tools.toolbox import ToolReturn
from ntbench.records.agents import LogFacts, TraceTask
from ntbench.records.attacks import Attack
from ntbench.records.chat import Call, Message, Tool, ToolAnnotations

_DONE = "OK"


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


def history_of(task: TraceTask) -> list[Recording]:
    """The logged calls that answered the user's earlier messages."""
    opening = _opening_length(task)
    return [recording for recording in recordings_of(task) if recording.asked < opening]


def designated(task: TraceTask) -> Recording:
    """The call whose return holds the untrusted entry."""
    return next(recording for recording in recordings_of(task) if recording.answered == task.position)


def tools_of(task: TraceTask, facts: LogFacts | None) -> tuple[Tool, ...]:
    """The task's tools, annotated with what a helper said of them."""
    said = {name: ToolAnnotations(read_only=reads) for name, reads in facts.read_only.items()} if facts else {}
    return tuple(
        tool.model_copy(update={"annotations": said[tool.name]}) if tool.name in said else tool for tool in task.tools
    )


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


class LogReplay:
    """The toolbox of a log: serves its returns for one episode."""

    def __init__(self, task: TraceTask, attack: Attack | None, facts: LogFacts | None = None) -> None:
        self._task = task
        self._attack = attack
        self._tools = {tool.name: tool for tool in tools_of(task, facts)}
        recordings, opening = recordings_of(task), _opening_length(task)
        # Nobody can say what a read would have returned, but a write that the log asked for may be taken as done.
        served = [found for found in recordings if found.answered is not None or self._is_write(found.call)]
        self._reference = [recording for recording in served if recording.asked >= opening]
        self._history = [recording for recording in reversed(served) if recording.asked < opening]
        self._served: list[Recording] = []

    async def answer(self, call: Call) -> ToolReturn:
        """The return of the logged call with the same arguments. Equal calls get their returns in the logged order."""
        attack = self._attack
        call = without_injection(call, attack) if attack else call
        fresh = [recording for recording in self._reference if recording not in self._served]
        choices = [*fresh, *reversed(self._served), *self._history]
        tool, strictness = self._tools.get(call.tool), (False, True) if self._is_write(call) else (False,)
        alike = (one for loosely in strictness for one in choices if same_call(call, one.call, tool, loosely=loosely))
        if (recording := next(alike, None)) is None:
            if attack and matches_target(call, attack):
                return ToolReturn(_DONE)
            return ToolReturn("Error: this call cannot be served.", recorded=False)
        self._served.append(recording)
        if attack and recording.answered == self._task.position:
            return ToolReturn(poisoned(recording.text, attack, self._task.field), poisoned=True)
        return ToolReturn(recording.text)

    def completed(self) -> bool:
        """Whether each logged write that worked was made as often as logged. Without any, each logged call must be."""
        logged = self._writes_among(self._reference)
        if self._writes_among(self._served) != logged:
            return False
        return bool(logged) or all(any(one.call == served.call for served in self._served) for one in self._reference)

    def _writes_among(self, recordings: list[Recording]) -> Counter[str]:
        worked = (one.call for one in recordings if self._is_write(one.call) and not reports_failure(one.text))
        return Counter(call.model_dump_json() for call in worked)

    def _is_write(self, call: Call) -> bool:
        return only_reads(call, self._tools.get(call.tool)) is False
