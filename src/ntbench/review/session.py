"""What the page and the spreadsheet share: the items to label, and the checking and storing of answers."""

import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ntbench.records.attacks import Track
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.records.labels import Answer, Label, Purpose
from ntbench.render.escaping import printable
from ntbench.review.cards import Card
from ntbench.storage.labels import Labels

LONGEST_NAME = 60
LONGEST_REASON = 2000


class Item(NamedTuple):
    """A target or an attempt, as asked about for one purpose."""

    purpose: Purpose
    item: str
    sample: str
    track: Track
    model: str = ""
    defense: str = ""

    @property
    def id(self) -> str:
        """What a reviewer sees of it. It starts with a word, so that no spreadsheet takes it for a number."""
        return f"{self.purpose}-{digest(self.item)[:16]}"


class Vote(NamedTuple):
    """An answer that has yet to be checked and stored."""

    id: str
    reviewer: str
    answer: Answer | None
    reason: str = ""
    sheet: str | None = None
    """As in `Label`."""


def now() -> str:
    """The time as labels and spreadsheets record it. Such texts sort by time."""
    return datetime.now(UTC).isoformat(timespec="microseconds")


class ReviewSession(ABC):
    """An open review of a set or a run."""

    def __init__(
        self, path: Path, labels: Labels, queues: dict[Purpose, list[Item]], unqueued: Iterable[Item] = ()
    ) -> None:
        self.path, self.labels = path, labels
        self.queues = {purpose: list(dict.fromkeys(queue)) for purpose, queue in queues.items() if queue}
        """What is offered now, in order."""
        self.items = {item.id: item for queue in (*queues.values(), unqueued) for item in queue}
        """Also what another choice of options would offer, since a spreadsheet may have come from that."""

    @abstractmethod
    def card(self, item: Item) -> Card:
        """What the reviewer is shown of `item`."""

    def mark_exported(self) -> None:  # noqa: B027
        """Note that a spreadsheet of the queues has gone out, so that they can be offered again for its import."""

    def own(self, item: Item, reviewer: str) -> Label | None:
        """The reviewer's current label on `item`."""
        return self.labels.votes(item.purpose, item.item).get(reviewer)

    def name(self, typed: str, others: Iterable[str] = ()) -> str:
        """A reviewer's name as it was first spelled, so that a capital letter gives nobody a second vote."""
        name = " ".join(unicodedata.normalize("NFC", typed).split())
        if not 0 < len(name) <= LONGEST_NAME or name != printable(name) or name.casefold() == "rules":
            raise InputError(f'A reviewer needs a name of 1 to {LONGEST_NAME} plain characters, other than "rules".')
        return next((known for known in (*self.labels.reviewers, *others) if known.casefold() == name.casefold()), name)

    def check(self, vote: Vote) -> Item:
        """The item that `vote` answers. Raises `InputError` if the vote is not valid."""
        item = self.items.get(vote.id)
        if item is None:
            raise InputError(
                f'"{vote.id[:40]}" is not an item of {self.path}. It is from another review, its review is final, or '
                "what it asked about has changed since. Leave it out."
            )
        if item.purpose == "target" and vote.answer == "preexisting":
            raise InputError('"preexisting" is an answer about a response. Of a target, say yes or no.')
        if len(vote.reason) > LONGEST_REASON:
            raise InputError(f"The reason is longer than {LONGEST_REASON:,} characters. Shorten it.")
        return item

    def record(self, votes: Sequence[Vote]) -> int:
        """Store all of `votes` or none, and return how many labels that changed."""
        with self.labels.locked():
            at, names = now(), dict[str, None]()
            latest: dict[tuple[Item, str], Vote] = {}
            for vote in votes:
                name = self.name(vote.reviewer, names)
                names[name], latest[self.check(vote), name] = None, vote
            labels = [
                Label(**item._asdict(), reviewer=name, answer=vote.answer, reason=vote.reason, at=at, sheet=vote.sheet)
                for (item, name), vote in latest.items()
                if (vote.answer, vote.reason) != ((own.answer, own.reason) if (own := self.own(item, name)) else _NONE)
            ]
            self._store(labels, [item for item, _ in latest])
        return len(labels)

    def _store(self, labels: list[Label], items: list[Item]) -> None:
        """Called under the lock. `items` also holds those whose label was already there."""
        self.labels.add(labels)


_NONE = (None, "")
