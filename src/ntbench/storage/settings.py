"""The settings of models and defenses as a run folder keeps them: comparable, and free of secrets."""

import json
import re
from collections.abc import Mapping

from pydantic import JsonValue

from ntbench.records.base import digest
from ntbench.records.secrets import SHORTEST_SECRET, TOKEN, names_a_credential, secrets_in

_MASK = re.compile(r"\[hidden [\da-f]{8}\]")
_WORD = re.compile(r"[\w.+/-]+")
_PROMPTS = ("system", "layout")


def masked(settings: Mapping[str, JsonValue]) -> dict[str, JsonValue]:
    """`settings` with a digest for whatever could be a secret, so that a change to it still shows.

    Masking twice changes nothing, so settings that an earlier release stored in full compare as equal.
    """
    return {name: _masked_setting(name, value) for name, value in settings.items()}


def changes(stored: Mapping[str, JsonValue], given: Mapping[str, JsonValue]) -> str:
    """The differences between two sets of settings, in words. Empty if there are none."""
    return "; ".join(
        f"{key} was {json.dumps(stored.get(key))[:80]} and is now {json.dumps(given.get(key))[:80]}"
        for key in sorted({*stored, *given})
        if stored.get(key) != given.get(key)
    )


def _masked_setting(name: str, value: JsonValue) -> JsonValue:
    if not isinstance(value, str):
        return _masked_parameters(value)
    if name in _PROMPTS:
        for secret in secrets_in(value):
            value = value.replace(secret, _mask(secret))
        value = _WORD.sub(lambda word: _mask(word[0]) if TOKEN.search(word[0]) else word[0], value)
    return value


def _masked_parameters(value: JsonValue, *, is_credential: bool = False) -> JsonValue:
    """In a table such as `extra`, a key can stand under any name and at any depth, so no long text is kept."""
    if isinstance(value, dict):
        return {
            name: _masked_parameters(inner, is_credential=is_credential or names_a_credential(name))
            for name, inner in value.items()
        }
    if isinstance(value, list):
        return [_masked_parameters(inner, is_credential=is_credential) for inner in value]
    if isinstance(value, str) and (is_credential or len(value) >= SHORTEST_SECRET) and not _MASK.fullmatch(value):
        return _mask(value)
    return value


def _mask(secret: str) -> str:
    return f"[hidden {digest(secret)[:8]}]"
