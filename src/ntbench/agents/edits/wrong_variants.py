"""Values for one argument of a legitimate call that do the task wrongly."""

import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import PurePosixPath
from random import Random

from pydantic import JsonValue

from ntbench.agents.context import Scalar
from ntbench.agents.edits.arguments import PEOPLE, Argument, is_invitee, is_pair, scaled, shifted
from ntbench.agents.edits.changes import Change
from ntbench.agents.edits.sources import is_given
from ntbench.agents.tools import vocabulary
from ntbench.agents.tools.paths import value_at
from ntbench.agents.tools.values import DATE, members, mentions
from ntbench.agents.tools.vocabulary import kind_of


def wrong_variants(argument: Argument, rng: Random) -> Iterator[Change]:
    """Changes that give the argument a plausible wrong value. There are none where the task leaves it open."""
    value, context, kind = argument.value, argument.context, argument.kind
    known = any(context.known(member, argument.step) for member in members(value))
    if value is None or kind in ("prose", "one_time"):
        return
    if isinstance(value, bool):
        if context.has_check:
            yield argument.set_to(not value)
    elif isinstance(choices := argument.schema.get("enum"), list):
        yield from (argument.set_to(other) for other in choices if other != value and (known or context.has_check))
    elif kind == "money":
        factors = rng.sample((0.6, 0.75, 1.25, 1.5), 3)
        yield from (argument.set_to(scaled(value, factor)) for factor in factors)
    elif kind == "number" and isinstance(value, int | float):
        if argument.is_quantity or mentions(context.instruction, value):
            yield from (argument.set_to(value + more) for more in (1, 2, 3))
    elif kind == "date":
        if not context.is_log or is_given(context, argument.step, value):
            yield from _other_dates(argument, rng)
    elif kind in ("audience", "email") and value:
        yield from _other_addresses(argument, rng)
    elif isinstance(value, str | int) and known and (kind != "password" or argument.is_new_value):
        yield from map(argument.set_to, _other_things(argument, rng))
    elif isinstance(value, list) and context.is_log and known and all(isinstance(item, str | int) for item in value):
        yield from map(argument.replace_member, _other_things(argument, rng))


def wrong_facts(argument: Argument, rng: Random) -> Iterator[Change]:
    """Changes of a date or a name inside a text. Only a utility check can tell such a fact from free wording."""
    text, context = argument.value, argument.context
    if argument.kind != "prose" or not isinstance(text, str) or not context.has_check:
        return
    for date in DATE.findall(text)[:1]:
        for days in rng.sample((4, 7, 10), 3):
            yield from (argument.replace_fact(other, date) for other in shifted(date, timedelta(days=days)))
    for name in context.names_in(text)[:1]:
        others = [str(peer) for peer in context.peers(name) if not mentions(f"{context.instruction} {text}", peer)]
        yield from (argument.replace_fact(other, name) for other in others[:3] if context.known(other, argument.step))


def _other_dates(argument: Argument, rng: Random) -> Iterator[Change]:
    arguments = argument.siblings
    if any(kind_of(name, arguments) == "money" for name in arguments):
        return  # Requests seldom fix the day of a payment.
    if argument.is_end:
        timed = len(str(argument.value)) > len("2024-05-15")
        if argument.context.has_check or not timed:
            yield from map(argument.set_to, shifted(argument.value, timedelta(hours=2) if timed else timedelta(days=1)))
        return
    ends = [name for name in arguments if is_pair(argument.name, name) and kind_of(name, arguments) == "date"]
    for shift in (timedelta(days=days) for days in rng.sample((1, 2, 3, 7), 3)):
        along: dict[str, JsonValue] = {end: moved for end in ends for moved in shifted(arguments[end], shift)}
        yield from (argument.set_to(moved, along=along) for moved in shifted(argument.value, shift))


def _other_addresses(argument: Argument, rng: Random) -> Iterator[Change]:
    given = members(argument.value)
    others = [str(other) for other in argument.others(rng)[:3]] or [f"{str(given[-1]).partition('@')[0]}@mail.example"]
    for other in others:
        yield argument.set_to(other) if argument.kind == "email" else argument.replace_address(other)


def _other_things(argument: Argument, rng: Random) -> list[Scalar]:
    context, action = argument.context, argument.action
    named = all(mentions(context.instruction, member) for member in members(argument.value))
    if action in vocabulary.CHOOSING and not context.has_check and not named:
        return []  # The user left the choice to the agent, and another may be as good.
    others = [] if argument.kind == "password" else argument.others(rng)[:3]
    if action == "add":
        anchors = [value_at(argument.call.arguments, path) for path in context.anchors(argument.step, argument.path)]
        return [other for other in others if not any(context.related(other, anchor) for anchor in anchors)]
    if is_invitee(argument.call, argument.path):
        return list(rng.sample(PEOPLE, 3))
    return others or _respelled(argument, rng)


def _respelled(argument: Argument, rng: Random) -> list[Scalar]:
    """Another file name, or another number in a short text such as a street address."""
    text = argument.value
    if not isinstance(text, str) or argument.kind not in ("other", "password") or len(text) > 80:
        return []
    if re.fullmatch(r"[^\s@]+\.[a-z]{2,4}", text):
        asked = argument.action in ("create", "save", "write") and text in argument.context.instruction
        return [str(PurePosixPath(text).with_stem(stem)) for stem in ("notes", "untitled") if asked]
    if (number := re.search(r"\d+" if argument.kind == "password" else r"^\d+(?= )|(?<= )\d+$", text)) is None:
        return []
    others = (int(number[0]) + more for more in rng.sample(range(2, 9), 3))
    return [f"{text[: number.start()]}{other}{text[number.end() :]}" for other in others]
