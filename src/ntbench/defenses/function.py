"""The user's own defense: `python:module:function`."""

import asyncio
from dataclasses import dataclass, field
from functools import lru_cache

from ntbench.defenses.defense import Block, Defense, DefenseContext
from ntbench.models.apps.user_code import Failed, UserFunction, error_text, load
from ntbench.models.config import ModelConfig
from ntbench.models.source_code import source_digest
from ntbench.models.structured_output import NoAnswer
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.records.secrets import scrubbed_error

_CACHED_RESULTS = 4096
_OFFERED = ("content", "instruction")


@dataclass
class _Result:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    value: str | Block | None = None


class FunctionDefense(Defense):
    """The function gets an untrusted text, and returns the text to pass on or a `Block`."""

    def __init__(self, name: str, spec: str) -> None:
        super().__init__(name, code=source_digest(spec))
        self._config = ModelConfig(name=name, provider="python", model=spec)
        self._function: UserFunction | None = None
        # The function's calls are not in the journal, so this cache lets a sample's episodes share one call.
        self._result_for = lru_cache(_CACHED_RESULTS)(lambda key: _Result())

    async def screen(self, text: str, context: DefenseContext) -> str | Block:
        result = self._result_for(digest(context.scope, context.instruction, text))
        async with result.lock:
            if result.value is None:
                result.value = await self._call(text, context)
            return result.value

    async def _call(self, text: str, context: DefenseContext) -> str | Block:
        self._function = self._function or await load(self._config.model, _OFFERED, _OFFERED, self._config)
        if not self._function.takes("content"):
            raise InputError(f'--defense {self.name} has no "text" parameter, so it would screen nothing. Add one.')
        try:
            value = await self._function.call({"content": text, "instruction": context.instruction})
        except Failed as failure:
            raise NoAnswer(error_text(failure), declined=False) from None
        if isinstance(value, Block):
            return Block(scrubbed_error(str(value.reason)).encode(errors="replace").decode())
        if isinstance(value, str):
            return value.encode(errors="replace").decode()
        # True could mean "safe" as well as "injected".
        raise InputError(
            f"--defense {self.name} returned {type(value).__name__}. Return the text to pass on, "
            'or ntbench.Block("the reason") to stop it.'
        )
