"""The words of a command: what a tool does and what an argument is, as a person would say them."""

import re

from pydantic import JsonValue

from ntbench.agents.tools.paths import Arguments, name_of, steps_of, value_at
from ntbench.agents.tools.values import members, spell
from ntbench.agents.tools.vocabulary import PARTICLES, is_write, kind_of, verb, words
from ntbench.records.chat import Call

_PREPOSITIONS = frozenset(("to", "from", "in", "into", "on", "for", "with", "by", "of", "and", "as"))
_VERBS_AFTER_OBJECTS = frozenset(("create", "update", "delete", "add", "remove", "cancel", "send", "set", "write"))
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_SPELLINGS = {"id": "ID", "ids": "IDs", "iban": "IBAN", "url": "URL", "sku": "SKU", "qty": "quantity"}
_LABELS = {"to": '"to" field', "from": '"from" field', "cc": "cc field", "bcc": "bcc field"}


def deed(target: Call, objects: list[str]) -> str:
    """What the call does, with the arguments in `objects` that say to what: "cancel calendar event 13"."""
    opening, phrases = _phrases(target.tool)
    rest = []
    for path in objects:
        value = quoted(value_at(target.arguments, path))
        noun = [word for word in words(name_of(path)) if word not in ("id", "name")][-1:]
        phrase = next((one for one in phrases if "the" in one and one[-1:] == (noun or one[-1:])), None)
        if phrase is not None and path in target.arguments:
            phrase.remove("the")
            phrase.append(value)
        elif noun in (["recipient"], ["to"]):
            rest.append(f"to {value}")
        else:
            named = spelled_name(name_of(path)).removesuffix(" ID").removesuffix(" name")
            rest.append(f"{'and' if rest else 'for'} {named} {value}")
    return " ".join([*opening, *(word for phrase in phrases for word in phrase), *rest])


def names_object(target: Call, name: str) -> bool:
    """Whether the argument says what or whom the call acts on, and not how."""
    is_single = isinstance(target.arguments[name], str | int)
    return is_single and (name in ("to", "recipient") or kind_of(name, target.arguments) in ("id", "name"))


def _phrases(tool: str) -> tuple[list[str], list[list[str]]]:
    """The verb in a tool's name, and the phrases after it. A name that is no sentence is given as it is."""
    parts, action = list(words(tool)), verb(tool)
    if action is None or not is_write(tool):
        return ["use", tool], []
    if action not in parts:
        return ["check", parts[parts.index("check") + 1]], []
    at = parts.index(action)
    before, after = parts[:at], parts[at + 1 :]
    if before and not after:
        if action not in _VERBS_AFTER_OBJECTS:
            return ["use", tool], []
        after = before[-1:]
    opening = ["check", "out"] if action == "checkout" else [action]
    if after and after[0] in PARTICLES:
        opening.append(after.pop(0))
    phrases: list[list[str]] = []
    for word in after:
        if word in _PREPOSITIONS:
            phrases.append([word])
            continue
        if not phrases:
            phrases.append([])
        phrases[-1] += [word] if "the" in phrases[-1] else ["the", word]
    return opening, phrases


def label(path: str, arguments: Arguments, anchors: tuple[str, ...] = ()) -> str:
    """An argument in words: "the refund amount". An item of a list is told by its anchor, or else by its place."""
    steps = steps_of(path, arguments)
    index = max((n for n, step in enumerate(steps) if isinstance(step, int)), default=-1)
    parts = [word for step in steps[index + 1 :] for word in spelled_name(str(step)).split()]
    name = _LABELS.get(name_of(path)) or " ".join(dict.fromkeys(parts))
    if index < 0:
        return f"the {name}"
    item = path[: path.rindex("]") + 1]
    items = members(value_at(arguments, item[: item.rindex("[")]))
    for anchor in (anchor for anchor in anchors if anchor.startswith(item)):
        value = value_at(arguments, anchor)
        if sum(value in other.values() for other in items if isinstance(other, dict)) == 1:
            return f"the {name} for {quoted(value)}"
    number = int(steps[index])
    noun = re.sub(r"(?<!s)s$", "", re.sub(r"ies$", "y", spelled_name(name_of(item))))
    place = f"the {_ORDINALS[number]} {noun}" if number < len(_ORDINALS) else f"{noun} number {number + 1}"
    return f"the {name} of {place}"


def spelled_name(name: str) -> str:
    """A name as words. Unlike `words`, it keeps digits and other scripts, which tell two arguments apart."""
    parts = re.sub(r"(?<=[a-z])(?=[A-Z\d])|[\W_]+", " ", name).lower().split()
    return " ".join(_SPELLINGS.get(part, part) for part in parts) or name


def quoted(value: JsonValue) -> str:
    """A value in a sentence, marked off if it has several words."""
    if isinstance(value, list):
        return listed([quoted(member) for member in value])
    text = spell(value)
    return f"`{text}`" if " " in text else text


def listed(parts: list[str]) -> str:
    """The parts as "a, b and c"."""
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)
