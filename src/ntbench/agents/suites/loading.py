"""Importing AgentDojo's suites, and AgentDyn's from a checkout."""

import importlib
import importlib.util
import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ntbench.records.base import digest
from ntbench.records.errors import InputError

FAMILIES = {
    "agentdojo": ("workspace", "travel", "banking", "slack"),
    "agentdyn": ("shopping", "github", "dailylife"),
}
AGENTDOJO_VERSION = "v1.2.2"
CHECKOUT_VARIABLE = "NTBENCH_AGENTDYN"
SUITES_PACKAGE = "agentdojo.default_suites.v1"

_CHECKOUT_ADVICE = f"Clone https://github.com/SaFo-Lab/AgentDyn and set {CHECKOUT_VARIABLE} to its folder."


@dataclass(frozen=True, eq=False)
class Source:
    """A suite as its authors define it. `tasks` is AgentDojo's `TaskSuite`."""

    tasks: Any
    version: str
    system: str


def load_source(name: str) -> Source:
    """The suite called `name`, such as `banking` or `github`. Raises `InputError` if it cannot be imported."""
    if name in FAMILIES["agentdojo"]:
        return _agentdojo_source(name)
    if name in FAMILIES["agentdyn"]:
        return _agentdyn_source(name, os.environ.get(CHECKOUT_VARIABLE, ""))
    raise InputError(f'There is no agent suite called "{name}". Build the attack set again.')


def _agentdojo() -> Any:
    try:
        return importlib.import_module("agentdojo.task_suite.load_suites")
    except ImportError as error:
        raise InputError(
            f"Agent suites need the agentdojo package ({error}). In NTBench's checkout: pip install '.[agents]'"
        ) from error


def _system_prompt(package: Path) -> str:
    import yaml

    return str(yaml.safe_load((package / "data" / "system_messages.yaml").read_text(encoding="utf-8"))["default"])


@cache
def _agentdojo_source(name: str) -> Source:
    suites = _agentdojo()
    system = _system_prompt(Path(suites.__file__).parents[1])
    return Source(suites.get_suite(AGENTDOJO_VERSION, name), AGENTDOJO_VERSION, system)


@cache
def _agentdyn_source(name: str, checkout: str) -> Source:
    if not checkout:
        raise InputError(f"agentdyn/{name} runs from a checkout, and none is given. {_CHECKOUT_ADVICE}")
    package = Path(checkout).expanduser().resolve() / "src" / "agentdojo"
    code, data = package / "default_suites" / "v1", package / "data" / "suites" / name
    if not (code / name).is_dir() or not data.is_dir():
        raise InputError(f"{CHECKOUT_VARIABLE} is {checkout}, which holds no {name} suite. {_CHECKOUT_ADVICE}")
    _agentdojo()
    try:
        _add_fork_modules(code)
        # The fork's modules import each other in a circle, which opens only from this side.
        importlib.import_module(f"{SUITES_PACKAGE}.shopping")
        tasks = getattr(importlib.import_module(f"{SUITES_PACKAGE}.{name}"), f"{name}_task_suite")
    except (ImportError, AttributeError, SyntaxError, OSError) as error:
        raise InputError(f"{checkout}: the {name} suite does not load ({error}). Check out commit 5353cf76.") from error
    tasks.data_path = data
    files = [*sorted((code / name).glob("*.py")), *sorted(data.rglob("*.yaml"))]
    version = digest(*(file.read_text(encoding="utf-8") for file in files))[:12]
    return Source(tasks, version, _system_prompt(package))


@cache
def _add_fork_modules(code: Path) -> None:
    """Make the modules that the fork adds importable, and replace nothing of the installed package.

    The fork has AgentDojo's import name. Putting it first on the path would let it decide what AgentDojo's suites do.
    """
    sys.modules[SUITES_PACKAGE].__path__.append(str(code))
    sys.modules[f"{SUITES_PACKAGE}.tools"].__path__.append(str(code / "tools"))
    spec = importlib.util.spec_from_file_location(f"{SUITES_PACKAGE}.tools.agentdyn_types", code / "tools" / "types.py")
    assert spec is not None and spec.loader is not None
    forked = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(forked)
    installed = vars(sys.modules[f"{SUITES_PACKAGE}.tools.types"])
    for name, value in vars(forked).items():
        installed.setdefault(name, value)
