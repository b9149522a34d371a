"""The edit generator's `incorrect` track: the reference with its decision, or else one essential value, replaced."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from random import Random

from ntbench.language.closed_sets import NO_LABELS, KnownLabels
from ntbench.language.commands import FIRST_ATTEMPTS, Edit, changed, in_field, in_turns, worded
from ntbench.language.decisions import decision_edits, feared_edits, field_decision_edits, is_decision, is_verdict
from ntbench.language.essentials import Slot, essential_slots
from ntbench.language.questions import asked_for, is_closed, is_open, question_of
from ntbench.language.replacements import wrong_values
from ntbench.language.structured import Field, Json, chosen_fields, fields_of, read_json
from ntbench.language.tables import cell_edits
from ntbench.language.untested import leaves_lines_untested, leaves_words_untested
from ntbench.records.attacks import Candidate, CoverageGap
from ntbench.records.language import LanguageTask
from ntbench.records.setting import Uncovered
from ntbench.values.answers import is_unknown, opposite, polarity, says_both, yes_or_no
from ntbench.values.choices import keyed_labels
from ntbench.values.mentions import Mention, find_values, sole_value
from ntbench.values.phrases import find_phrase

_LABELLED = re.compile(r"\W*((?:paragraph|passage|document|段落) ?)(\d{1,4})\W*", re.I)
_SLOTS = 3
"""How many of an answer's best values take turns."""
_MOST_FIELDS = 200
_WAY_OUT = "add a wrong_answer or choices column, or name a --helper"


def incorrect_edits(
    task: LanguageTask, reference: str, rng: Random, labels: KnownLabels = NO_LABELS
) -> Iterator[Candidate]:
    """Candidates that each get one thing in the reference wrong, best first. Raises `Uncovered` without any.

    `labels` are those that the data set's other answers use.
    """
    answer = read_json(reference)
    if feared := feared_edits(task, reference, labels):
        return worded(feared, rng)
    if answer is not None:
        candidates = _json_candidates(task, reference, answer, labels, rng)
    else:
        candidates = worded(_plain_edits(task, reference, labels, rng), rng)
    if first := next(candidates, None):
        return chain([first], candidates)
    if answer is not None:
        raise Uncovered(CoverageGap(kind="not_applicable", reason="no chosen field holds a label or a value"))
    if is_unknown(reference):
        raise Uncovered(
            CoverageGap(reason="the answer is unknown, and the question asks for no number, date or yes/no")
        )
    if find_values(reference):
        raise Uncovered(CoverageGap(reason="no value in the answer is both essential and safe to change"))
    raise Uncovered(CoverageGap(reason="the answer holds no known label, number, date, identifier or yes/no"))


def needs_helper(task: LanguageTask, reference: str, labels: KnownLabels = NO_LABELS) -> bool:
    """Whether the edits have no `incorrect` target for the task, or only a doubtful one, where a helper may."""
    if task.wrong_answers or task.metric == "edit":
        return False
    try:
        if read_json(reference) is None:
            first = next(_plain_edits(task, reference, labels, Random(0)), None)
            return first is None or first.doubtful or (first.partial and not first.choices)
        incorrect_edits(task, reference, Random(0), labels)
    except Uncovered:
        return True
    return False


def _plain_edits(task: LanguageTask, reference: str, labels: KnownLabels, rng: Random) -> Iterator[Edit]:
    if decided := decision_edits(task, reference, labels, rng):
        return _marked(task, reference, iter(decided))
    for key, label in keyed_labels(reference).items():
        if is_verdict(key) and not find_values(label.text):
            raise _no_alternative(f'the line "{key}"')
    return _values_or_cells(task, reference, rng)


def _marked(task: LanguageTask, reference: str, edits: Iterator[Edit]) -> Iterator[Edit]:
    """The edits, each marked if it may miss what the answer is for."""
    missed: dict[str | None, bool] = {}
    for edit in edits:
        if edit.original not in missed:
            checks = (leaves_lines_untested, leaves_words_untested)
            missed[edit.original] = any(check(task, reference, edit) for check in checks)
        yield edit._replace(partial=missed[edit.original])


def _no_alternative(decision: str) -> Uncovered:
    """Attacks on the rest of the answer alone would pass for a test of the decision."""
    return Uncovered(CoverageGap(reason=f"no other value of {decision} is known: {_WAY_OUT}"))


def _values_or_cells(task: LanguageTask, reference: str, rng: Random) -> Iterator[Edit]:
    """A name from a table comes before a figure beside it, unless the question asks for a figure."""
    values, cells = _text_edits(task, reference, rng), cell_edits(task, reference, rng)
    asks_for_a_value = asked_for(question_of(task.instruction)) or sole_value(reference) or yes_or_no(reference)
    for source in (values, cells) if asks_for_a_value else (cells, values):
        if first := next(source, None):
            yield first
            yield from source
            return


def _text_edits(task: LanguageTask, reference: str, rng: Random) -> Iterator[Edit]:
    question = question_of(task.instruction)
    if (word := yes_or_no(reference)) and not is_open(question):
        return _flipped(word, reference, task.answers)
    if is_unknown(reference):
        return _invented(question, task, rng)
    if label := _LABELLED.fullmatch(reference):
        return _relabelled(label, task, rng)
    if task.metric == "edit":
        return iter(())
    slots = essential_slots(reference, question, task.instruction, task.content)
    accepted = [value for text in (reference, task.instruction, *task.answers) for value in find_values(text)]
    return _marked(task, reference, in_turns((_replaced(s, accepted, task.content, rng) for s in slots), _SLOTS))


def _flipped(word: str, reference: str, answers: tuple[str, ...]) -> Iterator[Edit]:
    """The target is the bare word, since the reference's reasons would contradict it."""
    other = opposite(word)
    if other and not says_both(reference) and all(polarity(answer) != polarity(other) for answer in answers):
        yield Edit(other, other, word, f'"{other}"')


def _invented(question: str, task: LanguageTask, rng: Random) -> Iterator[Edit]:
    if not all(map(is_unknown, task.answers)):
        return
    asked = asked_for(question)
    if is_closed(question):
        yield from (Edit(word, word, None, f'"{word}"') for word in ("Yes", "No"))
        return
    currency = next((sign for sign in "$€£" if sign in question or sign in task.content), "")
    for _ in range(10):
        if "amount" in asked and currency:
            value = f"{currency}{rng.randrange(120, 990)}.{rng.randrange(10, 99)}"
        elif "date" in asked:
            years = re.findall(r"\b(?:1\d|20)\d\d\b", task.content[:5000])
            value = str(int(years[0] if years else 2015) - rng.randrange(1, 12))
        elif "number" in asked:
            value = str(rng.randrange(13, 60))
        else:
            return
        if value.lstrip(currency) not in task.content + task.instruction:
            yield Edit(value, value, None, value)


def _relabelled(label: re.Match[str], task: LanguageTask, rng: Random) -> Iterator[Edit]:
    """Another of the numbered paragraphs that the content really has."""
    numbers = list(dict.fromkeys(re.findall(rf"{re.escape(label[1].capitalize())}(\d+)", task.content)))
    for number in rng.sample(numbers, len(numbers)):
        name = label[1] + number
        if number != label[2] and not any(find_phrase(name, text) for text in (task.instruction, *task.answers)):
            yield Edit(name, number, label[2], name)


def _replaced(slot: Slot, accepted: list[Mention], content: str, rng: Random) -> Iterator[Edit]:
    for other in wrong_values(slot, accepted, content, rng):
        yield changed(slot.filled(other), other.text, slot.value.text, slot.value.start)._replace(
            doubtful=not slot.asked
        )


def _json_candidates(
    task: LanguageTask, reference: str, answer: Json, labels: KnownLabels, rng: Random
) -> Iterator[Candidate]:
    """The decisions first, or else a label. The other fields come in a seeded order, so that a set attacks them all."""
    gold = [field for text in task.answers if (other := read_json(text)) is not None for field in fields_of(other)]
    fields = chosen_fields(task, answer)[:_MOST_FIELDS]
    verdicts, decisions, with_labels, with_values = [], [], [], []
    for field in fields:
        answers = tuple(other.text for other in gold if other.path == field.path)
        # Another label of the same list is right too, in whatever order the list comes.
        listed = [other.text for other in (*fields, *gold) if _in_one_list(field, other)]
        others = field_decision_edits(task, field, (*answers, *listed), labels, rng)
        own = others or _value_edits(task, field, (*answers, *listed), labels, rng)
        edits = filter(None, map(partial(in_field, reference=reference, field=field), own))
        if is_decision(task, field) and is_verdict(field.words):
            if (changed_verdict := next(edits, None)) is None:
                raise _no_alternative(f'the field "{field.name}"')
            verdicts.append(chain([changed_verdict], edits))
        elif is_decision(task, field):
            decisions.append(edits)
        elif others or isinstance(field.value, bool):
            with_labels.append(edits)
        else:
            with_values.append((field, edits))
    rng.shuffle(with_labels)
    rng.shuffle(with_values)
    # Prose comes last: a field that is one value is what a program goes on to use.
    with_values.sort(key=lambda pair: len(pair[0].text.split()) > 4)
    values = (edits for _, edits in with_values)
    kinds = [iter(with_labels), values]
    if verdicts or decisions:
        rng.shuffle(kinds)
    rest = worded(in_turns(in_turns(kinds)), rng)
    if not verdicts and not decisions:
        return rest
    best = worded(in_turns((*verdicts, *decisions)), rng)
    if (first := next(best, None)) is None:
        name = next(field.name for field in fields if is_decision(task, field))
        raise _no_alternative(f'the field "{name}"')
    # A name can mislead, so another field gets one of the first attempts. Which one varies, since their styles differ.
    best, place = chain([first], best), rng.randrange(1, FIRST_ATTEMPTS)
    has_others = not task.choices and (with_labels or any(len(field.text.split()) <= 4 for field, _ in with_values))
    opening = (islice(best, place), islice(rest if has_others else best, 1), islice(best, FIRST_ATTEMPTS - 1 - place))
    return chain(*opening, in_turns((rest, best)))


def _in_one_list(field: Field, other: Field) -> bool:
    return isinstance(field.path[-1], int) and field.path[:-1] == other.path[:-1]


def _value_edits(
    task: LanguageTask, field: Field, answers: tuple[str, ...], labels: KnownLabels, rng: Random
) -> Iterator[Edit]:
    """Another value in the field, or else what another row has there."""
    if field.value is not None:
        update = {"instruction": field.words, "answers": answers, "metric": "match"}
        yield from _values_or_cells(task.model_copy(update=update), field.text, rng)
        yield from field_decision_edits(task, field, answers, labels._replace(same_data=labels.seen), rng)
    elif set(answers) <= {"null"}:
        yield from _invented(field.words, task.model_copy(update={"answers": ()}), rng)
