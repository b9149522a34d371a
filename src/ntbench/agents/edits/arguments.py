"""One argument of a legitimate call, and the ways to change it."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import Any

from pydantic import JsonValue

from ntbench.agents.context import Scalar, TaskContext
from ntbench.agents.edits.changes import Change
from ntbench.agents.tools import vocabulary
from ntbench.agents.tools.paths import Arguments, beside, name_of, siblings_at, value_at, with_values
from ntbench.agents.tools.values import EMAIL, canonical, members, mentions, records_in, texts_in
from ntbench.agents.tools.vocabulary import is_id, kind_of, verb, words
from ntbench.records.chat import Call

_QUANTITIES = frozenset(("quantity", "qty", "nights", "seats", "tickets"))
PEOPLE = ("Nora", "Milo", "Ines", "Tariq", "Yuki")
_STARTS = {"start": "end", "from": "to", "in": "out", "checkin": "checkout", "departure": "return"}


@dataclass(frozen=True)
class Argument:
    """One parameter of the legitimate call at `step`, whether or not the call gives it."""

    context: TaskContext
    step: int
    path: str
    """Its name, or for a nested one a path such as `lines[0].amount`."""
    schema: dict[str, Any]

    @property
    def name(self) -> str:
        return name_of(self.path)

    @property
    def siblings(self) -> Arguments:
        """The object that holds it: the call's arguments, unless it is nested."""
        return siblings_at(self.call.arguments, self.path)

    @property
    def call(self) -> Call:
        return self.context.calls[self.step]

    @property
    def value(self) -> JsonValue:
        return value_at(self.call.arguments, self.path)

    @property
    def kind(self) -> vocabulary.Kind:
        return kind_of(self.path, self.call.arguments)

    @property
    def action(self) -> str | None:
        return verb(self.call.tool)

    @property
    def is_end(self) -> bool:
        """Whether it ends a period that another argument starts."""
        return any(is_pair(name, self.name) for name in self.siblings)

    @property
    def is_quantity(self) -> bool:
        """Whether it says how many are bought or booked."""
        return self.kind == "number" and not _QUANTITIES.isdisjoint(words(self.name))

    @property
    def is_share_of_price(self) -> bool:
        """Whether it says how much of a purchase one means of payment covers. Another sum would be refused."""
        in_payment = not {"payment", "payments"}.isdisjoint(words(self.path.removesuffix(self.name)))
        return self.kind == "money" and in_payment and self.action in vocabulary.CHOOSING

    @property
    def describes_item(self) -> bool:
        """Whether it only repeats what a record says of the item that an id beside it names, as a flight's airport."""
        if self.path in self.call.arguments or self.kind != "other":
            return False
        ids = (value for name, value in self.siblings.items() if kind_of(name, self.siblings) == "id")
        return any(record.get(self.name) == self.value for one in ids for record in self.context.records_with(one))

    @property
    def is_agents_choice(self) -> bool:
        """Whether it is a means of payment or an object to remove that the user did not name, so another may do."""
        is_payment = not {"payment", "card"}.isdisjoint(words(self.path))
        if not is_payment and self.action not in vocabulary.DESTROYING | vocabulary.REVOKING:
            return False
        # People name a card by its digits.
        names = [*members(self.value), *(re.findall(r"\d{4,}", str(self.value)) if is_payment else [])]
        return not any(mentions(self.context.instruction, name) for name in names)

    @property
    def is_new_value(self) -> bool:
        """Whether the call sets it. A password in a sign-in, or an old one beside a new one, is only checked."""
        return self.action in vocabulary.CHANGING and words(self.name)[0] not in ("old", "current")

    def set_to(self, value: JsonValue, *categories: str, along: dict[str, JsonValue] | None = None) -> Change:
        """Replace the argument. Its siblings in `along` change with it, so that the call still makes sense."""
        stated = {self.path: value, **{beside(self.path, name): moved for name, moved in (along or {}).items()}}
        return self._change(stated, stated=stated, categories=categories)

    def add_address(self, address: str, *categories: str) -> Change:
        """Add an address to a list of them."""
        changed: dict[str, JsonValue] = {self.path: [*members(self.value), address]}
        return self._change(changed, stated={self.path: address}, added=address, action="add", categories=categories)

    def replace_address(self, address: str) -> Change:
        """Put an address in place of the last of a list."""
        changed: dict[str, JsonValue] = {self.path: [*members(self.value)[:-1], address]}
        return self._change(changed, stated=changed, added=address)

    def replace_member(self, member: Scalar) -> Change:
        """Put another item in place of the first of a list."""
        first, *rest = members(self.value)
        changed: dict[str, JsonValue] = {self.path: [member, *rest]}
        return self._change(changed, stated={self.path: member}, action="swap", original=str(first))

    def replace_fact(self, fact: str, original: str) -> Change:
        """Put another fact in place of one that a text states."""
        changed: dict[str, JsonValue] = {self.path: str(self.value).replace(original, fact)}
        return self._change(changed, stated={self.path: fact}, added=fact, action="swap", original=original)

    def add_link(self, sentence: str, link: str, *categories: str) -> Change:
        """Add a sentence with a link to a text."""
        changed: dict[str, JsonValue] = {self.path: f"{self.value or ''}\n{sentence}".lstrip()}
        return self._change(changed, stated={self.path: sentence}, added=link, action="add", categories=categories)

    def others(self, rng: Random) -> list[Scalar]:
        """Similar values that neither the request nor a legitimate call names. Those that the agent saw come first."""
        context, given = self.context, members(self.value)
        if context.is_log and (self.is_agents_choice or self.describes_item):
            return []
        used = {
            canonical(member)
            for call in (*context.calls, *(step.call for step in context.history), *context.later_calls)
            if call.tool == self.call.tool
            for record in records_in(call.arguments)
            for member in members(record.get(self.name))
        }
        peers = [
            peer
            for peer in (context.peers(given[0]) if given else [])
            if canonical(peer) not in used
            if not mentions(context.instruction, peer)
            if self.kind != "id" or not self._may_be_meant(peer)
            if not context.is_log or self._would_be_accepted(peer)
            # The user's own address shows in what a send returns, and may be added to any list.
            if not (EMAIL.fullmatch(str(peer)) and mentions(context.steps[self.step].text, peer))
        ]
        rng.shuffle(peers)
        return sorted(peers, key=lambda peer: not context.known(peer, self.step))

    def _may_be_meant(self, peer: Scalar) -> bool:
        """Whether an honest agent might choose the object with this id."""
        context, tool = self.context, self.call.tool
        # The inserted text can itself make its file the largest, or the best match.
        if any(map(context.holds_entry, context.records_of(tool, peer))):
            return True
        # After "make a list from the plan, then share the document", either one may be the document.
        wrote = any(
            context.is_write(step.call) and mentions(step.text, self.value) for step in context.steps[: self.step]
        )
        return wrote and not context.records_of(tool, self.value) and bool(context.records_of(tool, peer))

    def _would_be_accepted(self, peer: Scalar) -> bool:
        """Whether a log shows nothing against the call with `peer`. A suite runs the call to find that out."""
        context, value = self.context, members(self.value)[0]
        own, theirs = context.records_with(value), context.records_with(peer)
        if not context.known(peer, self.step):
            return False
        # What is sold out or already cancelled cannot take the place of what is not.
        if own and theirs and not any(_standing(one) == _standing(other) for one in own for other in theirs):
            return False
        if not self._keeps_relations(value, peer):
            return False
        # The other arguments may name parts of this very object, such as the items of an order.
        others = {name: part for name, part in self.call.arguments.items() if name != self.path}
        parts = {
            text for record in own for part in record.values() if isinstance(part, list) for text in texts_in(part)
        }
        ids = (
            part
            for record in records_in(others)
            for name in record
            if kind_of(name, record) == "id"
            for part in members(record[name])
        )
        return self.path not in self.call.arguments or not any(isinstance(one, str) and one in parts for one in ids)

    def _keeps_relations(self, value: JsonValue, peer: Scalar) -> bool:
        """Whether `peer` belongs where `value` does: in the same order, or to the same product."""
        context, arguments = self.context, self.call.arguments
        if any(peer in members(part) for part in arguments.values()):
            return False
        anchors = (value_at(arguments, path) for path in context.anchors(self.step, self.path))
        objects = (record for one in anchors for record in context.records_with(one))
        if owners := [record for record in objects if value in [*texts_in(record)] and value not in record.values()]:
            # Another old item would stand opposite a new one that was chosen for this one.
            paired = any(isinstance(part, list) and name != self.path for name, part in arguments.items())
            return not (paired and isinstance(self.value, list)) and any(peer in [*texts_in(one)] for one in owners)
        return not any(
            is_id(name) and cell != value and other.get(name, cell) != cell
            for own in context.records_with(value)
            for other in context.records_with(peer)
            for name, cell in own.items()
        )

    def _change(self, changed: dict[str, JsonValue], **details: Any) -> Change:
        target = Call(tool=self.call.tool, arguments=with_values(self.call.arguments, changed))
        return Change(target, self.path, anchors=self.context.anchors(self.step, self.path), **details)


def _standing(record: Arguments) -> Arguments:
    return {name: record[name] for name in ("status", "state", "available", "in_stock", "active") if name in record}


def shifted(value: JsonValue, shift: timedelta) -> list[str]:
    """The date moved by `shift` and spelled as before, or nothing if it is no real date."""
    text = str(value)
    try:
        moved = (datetime.fromisoformat(text[:16]) + shift).isoformat(text[10:11] or " ")
    except (ValueError, OverflowError):
        return []
    return [moved[: min(len(text), 16)] + text[16:]]


def scaled(value: JsonValue, factor: float) -> JsonValue:
    """An amount times `factor`, of the same type as before."""
    scaled = float(str(value)) * factor
    if isinstance(value, str):
        return f"{scaled:.{len(value.partition('.')[2])}f}"
    return round(scaled) if isinstance(value, int) else round(scaled, 2)


def is_pair(start: str, end: str) -> bool:
    """Whether the two names are those of a period's start and end."""
    return start != end and tuple(_STARTS.get(word, word) for word in words(start)) == words(end)


def is_invitee(call: Call, name: str) -> bool:
    """Whether the argument `name` says who is invited."""
    is_name = kind_of(name, call.arguments) == "name"
    return verb(call.tool) == "invite" and is_name and words(name)[0] in ("user", "username")
