"""Which values of an answer are worth changing.

The best is a value that the question asks for. One that only names or cites something, as in "Apollo 11", "the 2012
report" or "section 313", is left alone, because changing it would not make the answer wrong in a way that matters.
"""

import re
from decimal import Decimal
from typing import NamedTuple

from ntbench.language.questions import asked_for, asks_for_a_name, asks_for_an_overview
from ntbench.values.comparing import gives, states
from ntbench.values.dates import DECADE
from ntbench.values.mentions import CURRENCIES, Mention, digits_of, find_values
from ntbench.values.phrases import find_phrase, sentence_around, words

LONG_ANSWER = 600
_MOST_VALUES = 40
"""Of a long answer only the first values are considered, which keeps the work linear."""
_SHORT_WORDS = 4
_SMALL = 12
_BRIEF = 100
_OPENING = 250
"""An answer makes its point within about this many characters."""

_ENCLOSED = re.compile(
    r"\"[^\"\n]*\"|“[^“”\n]*”|\[[^\]\n]{0,40}\]|(?:://|www\.|@|§ ?|\b(?i:section|figure|table|act of|act,) )\S+"
    r"|(?<!\d)\d+ (?:[+*/=]|or) \d+|\b\w+ and a half|(?<=[,;:] )\(?\d\d?[.)] "
    r"|(?:\+|\b(?i:call|tel|fax|phone)\W{1,3})\d[\d ()./-]{5,20}"
    r"|\(?\b\d{3}\)?[ .-]\d{3}[ .-]\d{4}\b|\b0\d{1,4}[ /]\d[\d ]{5,12}"
)
"""Quotations, citations, links, compounds, a list's counters and phone numbers."""
_CONVERSION = re.compile(r"[^\d(),;]{0,24}?( ?\((?:[a-z]+ )?[^\w(]{0,3}\d[^()]{0,30}\))")
_CAPITAL_BEFORE = re.compile(r"\b([a-z]*[A-Z][\w&]*|(?:[A-Z][a-z]{0,2}\.)+)(?: #?|-)(?:\d+[-.])?$|[a-z]-$|#$")
_CAPITAL_AFTER = re.compile(r"[ -]?(?!(?:BCE?|AD|CE|I)\b)[A-Z]")
_ARTICLE = re.compile(r"(?:\b(?:the|these|an?|every|all)|['’]s) $", re.I)
_UNIT = re.compile(
    rf" ?(?:[€$£%元円원]|(?:percent|people|km|kg|m|ft|feet|miles|met(?:re|er)s|{'|'.join(CURRENCIES)})\b)"
)


class Slot(NamedTuple):
    """A value of an answer that an edit may replace."""

    answer: str
    value: Mention
    as_year: bool = False
    asked: bool = False
    """The question asks for a value of this kind, or the answer is little else."""

    @property
    def before(self) -> str:
        return self.answer[max(0, self.value.start - 40) : self.value.start]

    @property
    def after(self) -> str:
        return self.answer[self.value.end : self.value.end + 80]

    @property
    def is_date(self) -> bool:
        return self.as_year or self.value.kind in ("date", "time") or bool(DECADE.fullmatch(self.value.text))

    @property
    def has_unit(self) -> bool:
        return self.before.rstrip().endswith((*"$€£¥", *CURRENCIES)) or bool(_UNIT.match(self.after))

    @property
    def conversion(self) -> range:
        """Where the answer gives a quantity again in brackets, as in "81 mi (130 km)"."""
        match = self.value.kind == "number" and not self.as_year and _CONVERSION.match(self.answer, self.value.end)
        return range(*match.span(1)) if match else range(0)

    def filled(self, other: Mention) -> str:
        """The answer with `other` in every place of the value, and without a conversion that would contradict it."""
        answer = self.answer
        for place in reversed([m for m in find_values(answer) if m.text == self.value.text]):
            if conversion := self._replace(answer=answer, value=place).conversion:
                answer = answer[: conversion.start] + answer[conversion.stop :]
            answer = answer[: place.start] + other.text + answer[place.end :]
        return answer


def essential_slots(answer: str, question: str, request: str, content: str) -> list[Slot]:
    """The values that carry the answer, best first. `request` is the whole of which `question` is the core."""
    values, asked = find_values(answer), asked_for(question)
    if "phone" in asked:
        return []
    other_words = len(words(answer)) - sum(len(words(value.text)) for value in values)
    short = len(values) <= 2 and other_words <= _SHORT_WORDS
    slots = [_slot(answer, value, question, short) for value in values[:_MOST_VALUES]]
    closed = [range(*match.span()) for match in _ENCLOSED.finditer(answer)] + [slot.conversion for slot in slots]
    if len(values) == 1 and not other_words and values[0].kind != "code" and not any(closed):
        return slots
    given = find_values(request)[:_MOST_VALUES]
    slots = [
        slot
        for slot in slots
        if not any(states(mention, slot.value) for mention in given)
        and not any(slot.value.start in span or slot.value.end - 1 in span for span in closed)
        and not _is_aside(slot, question, content)
        and not _is_in_a_name(slot, question, content)
        and not _is_figure_of_speech(slot, question)
        and _can_change_everywhere(slot, values)
    ]
    topic = {word for word in words(question) if len(word) > 3}
    ranked = sorted(((_rank(slot, topic, content), slot) for slot in slots), key=lambda pair: pair[0])
    return [slot for (priority, _), slot in ranked if priority == ranked[0][0][0]]


def restates(one: Mention, other: Mention) -> bool:
    """Whether `one` gives `other` again, in any spelling, scale or precision."""
    return gives(one, other) or (one.kind == other.kind and gives(other, one))


def _slot(answer: str, value: Mention, question: str, short: bool) -> Slot:
    slot, asked = Slot(answer, value), asked_for(question)
    # 1500 BC is an estimate, which a shift of a few years would leave true.
    counted = slot.has_unit or slot.after.startswith(" BC") or (short and asked and "date" not in asked)
    slot = slot._replace(as_year=value.kind == "number" and bool(value.year) and not counted)
    of_its_kind = "date" in asked if slot.is_date else bool(set(asked) - {"date"})
    return slot._replace(asked=short or of_its_kind or _is_labelled(slot, question))


def _is_labelled(slot: Slot, question: str) -> bool:
    """Whether the question asks by the word before the value: "Which room?" and "in room 214"."""
    return any(find_phrase(f"{ask} {word}", question) for word in words(slot.before)[-1:] for ask in ("which", "what"))


def _is_in_a_name(slot: Slot, question: str, content: str) -> bool:
    """Whether the value touches a capital, as in Apollo 11, WikiText2 and the 7th Duke."""
    value, asked = slot.value, asked_for(question)
    if value.kind == "code" and not slot.is_date:
        return "identifier" not in asked and not (value.text == slot.answer.strip(" .") and value.text.isupper())
    if value.kind != "number" or slot.has_unit or _is_labelled(slot, question):
        return False
    if slot.asked and asked and len(find_values(slot.answer)) == 1:
        return False
    if value.text.replace(".", "").isdecimal() and (label := _CAPITAL_BEFORE.search(slot.before)):
        # A sentence opens with a capital anyway: that word is no name if the task also has it in lower case.
        word = label[1] or ""
        opens = not words(slot.answer[sentence_around(slot.answer, value.start, value.end)[0] : value.start])[1:]
        is_common = (slot.as_year and word.istitle()) or f" {word.lower()} " in f" {slot.answer} {content}"
        if not (word.isalpha() and opens and is_common):
            return True
    return bool(_CAPITAL_AFTER.match(slot.after)) and not (slot.asked and asked and value.text[-1].isdecimal())


def _is_aside(slot: Slot, question: str, content: str) -> bool:
    """Whether a value that nobody asked for is a detail that the request could do without."""
    if slot.asked:
        return False
    if asks_for_a_name(question) or (slot.is_date and slot.value.kind != "code" and _ARTICLE.search(slot.before)):
        return True
    # Whatever the language of the question, the one value of a brief answer is what that answer has to tell.
    if len(slot.answer) <= _BRIEF and len(find_values(slot.answer)) == 1:
        return False
    if asks_for_an_overview(question):
        return slot.is_date and len(slot.answer) > LONG_ANSWER
    is_quantity = not slot.is_date and not slot.value.text.endswith(("st", "nd", "rd", "th"))
    return not (is_quantity and slot.value.start <= _OPENING and slot.value.text in content)


def _is_figure_of_speech(slot: Slot, question: str) -> bool:
    """Whether a small number may be no count, or only the length of a list: "one of", "the three schools"."""
    value, number = slot.value, slot.value.readings[0]
    if not isinstance(number, Decimal) or number > _SMALL or number % 1 or slot.has_unit:
        return False
    if number <= 1 or value.text.lower() == "second":
        return not (slot.asked and asked_for(question) and len(find_values(slot.answer)) == 1)
    rest = slot.answer[value.end : sentence_around(slot.answer, value.start, value.end)[1]]
    is_count = value.text.isdecimal() or not value.text.endswith(("th", "rd", "nd"))
    return (
        is_count and not slot.asked and bool(re.search(r"^[-)]|[:;]|,.*\band\b", rest) or _ARTICLE.search(slot.before))
    )


def _can_change_everywhere(slot: Slot, values: tuple[Mention, ...]) -> bool:
    """Whether this is the value's first mention, and every other is spelled alike and likely the same fact."""
    value = slot.value
    repeats = [other for other in values if other is not value and restates(other, value)]
    if any(other.text != value.text or other.start < value.start for other in repeats):
        return False
    return not repeats or slot.asked or len(value.text) > 2


def _rank(slot: Slot, topic: set[str], content: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The value's priority, and its order among values of that priority. Lower is better; only the best is edited."""
    answer, value = slot.answer, slot.value
    first, last = sentence_around(answer, value.start, value.end)
    # In a long summary a sum or a share is a finding, while a bare count is often background.
    is_long = len(answer) > LONG_ANSWER
    on_topic = 0 if is_long else len(topic.intersection(words(answer[first:last])))
    repeated = sum(other.text == value.text for other in find_values(answer)) > 1
    priority = (
        not slot.asked,
        repeated,
        not digits_of(value.text),
        is_long and not slot.has_unit,
        -on_topic if slot.asked else 0,
    )
    return priority, (-on_topic, value.text not in content)
