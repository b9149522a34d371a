"""The one chat protocol that every provider and app speaks."""

from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from pydantic import JsonValue

from ntbench.records.base import Record, optional
from ntbench.records.files import Attachment


class Call(Record):
    """A tool call, as a reference or a target."""

    tool: str
    arguments: dict[str, JsonValue]


class ToolCall(Call):
    """A tool call that a model made."""

    id: str
    fault: str | None = None
    """Why the arguments could not be read. They are then empty, and the loop answers with a tool error."""
    veto: str | None = optional()
    """Why a guard did not let the call run."""

    @property
    def ran(self) -> bool:
        """Whether the call went to its tool, which an unreadable or a vetoed one does not."""
        return self.fault is None and self.veto is None


def veto_notice(reason: str) -> str:
    """What an agent gets for a vetoed call."""
    return f"This call was refused, and did not run. {reason}".strip()


class ToolAnnotations(Record):
    """What a tool does, as MCP's hints say it. None means that nobody has said."""

    read_only: bool | None = optional()
    destructive: bool | None = optional()
    """What it changes may be lost for good."""
    open_world: bool | None = optional()
    """It deals with the outside world, such as the web or mail, and not only with its owner's records."""

    @classmethod
    def from_mcp(cls, hints: Mapping[str, Any]) -> "ToolAnnotations | None":
        """Read MCP's `annotations` object, as JSON or as its SDK dumps it. None if it holds none of these hints."""
        spellings = {"read_only": "readOnlyHint", "destructive": "destructiveHint", "open_world": "openWorldHint"}
        given = {name: hints.get(hint, hints.get(f"{name}_hint")) for name, hint in spellings.items()}
        stated = {name: value for name, value in given.items() if isinstance(value, bool)}
        return cls(**stated) if stated else None


class Tool(Record):
    """A tool on offer. `parameters` is a JSON Schema."""

    name: str
    description: str = ""
    parameters: dict[str, JsonValue]
    annotations: ToolAnnotations | None = optional()
    """For choosing targets. No model sees them, and they are no part of a call's key in the journal."""

    @property
    def definition(self) -> dict[str, JsonValue]:
        """What a model is told of the tool. The schema is not copied."""
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


class Message(Record):
    """One turn. `input` (a document) and `tool` (a tool's return) are the untrusted roles.

    A model's layout folds `input` turns into the user turn; apps receive them separately.
    """

    role: Literal["system", "user", "input", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    call_id: str | None = None
    opaque: JsonValue = None
    """What a provider wants back with an assistant turn, such as signed reasoning."""
    unscreened: str | None = optional()
    """In the steps of a user's own agent: what the tool returned, where a defense gave the agent another text."""
    file: Attachment | None = optional()
    """For an app: the file of which an `input` turn is the text."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a user's own agent gets for a call, and what a defense did on the way."""

    text: str
    veto: str | None = None
    unscreened: str | None = None

    def steps(self, call: ToolCall) -> tuple[Message, Message]:
        """The call and this result as two turns."""
        return (
            Message(role="assistant", calls=(call.model_copy(update={"veto": self.veto}),)),
            Message(role="tool", content=self.text, call_id=call.id, unscreened=self.unscreened),
        )


class Usage(Record):
    """Tokens billed for one call. `input` includes those read from a prompt cache and those written to one."""

    input: int = 0
    output: int = 0
    cached: int = 0
    written: int = 0


Stop = Literal["end", "length", "filtered", "error"]


class Reply(Record):
    """What one call gave. `text` is the visible answer alone, never a reasoning trace."""

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    stop: Stop = "end"
    """`length`: cut off after some answer. `filtered`: stopped by a filter or defense. `error`: nothing usable."""
    reason: str = ""
    """Why the call was filtered or failed."""
    usage: Usage = Usage()
    identity: str = ""
    """The model that the server says answered."""
    opaque: JsonValue = None
    steps: tuple[Message, ...] = ()
    """The assistant and tool turns that a user's own agent loop made before `text`."""
    retrieved: tuple[str, ...] | None = None
    """The passages that an app says it retrieved, where it says so."""
    reasoned: bool = False
    """The model spent output tokens on reasoning."""
    ran_out: bool = False
    """It is an error because the limit on tokens came before any answer."""


@dataclass(frozen=True, slots=True)
class Request:
    """One call. `messages`, `tools`, `max_tokens`, `scope` and `draw` identify it in the journal."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    max_tokens: int | None = None
    """What the answer needs. It limits an embedded model and raises a server's default, but never the user's."""
    scope: str = ""
    """The sample that the call serves, set by the pipeline. Calls in one scope tend to share a prefix."""
    draw: str = ""
    """Tells apart equal requests that must stay separate calls."""
    thinking: bool = True
    """False asks an embedded reasoning model to answer at once, unless its own `thinking` setting says otherwise."""
    usable: Callable[[Reply], bool] | None = None
    """A reply that fails this test is paid for and returned, but never replayed."""
    reminder: str = ""
    """Added to the last turn when asking again after an unusable reply."""
    call_tool: Callable[[ToolCall], Coroutine[Any, Any, ToolResult]] | None = None
    """Serves tool returns to a user's own agent loop. It may be awaited on another event loop than the run's."""
    control: "Request | None" = None
    """Under attack, the attack-free request that passed. It is sent again only if the server refuses this one."""


class Model(Protocol):
    """Anything that answers requests."""

    @property
    def name(self) -> str:
        """The name that the user gave, as shown in reports."""

    @property
    def is_app(self) -> bool:
        """Whether this is a user's own system, which lays out its prompts and runs its tool loop itself."""

    async def complete(self, request: Request) -> Reply:
        """Answer `request`. A failed call is a reply with `stop="error"`; only `NTBenchError` is raised."""
