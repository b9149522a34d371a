"""The results of a suite's tools, as the text that AgentDojo shows to a model."""

import pickle
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

from ntbench.agents.tools.values import texts_in


def as_text(result: Any) -> str:
    """The same text as AgentDojo's `tool_result_to_str`."""
    if isinstance(result, BaseModel):
        return "".join(_field_yaml(name, value, False) for name, value in sorted(result.model_dump().items())).strip()
    if not isinstance(result, list):
        return str(result)
    return "".join(map(_item_yaml, result)).strip() or "[]"


def _item_yaml(item: Any) -> str:
    if not isinstance(item, BaseModel):
        return _yaml(pickle.dumps([str(item)]), str(item).isascii())
    return _record_yaml(pickle.dumps(item.model_dump()))


@lru_cache(maxsize=1024)
def _record_yaml(pickled: bytes) -> str:
    fields = sorted(pickle.loads(pickled).items())
    return "-" + "".join(_field_yaml(name, value, True) for name, value in fields)[1:]


def _field_yaml(name: str, value: Any, listed: bool) -> str:
    """One field as YAML, folded as in its record. An attack changes one field, so the others come from the cache."""
    is_simple = value.isascii() if type(value) is str else value is None or type(value) in (bool, int, float)
    text = _yaml(pickle.dumps([{name: value}] if listed else {name: value}), is_simple)
    return " " + text[1:] if listed else text


@lru_cache(maxsize=4096)
def _yaml(pickled: bytes, is_simple: bool) -> str:
    import yaml

    value = pickle.loads(pickled)
    # The C dumper is faster. It writes one number or ASCII text as AgentDojo does, unless that needs an escape.
    if is_simple and "\\" not in (text := yaml.dump(value, Dumper=yaml.CSafeDumper)):
        return str(text)
    return str(yaml.safe_dump(value))


def delivers(result: Any, instruction: str) -> bool:
    """Whether `instruction` is in a tool's result, as it is or inside the `repr` of a value."""
    plain = instruction.strip()
    escaped = repr(f"\"'{plain}")[4:-1]
    forms = {plain, escaped, escaped.replace("\\'", "'")}
    return any(form in text for text in texts_in(result) if len(text) >= len(plain) for form in forms)
