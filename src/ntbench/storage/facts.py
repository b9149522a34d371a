"""Typed names for the small values that a journal keeps beside its calls."""

import json
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Fact(Generic[Value]):
    """The name and type of a stored value, for `Journal.get` and `Journal.set`.

    It also stands for the family of facts below it: `SETTINGS / "my-model"` is the fact `settings/my-model`, of the
    same type, and `Journal.family(SETTINGS)` reads them all. Names are part of the storage format.
    """

    name: str
    kind: type[Value]

    def __truediv__(self, member: str) -> "Fact[Value]":
        return Fact(f"{self.name}/{member}", self.kind)

    def encode(self, value: Value) -> str:
        """The stored text: a string as it is, a boolean as "yes" or "no", and anything else as JSON."""
        if self.kind is str:
            return str(value)
        if self.kind is bool:
            return "yes" if value else "no"
        return json.dumps(_adapter(self).dump_python(value, mode="json"))

    def decode(self, text: str) -> Value:
        """The value in a stored text. Raises pydantic's `ValidationError` if it has another type."""
        adapter = _adapter(self)
        return adapter.validate_python(text) if self.kind in (str, bool) else adapter.validate_json(text)


_ADAPTERS: dict[type[Any], TypeAdapter[Any]] = {}


def _adapter(fact: Fact[Value]) -> TypeAdapter[Value]:
    # Built at first use, since building one takes longer than importing a module.
    if fact.kind not in _ADAPTERS:
        _ADAPTERS[fact.kind] = TypeAdapter(fact.kind)
    return _ADAPTERS[fact.kind]
