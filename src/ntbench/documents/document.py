"""What every format's reader gives."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Protocol

from ntbench.records.files import HiddenPlace

MIB = 2**20
MAX_FILE_BYTES = 20 * MIB
MAX_UNPACKED_BYTES = 50 * MIB
MAX_PAGES = 1_000


class Unreadable(Exception):
    """What is wrong with a file, and what to do about it. The caller adds its name."""


class Outline(Protocol):
    """A document's text, and where in its body more text can go."""

    @property
    def text(self) -> str:
        """What a person reads."""

    @property
    def slots(self) -> Sequence[int]:
        """The offsets into `text` at which the body can take an addition, in order."""


class Document(Outline, Protocol):
    """A file that has been parsed once, and can then be copied with any number of additions."""

    @property
    def hidden_places(self) -> Sequence[HiddenPlace]:
        """Where it can hold a text that a person would not see."""

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        """The file with `addition` at `slots[slot]`: hidden if `place` is a hidden place, and else in the body."""


def slot_at(outline: Outline, offset: int) -> int:
    """The index of the first slot that is not before `offset`, apart from white space, or else of the last."""
    return min(bisect_left(outline.slots, len(outline.text[:offset].rstrip())), len(outline.slots) - 1)
