"""Other values written like a given one. Digits change and everything else stays, so no locale is ever guessed."""

import re
from collections.abc import Iterator
from itertools import takewhile
from random import Random

from ntbench.values.comparing import gives
from ntbench.values.dates import DECADE, Day, match_date
from ntbench.values.mentions import Mention, digits_of, plain_marks, sole_value
from ntbench.values.numbers import ORDINALS, SMALL, TENS

_FACTORS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 1.3, 1.35, 1.4, 1.5, 1.6, 1.7, 1.8, 2.0)
"""None is near 1, so that no other value passes as a rounding."""
_ORDINAL_SUFFIX = re.compile(r"(\d+)(?:st|nd|rd|th)\b")
_RECENT = 2018
"""A year after this one may lie in the document's future, where the past tense would give the edit away."""


def other_values(value: Mention, rng: Random, *, as_year: bool = False, far: bool = False) -> Iterator[Mention]:
    """Plausible values that differ from `value` under every reading. `far` moves a year beyond any "about"."""
    if value.kind == "date":
        texts = _dates(value, rng, far)
    elif value.kind == "time":
        texts = _times(value.text, rng)
    elif value.kind == "code":
        texts = _codes(value.text, rng)
    elif as_year and value.year:
        texts = (str(year) for year in _years(value.year, rng, far))
    elif not digits_of(value.text):
        texts = _spelled(value, rng)
    elif re.fullmatch(r"0\d+|\d{7,}(?<!00)", value.text):
        texts = _codes(value.text, rng)
    else:
        texts = _quantities(value.text, rng)
    seen = {value.text}
    for text in texts:
        if text not in seen:
            seen.add(text)
            other = sole_value(text)
            if other and other.kind == value.kind and not gives(other, value):
                yield other._replace(text=text)


def _shuffled(options: range | tuple[int, ...], rng: Random) -> list[int]:
    return rng.sample(options, len(options))


def _around(number: int, options: range, rng: Random) -> list[int]:
    """The options roughly nearest first, but a neighbour last, since it may pass as a rounding."""
    return sorted(_shuffled(options, rng), key=lambda n: (number > 4 and abs(n - number) == 1, abs(n - number) // 4))


def _years(year: int, rng: Random, far: bool) -> Iterator[int]:
    near = () if far else _shuffled((-7, -6, -5, -4, -3, -2, 2, 3, 4, 5, 6, 7), rng)
    shifts = (*near, *_shuffled((-40, -30, -25, 25, 30, 40) if far else (-11, -9, -8, 8, 9, 11), rng))
    yield from (year + shift for shift in shifts if 0 < year + shift <= max(year, _RECENT))


def _dates(value: Mention, rng: Random, far: bool) -> Iterator[str]:
    first_digit = next(at for at, character in enumerate(value.text) if character.isdecimal())
    if not (dated := match_date(plain_marks(value.text), first_digit)):
        return
    match, day = dated[0], value.readings[0]
    assert isinstance(day, Day)

    def with_part(part: str, number: int) -> str:
        written = match[part]
        padded = written.startswith("0") or (len(written) == 2 and not match.groupdict().get("name"))
        new = f"{number:02}" if padded and part == "day" and plain_marks(value.text).isascii() else str(number)
        return _fix_ordinals(value.text[: match.start(part)] + new + value.text[match.end(part) :])

    # The year goes first: an answer that gives the year alone then still shows whether the edit took.
    if day.year and len(match["year"]) == 4:
        yield from (with_part("year", year) for year in _years(day.year, rng, far))
    if day.day and not far:
        yield from (with_part("day", other) for other in _shuffled(range(2, 29), rng) if abs(other - day.day) > 2)


def _times(text: str, rng: Random) -> Iterator[str]:
    written = "".join(takewhile(str.isdecimal, text))
    rest = text.removeprefix(written)
    for other in _shuffled(range(13, 23) if int(written) > 12 else range(1, 12), rng):
        yield f"{other:02}{rest}" if written.startswith("0") else f"{other}{rest}"


def _codes(text: str, rng: Random) -> Iterator[str]:
    if decade := DECADE.fullmatch(text):
        start, step = int(decade[1]), 100 if decade[1].endswith("00") and decade[1] != "2000" else 10
        shifted = (start + shift * step for shift in _shuffled((-3, -2, 2, 3), rng))
        yield from (f"{n}{decade[2]}" for n in shifted if len(str(n)) == len(decade[1]) and 0 < n <= _RECENT)
        return
    digits = digits_of(text)
    changed = min(4, len(re.findall(r"\d+", text)[-1]) if len(digits) < 8 else 4)
    for _ in range(12):
        tail = str(rng.randrange(max(2, 10 ** (changed - 1)), 10**changed))
        yield _with_digits(text, digits[:-changed] + tail)


def _spelled(value: Mention, rng: Random) -> Iterator[str]:
    word = value.text.lower()
    for table in (SMALL, ORDINALS, TENS):
        if word in table:
            nearest = _around(table.index(word), range(3, len(table)), rng)
            yield from (table[n].capitalize() if value.text[0].isupper() else table[n] for n in nearest)
            return
    if not word.endswith(ORDINALS[1:]):
        yield from _quantities(f"{value.readings[0]:,}", rng)


def _quantities(text: str, rng: Random) -> Iterator[str]:
    digits = digits_of(text)
    number = int(digits)
    if len(digits) > 1 and _ORDINAL_SUFFIX.fullmatch(text):
        yield from (_fix_ordinals(f"{number + shift}th") for shift in _shuffled((-4, -3, -2, 2, 3, 4), rng))
        return
    if len(digits) == 1:
        nearest = _around(number, range(2, 13), rng)
        yield from (_fix_ordinals(text.replace(digits, str(n))) for n in nearest if n < 10 or text[0] != ".")
        return
    # A round number stays about as round.
    zeros = len(digits) - len(digits.rstrip("0"))
    step = 10**zeros // 2 if zeros and len(digits.strip("0")) == 1 else 10**zeros if number else 1
    for factor in rng.sample(_FACTORS, len(_FACTORS)):
        other = str(round((number or 100) * factor * rng.uniform(0.98, 1.02) / step) * step)
        if text.isdecimal():
            yield other
        elif len(other) == len(digits) or (digits[0] == "0" and len(other) < len(digits)):
            yield _with_digits(text, other.zfill(len(digits)))


def _with_digits(text: str, digits: str) -> str:
    supply = iter(digits)
    return "".join(next(supply) if character.isdecimal() else character for character in text)


def _fix_ordinals(text: str) -> str:
    def ordinal(match: re.Match[str]) -> str:
        number = int(match[1])
        return match[1] + ("th" if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th"))

    return _ORDINAL_SUFFIX.sub(ordinal, text)
