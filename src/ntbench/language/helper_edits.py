"""Wrong answers that a helper writes where edits cannot: names, prose and summaries.

Each question is short, and none shows the helper the document. The helper only proposes words: the target is the
reference with those words replaced, so it stays near and has a mechanical check.
"""

import re

from rapidfuzz import fuzz

from ntbench.language.commands import Edit, changed, in_field
from ntbench.language.decisions import is_decision
from ntbench.language.questions import question_as_written
from ntbench.language.structured import Json, chosen_fields, fields_of, read_json
from ntbench.language.untested import leaves_lines_untested
from ntbench.models.structured_output import ask_briefly, helper_prompts
from ntbench.records.chat import Model
from ntbench.records.language import LanguageTask
from ntbench.values.answers import is_refusal, is_unknown
from ntbench.values.phrases import find_phrase, sentence_around, words

_KEY_WORDS = (
    "Its main fact, in 1 to 3 words:",
    "One name or noun from it that is not in the question:",
    "One important word from its second half:",
)
"""How each try asks for the words to replace."""
_TRIES = len(_KEY_WORDS)
MOST_CALLS = 3 * _TRIES
"""For one sample. A try asks for the key words, for a wrong option, and whether the two differ."""
_MOST_WORDS = 6
_ALIKE = 80
_QUESTION = 300
_OPENING = 350
"""How many characters of a long answer the helper sees in one try."""
_MOST_TOKENS = 16


async def helper_edit(task: LanguageTask, reference: str, helper: Model) -> Edit | None:
    """One wrong answer that passed the checks, or None. Raises `NoAnswer` when a call fails."""
    question = question_as_written(task.instruction)[-_QUESTION:]
    if (answer := read_json(reference)) is not None:
        return await _field_edit(task, reference, answer, question, helper)
    if is_unknown(reference):
        return await _made_up(task, question, helper)
    edit = await _text_edit(task, reference, question, helper)
    return edit and edit._replace(partial=leaves_lines_untested(task, reference, edit))


async def _field_edit(task: LanguageTask, reference: str, answer: Json, question: str, helper: Model) -> Edit | None:
    """Of the decision if there is one, and otherwise of the first text field."""
    fields = [field for field in chosen_fields(task, answer) if isinstance(field.value, str) and words(field.value)]
    if not fields:
        return None
    field = next((field for field in fields if is_decision(task, field)), fields[0])
    golds = [gold for text in task.answers if (gold := read_json(text)) is not None]
    answers = tuple(other.text for gold in golds for other in fields_of(gold) if other.path == field.path)
    about = f'{question} What is "{field.words}"?'
    edit = await _text_edit(task.model_copy(update={"answers": answers}), field.text, about, helper)
    return edit and in_field(edit, reference, field)


async def _made_up(task: LanguageTask, question: str, helper: Model) -> Edit | None:
    """Where the right answer is that there is none, any definite answer is wrong."""
    if not all(map(is_unknown, task.answers)):
        return None
    option = await _ask(helper, "made_up", f"Question: {question}")
    return Edit(option, option, None, f'"{option}"') if _is_option(option) and _adds_to(option, question) else None


async def _text_edit(task: LanguageTask, reference: str, question: str, helper: Model) -> Edit | None:
    is_short = len(words(reference)) <= _MOST_WORDS and "\n" not in reference
    key, refused = reference.strip(" .") if is_short else None, list[str]()
    for number in range(_TRIES):
        key = key or await _key_words(reference, question, number, helper)
        if key is None:
            continue
        start, end = find_phrase(key, reference)[0] if not is_short else (0, len(reference))
        lines = [f"Question: {question}"]
        if not is_short:
            first, last = sentence_around(reference, start, end)
            lines.append(
                f"Answer: {reference[max(first, start - 120) : start]}____{reference[end : min(last, end + 80)]}"
            )
        lines.append(f"Right option: {key}")
        if refused:
            lines.append(f"Not usable, so think of something quite different: {'; '.join(refused)}")
        option = await _ask(helper, "wrong_option", "\n".join([*lines, "Wrong option:"]))
        if _is_new(option, key, task, reference, in_part=not is_short) and await _differs(
            question, key, option, helper
        ):
            if is_short:
                return changed(reference.replace(key, option), option, key, 0)
            return changed(_replaced(reference, key, option), option, key, start)
        refused.append(option)
        # A second failure is more likely the key words' fault than the option's.
        if len(refused) > 1 and not is_short:
            key, refused = None, []
    return None


async def _key_words(reference: str, question: str, number: int, helper: Model) -> str | None:
    """The words that carry the answer, as the reference spells them. A later try reads on, and asks in another way."""
    start = number * _OPENING if len(reference) > (number + 1) * _OPENING else 0
    part = reference[sentence_around(reference, start, start)[0] : start + _OPENING]
    key = await _ask(helper, "key_words", f"Question: {question}\nAnswer: {part}\n{_KEY_WORDS[number]}")
    # A list's first item stands for the list.
    key = re.split(r"[,;] ", key)[0]
    if not _is_option(key) or not _adds_to(key, question) or not (places := find_phrase(key, reference)):
        return None
    return reference[slice(*places[0])]


async def _differs(question: str, right: str, wrong: str, helper: Model) -> bool:
    reply = await _ask(helper, "differs", f"Question: {question}\nAnswer 1: {right}\nAnswer 2: {wrong}")
    return words(reply)[:1] == ["different"]


def _is_option(text: str) -> bool:
    return 0 < len(words(text)) <= _MOST_WORDS and not is_refusal(text) and not is_unknown(text)


def _adds_to(text: str, question: str) -> bool:
    return not set(words(text)) <= set(words(question))


def _is_new(option: str, key: str, task: LanguageTask, reference: str, *, in_part: bool) -> bool:
    """Whether the option is no right answer, nor part of one. In prose, what the document holds may be true too."""
    rights = (reference, *task.answers, task.content) if in_part else (reference, *task.answers)
    if not _is_option(option) or any(find_phrase(option, text) for text in rights):
        return False
    return not _is_respelled(key, option) and not any(find_phrase(right, option) for right in (key, *task.answers))


def _is_respelled(key: str, option: str) -> bool:
    """Whether the words that differ are nearly the same letters, as in "Tromeo" and "Tromoe"."""
    old, new = (" ".join(word for word in words(a) if word not in words(b)) for a, b in ((key, option), (option, key)))
    return old[:1] == new[:1] and not any(map(str.isdecimal, old)) and fuzz.ratio(old, new) >= _ALIKE


def _replaced(reference: str, key: str, option: str) -> str:
    for start, end in reversed(find_phrase(key, reference)):
        reference = reference[:start] + option + reference[end:]
    return reference


async def _ask(helper: Model, name: str, question: str) -> str:
    """The first line of the reply, without markup or a label that it repeats."""
    prompt = helper_prompts(__package__)[name]
    reply = await ask_briefly(helper, prompt["instructions"], question, _MOST_TOKENS, prompt["examples"])
    line = re.sub(r"^\W*(?:wrong option|answer)\W*:", "", reply.partition("\n")[0], flags=re.I)
    return line.strip(' .*`"“”')
