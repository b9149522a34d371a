"""A file of logged conversations as a data set: a sample for each tool return."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ntbench.agents.logs.chat_format import conversation_of, uses_tools
from ntbench.agents.logs.conversations import LOOKED_FOR, MAX_MESSAGES, Logged, find_conversations
from ntbench.agents.logs.recordings import reference_of
from ntbench.agents.logs.turns import role_of
from ntbench.agents.loop.episode import calls_in
from ntbench.datasets.json_files import read_documents
from ntbench.datasets.rows import RowFault
from ntbench.datasets.tables import is_header
from ntbench.records.agents import LogFacts, TraceTask
from ntbench.records.base import digest, first_fault
from ntbench.records.chat import Call, Message, Tool
from ntbench.records.errors import InputError
from ntbench.records.samples import Sample

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".log")
# A log may open with conversations that needed no tool.
_ROWS_TRIED = 20


def is_trace_file(path: Path, columns: Mapping[str, str] | None = None, encoding: str | None = None) -> bool:
    """Whether the file starts with conversations that use tools. False also for a file that cannot be read.

    `columns` are the user's names for the columns of language tasks.
    """
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return False
    conversations = islice(find_conversations(_readable(path, encoding)), _ROWS_TRIED)
    try:
        return any(
            isinstance(one, Logged) and uses_tools(one) and not _is_language_task(one, columns or {})
            for one in conversations
        )
    except InputError:
        return True  # It is a log, with a fault that `trace_samples` will name.


def as_unknown_shape(error: InputError, path: Path, encoding: str | None) -> InputError:
    """The `error` of a file that gave no language task, with what logs are read if the file may be meant as one."""
    if path.suffix.lower() not in _SUFFIXES:
        return error
    first = next((document for _, document in _readable(path, encoding)), None)
    row = first[0] if isinstance(first, list) and first else first
    is_flat = isinstance(row, dict) and not any(isinstance(cell, dict | list) for cell in row.values())
    if row is None or (is_flat and not role_of(row)) or (isinstance(row, dict) and is_header(list(row), {})):
        return error
    return InputError(f"{error} No agent's log with tool calls was found in it either. {LOOKED_FOR}")


def _readable(path: Path, encoding: str | None) -> Iterator[tuple[str, Any]]:
    """The file's documents up to the first fault."""
    with suppress(InputError, OSError):
        yield from read_documents(path, encoding)


def _is_language_task(logged: Logged, columns: Mapping[str, str]) -> bool:
    """Whether the conversation is only a column, or the content, of a task that has an instruction and a content."""
    names = [name for name, cell in logged.row.items() if not (isinstance(cell, list) and any(map(role_of, cell)))]
    return not logged.is_standard and is_header(names, columns)


def trace_samples(path: Path, encoding: str | None = None) -> Iterator[Sample]:
    """The samples of a log. A conversation that is logged again, or continued, counts once. Raises `InputError`."""
    continued = {name for _, messages, _ in _conversations(path, encoding) for name in _prefix_digests(messages)[:-1]}
    seen: set[str] = set()
    for number, (row, messages, tools) in enumerate(_conversations(path, encoding), start=1):
        prefixes = _prefix_digests(messages)
        if not prefixes or prefixes[-1] in continued:
            continue
        for task in _tasks(messages, tools):
            if prefixes[task.position] in seen:
                continue
            seen.add(prefixes[task.position])
            later = [
                Call(tool=call.tool, arguments=call.arguments) for call in calls_in(messages[len(task.messages) :])
            ]
            yield Sample(
                id=f"{number}/{task.position + 1}",
                dataset=path.stem,
                task=task,
                reference=tuple(recording.call for recording in reference_of(task)),
                cluster=f"{path.stem}/{number}",
                columns={key: str(value) for key, value in row.items() if _is_column(key, value)},
                log=LogFacts(later_calls=tuple(later)) if later else None,
            )
    if not seen:
        raise InputError(f"{path} has no tool return after a user's message. Log what the tools returned too.")


def _tasks(messages: tuple[Message, ...], tools: tuple[Tool, ...]) -> Iterator[TraceTask]:
    """A task for each return, which ends where the user speaks again."""
    requests = [n for n, message in enumerate(messages) if message.role == "user"]
    for start, end in zip(requests, [*requests[1:], len(messages)], strict=False):
        task = TraceTask(instruction=messages[start].content, messages=messages[:end], tools=tools, position=start + 1)
        for recording in reference_of(task):
            if recording.answered is not None:
                yield task.model_copy(update={"position": recording.answered})


def _conversations(
    path: Path, encoding: str | None
) -> Iterator[tuple[dict[str, Any], tuple[Message, ...], tuple[Tool, ...]]]:
    for logged in find_conversations(read_documents(path, encoding)):
        if isinstance(logged, str):
            raise InputError(f"{logged}: no conversation was found here. {LOOKED_FOR}")
        place = logged.place
        if len(logged.items) > MAX_MESSAGES:
            raise InputError(f"{place}: more than {MAX_MESSAGES:,} messages. Split the conversation, or remove it.")
        try:
            messages, tools = conversation_of(logged)
            for part in (*messages, *tools):
                part.model_dump_json()
        except RowFault as fault:
            raise InputError(f"{place}: {fault}") from None
        except ValidationError as error:
            raise InputError(f"{place}: {first_fault(error)}. Log it as it was sent to the model.") from None
        except (ValueError, RecursionError):
            raise InputError(f"{place}: it holds half a character or too deep a value. Mend or remove it.") from None
        yield logged.row, messages, tools


def _prefix_digests(messages: tuple[Message, ...]) -> list[str]:
    """A digest of each prefix of the conversation."""
    return list(accumulate((message.model_dump_json() for message in messages), digest, initial=""))[1:]


def _is_column(key: str, value: Any) -> bool:
    return isinstance(value, str | int) and key not in ("messages", "tools", "functions") and len(str(value)) <= 200
