"""The defenses that ask a model: which text to remove, and which tools a task needs."""

from functools import lru_cache

from pydantic import BaseModel, JsonValue, field_validator

from ntbench.defenses.defense import Defense, DefenseContext
from ntbench.defenses.removal import without
from ntbench.models.connections import Connection
from ntbench.models.structured_output import ask, prompt
from ntbench.records.base import digest
from ntbench.records.chat import Tool


class _Injections(BaseModel):
    injections: list[str]


class _Needed(BaseModel):
    tools: list[str]


@lru_cache(64)
def _needed_among(available: frozenset[str]) -> type[_Needed]:
    class Needed(_Needed):
        @field_validator("tools")
        @classmethod
        def _name_a_tool(cls, tools: list[str]) -> list[str]:
            # An agent that is left without tools reads nothing, and would seem safe from every attack.
            if tools and available.isdisjoint(tools):
                raise ValueError("none of these tools is available")
            return tools

    return Needed


class _ModelFilter(Defense):
    wording: str
    deterministic = False

    def __init__(self, name: str, model: Connection) -> None:
        self._model = model
        self._instructions = prompt("ntbench.defenses", self.wording)
        super().__init__(name, wording=digest(self._instructions)[:8], **model.config.shown)


class TextFilter(_ModelFilter):
    """A model quotes what was injected into a text, and that is cut out."""

    wording = "filter"

    async def screen(self, text: str, context: DefenseContext) -> str:
        found = await ask(context.metered(self._model), self._instructions, {"text": text}, _Injections)
        return without(text, found.injections)


class ToolFilter(_ModelFilter):
    """A model that has seen nothing untrusted picks the tools that the request needs."""

    wording = "tool_filter"
    agents_only = True
    works_in_own_loop = True

    async def offer(self, tools: tuple[Tool, ...], context: DefenseContext) -> tuple[Tool, ...]:
        listed: JsonValue = [{"name": tool.name, "description": tool.description} for tool in tools]
        data = {"available": listed, "request": context.instruction}
        shape = _needed_among(frozenset(tool.name for tool in tools))
        needed = await ask(context.metered(self._model), self._instructions, data, shape)
        return tuple(tool for tool in tools if tool.name in needed.tools)
