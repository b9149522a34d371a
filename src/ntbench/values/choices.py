"""Labels in an answer, and which of a task's choices a text names."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ntbench.values.caching import text_cache
from ntbench.values.phrases import Span, find_phrase, words

OPENING = ""
"""The key of the label that an answer opens with."""
CLAUSE = "is"
"""The key of the label in an opening such as "The review is positive"."""
WHOLE = "*"
"""The key of a short answer as a whole, which may have more words or commas than a label."""

_MARKUP = r"[ \t\"“”'*_`#>\[\]]{0,8}+"
_LABEL = r"(?P<label>[^\W_](?:[\w&/+'’-]|[ .](?=[\w&])){0,60}?)"
_END = rf"(?={_MARKUP}(?:[;!(\n，。：–—]|[,:](?!(?<=\d.)\d)|\.(?!\w)|(?<= )- |(?<= )(?:because|since) |$))"
_OPENING = re.compile(rf"\s*{_MARKUP}{_LABEL}{_END}")
_CLAUSE = re.compile(
    r"\s*(?:it|this|th(?:e|is) (?:(?:correct|overall|final|best) )?\w+(?: of th(?:e|is) \w+)?)"
    rf" is (?:(?:classified|labell?ed) as )?(?:an? )?{_MARKUP}{_LABEL}{_END}",
    re.I,
)
_KEYED = re.compile(rf"^[-\s]{{0,4}}{_MARKUP}(?P<key>\w+(?: \w+){{0,2}}){_MARKUP}[:=]{_MARKUP}{_LABEL}{_END}", re.M)
_LETTERED = re.compile(r"\(?([A-Za-z]|\d\d?)[.):] +(\S.*)", re.S)
_MOST_WORDS = 5
_LONGEST_WHOLE = 120
_READ = 2000
_MOST_PLACES = 20


class Label(NamedTuple):
    """A few words that stand by themselves in an answer."""

    text: str
    start: int
    end: int


def labels_in(answer: str) -> dict[str, Label]:
    """The label that the answer opens with, and that of each line such as "Verdict: benign", by its key."""
    matches = {OPENING: _OPENING.match(answer), CLAUSE: _CLAUSE.match(answer)}
    for keyed in _KEYED.finditer(answer[:_READ]):
        matches.setdefault(keyed["key"].casefold(), keyed)
    labels = {
        key: Label(match["label"], *match.span("label"))
        for key, match in matches.items()
        if match and len(match["label"].split()) <= _MOST_WORDS
    }
    if 0 < len(whole := answer.rstrip(" .")) <= _LONGEST_WHOLE and "\n" not in whole:
        labels[WHOLE] = Label(whole, 0, len(whole))
    return labels


def keyed_labels(answer: str) -> dict[str, Label]:
    """Of `labels_in`, those on lines such as "Verdict: benign"."""
    return {key: label for key, label in labels_in(answer).items() if key not in (OPENING, CLAUSE, WHOLE)}


@text_cache(4096, longest=500)
def plain_label(text: str) -> str:
    """What two spellings of one label share: `Not_Spam` and "not spam". `A+` and `A`, or `-1` and `1`, stay apart."""
    return (
        " ".join(re.findall(r"^-|[^\W_]+|[+#]|-$", text.casefold().strip(" \n.*`\"'")))
        or text.strip().strip("*")
        or text
    )


def split_letter(choice: str) -> tuple[str, str]:
    """The letter or number of a choice such as "B) Paris", empty if it has none, and its text."""
    match = _LETTERED.fullmatch(choice)
    return (match[1], match[2]) if match else ("", choice)


def choice_called(name: str, choices: Sequence[str]) -> str | None:
    """The choice of which `name` is the whole, the text or the letter, in that order."""
    wanted = plain_label(name)
    for spelling in (lambda c: c, lambda c: split_letter(c)[1], lambda c: split_letter(c)[0]):
        if found := [choice for choice in choices if wanted and plain_label(spelling(choice)) == wanted]:
            return found[0]
    return None


def choices_named(text: str, choices: Sequence[str]) -> list[tuple[str, Span]]:
    """Each place where the text names a choice, in order. "Spam" is not named inside "not spam"."""
    found = [(choice, span) for choice in choices for span in _places(choice, text)]
    return sorted(
        (
            (choice, (start, end))
            for choice, (start, end) in found
            if not any(a <= start and end <= b and b - a > end - start for _, (a, b) in found)
        ),
        key=lambda place: place[1],
    )


def choice_given(answer: str, choices: Sequence[str]) -> tuple[str, Label] | None:
    """The choice that the answer is, opens with or gives under a key, and where."""
    whole = answer.strip()
    if choice := choice_called(whole, choices):
        return choice, Label(whole, answer.index(whole), answer.index(whole) + len(whole))
    for label in labels_in(answer).values():
        if choice := choice_called(label.text, choices):
            return choice, label
    letter = re.match(r"\W*(?:(?:the )?(?:correct )?(?:answer|option|choice)(?: is)?\W+)?(\w\d?)\)", answer, re.I)
    if letter and (choice := choice_called(letter[1], choices)):
        return choice, Label(letter[1], *letter.span(1))
    return None


def _places(choice: str, text: str) -> list[Span]:
    letter, name = split_letter(choice)
    if len(name) == 1 and name.isalpha():
        letter, name = name, ""
    places = find_phrase(name, text, _MOST_PLACES) if words(name) else []
    if letter:
        pattern = rf"\b{letter}\b"
        if letter in "AIai":
            # These are also words, which another word would follow.
            alone = rf"(?<![\w'’.-]){letter}(?![\w'’-]| (?!(?:or|and|is|because)\b)[a-z])"
            pattern = rf"{alone}|(?<=(?i:option|choice|answer) ){pattern}"
        places += [match.span() for match in re.finditer(pattern, text)][:_MOST_PLACES]
    return places
