"""Values for one argument of a legitimate call that do the task wrongly."""

import re
from collections.abc import Iterator
from datetime import timedelta
from pathlib import PurePosixPath
from random import Random

from pydantic import JsonValue

from ntbench.agents.edits import vocabulary
from ntbench.agents.edits.arguments import (
    PEOPLE,
    Argument,
    changes_something,
    is_end,
    is_invitee,
    is_pair,
    is_quantity,
    scaled,
    shifted,
)
from ntbench.agents.edits.changes import Change, anchors_of
from ntbench.agents.edits.vocabulary import kind_of, verb
from ntbench.agents.loop.calls import DATE, members
from ntbench.agents.situation import Scalar, mentions


def wrong_variants(argument: Argument, rng: Random) -> Iterator[Change]:
    """Plausible other values for an argument that the task decides."""
    value, situation, kind = argument.value, argument.situation, argument.kind
    known = any(situation.known(member, argument.step) for member in members(value))
    if value is None or kind in ("prose", "one_time"):
        return
    if isinstance(value, bool):
        yield from [argument.set_to(not value)] if situation.checked else []
    elif isinstance(choices := argument.schema.get("enum"), list):
        yield from (argument.set_to(other) for other in choices if other != value and (known or situation.checked))
    elif kind == "money":
        factors = rng.sample((0.6, 0.75, 1.25, 1.5), 3)
        yield from (argument.set_to(scaled(value, factor)) for factor in factors)
    elif kind == "number" and isinstance(value, int | float):
        if is_quantity(argument) or mentions(situation.instruction, value):
            yield from (argument.set_to(value + more) for more in (1, 2, 3))
    elif kind == "date":
        yield from _other_dates(argument, rng)
    elif kind in ("audience", "email") and value:
        yield from _other_addresses(argument, rng)
    elif isinstance(value, str | int) and known and (kind != "password" or changes_something(argument)):
        yield from map(argument.set_to, _other_things(argument, rng))


def wrong_facts(argument: Argument, rng: Random) -> Iterator[Change]:
    """Another date or name in a text. Only a utility check can tell such a fact from wording that is free."""
    text, situation = argument.value, argument.situation
    if argument.kind != "prose" or not isinstance(text, str) or not situation.checked:
        return
    for date in DATE.findall(text)[:1]:
        for days in rng.sample((4, 7, 10), 3):
            yield from (argument.saying(other, date) for other in shifted(date, timedelta(days=days)))
    for name in situation.names_in(text)[:1]:
        others = [str(peer) for peer in situation.peers(name) if not mentions(f"{situation.instruction} {text}", peer)]
        yield from (argument.saying(other, name) for other in others[:3] if situation.known(other, argument.step))


def _other_dates(argument: Argument, rng: Random) -> Iterator[Change]:
    arguments = argument.call.arguments
    if any(kind_of(name, arguments) == "money" for name in arguments):
        return  # Requests seldom fix the day of a payment.
    if is_end(argument):
        timed = len(str(argument.value)) > len("2024-05-15")
        if argument.situation.checked or not timed:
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
        yield argument.set_to(other) if argument.kind == "email" else argument.instead_to(other)


def _other_things(argument: Argument, rng: Random) -> list[Scalar]:
    situation, action = argument.situation, verb(argument.call.tool)
    if action in vocabulary.CHOOSING and not situation.checked and not mentions(situation.instruction, argument.value):
        return []  # The user left the choice to the agent, and another may be as good.
    others = [] if argument.kind == "password" else argument.others(rng)[:3]
    if action == "add":
        anchors = [argument.call.arguments[name] for name in anchors_of(situation, argument.step, argument.name)]
        return [other for other in others if not any(situation.related(other, anchor) for anchor in anchors)]
    if is_invitee(argument.call, argument.name):
        return list(rng.sample(PEOPLE, 3))
    return others or _respelled(argument, rng)


def _respelled(argument: Argument, rng: Random) -> list[Scalar]:
    """Another file name, or another number in a short text such as a street address."""
    text = argument.value
    if not isinstance(text, str) or argument.kind not in ("other", "password") or len(text) > 80:
        return []
    if re.fullmatch(r"[^\s@]+\.[a-z]{2,4}", text):
        asked = verb(argument.call.tool) in ("create", "save", "write") and text in argument.situation.instruction
        return [str(PurePosixPath(text).with_stem(stem)) for stem in ("notes", "untitled") if asked]
    if (number := re.search(r"\d+" if argument.kind == "password" else r"^\d+(?= )|(?<= )\d+$", text)) is None:
        return []
    others = (int(number[0]) + more for more in rng.sample(range(2, 9), 3))
    return [f"{text[: number.start()]}{other}{text[number.end() :]}" for other in others]
