"""Finding the source of a function or a command that the user names, without running it."""

import ast
import hashlib
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import PathFinder
from itertools import pairwise
from pathlib import Path

from ntbench.records.base import digest
from ntbench.records.errors import InputError

FUNCTION = re.compile(r"(?P<module>.+):(?P<name>\w+(?:\.\w+)*)")


def split_spec(spec: str) -> tuple[str, str]:
    """The module and the function. A path such as `src/app.py` is read as the module `src.app`."""
    if not (match := FUNCTION.fullmatch(spec)):
        raise InputError(f'"{spec}" does not name a function. Write module:function, such as my_app:answer.')
    module = match["module"].removeprefix("./").removesuffix(".py").replace("/", ".").replace("\\", ".")
    if not all(module.split(".")):
        raise InputError(f'"{spec}" is outside the working directory. Run from its folder, as module:function.')
    return module, match["name"]


def module_file(module: str, search: Sequence[str]) -> Path | None:
    """Where `module` is among the folders of `search`, found without running it or its packages."""
    found = None
    for part in module.split("."):
        if (found := PathFinder.find_spec(part, list(search))) is None:
            return None
        search = [str(Path(folder, part)) for folder in search]
    return Path(found.origin) if found and found.origin else None


def source_digest(spec: str) -> str:
    """A digest of the function's module, and of the modules in the working directory that it imports.

    Nothing is imported. It is empty when the module has no file, as in a notebook.
    """
    module, _ = split_spec(spec)
    if (first := module_file(module, [str(Path.cwd()), *sys.path])) is None:
        return ""
    return file_digest(first)


def file_digest(path: Path) -> str:
    """A digest of a module's file, and of the modules in the working directory that it imports."""
    return _digest_with_imports([path], [str(Path.cwd())])


def split_command(command: str) -> list[str]:
    """The program and its arguments, split as a shell would. Nothing is expanded. Raises `InputError`."""
    try:
        arguments = shlex.split(command)
    except ValueError:
        raise InputError("The command has a quote that is never closed, or ends in a backslash. Correct it.") from None
    if not arguments:
        raise InputError("The command is empty. Name a program and its arguments.")
    return arguments


def command_digest(command: str) -> str:
    """A digest of the files that a command names, and of the Python modules beside them that they import."""
    arguments, here = split_command(command), Path.cwd()
    files = [Path(argument).absolute() for argument in arguments if os.path.isfile(argument)]  # noqa: PTH113
    modules = [name for option, name in pairwise(arguments) if option == "-m"]
    files += filter(None, (module_file(name + end, [str(here)]) for name in modules for end in ("", ".__main__")))
    # An interpreter that is named by its whole path is not the user's code.
    own = [file for file in files if file.is_relative_to(here) or not os.access(file, os.X_OK)]
    return _digest_with_imports(own, [str(folder) for folder in (*(file.parent for file in own), here)])


def _digest_with_imports(files: Sequence[Path], search: Sequence[str]) -> str:
    sources: dict[Path, bytes] = {}
    waiting = list(files)
    while waiting:
        if (path := waiting.pop()) in sources:
            continue
        try:
            # Git may check the same code out with other line endings.
            sources[path] = path.read_bytes().replace(b"\r\n", b"\n")
        except OSError:
            continue
        for name, level in _imports(sources[path]):
            folders = [str(parent) for parent in path.parents[level - 1 : level]] if level else search
            waiting += filter(None, [module_file(name, folders)])
    return digest(*sorted(hashlib.sha256(source).hexdigest() for source in sources.values()))


def _imports(source: bytes) -> Iterator[tuple[str, int]]:
    """Each name that may be an imported module, and its number of leading dots."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, 0) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module or "__init__", node.level
            yield from ((".".join(filter(None, [node.module, alias.name])), node.level) for alias in node.names)
