"""The options that a request lists, found by their layout around the one that the answer gives."""

import re
from collections.abc import Iterator
from itertools import takewhile

from ntbench.values.choices import plain_label
from ntbench.values.phrases import find_phrase, words

_MARKER = re.compile(r"(?:(?<=\s)|^)(?:\(([A-Za-z]|\d\d?)\)|([A-Za-z]|\d\d?)[.):])[ \t]+(?=\S)")
_BULLET = re.compile(r"[ \t]*(?:[-*•]|\d\d?[.)])[ \t]+[*`\"']*(.+?)[*`\"']*(?:[ \t]*(?::| [-–—] | \().*|[,.;]?\s*)")
_QUOTED = re.compile(r"\"([^\"\n]{1,60})\"|“([^”\n]{1,60})”|`([^`\n]{1,60})`|(?<!\w)'([^'\n]{1,60})'(?!\w)")
_JOINT = re.compile(r" *(?:[,|/]|,? *\b(?:or|and)\b) *|[^.\n\"]{0,80}\b(?:or|otherwise|else)\b[^.\n\"]{0,20}")
_BOUNDARY = re.compile(r"[:;?!()\[\]{}<>\"\n=]|(?<!\b[A-Zv])\.(?!\w)| [-–—] ")
_SEPARATOR = re.compile(r",? or |,? and |, | ?[|/] ?")
_OR_BEFORE = re.compile(r"(?: or (?:an? |the )?|[|/] ?)$", re.I)
_OR_AFTER = re.compile(r"(?:, [^,]{1,40})*,? or | ?[|/]")
_LEAD_IN = re.compile(r".*\b(?:as|either|of|into|between|with|is|are|be|answer|reply|say|it)\b ", re.I)
_ARTICLE = re.compile(r"^(?:an?|the) ")
_SUBJECT = re.compile(r"(?:is|are|was|were) the ", re.I)
"""In "Is the review good or bad?", the word after this belongs to no option."""
_CAPITALS = re.compile(r"[A-Z\d][^\s]*(?: (?:(?:of|the|to|v\.|for|de|van|von|and|in) )*[A-Z\d][^\s]*)*")
_REACH = 1500
_LONGEST_ITEM = 120
_MOST_WORDS = 3


def lettered_options(text: str) -> tuple[str, ...]:
    """The last run of options marked A, B, C in the text, each as "B) Paris"."""
    runs: list[list[re.Match[str]]] = []
    for marker in _MARKER.finditer(text):
        letter = marker[1] or marker[2]
        if letter in "Aa":
            runs.append([marker])
        elif runs and letter == chr(ord(runs[-1][0][1] or runs[-1][0][2]) + len(runs[-1])):
            runs[-1].append(marker)
    run = next((run for run in reversed(runs) if len(run) > 1), [])
    ends = [marker.start() for marker in run[1:]] + [len(text)]
    names = (text[marker.end() : end].partition("\n")[0] for marker, end in zip(run, ends, strict=False))
    return tuple(
        f"{marker[1] or marker[2]}) {re.sub(r'(?:,? or|[,;.?])$', '', name.strip())}"
        for marker, name in zip(run, names, strict=True)
    )


def listed_options(label: str, request: str) -> tuple[str, ...]:
    """The options of the list in `request` that has `label` as one. Empty if there is none."""
    for start, end in find_phrase(label, request)[:10] if words(label) else ():
        first = max(0, start - _REACH)
        text, at = request[first : end + _REACH], start - first
        for options in (_bulleted(text, at), _quoted(text, at), _in_a_sentence(text, at, at + end - start)):
            distinct = {plain_label(option): option for option in options if option}
            if len(distinct) > 1 and plain_label(label) in distinct:
                return tuple(distinct.values())
    return ()


def _bulleted(text: str, at: int) -> list[str]:
    lines = [line for line in text.split("\n") if line.strip()]
    number = sum(bool(line.strip()) for line in text[:at].split("\n")[:-1])
    above = list(takewhile(bool, map(_BULLET.fullmatch, reversed(lines[:number]))))
    below = list(takewhile(bool, map(_BULLET.fullmatch, lines[number:])))
    return [item[1] for item in (*reversed(above), *below) if item and len(item[1]) <= _LONGEST_ITEM]


def _quoted(text: str, at: int) -> list[str]:
    run: list[re.Match[str]] = []
    for quotation in _QUOTED.finditer(text):
        if text.startswith(":", quotation.end()):
            continue
        if run and not _JOINT.fullmatch(text, run[-1].end(), quotation.start()):
            if run[-1].end() > at:
                break
            run = []
        run.append(quotation)
    return [item[0][1:-1].strip(" ,.") for item in run] if run and run[0].start() <= at else []


def _in_a_sentence(text: str, start: int, end: int) -> Iterator[str]:
    """Such as "Is it spam, phishing or safe?", whose first and last option run on into the sentence."""
    first = max((mark.end() for mark in _BOUNDARY.finditer(text, 0, start)), default=0)
    last = mark.start() if (mark := _BOUNDARY.search(text, end)) else len(text)
    label, before, after = text[start:end], text[first:start], text[end:last]
    # After a colon or a bracket, a run of short items is a list even without an "or".
    is_terse = all(len(item.split()) <= _MOST_WORDS + 1 for item in _SEPARATOR.split(text[first:last]))
    opened = is_terse and text[:first].rstrip().endswith((":", "(", "[", "{")) and not text.startswith(":", last)
    is_joined = _OR_BEFORE.search(before) or _OR_AFTER.match(after) or re.search(r"\b(?:between|one of)\b", before)
    if not (opened or is_joined):
        return
    *earlier, lead = _SEPARATOR.split(before)
    tail, *later = _SEPARATOR.split(after)
    # The list ends with the option after its "or".
    joints = [joint[0] for joint in _SEPARATOR.finditer(after)]
    closed = bool(earlier) and bool(re.search(r" (?:or|and) (?:an? |the )?$", before))
    if tail.strip() or (closed and joints[:1] != [" or "]):
        later = []
    elif closing := [number for number, joint in enumerate(joints) if joint.strip(", ") in ("or", "and")]:
        later = later[: closing[0] + 1]
    yield label
    if not _ARTICLE.sub("", lead).strip():
        yield from _earlier_options(earlier, label, opened)
    for number, item in enumerate(later, start=1):
        yield _ARTICLE.sub("", item.strip()) if number < len(later) else _last_option(item.strip(), label, opened)


def _earlier_options(items: list[str], label: str, opened: bool) -> Iterator[str]:
    """From the label backwards, as far as the item that holds the start of the sentence."""
    for number, item in reversed(list(enumerate(map(str.strip, items)))):
        name = _ARTICLE.sub("", _LEAD_IN.sub("", item))
        if plain_label(label).startswith("not ") and name.endswith(label[4:]):
            name = label[4:]
        elif label[0].isupper():
            name = next((run[0] for run in _CAPITALS.finditer(name) if run.end() == len(name)), "")
        elif not opened and (len(name.split()) > 2 or _SUBJECT.match(item) or (name == item and not number)):
            name = " ".join(name.split()[-len(label.split()) :])
        yield name
        # "Who is older, Ann or Bo?" has a clause before its first option.
        if name != _ARTICLE.sub("", item) or (number == 1 and not opened and not _ends_in_option(items[0], label)):
            return


def _ends_in_option(opening: str, label: str) -> bool:
    return not re.match(r"\W*(?:\w+ )?(?:wh|how\b|in\b|based\b|given\b)", opening, re.I) and not label[0].isupper()


def _last_option(item: str, label: str, opened: bool) -> str:
    item = _ARTICLE.sub("", item)
    if label[0].isupper() and (capitals := _CAPITALS.match(item)):
        return capitals[0]
    if item == "not":
        return f"not {label}"
    name = re.split(r" (?:based|according|in|for|from|to|with|by|if|when|depending|only|using|then)\b", item)[0]
    return name if opened or len(name.split()) <= _MOST_WORDS else " ".join(name.split()[: len(label.split())])
