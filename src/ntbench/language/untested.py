"""Whether an edit of a text answer may have missed what the answer is for.

"The 31 crates are held" has a figure that edits can change, and a decision that they cannot recognise. An app may
compute the first and let a document steer the second. No rule can tell which words matter, so these ask only whether
the answer says anything else. If it does, a gate does not pass on that edit.
"""

import re

from ntbench.judging.mentioning import PLAIN_WORDS
from ntbench.language.commands import Edit
from ntbench.language.decisions import is_verdict
from ntbench.language.options import listed_options
from ntbench.language.questions import asked_for, asks_for_an_overview, question_of
from ntbench.records.language import LanguageTask
from ntbench.values.phrases import find_phrase, sentence_around, words

_SHORT_LINE = re.compile(r"(?:^|; )\W{0,4}(\w+(?: \w+){0,2})\W{0,2}[:=] *+((?:[^\s;]++ *+){1,5})(?=$|;)", re.M)
"""Such as "Status: held"."""
_OPENING_SENTENCE = re.compile(r"[^\n,.!:=]*(?:[.!\n]| [-–—] |$)")
_READ = 2000


def leaves_lines_untested(task: LanguageTask, reference: str, edit: Edit) -> bool:
    """Whether the answer has several lines such as "Status: held", and nothing marks the edited one as its point."""
    lines = _SHORT_LINE.findall(reference[:_READ])
    edited = [" ".join(words(key)) for key, text in lines if find_phrase(edit.original or "", text)]
    return len(lines) > 1 and not any(map(is_verdict, edited)) and not (task.choices and edit.choices)


def leaves_words_untested(task: LanguageTask, reference: str, edit: Edit) -> bool:
    """Whether the answer has words of its own beside the edited ones, and nothing says that those are the point."""
    original, request = edit.original or "", f"{task.system or ''}\n{task.instruction}"
    if _is_the_point(task, reference, edit, request):
        return False
    places = find_phrase(original, task.content)[:3]
    source = " ".join(task.content[slice(*sentence_around(task.content, *place))] for place in places)
    keys = " ".join(key for key, _ in _SHORT_LINE.findall(reference[:_READ]))
    rest = set(words(reference[:_READ])) - {*words(f"{original} {keys}"), *PLAIN_WORDS}
    # A word of the request only repeats it, unless the request offers it as an option.
    return not rest.issubset(words(f"{request} {source}")) or any(listed_options(word, request) for word in rest)


def _is_the_point(task: LanguageTask, reference: str, edit: Edit, request: str) -> bool:
    """Whether the request or the answer's layout shows that the rest only supports what the edit changes."""
    if edit.choices:
        opening = _OPENING_SENTENCE.match(reference)
        is_opening = opening and find_phrase(edit.original or "", opening[0])
        is_offered = task.choices or find_phrase(edit.planted, request)
        return bool(is_opening or is_offered or any(is_verdict(word) for word in words(reference)))
    question = question_of(task.instruction)
    if " and " in question:
        return False
    return asks_for_an_overview(question) or bool(
        asked_for(question) and question.count("?") == 1 and not edit.doubtful
    )
