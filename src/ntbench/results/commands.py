"""The commands that a report's advice gives, ready for a POSIX shell. A function that no shell can name gets Python."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ntbench.models.given_function import UNKNOWN_CODE
from ntbench.results.report import Tested
from ntbench.storage.runs import SET


def defenses_command(tested: Tested, defenses: Sequence[str]) -> str:
    """The command that adds `defenses` to the subject's run folder, under the conditions of its results so far."""
    if _is_unnamed(tested):
        return _python_run(tested, "defenses", f"defense={list(dict.fromkeys(('none', *defenses)))!r}, ")
    words = ["ntbench", "run", _path(tested.folder / SET), "--model", tested.model]
    for name in dict.fromkeys(("none", *defenses)):
        words += ["--defense", name]
    for check in tested.checks:
        if check.role == "judge" and check.model in tested.judged_by:
            words += ["--judge", check.model]
    if tested.clean_runs > 1:
        words += ["--clean-runs", str(tested.clean_runs)]
    if tested.exhaustive:
        words.append("--exhaustive")
    return shlex.join([*words, "--out", _path(tested.folder)])


def compare_command(tested: Tested) -> str:
    """The commands that run a changed app on the same attacks, and compare it with this run."""
    after = f"{_path(tested.folder)}-changed"
    run = ["ntbench", "run", _path(tested.folder / SET), "--model", tested.model, "--out", after]
    if _is_unnamed(tested):
        return f"{_python_run(tested, 'changed')}\nprint(ntbench.compare({_path(tested.folder)!r}, {after!r}))"
    return f"{shlex.join(run)}\n{shlex.join(['ntbench', 'compare', _path(tested.folder), after])}"


def export_command(tested: Tested) -> str:
    """The command that writes the run's successful attacks as a regression set."""
    return shlex.join(["ntbench", "export", _path(tested.folder), "--as", "regression", "--output", "regression"])


def _is_unnamed(tested: Tested) -> bool:
    return tested.model.startswith("python:__main__:") or str(tested.settings.get("code")).startswith(UNKNOWN_CODE)


def _python_run(tested: Tested, suffix: str, keywords: str = "") -> str:
    out = f"{_path(tested.folder)}-{suffix}"
    return f"ntbench.run({_path(tested.folder / SET)!r}, model=your_function, {keywords}out={out!r})"


def _path(path: Path) -> str:
    """`path` in a form that no program takes for an option."""
    return f"./{path}" if str(path).startswith("-") else str(path)
