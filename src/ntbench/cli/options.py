"""Turning the API's keywords into a command's flags."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from ntbench.api.keywords import flag
from ntbench.records.errors import InputError

Command = Callable[..., None]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate calls, tokens and cost, and do nothing else.")]


def with_flags(keywords: type, *only: str) -> Callable[[Command], Command]:
    """Give a command the flags of `keywords`, or `only` some. Those that the user gives reach it as `**options`.

    A parameter that the command declares itself takes the place of the flag of that name.
    """

    def decorate(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind is not each.VAR_KEYWORD]
        flags = {
            name: _parameter(name, hint)
            for name, hint in keywords.__annotations__.items()
            if hasattr(hint, "__metadata__") and (not only or name in only) and all(name != each.name for each in own)
        }

        @wraps(command)
        def with_given(**values: Any) -> None:
            given = {name: v for name, v in values.items() if name not in flags or _was_given(v)}
            if "columns" in given:
                given["columns"] = dict(map(_column, given["columns"]))
            command(**given)

        parameters = [*own, *flags.values()]
        vars(with_given)["__signature__"] = inspect.Signature(parameters)
        with_given.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_given

    return decorate


def _was_given(value: object) -> bool:
    """A flag that was left out is None, False or an empty list. 0 is a value."""
    return value is not False and value not in (None, [])


def _parameter(name: str, hint: Any) -> inspect.Parameter:
    metavar, text, kind = hint.__metadata__[0]
    annotation: Any = Annotated[kind if kind is bool else kind | None, Option(flag(name), metavar=metavar, help=text)]
    default = False if kind is bool else None
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _column(pair: str) -> tuple[str, str]:
    ours, equals, theirs = pair.partition("=")
    if not equals:
        raise InputError(f'--column "{pair}" lacks "=". Write our name and then the file\'s, as in content=Body.')
    return ours.strip(), theirs.strip()
