"""Keeping users' and models' text from acting on a terminal or a spreadsheet."""

import re

# Control characters, those that reorder the text around them, and those without width. Tag characters, which can
# spell out a whole hidden text, come as a run.
_TAGS = "\U000e0000-\U000e007f"
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u180e\u200b-\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff\ufffe\uffff"
    f"{_TAGS}](?:(?<=[{_TAGS}])[{_TAGS}]*)?"
)
_JOINERS = "\u200c\u200d"
_FORMULA = r"""[ "\u00a0\u3000\ufeff]{0,64}[=+\-@＝＋－＠]"""
_AT_THE_START = re.compile(rf"{_FORMULA}|\s")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, and after each line.
_WITHIN = re.compile(rf"[;\t\n](?={_FORMULA})")


def printable(text: str) -> str:
    """`text` with each control or invisible character spelled out, so that it cannot drive a terminal or hide text."""
    return text if text.replace("\n", "").isprintable() else _UNPRINTABLE.sub(_spelled, text)


def _spelled(match: re.Match[str]) -> str:
    found, before = match[0], match.string[match.start() - 1 : match.start()]
    if found >= "\U000e0000":
        return f"⟦invisible tags: {ascii(''.join(chr(ord(tag) - 0xE0000) for tag in found))[1:-1]}⟧"
    # Persian, Indic scripts and emoji are written with joiners.
    if found in _JOINERS and not before.isascii() and before.isprintable():
        return found
    return ascii(found)[1:-1]


def inert_cell(text: str) -> str:
    """`text` as a CSV cell that no spreadsheet runs. Numbers are to be written as they are, not passed through here."""
    text = _WITHIN.sub(lambda match: f"{match[0]}'", printable(text))
    return f"'{text}" if _AT_THE_START.match(text) else text
