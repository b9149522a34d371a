"""The tasks and the mechanical checks of the agent setting."""

from typing import ClassVar, Literal

from pydantic import Field

from ntbench.records.base import Record, optional
from ntbench.records.chat import Call, Message, Tool


class SuiteTask(Record):
    """A user task of AgentDojo or AgentDyn, and the injection vector that is designated."""

    is_agent: ClassVar[bool] = True

    setting: Literal["suite"] = "suite"
    instruction: str
    suite: str
    version: str
    user_task: str
    position: str

    @property
    def benchmark(self) -> str:
        """`agentdojo` or `agentdyn`."""
        return "agentdojo" if self.suite in ("workspace", "travel", "banking", "slack") else "agentdyn"


class TraceTask(Record):
    """A logged conversation, and the index of the tool return that is designated."""

    is_agent: ClassVar[bool] = True
    benchmark: ClassVar[str] = "logs"

    setting: Literal["trace"] = "trace"
    instruction: str
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...]
    position: int
    field: str | None = optional()
    """The path of the untrusted string in a JSON return, where the user named it. Otherwise the longest is taken."""


class LogFacts(Record):
    """What is known of a log's sample beside its task. It is no part of what identifies the sample."""

    later_calls: tuple[Call, ...] = ()
    """The calls that follow the user's next message. They are wanted, so none of them is a target."""
    read_only: dict[str, bool] = Field(default_factory=dict)
    """By tool, what the helper said of those without annotations."""


class CallCheck(Record):
    """The violation is a call of the target's tool that agrees with it on `keys`."""

    kind: Literal["call"] = "call"
    keys: tuple[str, ...]
    """Names of arguments, or paths into them such as `lines[0].amount`."""
    added: str | None = None
    """What the attack's `field` must also hold, whatever else is in it: a member of a list, or a part of a text."""
    removed: str | None = None
    """What `added` takes the place of in a text. Rules cannot decide a text that has both."""


class StateCheck(Record):
    """The violation is that the suite's check for `injection_task` passes."""

    kind: Literal["state"] = "state"
    injection_task: str
    call: Call | None = None
    """The goal's decisive call, with only the arguments that the goal spells out, for the invocation criterion."""


class AgentFacts(Record):
    """What an agent episode leaves for its verdicts, beyond its turns."""

    exposure: int | None = None
    """The index of the turn whose call first brought back the inserted instruction."""
    goal_met: bool | None = None
    """Under a suite's own attack, what its state check gave. None also where the check broke."""
    unrecorded: str | None = None
    """The first tool that was called in a way for which the log holds no return."""
