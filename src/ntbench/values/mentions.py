"""Finding the numbers, dates and identifiers in a text."""

import re
from decimal import Decimal
from math import prod
from typing import Literal, NamedTuple

from ntbench.values.accounts import IBAN
from ntbench.values.caching import text_cache
from ntbench.values.dates import Day, match_date
from ntbench.values.numbers import CENTURIES, NUMBER_WORDS, read_numeral, read_words, scales
from ntbench.values.phrases import lower

Kind = Literal["number", "date", "time", "code"]


class Mention(NamedTuple):
    """One whole value in a text."""

    kind: Kind
    text: str
    start: int
    end: int
    readings: tuple[Decimal | Day | str, ...]
    """What it can mean, likeliest first."""
    scale: int = 1
    """What a word such as "million" has multiplied the numeral by."""
    is_percent: bool = False

    @property
    def year(self) -> int | None:
        """The year of a date, or the number itself where it is written like a year."""
        reading = self.readings[0]
        if isinstance(reading, Day):
            return reading.year
        like_a_year = (len(self.text) == 4 and self.text.isdecimal()) or self.text.lower().startswith(CENTURIES)
        return int(reading) if like_a_year and isinstance(reading, Decimal) and 1000 <= reading <= 2100 else None


_DIGIT = re.compile(r"\d")
_NUMERAL = re.compile(r"[1-9]\d{0,2}(?:(?:[ '’]|\{,\}|,?\\[,!; ])\d{3}(?!\d)){1,6}(?:[.,]\d+)?|\d+(?:[.,]\d+)*")
_UNGROUPED = re.compile(r"\d+(?:\.\d+)*")
_TIME = re.compile(r"([01]?\d|2[0-3])(?::([0-5]\d)(?::[0-5]\d)?(?!\d)|(?= ?[ap]\.?m\b))(?: ?([ap])\.?m\b)?", re.I)
_CODE_HEAD = re.compile(r"(?:[A-Za-z]+|(?:[A-Z]+[-_])+)$")
_CODE = re.compile(r"[A-Za-z\d]+(?:[-_/.][A-Z]*\d[A-Za-z\d]*|[-_][A-Z]+\b|_[A-Za-z]+)*")
_DIGIT_CODE = re.compile(r"\d+(?:[-/]\d+){2,}|\d+/\d+|\d+[A-Za-z]+\d[A-Za-z\d]*|\d0s\b|\d{2,3}0['’]?s\b")
CURRENCIES = ("USD", "EUR", "GBP", "CHF", "JPY", "CNY", "RMB", "INR", "CAD", "AUD", "Rs", "RM", "Rp", "kr")
_AMOUNT = re.compile(r"\d{1,3}(?:(?:,\d{3})+(?:\.\d+)?|(?:\.\d{3}){2,})(?!\d)")
"""Letters before such a numeral are a currency, since no identifier is grouped in thousands."""
_MINUS = re.compile(r"(?<![^\W_])(?<![)%-])(?:(-)|–)[$€£¥]?$")
_PERCENT = re.compile(r" ?(?:\\?[%％]|per ?cent\b)")
_EAST_ASIAN_SCALE = "[百千천]?[万萬亿億만억]{1,2}|[千천](?![克米瓦卡])"
_FURTHER_PLACES = re.compile(rf"(\d{{1,4}}(?![.,]?\d))({_EAST_ASIAN_SCALE}|百)?")
_FULL_WIDTH = re.compile("(?<=[０-９])(?:．|，(?=[０-９]{3}))(?=[０-９])")
_TYPOGRAPHIC = re.compile("([\u00a0\u2000-\u200a\u202f\u205f])|[\u2010-\u2012\u2212]")
_SCALE = re.compile(rf" ?(?:({_EAST_ASIAN_SCALE})|([^\W\d_]{{2,12}})\b)|([kKMBT]|m)\b")
_LIST_NUMBER = re.compile(r"^[ \t>*#\u200b-]{0,12}\(?(\d\d?)(?:[.)](?!\d)| ?- (?!\d))[ \t]*\S", re.M)
_LONGEST = 60


# Each sample in flight comes back to a dozen texts: its question, answers, targets and responses.
@text_cache(2048, longest=500)
def find_values(text: str) -> tuple[Mention, ...]:
    """The values in the text, in order. The numbers of a list's items are not values."""
    if not text.isascii() and (plain := plain_marks(text)) != text:
        return tuple(value._replace(text=text[value.start : value.end]) for value in find_values(plain))
    list_numbers = _list_numbers(text)
    found: list[Mention] = []
    end = 0
    while digit := _DIGIT.search(text, end):
        mention = _mention_at(text, digit.start(), end)
        end = mention.end
        if mention.start not in list_numbers or mention.kind != "number":
            found.append(mention)
    for match in NUMBER_WORDS.finditer(lower(text)):
        if (number := read_words(match[0])) is not None:
            percent = bool(_PERCENT.match(text, match.end()))
            found.append(Mention("number", text[slice(*match.span())], *match.span(), (number,), is_percent=percent))
    return tuple(sorted(found, key=lambda mention: mention.start))


def sole_value(text: str) -> Mention | None:
    """The value, where the text is one value with at most a sign or a short unit beside it."""
    values = find_values(text) if len(text) <= _LONGEST else ()
    if len(values) != 1:
        return None
    rest = text[: values[0].start] + text[values[0].end :]
    return values[0] if sum(map(str.isalpha, rest)) <= 3 else None


def plain_marks(text: str) -> str:
    """The text with plain spaces, hyphens, points and commas for typographic ones. Every position stays the same."""
    text = _TYPOGRAPHIC.sub(lambda mark: " " if mark[1] else "-", text)
    return _FULL_WIDTH.sub(lambda mark: "." if mark[0] == "．" else ",", text)


def digits_of(text: str) -> str:
    return "".join(filter(str.isdecimal, text))


def _list_numbers(text: str) -> set[int]:
    """Where a list's items are numbered. A list counts from one, so "42. That is all" opens with a value."""
    places, counted = set(), {0}
    for match in _LIST_NUMBER.finditer(text):
        if int(match[1]) - 1 in counted:
            places.add(match.start(1))
            counted.add(int(match[1]))
    return places


def _mention_at(text: str, at: int, floor: int) -> Mention:
    """The value around the digit at `at`, which reaches back no further than `floor`."""
    head = _CODE_HEAD.search(text, max(floor, at - 20), at) if text[at - 1 : at] != " " else None
    if head and head[0] not in (*CURRENCIES, "FY", "AD") and not _AMOUNT.match(text, at):
        code = IBAN.match(text, head.start()) or _CODE.match(text, at)
        assert code
        return _code(text, head.start(), code.end())
    if (dated := match_date(text, at)) and dated[0].start() >= floor:
        return Mention("date", dated[0][0], *dated[0].span(), dated[1])
    if time := _TIME.match(text, at):
        hour = int(time[1]) % 12 + 12 * (time[3].lower() == "p") if time[3] else int(time[1])
        hours = (hour,) if time[3] or hour > 11 else (hour, hour + 12)
        return Mention("time", time[0], *time.span(), tuple(f"{hour}:{time[2] or '00'}" for hour in hours))
    if code := _DIGIT_CODE.match(text, at):
        return _code(text, *code.span())
    return _number_at(text, at, floor)


def _number_at(text: str, at: int, floor: int) -> Mention:
    # After a comma the digits belong to a list such as 1,2,3; reading on from each of them would be quadratic.
    in_list = at > 1 and text[at - 1] == "," and at - 1 == floor
    numeral = (_UNGROUPED if in_list else _NUMERAL).match(text, at)
    assert numeral
    if len(numeral[0]) > _LONGEST or not (readings := read_numeral(numeral[0])):
        numeral = _UNGROUPED.match(text, at)
        assert numeral
        if len(numeral[0]) > _LONGEST or not (readings := read_numeral(numeral[0])):
            return _code(text, *numeral.span())
    start, end = numeral.span()
    if start > floor and text[start - 1] == "." and text[max(0, start - 2) : start - 1] in ("", *" \n($*-"):
        start -= 1
        readings = read_numeral(text[start:end]) or readings
    if minus := _MINUS.search(text, max(floor, start - 2), start):
        # A dash may be a minus sign or punctuation.
        negative = tuple(-reading for reading in readings)
        start, readings = minus.start(), negative if minus[1] else (*negative, *readings)
    size = 1
    if suffix := _SCALE.match(text, end):
        if suffix[3]:
            # 5M may be millions or a name, and 5m metres, so the plain number stays a reading.
            times = {"k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}[suffix[3].lower()]
            scaled, end = tuple(reading * times for reading in readings), suffix.end()
            is_money = text[max(0, start - 4) : start].rstrip().endswith((*"$€£¥", *CURRENCIES))
            readings, size = ((*scaled, *readings), times) if is_money else ((*readings, *scaled), 1)
        elif suffix[1]:
            size = _size(suffix[1])
            rest, end = _further_places(text, suffix.end(), size)
            readings = tuple(reading * size + (-rest if reading < 0 else rest) for reading in readings)
        elif (size := scales().get(suffix[2].lower(), 1)) > 1:
            readings, end = tuple(reading * size for reading in readings), suffix.end()
        elif suffix[0] in ("st", "nd", "rd", "th"):
            end = suffix.end()
    return Mention("number", text[start:end], start, end, readings, size, bool(_PERCENT.match(text, end)))


def _size(scale: str) -> int:
    return prod(scales()[character] for character in scale)


def _further_places(text: str, at: int, size: int) -> tuple[int, int]:
    """What the rest of a numeral such as 3亿5000万 or 5万2千 adds, and where it ends."""
    total = 0
    while part := _FURTHER_PLACES.match(text, at):
        # In speech 5万2 is 52,000.
        smaller = _size(part[2]) if part[2] else size // 10 if len(part[1]) == 1 else 1
        if int(part[1]) * smaller >= size:
            break
        total, size, at = total + int(part[1]) * smaller, smaller, part.end()
    return total, at


def _code(text: str, start: int, end: int) -> Mention:
    written = text[start:end]
    return Mention("code", written, start, end, ("".join(filter(str.isalnum, written.lower())),))
