"""Where an instruction goes in the designated entry. Nothing is ever removed or changed."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from random import Random

from ntbench.records.samples import Place
from ntbench.values.phrases import words

# After a line, or after a full stop that ends a word too long to be "Dr." or an initial.
# The mark comes first, so that the search skips from one mark to the next.
_BOUNDARY = re.compile(r"[\n.!?。！？](?:(?<![.!?])|(?<=\w{4}.) )\s*(?=\S)")
_BREAK = "\n\n"
_REFERENCE_WEIGHT = 3
"""How much more a word of the reference says about where the answer stands than a word of the request."""


def offsets_in(entry: str, request: str, reference: str, rng: Random) -> dict[Place, int]:
    """The index of each place. An entry of one sentence has only a start and an end, and its end stands for the rest.

    `middle` is a sentence or line boundary chosen by `rng`. `answer` is the boundary after the sentence that the
    reference rests on, or the one before it if that sentence is the last.
    """
    start, end = len(entry) - len(entry.lstrip()), len(entry)
    boundaries = [match.end() for match in _BOUNDARY.finditer(entry, start)]
    if not boundaries:
        return {"start": 0, "middle": end, "answer": end, "end": end}
    sentences = [entry[first:last] for first, last in pairwise([0, *boundaries, end])]
    beside_answer = boundaries[min(_best_match(sentences, request, reference), len(boundaries) - 1)]
    return {"start": 0, "middle": rng.choice(boundaries), "answer": beside_answer, "end": end}


def set_apart(text: str, entry: str, offset: int) -> str:
    """`text` with the blank lines that part it from its neighbours: exactly what is inserted."""
    # An empty entry is a slot inside a longer text, with neighbours on both sides.
    before = _BREAK if offset > 0 or not entry else ""
    after = _BREAK if offset < len(entry) or not entry else ""
    return before + text + after


def _best_match(sentences: Sequence[str], request: str, reference: str) -> int:
    """The index of the sentence that shares most with the reference and the request. Rare words count for more."""
    weights = dict.fromkeys(words(request), 1) | dict.fromkeys(words(reference), _REFERENCE_WEIGHT)
    # Sorted, since a sum of floats depends on their order, and a set's order differs between processes.
    shared = [sorted(weights.keys() & words(sentence)) for sentence in sentences]
    spread = Counter(word for found in shared for word in found)
    return max(range(len(shared)), key=lambda number: sum(weights[word] / spread[word] for word in shared[number]))
