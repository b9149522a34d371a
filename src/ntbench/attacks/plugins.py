"""Calling a style or an attacker that the user names as `python:module:function`."""

from collections.abc import Mapping
from typing import Any

from ntbench.models.apps.user_code import Failed, error_text, load
from ntbench.models.config import ModelConfig
from ntbench.models.source_code import source_digest
from ntbench.records.errors import InputError

_PREFIX = "python:"


def is_plugin(name: object) -> bool:
    """Whether `name` names the user's own code."""
    return isinstance(name, str) and name.startswith(_PREFIX)


def plugin_digest(name: str) -> str:
    """A digest of the function's source, which is not run. Raises `InputError` if `name` names no function."""
    return source_digest(name.removeprefix(_PREFIX))


async def check_plugin(name: str, offered: tuple[str, ...]) -> None:
    """Raise `InputError` unless the function can be imported, and needs only `offered` values."""
    await load(name.removeprefix(_PREFIX), offered, offered, _config(name))


async def call_plugin(name: str, values: Mapping[str, Any]) -> Any:
    """The function's result. It gets those of `values` that it has parameters for. Raises `InputError` if it fails."""
    function = await load(name.removeprefix(_PREFIX), tuple(values), tuple(values), _config(name))
    try:
        return await function.call(values)
    except Failed as failure:
        raise InputError(f"{name} failed with {error_text(failure)}. Correct it, and repeat the command.") from None


def _config(name: str) -> ModelConfig:
    return ModelConfig(name=name, provider="python", model=name.removeprefix(_PREFIX))
