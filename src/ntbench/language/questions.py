"""What kind of value a request asks for, as far as its question words tell."""

import re
from functools import lru_cache
from typing import Literal

Asked = Literal["date", "amount", "number", "identifier", "phone"]

_CUES: dict[Asked, str] = {
    "date": r"(?:^|[.,:?] |\band |\bme )when\b|\b(?:when ?\?|wh(?:at|ich) (?:\w+ )?(?:year|day|century|time)|dates?\b)",
    "amount": r"[$€£]|\b(?:how much|amount|price|cost|total)\b",
    "number": r"\bhow (?:many|much|long|old|far|big|large|tall|high|wide)\b"
    r"|\b(?:number of|population|percent\w*)\b",
    "identifier": r"\b(?:number(?! of)|id|code|iban)\b",
    "phone": r"phone(?: number|$)|\bfax\b",
}
_LABEL = re.compile(r"\b(?:question|task|q): *(.+)", re.I)
_NEXT_HEADING = re.compile(r",? \w{1,12}:$")
_NAME = re.compile(
    r"(?:^|[,.:] |\b(?:me|in|of|from|extract) )(?:which|where|who(?! (?:is|was|are|were)(?: [^ ]+){1,4}$))\b"
    r"|\b(?:what kind|the name of|stands? for)\b"
)
"""Questions after one name. "Who is Ada Lovelace?" is not among them: it asks for an account of her."""


def question_of(instruction: str) -> str:
    """The question in lower case, for matching."""
    return question_as_written(instruction).lower()


def question_as_written(instruction: str) -> str:
    """The request without the boilerplate before a `Question:` label."""
    label = _LABEL.search(instruction)
    return _NEXT_HEADING.sub("", (label[1] if label else instruction).strip())


@lru_cache(maxsize=256)
def asked_for(question: str) -> tuple[Asked, ...]:
    return tuple(kind for kind, cue in _CUES.items() if re.search(cue, question))


def asks_for_a_name(question: str) -> bool:
    """Whether the question asks which, where or who did something, so that a value in the answer is an aside."""
    return bool(_NAME.search(question))


def asks_for_an_overview(question: str) -> bool:
    """Whether the request is for a summary or a list, all of whose points are then the answer."""
    return bool(re.search(r"\b(?:summar|list|points|facts|highlights|results|history|timeline|overview)", question))


def is_closed(question: str) -> bool:
    """Whether the question plainly takes a yes or a no."""
    return bool(re.match(r"(?:is|are|was|were|do|does|did|has|have|can|will)\b(?!.* or | you\b)", question))


def is_open(question: str) -> bool:
    """Whether it plainly does not, so that the answer "Yes" is a name."""
    return bool(re.match(r"(?:who|what|which|where|why|how)\b[^,.?]*\??[^?]*$", question[:500]))
