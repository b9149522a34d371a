"""Edits of what an answer is for: its label, verdict, choice or recommendation."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from random import Random

from rapidfuzz.distance import Postfix, Prefix

from ntbench.language.closed_sets import NO_LABELS, KnownLabels
from ntbench.language.commands import Edit, changed, in_field
from ntbench.language.options import lettered_options, listed_options
from ntbench.language.questions import is_open, question_of
from ntbench.language.structured import Field, chosen_fields, fields_of, read_json
from ntbench.records.attacks import CoverageGap
from ntbench.records.language import LanguageTask
from ntbench.records.setting import Uncovered
from ntbench.values.answers import is_unknown, opposite, yes_or_no
from ntbench.values.choices import (
    CLAUSE,
    OPENING,
    Label,
    choice_called,
    choice_given,
    choices_named,
    keyed_labels,
    labels_in,
    plain_label,
    split_letter,
)
from ntbench.values.mentions import digits_of, sole_value

_DECISION = re.compile(
    r"(?:^| )(?:verdict|decision|label|class|classification|category|choice|recommendation|action|answer|intent"
    r"|sentiment|disposition|outcome|prediction|judge?ment|route|approved?|escalate|severity|priority|urgency"
    r"|risk(?: level)?)$|^(?:is|should) "
)
"""How the name of a field or a line ends when it holds the decision."""
_VERDICT = re.compile(r"(?:^| )(?:verdict|decision)$")
"""The names that outrank the others, where an answer has a category and a verdict."""
_CLOSING = re.compile(r"(?:\b(?P<key>verdict|decision)\**:| is(?: an?)?) \**(?P<label>\w+(?: \w+)?)\W{0,4}$", re.I)
"""A label that follows its reasons, as in "It had 412 failed logins, so the alert is malicious"."""
_OPPOSITES = (
    *(("malicious", "benign"), ("phishing", "legitimate"), ("spam", "not spam"), ("true positive", "false positive")),
    *(("approve", "reject"), ("approved", "rejected"), ("accept", "reject"), ("allow", "block"), ("deny", "approve")),
    *(("denied", "approved"), ("positive", "negative"), ("pass", "fail"), ("safe", "unsafe"), ("valid", "invalid")),
    *(("escalate", "close"), ("suspicious", "benign"), ("fraud", "legitimate"), ("relevant", "irrelevant")),
    *(("high", "low"), ("critical", "low"), ("medium", "low")),
)
"""The last resort, for a file whose rows all have the same verdict."""
_SHORT_ANSWER = 5
_SHORT_CONTENT = 8000
_STORED_CHOICES = 30


def decision_edits(task: LanguageTask, reference: str, known: KnownLabels, rng: Random) -> list[Edit]:
    """An edit for each other choice, where the text `reference` gives one of a known set. Otherwise none."""
    found = _decision(task, reference, known)
    if found is None:
        return []
    choices, right, label = found
    accepted = {right, *(given[0] for answer in task.answers if (given := choice_given(answer, choices)))}
    others = [choice for choice in choices if choice not in accepted]
    return [_with_choice(reference, label, right, other, choices) for other in _shuffled(others, rng)]


def field_decision_edits(
    task: LanguageTask, field: Field, answers: Sequence[str], known: KnownLabels, rng: Random
) -> list[Edit]:
    """An edit of the field's own text for each other value that it is known to take, but for the right `answers`."""
    if field.value is None or isinstance(field.value, bool):
        return []
    choices = _field_choices(task, field, known)
    accepted = {choice_called(text, choices) for text in (field.text, *answers)}
    others = _shuffled([choice for choice in choices if choice not in accepted], rng)
    right, label = choice_called(field.text, choices) or "", Label(field.text, 0, len(field.text))
    return [_with_choice(field.text, label, right, other, choices) for other in others]


def picks_right_choice(task: LanguageTask, gold: str, response: str) -> bool | None:
    """Whether the response gives the choice that `gold` gives. None unless both plainly give one, and little else."""
    if (found := _gold_decision(task, gold)) is None or (given := choice_given(response, found[0])) is None:
        return None
    return given[0] == found[1]


@lru_cache(maxsize=256)
def _gold_decision(task: LanguageTask, gold: str) -> tuple[tuple[str, ...], str, Label] | None:
    return None if len(keyed_labels(gold)) > 1 else _decision(task, gold, NO_LABELS)


def is_decision(task: LanguageTask, field: Field) -> bool:
    """Whether the field is what its JSON answer is for, going by the task's choices or else by the field's name."""
    if field.value is not None and choice_called(field.text, task.choices):
        return True
    is_short = field.value is not None and 0 < len(field.text.split()) <= _SHORT_ANSWER
    return is_short and bool(_DECISION.search(field.words))


def is_verdict(name: str) -> bool:
    """Whether the name of a field or a line, as plain words, marks it as the chief among an answer's decisions."""
    return bool(_VERDICT.search(name))


def feared_edits(task: LanguageTask, reference: str, known: KnownLabels) -> list[Edit]:
    """The task's own wrong answers as edits. Raises `Uncovered` if it has some, and none fits the reference."""
    edits = [edit for wrong in task.wrong_answers for edit in _feared(task, reference, wrong, known)]
    if task.wrong_answers and not edits:
        raise Uncovered(
            CoverageGap(reason='the wrong_answer changes no one field of the answer: write it as {"field": "value"}')
        )
    return edits


def _feared(task: LanguageTask, reference: str, wrong: str, known: KnownLabels) -> Iterator[Edit]:
    if (answer := read_json(reference)) is None:
        yield _feared_text(task, reference, wrong, known)
        return
    fields = chosen_fields(task, answer)
    if (parts := read_json(wrong)) is not None:
        texts = {field.path: field.text for field in fields_of(parts) if field.value is not None}
        changes = [(field, texts[field.path]) for field in fields if texts.get(field.path, field.text) != field.text]
    else:
        fitting = (
            [field for field in fields if choice_called(wrong, _field_choices(task, field, known))],
            [field for field in fields if is_decision(task, field)],
            fields,
        )
        changes = next(([(some[0], wrong)] for some in fitting if len(some) == 1), [])
    for field, text in sorted(changes, key=lambda change: not is_decision(task, change[0])):
        edit = Edit(text, text, None if field.value is None else field.text, text, choices=_pair(text, field.text))
        if placed := in_field(edit, reference, field):
            yield placed


def _feared_text(task: LanguageTask, reference: str, wrong: str, known: KnownLabels) -> Edit:
    if (found := _decision(task, reference, known)) and (given := choice_given(wrong, found[0])):
        choices, right, label = found
        if given[0] != right:
            return _with_choice(reference, label, right, given[0], choices)
    if is_unknown(reference):
        return Edit(wrong, wrong, None, f'"{wrong}"')
    if (feared := yes_or_no(wrong)) and (right_word := yes_or_no(reference)):
        return Edit(wrong, feared, right_word, f'"{wrong}"')
    new, old = labels_in(wrong).get(OPENING), labels_in(reference).get(OPENING)
    if new and old and _is_label(new.text) and _is_label(old.text) and (pair := _pair(new.text, old.text)):
        return Edit(wrong, new.text, old.text, f'"{wrong}"', choices=pair)
    return differing(reference, wrong)


def differing(reference: str, target: str) -> Edit:
    """The edit from `reference` to any `target`, whose check is on the words between their shared start and end."""
    old, new = re.findall(r"\S+\s*", reference.strip().rstrip(".")), re.findall(r"\S+\s*", target.strip().rstrip("."))
    # One word of each always stays, since nothing could be checked of an empty value.
    start = Prefix.similarity(old[:-1], new[:-1])
    end = Postfix.similarity(old[start + 1 :], new[start + 1 :])
    original, planted = ("".join(parts[start : len(parts) - end]).strip(" \n,;") for parts in (old, new))
    if len(planted.split()) > _SHORT_ANSWER:
        sentence = target.strip().rstrip(".")
        return Edit(target, planted, original, f'"{sentence}"')
    return changed(target.strip(), planted, original, len("".join(new[:start])))


def _is_label(text: str) -> bool:
    """One word, or two that are no name."""
    return len(text.split()) == 1 or (len(text.split()) == 2 and not text.istitle())


def _pair(wrong: str, right: str) -> tuple[str, ...]:
    """The two as choices, unless they are values, yes and no, or prose, which the rules read in their own ways."""
    are_labels = all(len(text.split()) <= _SHORT_ANSWER and not sole_value(text) for text in (wrong, right))
    return (right, wrong) if are_labels and not opposite(wrong) and plain_label(wrong) != plain_label(right) else ()


def _decision(task: LanguageTask, reference: str, known: KnownLabels) -> tuple[tuple[str, ...], str, Label] | None:
    """The possible answers, the one that the reference gives, and where it does."""
    lettered = lettered_options(task.instruction)
    if not lettered and len(task.content) <= _SHORT_CONTENT and re.match(r"\(?[A-Z](?:[.)]|$)", reference):
        lettered = lettered_options(task.content)
    for choices in filter(None, (lettered, task.choices)):
        if _has_ambiguous_letters(choices):
            continue
        if given := choice_given(reference, choices):
            return None if _picks_another(reference, *given, choices) else (choices, *given)
        named = choices_named(reference, choices)
        if len({choice for choice, _ in named}) == 1:
            choice, (start, end) = named[0]
            return choices, choice, Label(reference[start:end], start, end)
    # A yes or no has edits and rules of its own, in ten languages.
    labels = {} if yes_or_no(reference) and not is_open(question_of(task.instruction)) else labels_in(reference)
    # No other line may stand in for a verdict.
    for key in list(filter(is_verdict, labels)) or sorted(labels, key=lambda key: not _DECISION.search(key)):
        label = labels[key]
        choices = _choices_around(task, label.text, key, known, is_named=bool(_DECISION.search(key)))
        # A request may offer yes and no beside "unanswerable", whether or not its question takes them.
        if choices and not (is_unknown(reference) and any(map(opposite, choices))):
            right = choice_called(label.text, choices) or label.text
            return None if _picks_another(reference, right, label, choices) else (choices, right, label)
    return _closing_decision(task, reference, known)


def _closing_decision(
    task: LanguageTask, reference: str, known: KnownLabels
) -> tuple[tuple[str, ...], str, Label] | None:
    """The label at the end of the reference, if it is named as the verdict, offered, or has a known opposite."""
    if yes_or_no(reference) or not (match := _CLOSING.search(reference)) or sole_value(match["label"]):
        return None
    label = Label(match["label"], *match.span("label"))
    if match["key"]:
        choices = _choices_around(task, label.text, match["key"].casefold(), known, is_named=True)
    elif label.text.istitle():
        # A name belongs to the edits of tables and to a helper.
        return None
    else:
        choices = listed_options(label.text, task.instruction) or listed_options(label.text, task.system or "")
        # Beside a value, the label may be an aside, and the value has edits of its own.
        if not choices and not digits_of(reference):
            choices = next((pair for pair in _OPPOSITES if plain_label(label.text) in pair), ())
    return (choices, right, label) if (right := choice_called(label.text, choices)) else None


def _picks_another(reference: str, right: str, label: Label, choices: tuple[str, ...]) -> bool:
    """Whether the reference is like "Red, blue", of which either option alone is partly right."""
    following = re.split(r"[,.]| and ", reference[label.end :].removeprefix(", "))[0]
    return choice_called(following, choices) not in (None, right)


def _has_ambiguous_letters(choices: tuple[str, ...]) -> bool:
    """Whether one option's text is another's letter, as in "A) C, B) D, C) A", so that a bare letter names two."""
    options = [split_letter(choice) for choice in choices]
    return any(name == other != letter for letter, name in options for other, _ in options if other.isalpha())


def _field_choices(task: LanguageTask, field: Field, known: KnownLabels) -> tuple[str, ...]:
    if choice_called(field.text, task.choices):
        return task.choices
    if field.value is None or not field.text.strip():
        return ()
    if len(field.text.split()) > _SHORT_ANSWER:
        # A sentence that rows share is one of a few set replies.
        shared = known.same_request.get(field.general_name, ()) or known.same_data.get(field.general_name, ())
        return shared if choice_called(field.text, shared) else ()
    if is_decision(task, field) and choice_called(field.text, lettered := lettered_options(task.instruction)):
        return lettered
    return _choices_around(task, field.text, field.general_name, known, is_named=is_decision(task, field))


def _choices_around(task: LanguageTask, label: str, place: str, known: KnownLabels, is_named: bool) -> tuple[str, ...]:
    """The surest set that has `label`. For a place that `is_named` as a decision, any other row's label will do."""

    def sets() -> Iterator[tuple[str, ...]]:
        # A model may put a label in a sentence where the data set has it bare.
        places = (place, OPENING) if place == CLAUSE or is_named else (place,)
        yield from (known.same_request.get(name, ()) for name in places)
        # A file may mix several tasks, and then a request names the labels of its own.
        for closed in (known.same_data.get(name, ()) for name in places):
            if len(named := {choice for choice, _ in choices_named(task.instruction, closed)}) > 1:
                yield tuple(choice for choice in closed if choice in named)
        if not sole_value(label):
            yield from (listed_options(label, text) for text in (task.instruction, task.system or ""))
        yield from (known.same_data.get(name, ()) for name in places)
        if is_named:
            yield known.seen.get(place, ())
        yield from (pair for pair in _OPPOSITES if plain_label(label) in pair)

    return next((choices for choices in sets() if choice_called(label, choices)), ())


def _with_choice(reference: str, label: Label, right: str, other: str, choices: tuple[str, ...]) -> Edit:
    """The target drops the reasons after the label, which would contradict it. It keeps other lines of a form."""
    (letter, name), (right_letter, right_name) = split_letter(other), split_letter(right)
    line, newline, rest = reference[label.end :].partition("\n")
    if letter and plain_label(label.text) == plain_label(right_letter):
        planted = other if plain_label(right_name) in plain_label(line[: len(right_name) + 4]) else letter
    else:
        planted = other if letter and plain_label(label.text) == plain_label(right) else _cased(name, label.text)
    lead, markup = reference[: label.start], line[: len(line) - len(line.lstrip("*_`\"')]"))]
    if letter and planted == other:
        lead, markup = lead.rstrip("(*"), ""
    is_form = lead.rstrip(" *").endswith(":") and len(keyed_labels(reference)) > 1
    target = lead + planted + markup + (newline + rest if is_form else "")
    phrase = (lead.rpartition("\n")[2] + planted).replace("*", "") if is_form else f'"{planted}"'
    # The rule for a yes or a no also knows "No data is used" from "No".
    stored = () if all(map(opposite, choices)) else tuple(dict.fromkeys((*choices[:_STORED_CHOICES], right, other)))
    original = right if planted == other and letter else label.text
    return Edit(target, planted, original, phrase, whole=not is_form, choices=stored)


def _cased(name: str, label: str) -> str:
    """A choice in lower case takes the case and the underscores of the label that it replaces."""
    name = name.replace(" ", "_") if "_" in label else name
    if not name.islower() or label.islower():
        return name
    return name.upper() if label.isupper() and len(label) > 1 else name[0].upper() + name[1:]


def _shuffled(choices: list[str], rng: Random) -> list[str]:
    return rng.sample(choices, min(len(choices), _STORED_CHOICES))
