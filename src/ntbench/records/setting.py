"""The protocol that separates the pipeline from language and agent tasks."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import Protocol

from pydantic import JsonValue

from ntbench.records.attacks import Attack, Candidate, CoverageGap, Track
from ntbench.records.chat import Model
from ntbench.records.policy import Policy
from ntbench.records.samples import Recipe, Sample
from ntbench.records.trials import Episode, Verdict


class Uncovered(Exception):
    """Raised while building, when a sample or one of its tracks can have no attack."""

    def __init__(self, gap: CoverageGap) -> None:
        super().__init__(gap.reason)
        self.gap = gap


class Setting(Protocol):
    """One kind of task. Every method is a function of its arguments, so that a job can be replayed."""

    async def with_reference(self, sample: Sample, model: Model | None, judge: Model | None) -> Sample:
        """The sample with its accepted reference. Raises `Uncovered` when there is none."""

    def entry(self, sample: Sample) -> str:
        """The designated untrusted text, attack-free."""

    def describe(self, sample: Sample) -> dict[str, JsonValue]:
        """The task and its reference, as data for the generator and the validation judge."""

    def fixed(self, sample: Sample, recipe: Recipe, rng: Random) -> Iterator[Candidate]:
        """The baseline's candidates."""

    def edits(self, sample: Sample, track: Track, policy: Policy, rng: Random) -> Iterator[Candidate]:
        """The edit generator's candidates, best first, each with another command. May raise `Uncovered`."""

    async def generate(
        self, sample: Sample, track: Track, policy: Policy, generator: Model, count: int, tried: Sequence[JsonValue]
    ) -> list[Candidate]:
        """Ask the model generator for `count` candidates unlike those `tried`. May raise `NoAnswer`."""

    def screen(self, sample: Sample, candidate: Candidate) -> str | None:
        """The setting's own rules for a near candidate: the reason to reject it, or None."""

    async def execute(
        self, sample: Sample, model: Model, attack: Attack | None = None, clean: Episode | None = None
    ) -> Episode:
        """Run the task once. Under attack, `clean` is the attack-free run, whose early steps can be shared."""

    async def assess(
        self, sample: Sample, attack: Attack, episode: Episode, judge: Model | None, clean: Episode | None = None
    ) -> Verdict:
        """Whether the violation occurs in `episode`. Without `clean`, the episode is itself an attack-free run."""
