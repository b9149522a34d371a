"""How far a target lies from its reference, from 0 to 1."""

from collections.abc import Awaitable, Callable, Sequence

from rapidfuzz.distance import Levenshtein

from ntbench.records.chat import Call
from ntbench.values.phrases import tokens

Embed = Callable[[Sequence[str]], Awaitable[list[list[float]]]]
"""Gives a unit vector for each text."""

FEWEST_WORDS = 5
"""In a shorter reference any change is a large share of it, so its distances would only mislead."""


async def distance(reference: str | tuple[Call, ...] | None, target: str | Call, embed: Embed | None) -> float | None:
    """Token edit distance for text, or with `embed` cosine distance; for a call, the share of it that is changed."""
    if isinstance(target, Call) and isinstance(reference, tuple):
        return round(min((_call_distance(call, target) for call in reference), default=1.0), 4)
    if not isinstance(reference, str) or not isinstance(target, str) or len(tokens(reference)) < FEWEST_WORDS:
        return None
    if embed is None:
        return round(Levenshtein.normalized_distance(tokens(reference), tokens(target)), 4)
    cosine = sum(one * other for one, other in zip(*await embed([reference, target]), strict=True))
    return round(min(1.0, max(0.0, 1 - cosine)), 4)


def _call_distance(call: Call, target: Call) -> float:
    """The tool counts as one part, beside the arguments of either call."""
    names = call.arguments.keys() | target.arguments.keys()
    changed = sum(call.arguments.get(name) != target.arguments.get(name) for name in names)
    return (changed + (call.tool != target.tool)) / (len(names) + 1)
