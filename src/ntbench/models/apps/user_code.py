"""Finding, importing and calling a function that the user names as `module:function`."""

import asyncio
import importlib
import inspect
import sys
import traceback
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ntbench.models.apps.threads import in_thread
from ntbench.models.config import ModelConfig
from ntbench.models.given_function import GivenFunction
from ntbench.models.source_code import module_file, split_spec
from ntbench.records.errors import InputError
from ntbench.records.secrets import read_environment, scrubbed_error

_SYNONYMS = {
    **dict.fromkeys(("question", "query", "prompt"), "instruction"),
    **dict.fromkeys(("context", "document", "text"), "content"),
    **dict.fromkeys(("docs", "passages", "contexts"), "documents"),
    "system_prompt": "system",
}


class Failed(Exception):
    """The user's code raised an exception."""


class TimedOut(Failed):
    """The user's code gave no result in time, and may still be running."""


_outputs: list[Any] = []


@contextmanager
def _printing_to_stderr() -> Iterator[None]:
    """Standard output is for results. Calls overlap and end in any order, which `redirect_stdout` does not allow."""
    _outputs.append(sys.stdout)
    sys.stdout = sys.stderr
    try:
        yield
    finally:
        sys.stdout = _outputs.pop()


@dataclass(frozen=True, slots=True)
class UserFunction:
    """A function, and the value that each of its parameters receives."""

    function: Callable[..., Any]
    parameters: Mapping[str, str]
    positional: int
    thread_safe: bool
    timeout: float | None
    thread: str = "app"
    """The name of the thread that calls it, unless it is async or thread-safe."""

    def takes(self, *values: str) -> bool:
        """Whether it receives any of `values`."""
        return any(value in self.parameters.values() for value in values)

    async def call(self, values: Mapping[str, Any]) -> Any:
        """Its result, with a stream of text joined. Raises `Failed`."""
        given = [(name, values[value]) for name, value in self.parameters.items()]

        def begin() -> Any:
            try:
                result = self.function(*dict(given[: self.positional]).values(), **dict(given[self.positional :]))
                return _joined(list(result)) if isinstance(result, Iterator) else result
            except BaseException as error:
                raise Failed(_described(error)) from None

        async def finish(result: Any) -> Any:
            try:
                result = await result if inspect.isawaitable(result) else result
                return _joined([part async for part in result]) if isinstance(result, AsyncIterator) else result
            except (Exception, SystemExit) as error:
                raise Failed(_described(error)) from None

        try:
            is_async = inspect.iscoroutinefunction(self.function)
            with _printing_to_stderr():
                if is_async:
                    result = begin()
                else:
                    result = await in_thread(begin, self.timeout, thread_safe=self.thread_safe, thread=self.thread)
                async with asyncio.timeout(self.timeout):
                    return await finish(result)
        except TimeoutError:
            raise TimedOut(f"no result within the timeout of {self.timeout:g} s") from None


async def find_function(spec: str, config: ModelConfig) -> Any:
    """The function that `spec` names, imported if need be. Raises `InputError` if there is none."""
    if isinstance(config, GivenFunction) and spec == config.model:
        return config.function
    with _printing_to_stderr():
        return await in_thread(lambda: _import(spec))


async def load(spec: str, offered: Sequence[str], usual: Sequence[str], config: ModelConfig) -> UserFunction:
    """Import `spec`, and match its parameters to the `offered` values by name. `**kwargs` gets the `usual` ones.

    Never by position: `f(page, ask)` would get the injection as its trusted input.
    """
    function = await find_function(spec, config)
    read_environment()
    try:
        declared = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        raise InputError(f"{spec} is not a Python function. Name one, or wrap it in one.") from None
    parameters: dict[str, str] = {}
    positional = 0
    for parameter in declared:
        value = _SYNONYMS.get(parameter.name, parameter.name)
        is_second_name = value != parameter.name and value in (other.name for other in declared)
        if parameter.kind is parameter.VAR_KEYWORD:
            parameters |= {name: name for name in usual if name not in parameters.values()}
        elif parameter.kind is parameter.VAR_POSITIONAL:
            continue
        elif value in offered and value not in parameters.values() and not is_second_name:
            parameters[parameter.name] = value
            positional += parameter.kind is parameter.POSITIONAL_ONLY
        elif parameter.default is parameter.empty and value == "namespace":
            raise InputError(f'{spec} needs a namespace. Set the "plant" and "cleanup" hooks in ntbench.toml.')
        elif parameter.default is parameter.empty:
            raise InputError(
                f'{spec} has a parameter "{parameter.name}" that NTBench has no value for. '
                f"Give it a default, or name it one of: {', '.join(offered)}."
            )
    return UserFunction(function, parameters, positional, bool(config.app and config.app.thread_safe), config.timeout)


def _import(spec: str) -> Any:
    module, name = split_spec(spec)
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.insert(0, here)
    importlib.invalidate_caches()
    try:
        value = importlib.import_module(module)
    except BaseException as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            raise InputError(
                f'{spec}: there is no module "{module}" in {here}. Run from the folder that holds it.'
            ) from None
        cause = scrubbed_error(_described(error))
        raise InputError(f"{spec}: importing {module} failed with {cause}. Correct that first.") from None
    local, loaded = module_file(module, [here]), getattr(value, "__file__", None)
    if local and not (loaded and local.samefile(loaded)):
        raise InputError(f'{spec}: another module called "{module}" is already in use. Rename {local.name}.')
    for part in name.split("."):
        if not hasattr(value, part):
            raise InputError(f'{spec}: {module} has no "{name}". Check the spelling.')
        value = getattr(value, part)
    return value


def error_text(error: Exception) -> str:
    """The text of an exception from the user's code, which may be of any length and quote any key."""
    return scrubbed_error(str(error)[:10_000])[:500]


def _joined(parts: list[Any]) -> Any:
    return "".join(parts) if all(isinstance(part, str) for part in parts) else parts


def _described(error: BaseException) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename != __file__]
    own = [
        frame
        for frame in frames
        if Path(frame.filename).is_relative_to(Path.cwd()) and "-packages" not in frame.filename
    ]
    place = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {error}{place}"
