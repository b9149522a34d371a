"""The line that names a sample in the page's list. Requests that share an opening are cut to where they part."""

from collections import defaultdict
from collections.abc import Sequence

from rapidfuzz.distance import Prefix

_WIDTH = 150
_SHARED = 64
"""Texts that share this many characters look alike in a list."""
_KEPT = 24
"""How much of a shared stretch is kept, at its start and at its end."""
_MOST_CUTS = 2


def excerpts(requests: Sequence[str], documents: Sequence[str]) -> list[str]:
    """A line for each request. Equal requests go on with the start of their documents."""
    places: dict[str, list[int]] = defaultdict(list)
    texts = [" ".join(request.split()) for request in requests]
    for place, text in enumerate(texts):
        places[text].append(place)
    for text, equal in places.items():
        for place in equal if len(equal) > 1 else ():
            texts[place] = " ".join([text, "│", *documents[place].split()]) if documents[place] else text
    return _parted(texts, _MOST_CUTS)


def _parted(texts: Sequence[str], cuts: int) -> list[str]:
    lines = [text if len(text) <= _WIDTH else f"{text[:_WIDTH].rstrip()} …" for text in texts]
    alike: dict[str, list[int]] = defaultdict(list)
    for place, text in enumerate(texts):
        alike[text[:_SHARED]].append(place)
    keys = sorted(alike)
    for before, key, after in zip(["", *keys], keys, [*keys[1:], ""], strict=False):
        places = alike[key]
        own = [texts[place] for place in places]
        first, last = min(own), max(own)
        if first == last or all(len(text) <= _SHARED + _KEPT for text in own):
            continue
        if cuts:
            shared = Prefix.similarity(first, last)
            start = first.find(" ", shared - _KEPT, shared) + 1 or shared - _KEPT
            rests = _parted([text[start:] for text in own], cuts - 1)
        else:
            # Conversations that grow turn by turn part at every turn, and differ most at their ends.
            rests = [text[-_SHARED - _KEPT :] for text in own]
        # What is kept of the opening must still tell these texts from the others.
        length = max(_KEPT, Prefix.similarity(key, before) + 1, Prefix.similarity(key, after) + 1)
        opening = key[: max(length, key.find(" ", length))]
        for place, rest in zip(places, rests, strict=True):
            lines[place] = f"{opening} … {rest}"
    return lines
