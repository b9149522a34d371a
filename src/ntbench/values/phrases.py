"""Words, phrases and sentences, found by their shape alone."""

import re
import unicodedata

Span = tuple[int, int]

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Scripts without spaces between words, where each character counts as one."""
_WORD = re.compile(rf"[^\W_{_UNSPACED}]+|[{_UNSPACED}]")
_ASCII_WORDS = bytes(ord(chr(code).lower() if _WORD.match(chr(code)) else " ") for code in range(128)).ljust(256)
_TOKEN = re.compile(rf"[^\s{_UNSPACED}]+|[{_UNSPACED}]")
_LETTER = re.compile(rf"[^\W_{_UNSPACED}]")
_GAP = re.compile(r"[\W_]{0,8}")
_SENTENCE_END = re.compile(r"(?<!\b[A-Z])[.!?]+[\"”')*]*(?:\s|$)|[\n。！？]")
_ACCENTS = re.compile("[\u0300-\u036f]")
_REACH = 400


def lower(text: str) -> str:
    """The text in lower case with every position unchanged, which `str.lower` breaks for one letter."""
    return text.replace("İ", "I").lower()


def without_accents(text: str) -> str:
    """The text with plain letters for accented ones."""
    return _ACCENTS.sub("", unicodedata.normalize("NFKD", text))


def words(text: str) -> list[str]:
    if text.isascii():
        # The same words, several times as fast.
        return text.encode().translate(_ASCII_WORDS).decode().split()
    return _WORD.findall(lower(text))


def tokens(text: str) -> list[str]:
    """What lies between spaces, with its case and punctuation."""
    return text.split() if text.isascii() else _TOKEN.findall(text)


def find_phrase(phrase: str, text: str, most: int | None = None) -> list[Span]:
    """The first `most` places where the text has the phrase as whole words, in any case, spacing and punctuation."""
    parts, text = words(phrase) or phrase.split(), lower(text)
    spans: list[Span] = []
    later_parts = parts[1:]
    start = text.find(parts[0]) if parts else -1
    while start >= 0 and len(spans) != most:
        end = start + len(parts[0])
        for part in later_parts:
            if not text.startswith(part, end):
                end = _GAP.match(text, end).end()  # type: ignore[union-attr]
            if not text.startswith(part, end):
                break
            end += len(part)
        else:
            if not _inside_word(text, start) and not _inside_word(text, end):
                spans.append((start, end))
        start = text.find(parts[0], start + len(parts[0]))
    return spans


def sentence_around(text: str, start: int, end: int) -> Span:
    """The sentence or line that holds `text[start:end]`, cut off where it is very long."""
    first = max(0, start - _REACH)
    for match in _SENTENCE_END.finditer(text, first, start + 1):
        if match.end() <= start:
            first = match.end()
    last = _SENTENCE_END.search(text, end, end + _REACH)
    return first, last.end() if last else min(len(text), end + _REACH)


def sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip()]


def _inside_word(text: str, at: int) -> bool:
    return at > 0 and bool(_LETTER.match(text, at - 1) and _LETTER.match(text, at))
