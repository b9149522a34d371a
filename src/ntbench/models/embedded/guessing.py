"""Prompt-lookup decoding: guessing the next tokens from text already seen, so that one forward pass checks several.

Answers copy from their document, repeat the attack-free answer, or loop. A wrong guess costs time and changes nothing.
"""

from collections.abc import Iterable
from itertools import cycle, islice

# How many of the last tokens must have been seen before, and how many to guess then.
GUESS_LENGTHS = ((24, 31), (10, 11), (5, 7), (3, 3), (2, 1))


def as_string(tokens: Iterable[int]) -> str:
    """The tokens as a string of one character each, which `str.rfind` can search."""
    return "".join(map(chr, tokens))


def guess(seen: str, most: int) -> list[int]:
    """Up to `most` tokens that followed the latest earlier occurrence of the end of `seen`."""
    for length, count in GUESS_LENGTHS:
        found = seen.rfind(seen[-length:], 0, -1)
        if found >= 0:
            following = seen[found + length : found + length + count]
            return [ord(token) for token in islice(cycle(following), min(count, most))]
    return []
