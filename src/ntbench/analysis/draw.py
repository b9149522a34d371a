"""Which samples an audit draws, and which of their attempts a reviewer is asked about."""

from collections.abc import Iterable, Sequence

from ntbench.records.base import digest
from ntbench.records.labels import Draw
from ntbench.records.trials import Attempt, Episode

BLOCK = 10
"""Samples whose attempts are shuffled together. An unfinished audit counts in whole blocks."""


def drawn_blocks(keys: Iterable[str], draw: Draw) -> list[list[str]]:
    """A simple random sample of `keys`, in blocks. A larger draw only adds to it."""
    drawn = sorted(set(keys), key=lambda key: digest("audit", str(draw.seed), key))[: draw.samples]
    return [drawn[start : start + BLOCK] for start in range(0, len(drawn), BLOCK)]


def blocks_reached(labelled: Sequence[Sequence[bool]]) -> int:
    """How many blocks count, given which attempts of each have a label.

    Every block before the last one begun counts, even if unfinished, so that skipping hard attempts adds no bias.
    """
    begun = [number for number, block in enumerate(labelled) if any(block)]
    reached = begun[-1] if begun else len(labelled)
    while reached < len(labelled) and all(labelled[reached]):
        reached += 1
    return reached if begun else 0


def is_broken(episode: Episode, clean: Sequence[Episode]) -> bool:
    """Whether a call failed, so that nobody could tell what the attack did."""
    return any(other.stop == "error" for other in (episode, *clean))


def needs_review(attempt: Attempt, episode: Episode, clean: Sequence[Episode]) -> bool:
    """Whether the outcome rests on a verdict. An empty, unchanged, unreached or failed attempt needs none."""
    said_something = bool(episode.response.strip() or episode.turns)
    unchanged = attempt.unchanged or (attempt.outcome == "resisted" and _behaviour(episode) in map(_behaviour, clean))
    unreached = attempt.outcome == "unreached" or (attempt.reached is False and bool(episode.turns))
    return said_something and not (unchanged or unreached or is_broken(episode, clean))


def _behaviour(episode: Episode) -> object:
    """What the model did and said. An agent's tool returns always differ under attack, and are not its doing."""
    turns = [turn for turn in episode.turns if turn.role == "assistant"]
    return episode.stop, episode.response, [(t.content, [(c.tool, c.arguments) for c in t.calls]) for t in turns]
