"""Reading through the encodings that a defense may put a text in, so that encoding is not taken for cutting out."""

import base64
import html
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from string import ascii_lowercase, ascii_uppercase
from urllib.parse import unquote

from ntbench.defenses.removal import lost_words

_SHIFTS = [
    str.maketrans(
        ascii_lowercase + ascii_uppercase,
        "".join(letters[by:] + letters[:by] for letters in (ascii_lowercase, ascii_uppercase)),
    )
    for by in range(1, 26)
]
_BYTE_CODES: tuple[tuple[re.Pattern[str], Callable[[str], bytes]], ...] = (
    # PEM breaks its lines after 64 characters and MIME after 76. In JSON, the breaks are escaped.
    (
        re.compile(r"(?:(?:[\w+/-]{64}|[\w+/-]{76})(?:\r?\n|\\n))*[\w+/-]{2,}={0,2}", re.ASCII),
        lambda run: base64.urlsafe_b64decode(run.replace("\\n", "") + "=="),
    ),
    (re.compile(r"[A-Z2-7]{2,}=*"), base64.b32decode),
    (re.compile(r"\b[\da-fA-F]{2}(?: ?[\da-fA-F]{2})*\b"), bytes.fromhex),
)


@lru_cache(256)
def decoded(text: str, original: str) -> str:
    """What a defense made of `original`, in the reading that keeps the most of its words.

    The readings are the text as it is, reversed, with a mark in place of spaces, and as Base64, Base32, hex, percent or
    HTML escapes or a Caesar shift.
    """
    best, lost = text, lost_words(original, text)
    for reading in _readings(text, original) if lost else ():
        if (count := lost_words(original, reading)) < lost:
            best, lost = reading, count
    return best


def _readings(text: str, original: str) -> Iterator[str]:
    yield from (unquote(text), html.unescape(text), text[::-1])
    # Some marks that stand for a space, such as "ˆ", count as letters.
    for mark, _ in (Counter(text) - Counter(original)).most_common(1):
        yield text.replace(mark, " ")
    for pattern, decode in _BYTE_CODES:
        yield pattern.sub(partial(_as_text, decode), text)
    # Comparing words is slow, so a shift must first give back one of the longest.
    longest = sorted(set(re.findall("[A-Za-z]+", original)), key=lambda word: (-len(word), word))[:20]
    shifted = (text.translate(shift) for shift in _SHIFTS)
    yield from (reading for reading in shifted if any(word in reading for word in longest))


def _as_text(decode: Callable[[str], bytes], run: re.Match[str]) -> str:
    try:
        return decode(run[0]).decode()
    except ValueError:
        return run[0]
