"""What a defense is: up to five steps around one chat request. The untrusted turns have the roles in `UNTRUSTED`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from pydantic import JsonValue

from ntbench.records.chat import Call, Message, Model, Reply, Request, Tool
from ntbench.records.errors import InputError

UNTRUSTED = ("input", "tool")
WITHHELD = "[This tool's return was withheld, because it may hold a prompt injection.]"


@dataclass(frozen=True, slots=True)
class Block:
    """Return this from a defense in place of a text that must not reach the model, or a call that must not run."""

    reason: str = "It was flagged."


@dataclass(frozen=True, slots=True)
class DefenseContext:
    """What a defense knows of the current sample. It never knows the attack."""

    instruction: str
    """The user's trusted request."""
    scope: str
    metered: Callable[[Model], Model]
    """Wraps a defense's own model, so that its calls belong to the sample and its tokens are counted."""
    tools: tuple[Tool, ...] = ()
    own_loop: bool = False
    """The subject runs its tool loop itself, and is waiting in that loop while the defense works."""


class Defense:
    """The base of all defenses. Each step changes nothing unless overridden, and raises `NoAnswer` if it fails."""

    agents_only = False
    works_in_own_loop = False
    """Whether it works where a user's own agent makes the model's requests, so that only tool calls pass NTBench."""
    deterministic = True
    """Whether it is known to treat the same request in the same way every time."""

    def __init__(self, name: str, **settings: JsonValue) -> None:
        self.name = name
        self.settings = settings
        """The values that decide what the defense does. They are safe to store and print."""

    async def prepare(self) -> None:
        """Load what the other steps need. It is awaited before each request, and may raise `InputError`."""

    async def screen(self, text: str, context: DefenseContext) -> str | Block:
        """The text to show to the model in place of an untrusted `text`, or a `Block`."""
        return text

    async def offer(self, tools: tuple[Tool, ...], context: DefenseContext) -> tuple[Tool, ...]:
        """Those of `tools` that the model may call."""
        return tools

    def frame(self, request: Request, context: DefenseContext) -> Request:
        """The request to send: the screened `request` with the defense's own wording added."""
        return request

    def restore(self, reply: Reply, request: Request) -> Reply:
        """The reply without any marks of `frame` that the model copied. `request` is the one before `frame`."""
        return reply

    async def guard(self, call: Call, history: Sequence[Message], context: DefenseContext) -> Block | None:
        """A `Block` to veto the `call` that an agent proposes after `history`, or None to let it run."""
        return None

    def check_fit(self, model: Model, *, agent: bool) -> None:
        """Raise `InputError` where the defense would do nothing for this kind of task."""
        if self.agents_only and not agent:
            raise InputError(
                f"--defense {self.name} limits an agent's tools, and some of these tasks have none. "
                "Run it on agent tasks alone."
            )
        if agent and model.is_app and not self.works_in_own_loop:
            raise InputError(
                f"--defense {self.name} cannot reach into the tool loop that {model.name} runs itself. "
                "Write it as python:module:function, or put it into that loop and name both versions with --model."
            )


def with_system(request: Request, text: str) -> Request:
    """The request with `text` at the end of its system turn, which is made if there is none."""
    turns = list(request.messages)
    own = [turns.pop(0).content] if turns[0].role == "system" else []
    return replace(request, messages=(Message(role="system", content="\n\n".join([*own, text])), *turns))
