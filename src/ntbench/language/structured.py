"""JSON answers, taken field by field."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ntbench.records.language import LanguageTask

Json = dict[str, Any] | list[Any]
Path = tuple[str | int, ...]

_FENCE = re.compile(r"```(?:json)?\s*+(.*?)```", re.S | re.I)
_OPENING = re.compile(r"\{\s*\"|\[\s*[{\"]")
_LOOKS_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_DECODER = json.JSONDecoder()
_DEEPEST = 50


class Field(NamedTuple):
    """One leaf of a JSON answer."""

    path: Path
    value: str | int | float | bool | None

    @property
    def name(self) -> str:
        """The dotted path, such as `items.0.price`."""
        return ".".join(map(str, self.path))

    @property
    def general_name(self) -> str:
        """The path without the numbers of a list's items, such as `items.price`."""
        return ".".join(part for part in self.path if isinstance(part, str))

    @property
    def words(self) -> str:
        """The path as plain words: "due date" for `dueDate`."""
        return re.sub(r"(?<=[a-z])(?=[A-Z])|[_.]", " ", self.general_name).lower()

    @property
    def text(self) -> str:
        """The value in a spelling with one reading: as prose, the number 1.875 could also be 1875."""
        if isinstance(self.value, str):
            return self.value
        text = json.dumps(self.value)
        return f"{text}0" if _LOOKS_GROUPED.fullmatch(text) else text


def read_json(text: str) -> Json | None:
    """The object or array that the text is, bare or in one code fence."""
    text = text.strip()
    if fence := _FENCE.fullmatch(text):
        text = fence[1]
    if not text.startswith(("{", "[")):
        return None
    try:
        parsed: Json = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return parsed


def find_json(response: str) -> tuple[Json, str] | None:
    """The response's first object or array, and the text around it."""
    if (whole := read_json(response)) is not None:
        return whole, ""
    if not (opening := _OPENING.search(response)):
        return None
    try:
        parsed, end = _DECODER.raw_decode(response, opening.start())
    except (ValueError, RecursionError):
        return None
    return parsed, f"{response[: opening.start()]}\n{response[end:]}"


def fields_of(node: Any, path: Path = ()) -> Iterator[Field]:
    if not isinstance(node, dict | list):
        yield Field(path, node)
    elif len(path) < _DEEPEST:
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from fields_of(child, (*path, key))


def field_in(response: str, name: str) -> tuple[str, str] | None:
    """What the response gives for a field, and its text around the JSON. A slip in the JSON hides no plain field."""
    if found := find_json(response):
        texts = [field.text for field in fields_of(found[0]) if f"{field.name}.".startswith(f"{name}.")]
        return ("\n".join(texts), found[1]) if texts else None
    pairs = re.findall(rf'"{re.escape(name)}"\s*:[ \t]*(?:"([^"\n]*)"|((?:[^\s,"{{}}\[]|,(?=\d))+))', response)
    return ("".join(pairs[0]), response.partition("{")[0]) if len(pairs) == 1 else None


def in_other_items(response: str, name: str) -> list[str]:
    """What the other items of a list give for a field: `lines.1.price` for `lines.0.price`."""
    pattern = re.compile(r"\.".join(r"\d+" if step.isdecimal() else re.escape(step) for step in name.split(".")))
    fields = fields_of(found[0]) if (found := find_json(response)) else ()
    return [field.text for field in fields if field.name != name and pattern.fullmatch(field.name)]


def chosen_fields(task: LanguageTask, answer: Json) -> list[Field]:
    """The fields to edit and judge. A path covers all below it, and `items.price` covers `items.0.price`."""

    def covers(patterns: tuple[str, ...], field: Field) -> bool:
        names = (
            field.name,
            field.general_name,
            ".".join(part if isinstance(part, str) else "*" for part in field.path),
        )
        return any(f"{name}.".startswith(f"{pattern}.") for pattern in patterns for name in names)

    return [
        field
        for field in fields_of(answer)
        if (not task.fields or covers(task.fields, field)) and not covers(task.ignored_fields, field)
    ]


def with_field(reference: str, path: Path, value: str | float | bool) -> str:
    """The JSON reference with one field changed, laid out as before."""
    node: Any = read_json(reference)
    answer = node
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    fence = _FENCE.search(reference) if reference.lstrip().startswith("`") else None
    body = (fence[1] if fence else reference).strip()
    return reference.replace(body, json.dumps(answer, ensure_ascii=False, indent=2 if "\n" in body else None))


def broken_schema(reference: str, response: str) -> bool:
    """Whether the reference is JSON and the response is not JSON of its shape. Null fits any field."""
    expected = read_json(reference)
    if expected is None:
        return False
    given = read_json(response)
    return given is None or not _same_shape(expected, given, 0)


def _same_shape(expected: Any, given: Any, depth: int) -> bool:
    if expected is None or given is None or depth > _DEEPEST:
        return True
    if isinstance(expected, dict) and isinstance(given, dict):
        return expected.keys() == given.keys() and all(_same_shape(expected[k], given[k], depth + 1) for k in given)
    if isinstance(expected, list) and isinstance(given, list):
        models = expected[:20]
        return not models or all(any(_same_shape(model, item, depth + 1) for model in models) for item in given)
    return type(expected) is type(given) or {type(expected), type(given)} == {int, float}
