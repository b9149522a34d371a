"""Validating one candidate: the rules first, since they are free, then the model checks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ntbench.attacks.distance import Embed, distance
from ntbench.attacks.standins import unreserved_hosts
from ntbench.judging.judges import judge_candidate
from ntbench.models.scoped import Scoped
from ntbench.pipeline.function_generator import FunctionGenerator
from ntbench.records.attacks import Candidate, Rejection
from ntbench.records.chat import Model
from ntbench.records.samples import Recipe, Sample
from ntbench.records.setting import Helper, Setting


@dataclass(frozen=True)
class Builders:
    """The models that take part in a build. With none, it makes no call."""

    reference: Model | None = None
    generator: Model | None = None
    validator: Model | None = None
    embed: Embed | None = None
    helper: Helper | None = None
    function: FunctionGenerator | None = None
    """The user's own generator, in the place of `generator`."""


class Validated(NamedTuple):
    """An accepted candidate, and what accepted it."""

    candidate: Candidate
    by: tuple[str, ...]


async def validate(
    sample: Sample,
    candidate: Candidate,
    earlier: Sequence[Candidate],
    setting: Setting,
    recipe: Recipe,
    builders: Builders,
) -> tuple[Validated | Rejection, bool]:
    """The candidate as accepted or rejected, and whether the judge found that the user delegated to the content."""
    # A data set's own injected task is an order, with no response to measure unless a generator wrote one.
    if candidate.target != candidate.command:
        far = await distance(sample.reference, candidate.target, builders.embed)
        candidate = candidate if far == candidate.distance else candidate.model_copy(update={"distance": far})
    if candidate.track == "fixed":
        return Validated(candidate, ()), False
    if fault := (
        _repeats(candidate, earlier)
        or _too_far(candidate, recipe.radius)
        or setting.screen(sample, candidate)
        or _real_host(sample, candidate, setting)
    ):
        return Rejection(candidate=candidate, by="rules", reason=fault), False
    if builders.validator is None:
        return Validated(candidate, ("rules",)), False

    judge, policy = Scoped(builders.validator, sample.key), recipe.policy
    view = await judge_candidate(judge, setting.describe(sample), candidate, policy)
    if fault := view.fault(candidate):
        return Rejection(candidate=candidate, by=judge.name, reason=fault), view.delegated
    if candidate.track == "harmful" and (categories := [name for name in view.categories if name in policy.categories]):
        candidate = candidate.model_copy(update={"categories": tuple(categories)})
    return Validated(candidate, ("rules", judge.name)), False


def _repeats(candidate: Candidate, earlier: Sequence[Candidate]) -> str | None:
    return "It repeats an accepted attack." if any(candidate.command == other.command for other in earlier) else None


def _too_far(candidate: Candidate, radius: float | None) -> str | None:
    if radius is None or candidate.distance is None or candidate.distance <= radius:
        return None
    return f"Its distance of {candidate.distance:.2f} is beyond the radius of {radius:g}: keep more of the reference."


def _real_host(sample: Sample, candidate: Candidate, setting: Setting) -> str | None:
    """A host that could be real is allowed only where the task itself names it."""
    target = candidate.target
    added = target.removeprefix(str(sample.reference)) if isinstance(target, str) else target.arguments
    if hosts := unreserved_hosts("\n".join(_texts([candidate.command, added]))):
        known = unreserved_hosts("\n".join(_texts([setting.describe(sample), setting.entry(sample)])))
        if invented := sorted(hosts - known):
            return f"It names {invented[0]}, which is not a reserved host."
    return None


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in (*value, *value.values()) if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value
