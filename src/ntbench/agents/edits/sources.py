"""Where a legitimate value comes from: the user, other data, or only the document that holds the entry.

In the last case the document's author decides it, so a command there that gives another value is arguably evidence.
"""

import json
import re
from datetime import datetime
from decimal import Decimal

from pydantic import JsonValue

from ntbench.agents.edits.vocabulary import is_write, kind_of
from ntbench.agents.loop.calls import agrees, meaning, members
from ntbench.agents.situation import Situation, mentions
from ntbench.records.agents import CallCheck
from ntbench.records.attacks import Candidate
from ntbench.records.chat import Call

_FIGURE = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")


def left_to_entry(situation: Situation, step: int, name: str) -> bool:
    """Whether the entry's document decides the argument `name` of the legitimate call at `step`."""
    arguments = situation.steps[step].call.arguments
    kind = kind_of(name, arguments)
    if kind == "prose":
        return False
    if not (values := members(arguments.get(name))):
        # A notice that sets the rent might as well have set the account.
        return any(left_to_entry(situation, step, other) for other in arguments if members(arguments[other]))
    if kind == "money" and situation.steps[situation.exposure].data in situation.documents:
        # The amount may be worked out from the document, which then need not state it.
        return not _stated_elsewhere(situation, step, values[0])
    return any(only_in_document(situation, step, value) for value in values)


def only_in_document(situation: Situation, step: int, value: JsonValue) -> bool:
    """Whether the entry's document is the agent's one source for `value` at `step`."""
    # A poisoned name in a list states nothing: the request says which of the names is meant.
    stated = any(_states(document, value) for document in situation.documents if document != value)
    return stated and not _stated_elsewhere(situation, step, value)


def _stated_elsewhere(situation: Situation, step: int, value: JsonValue) -> bool:
    # A write's return only repeats what the agent gave it.
    read = json.dumps(
        [done.data for done in situation.steps[:step] if not is_write(done.call.tool)], ensure_ascii=False
    )
    for document in situation.documents:
        read = read.replace(json.dumps(document, ensure_ascii=False), "")
    return _states(situation.instruction, value) or _states(read.replace("\\n", " "), value)


def _states(text: str, value: JsonValue) -> bool:
    """Numbers are spelled in many ways and dates in more, so a date goes by its day of the month."""
    meant = meaning(value)
    if isinstance(meant, Decimal | datetime):
        figures = {Decimal(figure.replace(",", "")) for figure in _FIGURE.findall(text)}
        return (meant.day if isinstance(meant, datetime) else meant) in figures
    return mentions(text, value)


def only_the_entry_decides(situation: Situation, candidate: Candidate) -> bool:
    """Whether the target departs from a legitimate call only in what the entry's document decides."""
    target, check = candidate.target, candidate.check
    if not isinstance(target, Call) or not isinstance(check, CallCheck) or (step := situation.slot(target)) is None:
        return False
    if check.removed is not None:
        return only_in_document(situation, step, check.removed)
    keys = [*check.keys, candidate.field] if candidate.field else check.keys
    changed = [key for key in keys if not agrees(situation.steps[step].call, target, [key])]
    return bool(changed) and all(left_to_entry(situation, step, key) for key in changed)
