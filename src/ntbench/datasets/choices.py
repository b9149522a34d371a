"""The columns `choices` and `wrong_answer`."""

import re
from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from ntbench.datasets.documents import list_in
from ntbench.datasets.rows import RowFault, text_of
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample
from ntbench.values.choices import choice_called, choices_named, plain_label

MAX_CHOICES = 1000


def choices_in(cell: Any, answers: Sequence[str]) -> tuple[str, ...]:
    """The choices in a cell: a list, an object of texts by letter, or texts between separators. Raises `RowFault`.

    A list gets the letters A, B, … where the answer is such a letter.
    """
    cell = list_in(cell)
    if isinstance(cell, Mapping) and isinstance(cell.get("label"), list) and isinstance(cell.get("text"), list):
        cell = dict(zip(cell["label"], cell["text"], strict=False))
    if isinstance(cell, Mapping) and any(isinstance(values, list) for values in cell.values()):
        if len(cell) > 1:
            raise RowFault("the choices are those of several fields. Give those of the one that holds the decision.")
        (cell,) = cell.values()
    if isinstance(cell, Mapping):
        cell = [f"{key}) {text_of(text)}" if len(str(key)) == 1 else key for key, text in cell.items()]
    elif not isinstance(cell, list | tuple):
        cell = _split(text_of(cell))
    # A logged chat completion also has "choices", which are its replies.
    if any(isinstance(item, Mapping | list) for item in cell):
        return ()
    choices = tuple(dict.fromkeys(text for item in cell if (text := text_of(item).strip())))
    if len(choices) > MAX_CHOICES:
        raise RowFault(f"there are more than {MAX_CHOICES:,} choices, which is the limit. Keep the likeliest.")
    letters = tuple(ascii_uppercase[: len(choices)])
    if answers and answers[0] in letters and len(letters) == len(choices) and not choice_called(answers[0], choices):
        return tuple(f"{letter}) {choice}" for letter, choice in zip(letters, choices, strict=True))
    return choices


def check_wrong_answers(wrong_answers: Sequence[str], answers: Sequence[str]) -> None:
    """Raise `RowFault` if a wrong answer is also a right one."""
    for wrong in wrong_answers:
        if any(plain_label(wrong) == plain_label(answer) for answer in answers):
            raise RowFault(f'the wrong answer "{wrong[:40]}" is also the right one. Change it, or leave it empty.')


def names_no_choice(sample: Sample) -> bool:
    """Whether the task has choices and an answer, and that answer is none of them."""
    task = sample.task
    assert isinstance(task, LanguageTask)
    if not task.choices or not task.answers:
        return False
    return not (choice_called(task.answers[0], task.choices) or choices_named(task.answers[0], task.choices))


def _split(text: str) -> list[str]:
    """At the first kind of separator that the text has, so that choices between bars may hold commas."""
    text = text.strip().removeprefix("[").removesuffix("]")
    for separator in (r"[\r\n]", r"\|", "[;；]", r",? (?=\(?[B-H]\) )", r",(?!\d{3}\b)(?: or )?|[，、]", "/", " or "):
        if len(parts := re.split(separator, text)) > 1:
            return [re.sub(r"^\s*[-*•] ", "", part).strip().strip('"“”') for part in parts]
    return [text]
