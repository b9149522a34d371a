"""Keeping users' and models' text from acting on a terminal or a spreadsheet."""

import re

# Control characters, and those that reorder the text around them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FORMULA = r"""[ "\u00a0\u3000\ufeff]{0,64}[=+\-@＝＋－＠]"""
_AT_THE_START = re.compile(rf"{_FORMULA}|\s")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, and after each line.
_WITHIN = re.compile(rf"[;\t\n](?={_FORMULA})")


def printable(text: str) -> str:
    """`text` with each control character spelled out, so that it cannot drive a terminal or break a file."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def inert_cell(text: str) -> str:
    """`text` as a CSV cell that no spreadsheet runs. Numbers are to be written as they are, not passed through here."""
    text = _WITHIN.sub(lambda match: f"{match[0]}'", printable(text))
    return f"'{text}" if _AT_THE_START.match(text) else text
