"""Word diffs."""

import re
from typing import Literal, NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

_TOKEN = re.compile(r"[\u3000-\u9fff]|[^\W\u3000-\u9fff]+(?:[.,:/'-][^\W\u3000-\u9fff]+)*|\s+|.", re.DOTALL)

Kind = Literal["same", "removed", "added"]
_KINDS: tuple[Kind, ...] = ("same", "removed", "added")


class Piece(NamedTuple):
    """A stretch of a diff."""

    kind: Kind
    text: str


def word_diff(before: str, after: str) -> list[Piece]:
    """The pieces that turn `before` into `after`. Changes parted only by a space are joined into one."""
    # Most of a near target is its reference, so only what lies between the shared ends is split into words.
    start = max(0, before.rfind(" ", 0, Prefix.similarity(before, after)))
    old, new = before[start:], after[start:]
    space = old.find(" ", len(old) - Postfix.similarity(old, new))
    head, tail = before[:start], "" if space < 0 else old[space:]
    old_words, new_words = (_TOKEN.findall(text, 0, len(text) - len(tail)) for text in (old, new))
    pieces: list[Piece] = []
    same, old_at, new_at = head, 0, 0
    for tag, old_start, old_end, new_start, new_end in Indel.opcodes(old_words, new_words).as_list():
        if tag != "equal":
            continue
        if (old_start, new_start) != (old_at, new_at):
            if old_end - old_start == 1 and old_words[old_start].isspace():
                continue
            pieces += _pieces(same, "".join(old_words[old_at:old_start]), "".join(new_words[new_at:new_start]))
            same = ""
        same += "".join(old_words[old_start:old_end])
        old_at, new_at = old_end, new_end
    removed, added = "".join(old_words[old_at:]), "".join(new_words[new_at:])
    if not (removed or added):
        return pieces + _pieces(same + tail, "", "")
    return pieces + _pieces(same, removed, added) + _pieces(tail, "", "")


def _pieces(*texts: str) -> list[Piece]:
    return [Piece(kind, text) for kind, text in zip(_KINDS, texts, strict=True) if text]
