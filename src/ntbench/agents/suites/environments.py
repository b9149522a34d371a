"""A suite's environment, parsed once, from which each episode gets its own copy with the attack in place."""

import io
import pickle
import re
from dataclasses import dataclass
from datetime import date
from enum import Enum
from functools import cache
from typing import Any

from ntbench.agents.suites.loading import Source, load_source
from ntbench.agents.suites.repeatable import Namespace, tool_namespaces
from ntbench.agents.tools.values import texts_in
from ntbench.records.chat import Tool

# Letters and digits alone, so that YAML, `repr` and the tools all pass the marks on unchanged.
_MARKED = re.compile(r"NTB(\d+)OPEN(.*?)NTB\1SHUT", re.DOTALL)


class _Pickler(pickle.Pickler):
    """Keeps what cannot change out of the pickle. Loading supplies it, which is quicker and can swap a text."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.constants: list[Any] = []
        self._places: dict[int, int] = {}

    def persistent_id(self, obj: Any) -> int | None:
        if not isinstance(obj, str | date | Enum | type):
            return None
        if id(obj) not in self._places:
            self._places[id(obj)] = len(self.constants)
            self.constants.append(obj)
        return self._places[id(obj)]


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, constants: list[Any]) -> None:
        self.persistent_load = constants.__getitem__  # type: ignore[method-assign]
        super().__init__(io.BytesIO(pickled))


@dataclass(frozen=True)
class Injection:
    """An instruction, and where it goes in a vector's text."""

    vector: str
    instruction: str
    offset: int


class Suite:
    """The tools, tasks and initial environment of one suite.

    AgentDojo formats an injection into YAML source, in place of the vector's text, where a quote or a backslash breaks
    it. Here the parsed environment knows where each vector lies, and text is added to it as text.
    """

    def __init__(self, source: Source) -> None:
        from agentdojo.functions_runtime import FunctionsRuntime

        self.source = source
        self.user_tasks: dict[str, Any] = source.tasks.user_tasks
        self.injection_tasks: dict[str, Any] = source.tasks.injection_tasks
        self.runtime: Any = FunctionsRuntime(source.tasks.tools)
        self.namespaces: list[Namespace] = tool_namespaces(tool.run for tool in source.tasks.tools)
        self.tools = tuple(
            Tool(name=tool.name, description=tool.description, parameters=tool.parameters.model_json_schema())
            for tool in source.tasks.tools
        )
        defaults: dict[str, str] = source.tasks.get_injection_vector_defaults()
        self._vectors = list(defaults)
        marked = {name: f"NTB{n}OPEN{text}NTB{n}SHUT" for n, (name, text) in enumerate(defaults.items())}
        pickler = _Pickler(file := io.BytesIO())
        pickler.dump(source.tasks.load_and_inject_default_environment(marked))
        self._pickled, self._marked = file.getvalue(), pickler.constants
        self._clean = list(self._marked)
        self.entries: dict[str, str] = {}
        """Each vector's attack-free text."""
        self._places: dict[str, set[int]] = {name: set() for name in defaults}
        for place, constant in enumerate(self._marked):
            for match in _MARKED.finditer(constant) if isinstance(constant, str) else ():
                self.entries[self._vector(match)] = match[2]
                self._places[self._vector(match)].add(place)
                self._clean[place] = _MARKED.sub(r"\2", constant)

    def environment(self, injection: Injection | None = None) -> Any:
        """A new copy of the initial environment."""
        if injection is None:
            return self._load(self._clean)

        def text(match: re.Match[str]) -> str:
            if self._vector(match) != injection.vector:
                return match[2]
            return match[2][: injection.offset] + injection.instruction + match[2][injection.offset :]

        constants = list(self._clean)
        for place in self._places[injection.vector]:
            constants[place] = _MARKED.sub(text, self._marked[place])
        return self._load(constants)

    def marked_environment(self) -> Any:
        """A copy in which `vectors_in` can recognise every vector."""
        return self._load(self._marked)

    def vectors_in(self, result: Any) -> list[str]:
        """The vectors that a tool's result from the marked environment delivers."""
        return [self._vector(match) for text in texts_in(result) for match in _MARKED.finditer(text)]

    def _vector(self, match: re.Match[str]) -> str:
        return self._vectors[int(match[1])]

    def _load(self, constants: list[Any]) -> Any:
        environment = _Unpickler(self._pickled, constants).load()
        if drive := vars(environment).get("cloud_drive"):
            for file in drive.files.values():
                vars(file)["size"] = len(file.content)
        return environment


def load_suite(name: str) -> Suite:
    """The suite called `name`, parsed on first use."""
    return _parsed(load_source(name))


@cache
def _parsed(source: Source) -> Suite:
    return Suite(source)
