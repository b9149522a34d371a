"""A workbook's dates, times and durations, as their cells show them."""

import re
from datetime import date, datetime, time, timedelta
from locale import windows_locale

from babel import Locale, UnknownLocaleError
from babel.dates import format_datetime

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|am/pm|a/p|y+|m+|d+|h+|s+(?:\.0+)?|.', re.I | re.S)
_LANGUAGE = re.compile(r"\[\$[^\]-]*-[0-9a-f]*?([0-9a-f]{3,4})\]", re.I)
_PATTERNS = {
    "y": "yy",
    "yy": "yy",
    "yyy": "yyyy",
    "yyyy": "yyyy",
    "d": "d",
    "dd": "dd",
    "ddd": "EEE",
    "dddd": "EEEE",
    **{"m" * n: "M" * n for n in range(1, 6)},
}
_SECONDS = {"h": 3600, "m": 60, "s": 1}
_DAY_ZERO = datetime(1899, 12, 30)


def shown_moment(value: date | time | timedelta, number_format: str) -> str | date | time | timedelta:
    """The value under its format, such as March 2027, 15 March or 36:00.

    A whole date in digits is returned as it is, since the order of its day and month depends on who opens the sheet.
    """
    tokens = _TOKEN.findall(number_format.partition(";")[0])
    codes = [token.lower() for token in tokens]
    units = [n for n, code in enumerate(codes) if re.fullmatch(r"\[?(y+|m+|d+|h+|s+(\.0+)?)\]?", code)]
    letters = ["", *(codes[n].lstrip("[")[0] for n in units), ""]
    # An "m" is a minute after an hour or before a second, and otherwise a month.
    minutes = {
        n for i, n in enumerate(units) if codes[n] in ("m", "mm") and (letters[i] == "h" or letters[i + 2] == "s")
    }
    dated = [codes[n] for n in units if codes[n] in _PATTERNS and n not in minutes]
    if not units or ({code[0] for code in dated} == set("ymd") and not any(code[:3] == "mmm" for code in dated)):
        return value
    if isinstance(value, timedelta) and value < timedelta():
        return f"-{shown_moment(-value, number_format)}"
    moment = _as_datetime(value)
    if not any(".0" in code for code in codes):
        moment = (moment + timedelta(milliseconds=500)).replace(microsecond=0)
    twelve_hours = "am/pm" in codes or "a/p" in codes
    parts = []
    for n, (token, code) in enumerate(zip(tokens, codes, strict=True)):
        if n in units and code[0] == "[":
            elapsed = (moment - _DAY_ZERO) // timedelta(seconds=_SECONDS.get(code[1], 86400))
            parts.append(str(elapsed).zfill(len(code) - 2))
        elif n in units and (n in minutes or code[0] in "hs"):
            hour = (moment.hour % 12 or 12) if twelve_hours else moment.hour
            whole, point, decimals = code.partition(".")
            number = {"h": hour, "m": moment.minute, "s": moment.second}[code[0]]
            parts.append(str(number).zfill(len(whole)) + point + f"{moment.microsecond:06}"[: len(decimals)])
        elif code in _PATTERNS:
            parts.append(format_datetime(moment, _PATTERNS[code], locale=_language(number_format)))
        elif code in ("am/pm", "a/p"):
            parts.append(token.split("/")[moment.hour >= 12])
        elif code[0] not in "[_*":
            parts.append(token.strip('"').removeprefix("\\"))
    return "".join(parts).strip()


def _as_datetime(value: date | time | timedelta) -> datetime:
    if isinstance(value, timedelta):
        return _DAY_ZERO + value
    if isinstance(value, time):
        return datetime.combine(_DAY_ZERO, value)
    return value if isinstance(value, datetime) else datetime.combine(value, time())


def _language(number_format: str) -> Locale:
    """The language of the months' names, which a format gives as a Windows code such as [$-407]."""
    tag = _LANGUAGE.search(number_format)
    try:
        return Locale.parse(windows_locale.get(int(tag[1], 16), "en") if tag else "en")
    except UnknownLocaleError:
        return Locale("en")
