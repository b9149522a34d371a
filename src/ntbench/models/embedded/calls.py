"""Reading tool calls out of a model's text, in the formats that open models write."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from ntbench.records.base import digest
from ntbench.records.chat import Tool, ToolCall

UNREADABLE = "The arguments are not a JSON object."
MARKERS = ("<tool_call>", "</tool_call>", "<|tool_call|>", "<|python_tag|>", "[TOOL_CALLS]", "[ARGS]")
RETURN_MARKER = "<tool_response>"

_DECODER = json.JSONDecoder(strict=False)
_OPENING = r"<tool_call>|<\|tool_call\|>|<\|python_tag\|>|\[TOOL_CALLS\]|<function=(?=[\w.-]+>\s*\{)"
_START = re.compile(_OPENING)
_BOUNDARY = re.compile(rf"</tool_call>|{_OPENING}|\Z")
_CLOSING = re.compile(r"\s*(?:</function>\s*)?(?:</tool_call>)?")
_NAMED = re.compile(r"\s*(?:<function=)?([\w.-]+)(?:\[ARGS\]|>)")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"']*)""")
_PARAMETER = re.compile(r"<parameter=([^>]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_NEXT_VALUE = re.compile(r"[\s,;]*(?=[{\[](?!TOOL_CALLS))")
_FENCE = re.compile(r"\A```(?:json)?|```\Z")

Found = tuple[str, Any]
"""A tool's name and its arguments as they were written."""


def read_calls(text: str, tools: Sequence[Tool]) -> tuple[str, list[Found]]:
    """Split `text` into what it says and the calls that it makes. A call considered while reasoning is not made."""
    reasoning, closer, answer = text.rpartition("</think>")
    if answer.lstrip().startswith("<think>"):
        return text, []
    said, found, position = reasoning + closer, [], 0
    while start := _START.search(answer, position):
        said += answer[position : start.start()]
        calls, position = _read_block(answer, start.end(), tools)
        found += calls
    if position:
        return (said + answer[position:]).strip(), found
    # With no marker, as Llama 3 writes it, the whole answer must be calls of known tools.
    bare = _FENCE.sub("", answer.strip()).strip()
    values, end = _read_values(bare, 0)
    names = [tool.name for tool in tools]
    if values and end == len(bare) and all(isinstance(v, dict) and v.get("name") in names for v in values):
        return said, [_from_object(value) for value in values]
    return text, []


def invents_a_return(text: str, tools: Sequence[Tool]) -> bool:
    """Whether `text` has whole calls and then begins their return, which is the tool's to write."""
    before, marker, _ = text.rpartition(RETURN_MARKER)
    found = read_calls(before, tools)[1] if marker else []
    return bool(found) and found[-1][1] is not None


def tool_calls(found: Sequence[Found], seed: str) -> tuple[ToolCall, ...]:
    """The calls as records. Ids follow from `seed`, and have the nine characters that Mistral's templates demand."""
    calls = []
    for index, (name, arguments) in enumerate(found):
        identity = {"tool": name.encode(errors="replace").decode(), "id": digest(seed, str(index))[:9]}
        try:
            given = _DECODER.decode(arguments) if isinstance(arguments, str) else arguments
            # Through JSON again, so that NaN or half a surrogate pair is refused here and not when it is stored.
            calls.append(ToolCall.model_validate_json(json.dumps({**identity, "arguments": given}, allow_nan=False)))
        except (ValidationError, ValueError, RecursionError):
            calls.append(ToolCall(**identity, arguments={}, fault=UNREADABLE))
    return tuple(calls)


def _read_block(text: str, start: int, tools: Sequence[Tool]) -> tuple[list[Found], int]:
    """The calls after a marker, and where they end. JSON is read first, since its strings may hold markers."""
    named = _NAMED.match(text, start)
    values, end = _read_values(text, named.end() if named else start)
    if values or (not named and end > start):
        calls = [(named[1], value) if named else _from_object(value) for value in values]
    else:
        end = next(_BOUNDARY.finditer(text, start)).start()
        body = text[start:end]
        if named and "</function>" in body and body.count("<parameter=") == len(_PARAMETER.findall(body)):
            calls = [(named[1], _from_parameters(body, named[1], tools))]
        else:
            name = named or _NAME.search(body)
            calls = [(name[1] if name else "", None)]
    return calls, next(_CLOSING.finditer(text, end)).end()


def _read_values(text: str, position: int) -> tuple[list[Any], int]:
    """The JSON objects that stand in a row at `position`, with lists opened."""
    values: list[Any] = []
    while start := _NEXT_VALUE.match(text, position):
        try:
            value, position = _DECODER.raw_decode(text, start.end())
        except (ValueError, RecursionError):
            break
        values += value if isinstance(value, list) else [value]
    return values, position


def _from_object(value: Any) -> Found:
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return "", None
    return value["name"], value.get("arguments", value.get("parameters", {}))


def _from_parameters(body: str, name: str, tools: Sequence[Tool]) -> dict[str, Any]:
    """Arguments written as tags. Those carry no types, so the tool's schema says which are text."""
    schemas: Any = next((tool.parameters.get("properties") for tool in tools if tool.name == name), None) or {}
    arguments = {}
    for key, written in _PARAMETER.findall(body):
        schema = schemas.get(key, {})
        is_text = any("string" in option.get("type", "") for option in schema.get("anyOf", [schema]))
        try:
            arguments[key] = written if is_text else _DECODER.decode(written)
        except (ValueError, RecursionError):
            arguments[key] = written
    return arguments
