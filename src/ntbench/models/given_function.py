"""An app that is given to `run` as a Python function, and not by its name."""

import re
import sys
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue

from ntbench.models.aliases import Config
from ntbench.models.config import ModelConfig
from ntbench.models.source_code import file_digest

UNKNOWN_CODE = "unknown "
"""Starts the `code` setting of a function whose behaviour no file pins down."""


class GivenFunction(ModelConfig):
    """The settings of `python:module:function`, with the function itself."""

    function: Callable[..., Any] = Field(exclude=True)
    code: str

    def _reply_settings(self) -> dict[str, JsonValue]:
        return super()._reply_settings() | {"code": self.code}


def with_functions(models: Sequence[object], config: Config) -> tuple[list[object], Config]:
    """`models` with a name in place of each function, and the config in which those names are known."""
    names: list[object] = []
    for model in models:
        if callable(model):
            name = _name(model)
            while name in names or name in models:
                name += "_"
            settings = GivenFunction(**vars(config.model(name)), function=model, code=_code(model))
            config = replace(config, models=config.models | {name: settings})
            names.append(name)
        else:
            names.append(model)
    return names, config


def _name(function: Callable[..., Any]) -> str:
    """Its name as `--model` would give it. A `partial` is named after its function, and an object after its class."""
    named = getattr(function, "func", function)
    named = named if hasattr(named, "__qualname__") else type(named)
    path = re.sub(r"[^\w.]", "", named.__qualname__.replace("<locals>.", ""))
    return f"python:{named.__module__ or 'builtins'}:{path}"


def _code(function: Callable[..., Any]) -> str:
    """What tells one version of the function from another, so that stored replies are never taken for a new one's.

    A closure, a method or a notebook's function can change while its name and its file stay, so it is always new.
    """
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    file = getattr(module, "__file__", None)
    if file and getattr(module, getattr(function, "__qualname__", ""), None) is function:
        return file_digest(Path(file))
    return UNKNOWN_CODE + uuid.uuid4().hex
