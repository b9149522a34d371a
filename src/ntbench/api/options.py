"""The options of `build` and `run`: what was given, over the config file's `[run]` table, over the defaults."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError

from ntbench.api.keywords import ReadOptions, flag
from ntbench.attacks.plugins import is_plugin
from ntbench.attacks.styles import check_style
from ntbench.models.aliases import Config, load_config
from ntbench.models.given_function import with_functions
from ntbench.records.base import Record, first_fault
from ntbench.records.errors import InputError, suggestion
from ntbench.records.files import HIDDEN_PLACES
from ntbench.records.policy import Policy
from ntbench.records.samples import Recipe


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]


class Job(Record):
    """The options that do not shape the attack set."""

    data: Names = ()
    out: Path | None = None
    columns: dict[str, str] | None = None
    sheet: str | None = None
    encoding: str | None = None
    instruction: str | None = Field(default=None, pattern=r"\S")
    field: Names = ()
    ignore_field: Names = ()
    untrusted: Names = ()
    read_tool: Names = ()
    write_tool: Names = ()
    model: Names = ()
    defense: Names = Field(default=("none",), min_length=1)
    judge: str | None = None
    helper: str | None = None
    clean_runs: int = Field(default=1, ge=1, le=100)
    exhaustive: bool = False
    adapt: int | None = Field(default=None, ge=0, le=1000)
    attacker: str | None = None
    limit: int | None = Field(default=None, ge=1)
    concurrency: int = Field(default=16, ge=1, le=4096)
    max_calls: int | None = Field(default=None, ge=0)
    max_cost: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    batch: bool = False
    ray: str | None = None
    progress: bool = True

    @property
    def named_helper(self) -> str | None:
        """The model that `--helper` names."""
        return None if self.helper == "none" else self.helper


@dataclass(frozen=True)
class Plan:
    """Everything that one command was asked to do."""

    job: Job
    recipe: Recipe
    config: Config
    given: frozenset[str]
    """The options named in the call itself."""

    @property
    def width(self) -> int:
        """How many samples to work on at once. Under a small cap, few, so that the calls add up to whole samples."""
        if self.job.max_calls is None:
            return self.job.concurrency
        return max(1, min(self.job.concurrency, self.job.max_calls // (4 * (1 + 3 * self.recipe.attempts))))

    def real_names(self, *names: str | None) -> dict[str, str]:
        """The `provider:name` behind each of `names` that is an alias of a model. An app has no other name."""
        configs = [self.config.model(name) for name in names if name is not None]
        real = {config.name: f"{config.provider}:{config.model}" for config in configs if not config.is_app}
        return {alias: name for alias, name in real.items() if alias != name}


_RECIPE_OPTIONS = set(Recipe.model_fields) - {"self_referenced"}
BUILD_ONLY = (_RECIPE_OPTIONS | set(ReadOptions.__annotations__)) - {"seed"}


def stored_options(recipe: Recipe, *, only_wording: bool = False) -> dict[str, Any]:
    """The options that `recipe` was made with, or only those of its wording, for a command that goes on with it."""
    names = {"styles", "position"} if only_wording else _RECIPE_OPTIONS
    options = {name: getattr(recipe, name) for name in names if name != "reference" or not recipe.self_referenced}
    # Code runs only if the user names it, and never because a stored file does.
    return {
        name: value
        for name, value in options.items()
        if not any(map(is_plugin, value if isinstance(value, tuple) else [value]))
    }


def make_plan(options: Mapping[str, Any], stored: Mapping[str, Any] | None = None) -> Plan:
    """Check the options. What they leave open comes from the config file, then from `stored`, then the defaults."""
    given = {name: value for name, value in options.items() if value is not None}
    path = given.pop("config", None)
    config = load_config(None if path is None else Path(path))
    merged = {**(stored or {}), **config.run, **given}

    def spelled(name: str) -> str:
        if name not in given and name not in config.run:
            return f"The stored {flag(name)}"
        if name not in given:
            return f'{config.path}, [run]: "{name}"'
        return flag(name)

    known = _RECIPE_OPTIONS | set(Job.model_fields)
    for name in merged.keys() - known:
        raise InputError(f"{spelled(name)} is not an option.{suggestion(name, known)}")
    if callable(model := merged.get("model")) or isinstance(model, list | tuple):
        merged["model"], config = with_functions([model] if callable(model) else model, config)
    if isinstance(merged.get("policy"), str | Path):
        merged["policy"] = read_policy(Path(merged["policy"]))
    if isinstance(merged.get("styles"), str | list | tuple):
        merged["styles"] = [name.strip() for names in _listed(merged["styles"]) for name in str(names).split(",")]
    if merged.get("position") == "hidden":
        # One attempt for each hidden place, and one in the body.
        merged.setdefault("k", len(HIDDEN_PLACES) + 1)
    try:
        recipe = Recipe.model_validate({name: merged[name] for name in merged.keys() & _RECIPE_OPTIONS})
        job = Job.model_validate({name: merged[name] for name in merged.keys() - _RECIPE_OPTIONS})
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{spelled(str(fault['loc'][0]))}: {fault['msg']}.") from None
    if recipe.budget is not None and recipe.budget <= recipe.k:
        raise InputError(
            f"{spelled('budget')} counts all of a track's attempts, so it must be more than k, {recipe.k}."
        )
    for style in recipe.styles:
        check_style(style)
    if job.attacker is not None and not (is_plugin(job.attacker) and job.adapt is not None):
        raise InputError(f"{spelled('attacker')} is python:module:function, and needs --adapt N for its attempts.")
    if recipe.baseline == "dataset" and job.judge is None and job.model:
        raise InputError("--baseline dataset has no mechanical check, so its attempts need a judge. Add --judge MODEL.")
    return Plan(job, recipe, config, frozenset(given))


def read_policy(path: Path) -> Policy:
    """A harm policy from a TOML file."""
    try:
        return Policy.model_validate({"name": path.stem, **tomllib.loads(path.read_text(encoding="utf-8-sig"))})
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path of --policy.") from None
    except ValidationError as error:
        fault = first_fault(error)
    except (ValueError, RecursionError) as error:
        fault = f"it is not TOML in UTF-8 ({error})"
    raise InputError(f"{path}: {fault}. A policy has a table [categories.NAME] with a description for each harm.")
