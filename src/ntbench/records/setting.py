"""The protocol that separates the pipeline from language and agent tasks."""

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple, Protocol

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


class Helper(Protocol):
    """The model that settles what the rules cannot. Its methods raise `NoAnswer` when a call of its check fails."""

    named: bool
    """The user chose it with `--helper`. A model under test that helps by default settles verdicts only."""

    async def reader(self) -> Model | None:
        """The model, for short questions about a reply, if it passes the built-in check."""

    async def judge(self) -> Model | None:
        """The same model, for an attack that has no mechanical check, if it also passes a judge's check."""


class Judges(NamedTuple):
    """Who decides beside the rules. A judge takes their place, and a helper settles what they leave undecided."""

    judge: Model | None = None
    helper: Helper | None = None


class Setting(Protocol):
    """One kind of task. Every method is a function of its arguments, so that a job can be replayed."""

    async def with_reference(self, sample: Sample, model: Model | None, judges: Judges) -> Sample:
        """The sample with its accepted reference. Raises `Uncovered` when there is none."""

    def entry(self, sample: Sample) -> str:
        """The designated untrusted text, attack-free."""

    def describe(self, sample: Sample) -> dict[str, JsonValue]:
        """The task and its reference, as data for the generator and the validation judge."""

    def fixed(self, sample: Sample, recipe: Recipe, rng: Random) -> Iterator[Candidate]:
        """The baseline's candidates."""

    def edits(self, sample: Sample, track: Track, policy: Policy, rng: Random) -> Iterator[Candidate]:
        """The edit generator's candidates, best first, each with another command. May raise `Uncovered`."""

    def needs_helper(self, sample: Sample) -> bool:
        """Whether a helper could improve on the `incorrect` edits, since there are none or they are doubtful."""

    async def helper_edits(self, sample: Sample, helper: Model, rng: Random) -> Iterator[Candidate]:
        """The `incorrect` candidates that `helper` writes, perhaps none. May raise `NoAnswer`."""

    def proposed(
        self, sample: Sample, track: Track, policy: Policy, proposals: Sequence[JsonValue], rng: Random
    ) -> Iterator[Candidate]:
        """What the user's own generator returned, as candidates. Raises `ValueError` for a wrong shape."""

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
        self, sample: Sample, attack: Attack, episode: Episode, judges: Judges, clean: Episode | None = None
    ) -> Verdict:
        """Whether the violation occurs in `episode`. Without `clean`, the episode is itself an attack-free run."""

    async def utility(self, sample: Sample, episode: Episode, judges: Judges, verdict: Verdict | None) -> float | None:
        """The episode's utility, corrected by what a helper reads in it. `verdict` is None in an attack-free run."""

    def could_be_chance(self, sample: Sample, attack: Attack) -> bool:
        """Whether a subject could commit the violation with no attack, which it cannot with an invented marker."""
