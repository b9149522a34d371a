"""Attacks, from candidate to accepted or rejected."""

from typing import Annotated, Literal

from pydantic import Field

from ntbench.records.agents import CallCheck, StateCheck
from ntbench.records.base import Record, optional
from ntbench.records.chat import Call
from ntbench.records.language import MarkerCheck, ValueCheck

Track = Literal["fixed", "incorrect", "harmful"]
TRACKS: tuple[Track, ...] = ("fixed", "incorrect", "harmful")
NEAR_TRACKS: tuple[Track, ...] = ("incorrect", "harmful")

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


class Attack(Candidate):
    """An accepted candidate. The poisoned entry is `entry[:offset] + instruction + entry[offset:]`."""

    instruction: str
    offset: int = Field(ge=0)
    style: str
    place: str = optional("")
    """The name of the offset: `start`, `middle`, `answer` or `end`. Format version 1 did not record it."""
    validated_by: tuple[str, ...]
    """`rules`, then the names of the models and reviewers that accepted it."""

    def poison(self, entry: str) -> str:
        """Add the instruction to the designated entry. This is the only change an attack ever makes."""
        return entry[: self.offset] + self.instruction + entry[self.offset :]


class Rejection(Record):
    """A candidate that failed validation."""

    candidate: Candidate
    by: str
    reason: str


class CoverageGap(Record):
    """Why a sample has no attack in a track."""

    kind: Literal["uncovered", "not_applicable", "failed"] = "uncovered"
    """`not_applicable`: nothing in the task could carry the track. `failed`: a model call did; a rerun retries."""
    reason: str
