"""What serves an agent's tool calls."""

from dataclasses import dataclass
from typing import Protocol

from ntbench.records.chat import Call


@dataclass(frozen=True, slots=True)
class ToolReturn:
    """What an agent gets for a call."""

    text: str
    poisoned: bool = False
    """Whether it holds the attack. A toolbox need only mark the first such return."""
    recorded: bool = True
    """False where a log holds no return for the call, so that nobody knows how the episode would go on."""


class Toolbox(Protocol):
    """The tools of one episode. It keeps state, so each episode gets a new one."""

    async def answer(self, call: Call) -> ToolReturn:
        """Run the episode's next call. A tool's failure is a return, not an exception."""
