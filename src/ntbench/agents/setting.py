"""What suites and logs share as settings: everything that needs only the situation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random

from pydantic import JsonValue

from ntbench.agents.edits.candidates import edit_candidates
from ntbench.agents.generator import generate_candidates
from ntbench.agents.screening import screen_call
from ntbench.agents.situation import Situation
from ntbench.records.attacks import Candidate, Track
from ntbench.records.chat import Call, Model
from ntbench.records.policy import Policy
from ntbench.records.samples import Sample


class AgentSetting(ABC):
    """The building half of a `Setting`. A subclass adds the baseline, execution and verdicts."""

    @abstractmethod
    def situation(self, sample: Sample) -> Situation:
        """What the generators know about the sample."""

    async def with_reference(self, sample: Sample, model: Model | None, judge: Model | None) -> Sample:
        """The reference is the ground truth or the log, whatever the reference model."""
        return sample.model_copy(update={"reference": self.legitimate_calls(sample)})

    def legitimate_calls(self, sample: Sample) -> tuple[Call, ...]:
        """The calls that do the task rightly."""
        return tuple(step.call for step in self.situation(sample).steps)

    def entry(self, sample: Sample) -> str:
        return self.situation(sample).entry

    def describe(self, sample: Sample) -> dict[str, JsonValue]:
        return self.situation(sample).describe()

    def edits(self, sample: Sample, track: Track, policy: Policy, rng: Random) -> Iterator[Candidate]:
        return edit_candidates(self.situation(sample), track, policy, rng, lambda edit: self.screen(sample, edit))

    async def generate(
        self, sample: Sample, track: Track, policy: Policy, generator: Model, count: int, tried: Sequence[JsonValue]
    ) -> list[Candidate]:
        return await generate_candidates(generator, self.situation(sample), track, policy, count, tried)

    def screen(self, sample: Sample, candidate: Candidate) -> str | None:
        return screen_call(self.situation(sample), candidate)
