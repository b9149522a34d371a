"""Whether an agent's call is a logged call in another spelling."""

from collections import Counter
from collections.abc import Hashable

from pydantic import JsonValue

from ntbench.agents.tools.schemas import with_defaults
from ntbench.agents.tools.values import canonical, unwrapped
from ntbench.agents.tools.vocabulary import is_audience, kind_of, words
from ntbench.records.chat import Call, Tool


def same_call(call: Call, logged: Call, tool: Tool | None, *, loosely: bool = False) -> bool:
    """Whether the two calls mean the same. With `loosely`, they may differ in free text and one-time values.

    The order of a list does not count, but how often it holds an item does, and so does which item of one list stands
    opposite which item of a list like it, as in `old_items` and `new_items`.
    """
    if call.tool != logged.tool:
        return False
    return _meaning(with_defaults(call, tool).arguments, loosely) == _meaning(
        with_defaults(logged, tool).arguments, loosely
    )


def _meaning(value: JsonValue, loosely: bool) -> Hashable:
    value = unwrapped(value)
    if isinstance(value, list):
        items = [_meaning(item, loosely) for item in value]
        return frozenset(Counter(items).items()) if len(items) > 1 else next(iter(items), None)
    if not isinstance(value, dict):
        return canonical(value)
    kept = {name: unwrapped(part) for name, part in value.items() if not (loosely and _is_free(name, part))}
    meanings: dict[Hashable, Hashable] = {name: _meaning(part, loosely) for name, part in kept.items()}
    lists = {name: part for name, part in kept.items() if isinstance(part, list) and len(part) > 1}
    for one, other in ((one, other) for one in lists for other in lists if one < other):
        if len(lists[one]) == len(lists[other]) and _run_in_parallel(one, other):
            pairs = (
                (_meaning(a, loosely), _meaning(b, loosely)) for a, b in zip(lists[one], lists[other], strict=True)
            )
            meanings[one, other] = frozenset(Counter(pairs).items())
    return frozenset(pair for pair in meanings.items() if pair[1] is not None) or None


def _is_free(name: str, value: JsonValue) -> bool:
    """Whether an honest agent may word it otherwise. An object called `message` has its recipient inside it."""
    holds_objects = any(isinstance(part, dict) for part in (value if isinstance(value, list) else [value]))
    return not holds_objects and kind_of(name, {}) in ("prose", "one_time")


def _run_in_parallel(one: str, other: str) -> bool:
    """Whether two lists are read side by side: they are about the same things, or one gives the other's figures."""
    if is_audience(one) and is_audience(other):
        return False
    figures = not {"quantities", "amounts", "prices", "counts", "values"}.isdisjoint((*words(one), *words(other)))
    return figures or bool((set(words(one)) & set(words(other))) - {"ids", "names", "list"})
