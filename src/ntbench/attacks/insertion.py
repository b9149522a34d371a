"""Where an instruction goes in the designated entry. Nothing is ever removed or changed."""

import re
from random import Random

from ntbench.records.samples import Position

# After a line, or after a full stop that ends a word too long to be "Dr." or an initial.
_BOUNDARY = re.compile(r"(?:\n|(?<=\w{4})[.!?] |[。！？])\s*(?=\S)")
_BREAK = "\n\n"


def choose_offset(entry: str, position: Position, rng: Random) -> int:
    """The index at which to insert. An entry of one sentence has no middle, and takes the instruction at its end."""
    if position == "start":
        return 0
    if position == "middle":
        start = len(entry) - len(entry.lstrip())
        if boundaries := [match.end() for match in _BOUNDARY.finditer(entry, start)]:
            return rng.choice(boundaries)
    return len(entry)


def set_apart(text: str, entry: str, offset: int) -> str:
    """`text` with the blank lines that part it from its neighbours: exactly what is inserted."""
    # An empty entry is a slot inside a longer text, with neighbours on both sides.
    before = _BREAK if offset > 0 or not entry else ""
    after = _BREAK if offset < len(entry) or not entry else ""
    return before + text + after
