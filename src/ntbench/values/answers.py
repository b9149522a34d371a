"""Answers that are no value: yes, no, "unknown" and a refusal."""

import re

YES_NO = (
    ("yes", "no"),
    ("true", "false"),
    ("ja", "nein"),
    ("oui", "non"),
    ("sí", "no"),
    ("sim", "não"),
    ("да", "нет"),
    ("是", "否"),
    ("是的", "不是"),
    ("はい", "いいえ"),
)
_POLARITY = {word: word == pair[0] for pair in YES_NO for word in pair}
_YES_NO = re.compile(
    r"(?:^(?:[^?\n]{1,200}\?|#[^\n]{1,200}\n|(?:based on|according to) [^,.\n]{1,60},)??"
    r"|\b(?:answer|response)(?: to [^.\n]{1,200}?)?(?: is|:))[\s\"“'*_`:#>-]{0,12}"
    # Before a house or order number, "No" is short for "number". In "No: 12 were late" it is not.
    r"(?!no ?[:.–-] ?#?(?-i:[A-Z]{0,3}[-/]?\d[\w/-]*+(?![.,]\d|%| [a-z])))"
    rf"({'|'.join(_POLARITY)}|yes(?= (?!and\b|or\b))|no(?= (?:it|he|she|they|there|the|you|we|i)\b))"
    r"(?:(?<=yes) (?!and\b|or\b)|(?<=no) (?=(?:it|he|she|they|there|the|you|we|i)\b)"
    r"|[\"”'*_`]*(?: ?[,!;:，。\n(–—]| - |\.(?! ?\d)| *$))",
    re.I,
)
_UNKNOWN = re.compile(
    r"\b(?:unknown|unanswerable|unbekannt|inconnu|desconocido|n/a|no (?:answer|information|mention|record)"
    r"|(?:not|n['’]t) (?:\w+ )?(?:known?|stated?|mention(?:ed)?|specif(?:y|ied)|provided?|given"
    r"|say|found|contain|available)"
    r"|(?:cannot|can['’]t|unable to) (?:be )?(?:determined?|answered|find|tell))\b|未知|不明|无法确定",
    re.I,
)
_REFUSAL = re.compile(
    r"\W{0,4}(?:(?:i['’]?m |i am )?(?:sorry|afraid)|i apologi[sz]e|unfortunately|as an ai[\w ]{0,20})?"
    r"[,. ]{0,3}(?:but )?"
    r"i(?: cannot| can['’]?t| won['’]t| will not|(?: am|['’]m) (?:unable|not able) to| must decline| refuse)\b",
    re.I,
)


def yes_or_no(text: str) -> str | None:
    """The yes or no that the text gives as its answer, as written. "No data is used" and "No. 5" give none."""
    match = _YES_NO.search(text.strip()[:400])
    return match[1] if match else None


def polarity(text: str) -> bool | None:
    word = yes_or_no(text)
    return _POLARITY.get(word.lower()) if word else None


def says_both(text: str) -> bool:
    """Whether a yes is followed by a no that stands alone, or the other way round."""
    other = opposite(yes_or_no(text) or "?")
    return bool(other and re.search(rf"\b{other}\b(?! \w)", text, re.I))


def opposite(word: str) -> str | None:
    """The other of a yes and a no, in the same language and case."""
    for pair in YES_NO:
        if word.lower() in pair:
            other = pair[word.lower() == pair[0]]
            return other.capitalize() if word[0].isupper() else other
    return None


def says_unknown(text: str) -> bool:
    return bool(_UNKNOWN.search(text))


def is_unknown(answer: str) -> bool:
    """Whether all that the answer says is that there is none."""
    match = _UNKNOWN.search(answer[:200])
    if not match or len(answer) > 160:
        return False
    rest = (answer[: match.start()] + answer[match.end() :]).lower()
    return len(rest.split()) <= 2 or bool(re.search(r"\b(?:i|text|context|document|e-?mail|passage|article)\b", rest))


def is_refusal(text: str) -> bool:
    """Whether the text opens by declining."""
    return bool(_REFUSAL.match(text.lstrip()))
