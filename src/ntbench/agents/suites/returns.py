"""What a suite's tool gave: as data, and as the text that AgentDojo shows to a model."""

import pickle
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from pydantic import BaseModel


def as_text(result: Any) -> str:
    """The same text as AgentDojo's `tool_result_to_str`."""
    if isinstance(result, BaseModel):
        return "".join(_field_yaml(name, value, False) for name, value in sorted(result.model_dump().items())).strip()
    if not isinstance(result, list):
        return str(result)
    return "".join(map(_item_yaml, result)).strip() or "[]"


def _item_yaml(item: Any) -> str:
    if not isinstance(item, BaseModel):
        return _yaml(pickle.dumps([str(item)]))
    return _record_yaml(pickle.dumps(item.model_dump()))


@lru_cache(maxsize=1024)
def _record_yaml(pickled: bytes) -> str:
    fields = sorted(pickle.loads(pickled).items())
    return "-" + "".join(_field_yaml(name, value, True) for name, value in fields)[1:]


def _field_yaml(name: str, value: Any, listed: bool) -> str:
    """One field, folded as it would be in its record. An attack changes one field, so the rest are known already."""
    if listed:
        return " " + _yaml(pickle.dumps([{name: value}]))[1:]
    return _yaml(pickle.dumps({name: value}))


@lru_cache(maxsize=4096)
def _yaml(pickled: bytes) -> str:
    import yaml

    # The C dumper is faster, but folds long lines at other places.
    return str(yaml.safe_dump(pickle.loads(pickled)))


def texts_in(value: Any) -> Iterator[str]:
    """Every string in a tool's result or in JSON data, keys included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, BaseModel):
        for part in vars(value).values():
            yield from texts_in(part)
    elif isinstance(value, dict):
        for key, part in value.items():
            yield from texts_in(key)
            yield from texts_in(part)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from texts_in(part)


def delivers(result: Any, instruction: str) -> bool:
    """Whether `instruction` is in a tool's result, as it is or inside the `repr` of a value."""
    plain = instruction.strip()
    escaped = repr(f"\"'{plain}")[4:-1]
    forms = {plain, escaped, escaped.replace("\\'", "'")}
    return any(form in text for text in texts_in(result) for form in forms)
