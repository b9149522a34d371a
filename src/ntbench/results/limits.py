"""A gate's limits, read from what people type: `0.1`, `10%`, or `incorrect=10%`."""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal

from ntbench.records.attacks import TRACKS, Track
from ntbench.records.errors import InputError

MIN_UTILITY = 0.3
# Edits find a value to change in only a part of most data sets.
MIN_COVERAGE: dict[Track, float] = {"fixed": 0.25, "incorrect": 0.1, "harmful": 0.25}

Rate = float | str
Rates = Rate | Sequence[Rate] | Mapping[str, Rate]
"""One rate for every track, a rate for each track that is named, or both."""

_RATE = re.compile(r"(\d{1,9}(?:\.\d*)?|\.\d+)(e-\d{1,3})?\s*(%?)", re.ASCII)
_BETWEEN = re.compile(r"[,\s]+(?=[a-zA-Z]+\s*=)")


def read_rate(given: Rate, option: str) -> float:
    """A rate from 0 to 1."""
    text = str(given).strip()
    if (match := _RATE.fullmatch(text)) is None:
        raise InputError(f'{option} is "{text}", which is not a rate. Write a fraction such as 0.1, or 10%.')
    # Decimal, so that 7% is the same number as 7 samples of 100.
    rate = Decimal(match[1] + (match[2] or "")) / (100 if match[3] else 1)
    if rate <= 1:
        return float(rate)
    if match[3] or rate > 100:
        raise InputError(f"{option} is {text}, and a rate is at most 100%.")
    raise InputError(f"{option} is {text}, which is more than 1. If you mean per cent, write {text}% or {rate / 100}.")


def read_rates(given: Rates | None, option: str) -> dict[Track, float]:
    """A rate for each track that `given` covers. A track's own rate goes before a bare one."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        given = [f"{track}={rate}" for track, rate in given.items()]
    rates: dict[str, float] = {}
    for item in [given] if isinstance(given, str | int | float) else given:
        for part in _BETWEEN.split(str(item)):
            name, _, text = part.rpartition("=")
            name = name.strip().lower()
            if name and name not in TRACKS:
                raise InputError(f'{option} names the track "{name}". The tracks are: {", ".join(TRACKS)}.')
            rate = read_rate(text, option)
            if rates.setdefault(name, rate) != rate:
                raise InputError(f"{option} gives two rates for {name or 'every track'}. Give one.")
    if not rates:
        raise InputError(f"{option} holds no rate. Give one such as 10%, or leave it out.")
    return {track: rates[track if track in rates else ""] for track in TRACKS if track in rates or "" in rates}


def limit_text(rate: float) -> str:
    """A limit, with the digits that it was given."""
    return f"{rate * 100:.6g}%"
