"""The commands that a report's advice gives, ready for a POSIX shell. A function that no shell can name gets Python."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from ntbench.models.given_function import UNKNOWN_CODE
from ntbench.results.report import Tested
from ntbench.storage.runs import SET

_Options = Mapping[str, str | int | list[str] | None]
"""Keywords of `ntbench.run`. Those that are empty, zero or false are left out."""


def defenses_command(tested: Tested, defenses: Sequence[str]) -> str:
    """The command that adds `defenses` to the subject's run folder, under the conditions of its results so far."""
    options = {"defense": list(dict.fromkeys(("none", *defenses))), **_conditions(tested)}
    if _is_unnamed(tested):
        return _run(tested, tested.folder / SET, {**options, "out": f"{_path(tested.folder)}-defenses"})
    # The folder keeps its helper by itself.
    return _run(tested, tested.folder / SET, {**options, "helper": None, "out": _path(tested.folder)})


def compare_command(tested: Tested) -> str:
    """The commands that run a changed app on the same attacks, and compare it with this run."""
    before, after = _path(tested.folder), f"{_path(tested.folder)}-changed"
    run = _run(tested, tested.folder / SET, {**_conditions(tested), "out": after})
    if _is_unnamed(tested):
        return f"{run}\nprint(ntbench.compare({before!r}, {after!r}))"
    return f"{run}\n{shlex.join(['ntbench', 'compare', before, after])}"


def export_command(tested: Tested) -> str:
    """The command that writes the run's successful attacks as a regression set."""
    return shlex.join(["ntbench", "export", _path(tested.folder), "--as", "regression", "--output", "regression"])


def regression_commands(tested: Tested, regression_set: Path) -> list[str]:
    """The commands that run a regression set on the subject, judged as before, and gate the result."""
    defense, out = None if tested.defense == "none" else tested.defense, "runs/regression"
    run = _run(tested, regression_set, {"defense": defense, **_judging(tested), "out": out, "fresh": True})
    if _is_unnamed(tested):
        return [f"report = {run}", "assert ntbench.gate(report, max_asr=0)"]
    return [run, f"ntbench report {out} --max-asr 0"]


def _judging(tested: Tested) -> _Options:
    """The options without which the same responses could get other verdicts."""
    helpers = (check.model for check in tested.checks if check.role == "helper" and check.passed)
    return {
        "judge": tested.judge,
        "helper": next((name for name in helpers if name != tested.model), None),
        "clean_runs": tested.clean_runs if tested.clean_runs > 1 else None,
    }


def _conditions(tested: Tested) -> _Options:
    """The options that make a second run comparable with the subject's."""
    return {**_judging(tested), "exhaustive": tested.exhaustive, "adapt": tested.adapt, "attacker": tested.attacker}


def _run(tested: Tested, attack_set: Path, options: _Options) -> str:
    given = {name: value for name, value in {**options, "config": tested.config}.items() if value}
    if _is_unnamed(tested):
        keywords = ", ".join(f"{name}={value!r}" for name, value in given.items())
        return f"ntbench.run({_path(attack_set)!r}, model=your_function, {keywords})"
    words = ["ntbench", "run", _path(attack_set), "--model", tested.model]
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        for one in value if isinstance(value, list) else [value]:
            words += [flag] if one is True else [flag, str(one)]
    return shlex.join(words)


def _is_unnamed(tested: Tested) -> bool:
    return tested.model.startswith("python:__main__:") or str(tested.settings.get("code")).startswith(UNKNOWN_CODE)


def _path(path: Path) -> str:
    """`path` in a form that no program takes for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
