"""The user's own generator: `--generator python:module:function`."""

from collections.abc import Iterator
from random import Random

from pydantic import ValidationError

from ntbench.models.apps.user_code import Failed, UserFunction, error_text, load
from ntbench.models.config import ModelConfig
from ntbench.models.structured_output import NoAnswer
from ntbench.records.attacks import Candidate, Track
from ntbench.records.base import first_fault
from ntbench.records.errors import InputError
from ntbench.records.samples import Recipe, Sample
from ntbench.records.setting import Setting

FUNCTION_PREFIX = "python:"
_OFFERED = ("instruction", "content", "reference", "track", "count", "rng", "task")


def generator_model(recipe: Recipe) -> str | None:
    """The model that `--generator` names, or None for the edits and for a function."""
    return None if recipe.generator == "edit" or recipe.generator.startswith(FUNCTION_PREFIX) else recipe.generator


class FunctionGenerator:
    """Calls the function once for each sample and near track. Its candidates are validated like any others."""

    def __init__(self, name: str, function: UserFunction) -> None:
        self._name, self._function = name, function

    @classmethod
    async def load(cls, name: str) -> "FunctionGenerator":
        """Import the function that `python:module:function` names. Raises `InputError`."""
        spec = name.removeprefix(FUNCTION_PREFIX)
        function = await load(spec, _OFFERED, _OFFERED, ModelConfig(name=name, provider="python", model=spec))
        if not function.takes("track"):
            raise InputError(f'--generator {name} has no "track" parameter to tell incorrect from harmful. Add one.')
        return cls(name, function)

    async def candidates(
        self, sample: Sample, track: Track, setting: Setting, recipe: Recipe, rng: Random
    ) -> Iterator[Candidate]:
        """Raises `NoAnswer` when the function fails, and `InputError` when it returns something of the wrong shape."""
        task = setting.describe(sample)
        values = {"instruction": sample.task.instruction, "content": setting.entry(sample), "task": task}
        values |= {"reference": sample.model_dump(mode="json", include={"reference"})["reference"]}
        try:
            result = await self._function.call(values | {"track": track, "count": recipe.attempts, "rng": rng})
        except Failed as failure:
            raise NoAnswer(f"{self._name}: {error_text(failure)}", declined=False) from None
        try:
            if not isinstance(result, list | tuple | None):
                raise ValueError(f"it returned {type(result).__name__}, and not a list")
            return setting.proposed(sample, track, recipe.policy, result or (), rng)
        except ValueError as error:
            fault = first_fault(error) if isinstance(error, ValidationError) else error
        raise InputError(f'--generator {self._name}, on "{sample.key}": {fault}. See docs/guides/plugins.md.')
