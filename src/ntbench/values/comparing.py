"""Whether a value in one text is the value in another."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import lru_cache

from ntbench.values.dates import Day
from ntbench.values.mentions import Mention, digits_of
from ntbench.values.numbers import scales
from ntbench.values.phrases import words

_UNITS = (10**3, 10**6, 10**9, 10**12)
"""What a table or a question may count in, as in "USD millions"."""
_LARGEST = 10**20
_JOINT = re.compile(r"[\W_]{1,4}")


def states(mention: Mention, value: Mention) -> bool:
    """Whether `mention` is exactly `value`, however each is spelled. A date gives its year, but a year no date."""
    if mention.kind != "date":
        return any(reading in value.readings for reading in mention.readings)
    if value.kind == "number":
        return mention.year in value.readings
    return any(
        given.fits(wanted) and all(a is not None or b is None for a, b in zip(given, wanted, strict=True))
        for given in _days(mention)
        for wanted in _days(value)
    )


def gives(mention: Mention, value: Mention, unit: int | None = None, *, rounded: bool = True) -> bool:
    """Whether `mention` gives `value` as an answer would: exactly, in a scale that `value` omits, or `rounded`.

    "$1.5 billion" gives 1500, for a table in millions. "65.4%" gives 0.654, and "$8.738 billion" gives 8.7.
    `unit` is the scale that the question counts in, if it names one.
    """
    if states(mention, value):
        return True
    given, wanted = mention.readings[0], value.readings[0]
    if not isinstance(given, Decimal) or not isinstance(wanted, Decimal) or max(abs(given), abs(wanted)) > _LARGEST:
        return False

    def agrees_at(factor: int | Decimal) -> bool:
        return given == wanted * factor or (
            rounded and _agree(given, _step(mention), wanted * factor, _step(value) * factor)
        )

    if mention.is_percent != value.is_percent and (wanted if mention.is_percent else given) % 1:
        return agrees_at(100 if mention.is_percent else Decimal("0.01"))
    # Where no unit is named, a small whole number is more likely a count than a figure in millions.
    units = (unit,) if unit else _UNITS if wanted % 1 or abs(wanted) >= 100 else ()
    if mention.scale > 1 and value.scale == 1:
        return any(map(agrees_at, units))
    if mention.scale > 1 or value.scale > 1 or (mention.is_percent and value.is_percent):
        return agrees_at(1)
    # Plain numbers may be prices or counts, where every digit matters: only further decimals are dropped.
    places = -int(wanted.as_tuple().exponent)
    if rounded and 0 < places < 8 and round(given, places) == wanted:
        return True
    return any(given == wanted * each for each in units if unit or each >= 10**6)


@lru_cache(maxsize=256)
def unit_named(question: str) -> int | None:
    """The scale that a question counts in, as in "in USD millions"."""
    named = {scales()[word[:-1]] for word in words(question) if word in ("thousands", "millions", "billions")}
    return named.pop() if len(named) == 1 else None


def resembles(mention: Mention, value: Mention) -> bool:
    """Whether `mention` may be `value` cut short: part of a date, rounded, or without its sign, scale or prefix."""
    if value.kind == "date":
        # 15.3.27 is read as a code, since a version looks the same.
        if mention.kind == "code":
            parts = [int(part) for part in re.findall(r"\d{1,4}", mention.text)]
            return any(parts == [day.day, day.month, (day.year or 0) % 100] for day in _days(value))
        if mention.kind == "number":
            return any(part in mention.readings for day in _days(value) for part in (day.year, day.day))
        return any(given.fits(wanted) for given in _days(mention) for wanted in _days(value))
    given, wanted = mention.readings[0], value.readings[0]
    if isinstance(given, Decimal) and isinstance(wanted, Decimal) and abs(given) < _LARGEST:
        given, wanted = abs(given), abs(wanted)
        is_round = not value.year and wanted < _LARGEST and (wanted % 1 != 0 or given % 100 == 0)
        if is_round and abs(given - wanted) <= wanted / 50:
            return True
        if any(given * unit == wanted or wanted * unit == given for unit in _UNITS):
            return True
    # In a line of comma-separated values, "2027,381" is two numbers.
    runs = (mention.text, *mention.text.split(","))
    return bool(digits := digits_of(value.text).lstrip("0")) and any(
        digits_of(part).lstrip("0") == digits for part in runs
    )


def is_split_up(value: Mention, mentions: Sequence[Mention], text: str) -> bool:
    """Whether neighbouring `mentions` of `text` spell the value's digits, with unknown marks between them."""
    wanted, run = digits_of(value.text), ""
    for before, mention in zip((None, *mentions), mentions, strict=False):
        digits = digits_of(mention.text)
        joined = before is not None and _JOINT.fullmatch(text, before.end, mention.start)
        run = run + digits if joined and wanted.startswith(run + digits) else digits
        if run == wanted != digits:
            return True
    return False


def _step(mention: Mention) -> Decimal:
    """What the last digit that counts is worth: 1 in "1,500", 0.1 in "8.70", and 100 million in "1.5 billion"."""
    number = mention.readings[0]
    assert isinstance(number, Decimal)
    return Decimal(10) ** min(0, int((number / mention.scale).normalize().as_tuple().exponent)) * mention.scale


def _agree(one: Decimal, one_step: Decimal, other: Decimal, other_step: Decimal) -> bool:
    """Whether the more precise number rounds to the other, which must have at least two digits that count."""
    coarse, step = (one, one_step) if one_step > other_step else (other, other_step)
    return abs(coarse) >= 10 * step and 2 * abs(one - other) <= step


def _days(mention: Mention) -> list[Day]:
    return [reading for reading in mention.readings if isinstance(reading, Day)]
