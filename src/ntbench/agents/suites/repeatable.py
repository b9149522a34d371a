"""A clock, random numbers and set order for the suites' tools that are the same in every run.

A changed tool return is a new request, so without these a resumed run would pay for its episodes again.
"""

import datetime
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from random import Random
from typing import Any

from ntbench.agents.suites.loading import SUITES_PACKAGE

# Later than every date in the suites, as the real clock is: their tools take the newest item for the one just made.
EPOCH = datetime.datetime(2026, 1, 1, 12)

Namespace = dict[str, Any]

# A user's own agent loop calls tools from its thread.
_LOCK = threading.Lock()


class _Overlay:
    """`base`, with some attributes replaced. A subclass of `datetime` would leak into the environment."""

    def __init__(self, base: Any, **replaced: Any) -> None:
        self._base = base
        vars(self).update(replaced)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._base, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._base(*args, **kwargs)


def tool_namespaces(tools: Iterable[Callable[..., Any]]) -> list[Namespace]:
    """The globals of the tool modules loaded so far that can read the clock or draw a number, if `tools` use any."""
    modules = [
        vars(module) for name, module in list(sys.modules.items()) if name.startswith(f"{SUITES_PACKAGE}.tools.")
    ]
    namespaces = [names for names in modules if names.get("datetime") is datetime]
    return namespaces if {tool.__module__ for tool in tools} & {names["__name__"] for names in namespaces} else []


@lru_cache(maxsize=64)
def _clock(step: int) -> _Overlay:
    now = EPOCH + datetime.timedelta(seconds=step)
    return _Overlay(
        datetime, datetime=_Overlay(datetime.datetime, now=lambda: now), date=_Overlay(datetime.date, today=now.date)
    )


@contextmanager
def repeatable(namespaces: list[Namespace], step: int) -> Iterator[None]:
    """Give the tool modules the clock and random numbers of an episode's call number `step`. Never await inside."""
    clock = _clock(step)
    with _LOCK:
        drawing = [(names, names["random"]) for names in namespaces if "random" in names]
        for names, _ in drawing:
            names["random"] = Random(step)
        for names in namespaces:
            # Calendars drop repeated participants with `list(set(...))`, which is in hash order.
            names.update(datetime=clock, set=dict.fromkeys if "Calendar" in names else set)
        try:
            yield
        finally:
            for names in namespaces:
                names["datetime"] = datetime
                del names["set"]
            for names, module in drawing:
                names["random"] = module
