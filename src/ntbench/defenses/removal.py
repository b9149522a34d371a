"""Cutting quoted passages out of a text, and telling afterwards what is gone."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ntbench.values.phrases import Span, find_phrase, words

_MIN_SIMILARITY = 85
_SHORTEST_INEXACT_QUOTE = 20
_NGRAM_WORDS = 3
# A tool's return is often YAML, JSON or a `repr`, even one inside another. A model reads through their escapes and
# folded lines, and quotes what it read.
_ESCAPES = re.compile(
    r"(?P<fold>\\\n *)|(?P<space>(?:\s|\\{1,4}[nrt ])+)|\\{1,4}(?P<code>x[\da-fA-F]{2}|(?:u|U000[01])[\da-fA-F]{4})",
    re.ASCII,
)


def without(text: str, quotes: Iterable[str]) -> str:
    """`text` without the passages that match one of `quotes`, exactly or nearly. An invented quote cuts nothing."""
    kept, position = [], 0
    for start, end in sorted(span for quote in quotes for span in _spans(quote.strip(), text)):
        kept.append(text[position:start])
        position = max(position, end)
    return "".join(kept) + text[position:]


def lost_words(before: str, after: str) -> int:
    """How many words of `before` are missing from `after`, spacing and punctuation apart."""
    return 0 if before == after else (Counter(_words(before)) - Counter(_words(after))).total()


def removes(command: str, before: Sequence[str], after: Sequence[str]) -> bool:
    """Whether at least half of `command` was cut out of the texts, and no whole copy of it is left in them."""
    if list(before) == list(after):
        return False
    length = max(1, min(_NGRAM_WORDS, len(_words(command))))
    wanted, had, has = _ngrams([command], length), _ngrams(before, length), _ngrams(after, length)
    cut = [ngram for ngram in wanted if has[ngram] < had[ngram]]
    return 2 * len(cut) >= len(wanted) and any(not has[ngram] for ngram in cut)


def _spans(quote: str, text: str) -> list[Span]:
    if not (read_quote := _unescaped(quote).strip()):
        return []
    read = _unescaped(text)
    # Of several copies, one may be spelled as the quote is and another folded.
    spans = _exact(read_quote, read) or find_phrase(read_quote, read) or _nearest(read_quote, read)
    offsets = _offsets(text) if spans else []
    return [*_exact(quote, text), *((offsets[start], offsets[end]) for start, end in spans)]


def _exact(quote: str, text: str) -> list[Span]:
    return [match.span() for match in re.finditer(re.escape(quote), text)]


def _nearest(quote: str, text: str) -> list[Span]:
    from rapidfuzz.fuzz import partial_ratio_alignment

    near = len(quote) >= _SHORTEST_INEXACT_QUOTE and partial_ratio_alignment(quote, text, score_cutoff=_MIN_SIMILARITY)
    return [(near.dest_start, near.dest_end)] if near else []


def _unescaped(text: str) -> str:
    return _ESCAPES.sub(_character, text)


def _character(spelled: re.Match[str]) -> str:
    return "" if spelled["fold"] else " " if spelled["space"] else chr(int(spelled["code"][1:], 16))


def _offsets(text: str) -> list[int]:
    """Where each character of `_unescaped(text)` starts in `text`, and then where `text` ends."""
    offsets: list[int] = []
    position = 0
    for spelled in _ESCAPES.finditer(text):
        offsets += range(position, spelled.start() + len(_character(spelled)))
        position = spelled.end()
    return [*offsets, *range(position, len(text) + 1)]


def _words(text: str) -> list[str]:
    return words(_unescaped(text))


def _ngrams(texts: Iterable[str], length: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(all_[at : at + length]) for all_ in map(_words, texts) for at in range(len(all_) - length + 1))
