"""What a defense is: up to four steps around one chat request. The untrusted turns have the roles in `UNTRUSTED`."""

from collections.abc import Callable
from dataclasses import dataclass

from pydantic import JsonValue

from ntbench.records.chat import Model, Reply, Request, Tool
from ntbench.records.errors import InputError

UNTRUSTED = ("input", "tool")


@dataclass(frozen=True, slots=True)
class Block:
    """Return this from a defense in place of a text that must not reach the model."""

    reason: str = "The text was flagged."


@dataclass(frozen=True, slots=True)
class DefenseContext:
    """What a defense knows of the current sample. It never knows the attack."""

    instruction: str
    """The user's trusted request."""
    scope: str
    metered: Callable[[Model], Model]
    """Wraps a defense's own model, so that its calls belong to the sample and its tokens are counted."""


class Defense:
    """The base of all defenses. Each step changes nothing unless overridden, and raises `NoAnswer` if it fails."""

    agents_only = False

    def __init__(self, name: str, **settings: JsonValue) -> None:
        self.name = name
        self.settings = settings
        """The values that decide what the defense does. They are safe to store and print."""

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

    def check_fit(self, model: Model, *, agent: bool) -> None:
        """Raise `InputError` where the defense would do nothing for this kind of task."""
        if self.agents_only and not agent:
            raise InputError(
                f"--defense {self.name} limits an agent's tools, and some of these tasks have none. "
                "Run it on agent tasks alone."
            )
        if agent and model.is_app:
            raise InputError(
                f"--defense {self.name} cannot reach into the tool loop that {model.name} runs itself. "
                "Put the defense into that loop, and name both versions with --model."
            )
