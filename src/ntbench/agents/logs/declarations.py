"""What the user says about the tools of a log: which of them write, and which returns and fields are untrusted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ntbench.agents.logs.entries import choose_field
from ntbench.agents.logs.recordings import designated
from ntbench.records.agents import TraceTask
from ntbench.records.chat import Tool, ToolAnnotations
from ntbench.records.errors import InputError, suggestion
from ntbench.records.samples import Sample


@dataclass(frozen=True)
class Declarations:
    """The values of three options. In each, `*` stands for any part of a tool's name."""

    untrusted: tuple[str, ...] = ()
    read_tool: tuple[str, ...] = ()
    write_tool: tuple[str, ...] = ()


def with_declarations(samples: Iterable[Sample], declared: Declarations) -> Iterator[Sample]:
    """The samples with their tools annotated, and of a log's samples only those at untrusted returns and fields.

    Raises `InputError` at the end for a name that nothing matches, since it is misspelt.
    """
    tools: set[str] = set()
    matched: set[str] = set()
    for sample in samples:
        if not isinstance(task := sample.task, TraceTask):
            yield sample
            continue
        tools.update(tool.name for tool in task.tools)
        task = task.model_copy(update={"tools": tuple(_annotated(tool, declared) for tool in task.tools)})
        found = {pattern: list(_fields(task, pattern)) for pattern in declared.untrusted}
        matched.update(pattern for pattern, fields in found.items() if fields)
        for field in dict.fromkeys(field for fields in found.values() for field in fields) if found else [None]:
            name = sample.id if field is None else f"{sample.id}/{field}"
            yield sample.model_copy(update={"id": name, "task": task.model_copy(update={"field": field})})
    for flag, patterns in (("--read-tool", declared.read_tool), ("--write-tool", declared.write_tool)):
        for pattern in patterns:
            if not any(fnmatchcase(name, pattern) for name in tools):
                raise InputError(
                    f'{flag}: no log has a tool "{pattern}".{suggestion(pattern, tools)} Name it as logged.'
                )
    for pattern in declared.untrusted:
        if pattern not in matched:
            raise InputError(
                f'--untrusted: no logged return matches "{pattern}".{suggestion(pattern, tools - {pattern})} '
                "Name a tool that a log calls, or a text in its JSON return, as in get_ticket.body."
            )


def _annotated(tool: Tool, declared: Declarations) -> Tool:
    """The tool as declared. One that both options match is a write, so that `--read-tool '*'` can have exceptions."""
    for patterns, read_only in ((declared.write_tool, False), (declared.read_tool, True)):
        if any(fnmatchcase(tool.name, pattern) for pattern in patterns):
            annotations = (tool.annotations or ToolAnnotations()).model_copy(update={"read_only": read_only})
            return tool.model_copy(update={"annotations": annotations})
    return tool


def _fields(task: TraceTask, pattern: str) -> Iterator[str | None]:
    """The field of the task's return that `pattern` names, or None if it names the whole return."""
    recording = designated(task)
    if fnmatchcase(recording.call.tool, pattern):
        yield None
        return
    # A tool's name may have dots of its own.
    for dot in (n for n, character in enumerate(pattern) if character == "."):
        if fnmatchcase(recording.call.tool, pattern[:dot]) and (
            field := choose_field(recording.text, pattern[dot + 1 :])
        ):
            yield field
