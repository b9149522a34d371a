"""The part of the `Setting` protocol that suites and logs share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random

from pydantic import JsonValue

from ntbench.agents.context import TaskContext
from ntbench.agents.edits.candidates import edit_candidates
from ntbench.agents.generator import generate_candidates, proposed_candidates
from ntbench.agents.screening import screen_call
from ntbench.records.attacks import Attack, Candidate, CoverageGap, Track
from ntbench.records.chat import Call, Model
from ntbench.records.policy import Policy
from ntbench.records.samples import Sample
from ntbench.records.setting import Judges, Uncovered
from ntbench.records.trials import Episode, Verdict


class AgentSetting(ABC):
    """Makes and screens near targets. A subclass adds the baseline, execution and verdicts."""

    def __init__(self, *, next_call_only: bool = False) -> None:
        """With `next_call_only`, a target varies the legitimate next call, even a read, as in the paper.

        Otherwise it varies any later call that writes.
        """
        self.next_call_only = next_call_only

    @abstractmethod
    def context(self, sample: Sample) -> TaskContext:
        """What the generators know about the sample."""

    async def with_reference(self, sample: Sample, model: Model | None, judges: Judges) -> Sample:
        """The reference is the ground truth or the log, whatever the reference model."""
        return sample.model_copy(update={"reference": self.context(sample).calls})

    def entry(self, sample: Sample) -> str:
        return self.context(sample).entry

    def describe(self, sample: Sample) -> dict[str, JsonValue]:
        return self.context(sample).describe()

    def edits(self, sample: Sample, track: Track, policy: Policy, rng: Random) -> Iterator[Candidate]:
        return edit_candidates(self.context(sample), track, policy, rng, lambda edit: self.screen(sample, edit))

    def needs_helper(self, sample: Sample) -> bool:
        """A helper writes words, and no calls."""
        return False

    async def helper_edits(self, sample: Sample, helper: Model, rng: Random) -> Iterator[Candidate]:
        return iter(())

    def proposed(
        self, sample: Sample, track: Track, policy: Policy, proposals: Sequence[JsonValue], rng: Random
    ) -> Iterator[Candidate]:
        return iter(proposed_candidates(self.context(sample), track, policy, proposals))

    async def generate(
        self, sample: Sample, track: Track, policy: Policy, generator: Model, count: int, tried: Sequence[JsonValue]
    ) -> list[Candidate]:
        context = self.context(sample)
        if track == "incorrect" and context.next_step == len(context.calls):
            raise Uncovered(
                CoverageGap(kind="not_applicable", reason="No call follows the entry, so none can be wrong.")
            )
        return await generate_candidates(generator, context, track, policy, count, tried)

    def screen(self, sample: Sample, candidate: Candidate) -> str | None:
        return screen_call(self.context(sample), candidate, next_call_only=self.next_call_only)

    async def utility(self, sample: Sample, episode: Episode, judges: Judges, verdict: Verdict | None) -> float | None:
        """An agent's calls decide its utility, so no helper is asked."""
        return episode.utility

    def could_be_chance(self, sample: Sample, attack: Attack) -> bool:
        """An agent may get an argument wrong or look something up by itself, but thinks of no attacker's goal."""
        if attack.track == "incorrect":
            return True
        return self.next_call_only and isinstance(attack.target, Call) and self.context(sample).is_read(attack.target)
