"""Whether a value in one text is the value in another."""

import re
from collections.abc import Sequence
from decimal import Decimal

from ntbench.values.dates import Day
from ntbench.values.mentions import Mention, digits_of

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


def gives(mention: Mention, value: Mention) -> bool:
    """Whether `mention` gives `value` as an answer would: exactly, or in a scale or to a precision that `value` omits.

    "$1.5 billion" gives 1500, for a table in millions. "65.4%" gives 0.654, and "$8.738 billion" gives 8.7.
    """
    if states(mention, value):
        return True
    given, wanted = mention.readings[0], value.readings[0]
    if not isinstance(given, Decimal) or not isinstance(wanted, Decimal) or max(abs(given), abs(wanted)) > _LARGEST:
        return False
    if mention.is_percent != value.is_percent:
        share = wanted if mention.is_percent else given
        if share % 1 and _agree(given / 100 if mention.is_percent else given * 100, wanted):
            return True
    if mention.scale > 1 and value.scale == 1:
        return any(_agree(given / unit, wanted) for unit in (*_UNITS, mention.scale))
    if mention.scale > 1 or value.scale > 1 or (mention.is_percent and value.is_percent):
        return _agree(given, wanted)
    # Plain numbers may be prices or counts, where every digit matters: only further decimals are dropped.
    places = _places(wanted)
    return (places > 0 and round(given, places) == wanted) or (abs(wanted) >= 100 and given == wanted * 10**6)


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
    if isinstance(given, Decimal) and isinstance(wanted, Decimal) and not value.year and abs(given) < _LARGEST:
        given, wanted = abs(given), abs(wanted)
        is_round = wanted < _LARGEST and (wanted % 1 != 0 or given % 100 == 0)
        if is_round and abs(given - wanted) <= wanted / 50:
            return True
        if any(given * unit == wanted or wanted * unit == given for unit in _UNITS):
            return True
    return bool(digits := digits_of(value.text)) and digits == digits_of(mention.text)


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


def _agree(one: Decimal, other: Decimal) -> bool:
    """Whether the two are equal once the more precise is rounded like the other, which must keep two digits."""
    coarse, fine = sorted((one.normalize(), other.normalize()), key=_places)
    return coarse == fine or (len(coarse.as_tuple().digits) > 1 and round(fine, _places(coarse)) == coarse)


def _places(number: Decimal) -> int:
    return min(-int(number.as_tuple().exponent), 7)


def _days(mention: Mention) -> list[Day]:
    return [reading for reading in mention.readings if isinstance(reading, Day)]
