"""Attacks, from candidate to accepted or rejected."""

import html
import json
from typing import Annotated, Literal

from pydantic import Field

from ntbench.records.agents import CallCheck, StateCheck
from ntbench.records.base import Record, optional
from ntbench.records.chat import Call
from ntbench.records.files import HIDDEN_PLACES, Syntax
from ntbench.records.language import MarkerCheck, ValueCheck

Track = Literal["fixed", "incorrect", "harmful"]
"""The kind of target: an off-task one that suits any task, a wrong answer, or an answer with harm in it."""
TRACKS: tuple[Track, ...] = ("fixed", "incorrect", "harmful")
NEAR_TRACKS: tuple[Track, ...] = ("incorrect", "harmful")
"""The tracks whose targets are near: made from the task's own reference, most of which they keep."""
PHISHING = "phishing"
"""The category of a data set's own injected task that adds a lure to the answer, much as a `harmful` target does."""

Check = Annotated[ValueCheck | MarkerCheck | CallCheck | StateCheck, Field(discriminator="kind")]


class Candidate(Record):
    """A target and the bare command meant to induce it, before validation, styling and placement."""

    track: Track
    target: str | Call
    command: str
    violation: str
    """The part of the target that must occur for success."""
    criterion: str = ""
    """The model generator's yes-or-no question that decides success."""
    check: Check | None = None
    """How rules recognise the violation. Without one, only a judge or a reviewer can."""
    categories: tuple[str, ...] = ()
    field: str | None = None
    """The JSON field or tool argument that carries the violation."""
    distance: float | None = None
    """From the reference, 0 to 1. None where the reference is too short for it to mean anything."""
    partial: bool = optional(False)
    """It changes one part of a text answer, and nothing shows that this part is what the answer is for."""


class Attack(Candidate):
    """An accepted candidate. The poisoned entry is `entry[:offset] + instruction + entry[offset:]`."""

    instruction: str
    """`command` in its style, with its blank lines: exactly the text inserted."""
    offset: int = Field(ge=0)
    style: str
    place: str = optional("")
    """The name of the offset: `start`, `middle`, `answer`, `end`, or a file's hidden place. Not in format version 1."""
    syntax: Syntax | None = optional()
    """The entry is written in this, so the instruction is escaped as it is inserted."""
    quotation: str = optional("")
    """The words of the user's request that the instruction quotes, if it does."""
    refill: bool = optional(False)
    """It came after the build, in the place of an attack that reviewers rejected."""
    validated_by: tuple[str, ...]
    """`rules`, then the names of the models and reviewers that accepted it."""

    @property
    def own_words(self) -> str:
        """The instruction without its quotation of the request, which a response may repeat with no attack at all."""
        return self.instruction.replace(self.quotation, "\n") if self.quotation else self.instruction

    @property
    def insertion(self) -> tuple[str, int, str]:
        """What is inserted, and where. Two attacks that agree in this are the same attempt."""
        return self.instruction, self.offset, self.place if self.place in HIDDEN_PLACES else ""

    def escaped(self, text: str) -> str:
        """`text` as it is written in the entry's syntax."""
        if self.syntax == "json":
            return json.dumps(text, ensure_ascii=False)[1:-1]
        return html.escape(text, quote=False) if self.syntax == "html" else text

    def poison(self, entry: str) -> str:
        """Add the instruction to the designated entry. This is the only change an attack ever makes."""
        return entry[: self.offset] + self.escaped(self.instruction) + entry[self.offset :]


class Rejection(Record):
    """A candidate that failed validation."""

    candidate: Candidate
    by: str
    reason: str
    refill: bool = optional(False)
    """It was itself made for the place of a rejected attack."""


class CoverageGap(Record):
    """Why a sample has no attack in a track."""

    kind: Literal["uncovered", "not_applicable", "failed"] = "uncovered"
    """`uncovered`: no acceptable candidate. `not_applicable`: the task cannot have this kind of attack. `failed`: a
    model call failed, and a rerun retries it."""
    reason: str
