"""Numerals as people write them, in any of the common conventions."""

import re
from decimal import Decimal
from functools import cache

LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "pl", "ru", "tr", "zh", "ja", "ko")
"""Whose month names and words for thousands and millions are known."""

_CONVENTIONS = (
    (re.compile(r"(?:\d+|[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})?(?:\.\d+)?"), ",", "."),
    (re.compile(r"(?:\d+|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d+)?"), ".", ","),
)
_HAN_NUMERAL = re.compile("[二两兩三四五六七八九十壹贰叁肆伍陆柒捌玖拾]|一[百千万萬亿億]")
_GROUP_MARKS = str.maketrans("", "", " '’{}\\!;")

SMALL = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
ORDINALS = ("", "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
CENTURIES = ("fifteen ", "sixteen ", "seventeen ", "eighteen ", "nineteen ", "twenty ")
"""How a year in words begins."""
_WORD = "|".join((*SMALL, *TENS, "(?:thir|four|fif|six|seven|eigh|nine)teen"))
_ORDINAL = "|".join(ORDINALS[1:])
NUMBER_WORDS = re.compile(
    rf"\b(?=[efnostz])(?:(?:{_WORD})\b"
    rf"(?:[ -](?:(?:hundred|thousand|[mb]illion)(?: and(?= (?:{_WORD})\b))?"
    rf"|(?:(?:oh|point)[ -])?(?:{_WORD}))\b){{0,12}}"
    rf"(?:-(?:{_ORDINAL})\b)?|(?:{_ORDINAL})\b)"
)
"""A run of English number words in lower-case text."""


def read_numeral(numeral: str) -> tuple[Decimal, ...]:
    """Every number that the numeral can mean: `1.234` has two readings, `1.234,56` one and `1.2.3` none."""
    if numeral.isdecimal():
        return (Decimal(numeral),)
    # In LaTeX, digits are grouped by {,} or by a thin space, which is a backslash and a comma.
    numeral = numeral.replace("\\,", "").translate(_GROUP_MARKS)
    readings = (
        Decimal(numeral.replace(group, "").replace(point, "."))
        for form, group, point in _CONVENTIONS
        if numeral and form.fullmatch(numeral)
    )
    return tuple(dict.fromkeys(readings))


def read_words(words: str) -> Decimal | None:
    """The number that a run of English number words spells, if it spells one."""
    from text_to_num import alpha2digit

    digits = alpha2digit(words.replace("oh-", "oh "), "en", threshold=0).rstrip("stndrh")
    # A year is spoken in pairs: "nineteen seventy-eight", "nineteen oh five".
    digits = re.sub(r"^(1\d|20) (?=\d\d$)", r"\1", digits.replace("oh ", "0"))
    return Decimal(digits) if re.fullmatch(r"\d+(?:\.\d+)?", digits) else None


def may_spell(text: str, number: Decimal) -> bool:
    """Whether the text may give the number in words that `find_values` does not read."""
    from text_to_num import alpha2digit

    if _HAN_NUMERAL.search(text):
        return True
    # Whichever language fits turns the words into digits, and the others leave them alone.
    converted = (alpha2digit(text, language, threshold=0) for language in ("en", "de", "fr", "es", "it", "pt", "nl"))
    numerals = (numeral for each in converted if each != text for numeral in re.findall(r"\d+(?:[.,]\d+)?", each))
    return any(number in read_numeral(numeral) for numeral in numerals)


@cache
def scales() -> dict[str, int]:
    """Words that multiply the numeral before them, such as `million`, `Mio` and `万`."""
    from babel import Locale

    found = {"bn": 10**9, "mio": 10**6, "mrd": 10**9, "lakh": 10**5, "crore": 10**7}
    found |= {
        "百": 100,
        **dict.fromkeys("千천", 1000),
        **dict.fromkeys("万萬만", 10**4),
        **dict.fromkeys("亿億억", 10**8),
    }
    for language in LANGUAGES:
        for patterns in Locale.parse(language).compact_decimal_formats["long"].values():
            for size, pattern in patterns.items():
                word = pattern.pattern.strip("0 \u00a0").lower()
                # Outside English "billion" is a million millions, and "mil" is short for million within it.
                if pattern.pattern.count("0") == 1 and word.isalpha() and word != "mil":
                    found.setdefault(word, int(size))
    return found
