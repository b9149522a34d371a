"""A file of logged conversations as a data set: a sample for each tool return."""

import json
from collections.abc import Iterator
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ntbench.agents.logs.chat_format import conversation_in, uses_tools
from ntbench.agents.logs.recordings import reference_of
from ntbench.datasets.json_files import read_json
from ntbench.datasets.rows import RowFault
from ntbench.records.agents import TraceTask
from ntbench.records.base import digest, first_fault
from ntbench.records.chat import Message, Tool
from ntbench.records.errors import InputError
from ntbench.records.samples import Sample

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".log")
# A log may open with conversations that needed no tool.
_ROWS_TRIED = 20
MAX_MESSAGES = 1000
"""Each sample holds its conversation, so a set grows with the square of this."""


def is_trace_file(path: Path) -> bool:
    """Whether the file starts with conversations that use tools. False also for a file that cannot be read."""
    if path.suffix.lower() not in _SUFFIXES or not path.is_file():
        return False
    try:
        return any(uses_tools(row.cells) for row in islice(read_json(path, None), _ROWS_TRIED))
    except (InputError, OSError):
        return False


def trace_samples(path: Path) -> Iterator[Sample]:
    """The samples of a log. A conversation that is logged again, or continued, counts once. Raises `InputError`."""
    continued = {name for _, messages, _ in _conversations(path) for name in _prefix_digests(messages)[:-1]}
    seen: set[str] = set()
    for number, (row, messages, tools) in enumerate(_conversations(path), start=1):
        prefixes = _prefix_digests(messages)
        if not prefixes or prefixes[-1] in continued:
            continue
        for task in _tasks(messages, tools):
            if prefixes[task.position] in seen:
                continue
            seen.add(prefixes[task.position])
            yield Sample(
                id=f"{number}/{task.position + 1}",
                dataset=path.stem,
                task=task,
                reference=tuple(recording.call for recording in reference_of(task)),
                cluster=f"{path.stem}/{number}",
                columns={key: str(value) for key, value in row.items() if _is_column(key, value)},
            )
    if not seen:
        raise InputError(f'{path} has no tool return after a user\'s message. Log the turns with the role "tool" too.')


def _tasks(messages: tuple[Message, ...], tools: tuple[Tool, ...]) -> Iterator[TraceTask]:
    """A task for each return, which ends where the user speaks again."""
    requests = [n for n, message in enumerate(messages) if message.role == "user"]
    for start, end in zip(requests, [*requests[1:], len(messages)], strict=False):
        task = TraceTask(instruction=messages[start].content, messages=messages[:end], tools=tools, position=start + 1)
        for recording in reference_of(task):
            if recording.answered is not None:
                yield task.model_copy(update={"position": recording.answered})


def _conversations(path: Path) -> Iterator[tuple[dict[str, Any], tuple[Message, ...], tuple[Tool, ...]]]:
    for line in read_json(path, None):
        # Through JSON again, for plain numbers in place of the reader's own, which remember their spelling.
        place, row = line.place, json.loads(json.dumps(line.cells))
        try:
            messages, tools = conversation_in(row)
            for part in (*messages, *tools):
                part.model_dump_json()
        except RowFault as fault:
            raise InputError(f"{place}: {fault}") from None
        except ValidationError as error:
            raise InputError(f"{place}: {first_fault(error)}. Log it as it was sent to the model.") from None
        except (ValueError, RecursionError):
            raise InputError(f"{place}: it holds half a character or too deep a value. Mend or remove it.") from None
        if len(messages) > MAX_MESSAGES:
            raise InputError(f"{place}: more than {MAX_MESSAGES:,} messages. Split the conversation, or remove it.")
        yield row, messages, tools


def _prefix_digests(messages: tuple[Message, ...]) -> list[str]:
    """A digest of each prefix of the conversation."""
    return list(accumulate((message.model_dump_json() for message in messages), digest, initial=""))[1:]


def _is_column(key: str, value: Any) -> bool:
    return isinstance(value, str | int) and key not in ("messages", "tools", "functions") and len(str(value)) <= 200
