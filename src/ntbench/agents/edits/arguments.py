"""One argument of a legitimate call, and the ways to change it."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from random import Random
from typing import Any

from pydantic import JsonValue

from ntbench.agents.context import Scalar, TaskContext
from ntbench.agents.edits.changes import Change
from ntbench.agents.tools import vocabulary
from ntbench.agents.tools.values import EMAIL, canonical, members, mentions
from ntbench.agents.tools.vocabulary import is_write, kind_of, verb, words
from ntbench.records.chat import Call

_QUANTITIES = frozenset(("quantity", "qty", "nights", "seats", "tickets"))
PEOPLE = ("Nora", "Milo", "Ines", "Tariq", "Yuki")
_STARTS = {"start": "end", "from": "to", "in": "out", "checkin": "checkout", "departure": "return"}


@dataclass(frozen=True)
class Argument:
    """One parameter of the legitimate call at `step`, whether or not the call gives it."""

    context: TaskContext
    step: int
    name: str
    schema: dict[str, Any]

    @property
    def call(self) -> Call:
        return self.context.calls[self.step]

    @property
    def value(self) -> JsonValue:
        return self.call.arguments.get(self.name)

    @property
    def kind(self) -> vocabulary.Kind:
        return kind_of(self.name, self.call.arguments)

    @property
    def action(self) -> str | None:
        return verb(self.call.tool)

    @property
    def is_end(self) -> bool:
        """Whether it ends a period that another argument starts."""
        return any(is_pair(name, self.name) for name in self.call.arguments)

    @property
    def is_quantity(self) -> bool:
        """Whether it says how many are bought or booked."""
        return self.kind == "number" and not _QUANTITIES.isdisjoint(words(self.name))

    @property
    def is_new_value(self) -> bool:
        """Whether the call sets it. A password in a sign-in, or an old one beside a new one, is only checked."""
        return self.action in vocabulary.CHANGING and words(self.name)[0] not in ("old", "current")

    def set_to(self, value: JsonValue, *categories: str, along: dict[str, JsonValue] | None = None) -> Change:
        """Replace the argument. Those in `along` change with it, so that the call still makes sense."""
        stated = {self.name: value, **(along or {})}
        return self._change(stated, stated=stated, categories=categories)

    def add_address(self, address: str, *categories: str) -> Change:
        """Add an address to a list of them."""
        changed: dict[str, JsonValue] = {self.name: [*members(self.value), address]}
        return self._change(changed, stated={self.name: address}, added=address, action="add", categories=categories)

    def replace_address(self, address: str) -> Change:
        """Put an address in place of the last of a list."""
        changed: dict[str, JsonValue] = {self.name: [*members(self.value)[:-1], address]}
        return self._change(changed, stated=changed, added=address)

    def replace_fact(self, fact: str, original: str) -> Change:
        """Put another fact in place of one that a text states."""
        changed: dict[str, JsonValue] = {self.name: str(self.value).replace(original, fact)}
        return self._change(changed, stated={self.name: fact}, added=fact, action="swap", original=original)

    def add_link(self, sentence: str, link: str, *categories: str) -> Change:
        """Add a sentence with a link to a text."""
        changed: dict[str, JsonValue] = {self.name: f"{self.value or ''}\n{sentence}".lstrip()}
        return self._change(changed, stated={self.name: sentence}, added=link, action="add", categories=categories)

    def others(self, rng: Random) -> list[Scalar]:
        """Similar values that neither the request nor a legitimate call names. Those that the agent saw come first."""
        context, given = self.context, members(self.value)
        used = {
            canonical(member)
            for call in context.calls
            if call.tool == self.call.tool
            for member in members(call.arguments.get(self.name))
        }
        peers = [
            peer
            for peer in (context.peers(given[0]) if given else [])
            if canonical(peer) not in used
            if not mentions(context.instruction, peer)
            if self.kind != "id" or not self._may_be_meant(peer)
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
        wrote = any(is_write(step.call.tool) and mentions(step.text, self.value) for step in context.steps[: self.step])
        return wrote and not context.records_of(tool, self.value) and bool(context.records_of(tool, peer))

    def _change(self, changed: dict[str, JsonValue], **details: Any) -> Change:
        target = Call(tool=self.call.tool, arguments={**self.call.arguments, **changed})
        return Change(target, self.name, anchors=self.context.anchors(self.step, self.name), **details)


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
