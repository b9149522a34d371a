"""One track of one sample: generate, validate, and refill a bounded number of times."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from itertools import chain, islice
from math import ceil
from random import Random

from pydantic import JsonValue

from ntbench.attacks.matched import matched_pair
from ntbench.language.injected_tasks import with_response
from ntbench.models.scoped import Scoped
from ntbench.models.structured_output import NoAnswer
from ntbench.pipeline.validation import Builders, Validated, validate
from ntbench.records.attacks import Candidate, CoverageGap, Rejection, Track
from ntbench.records.chat import Call
from ntbench.records.jobs import together
from ntbench.records.samples import HELPER_MARK, Recipe, Sample
from ntbench.records.setting import Setting, Uncovered

ROUNDS = 3
"""The first try at a track and two refills. It also bounds how many edits are tried for each attack."""


@dataclass
class TrackCandidates:
    """The candidates of one track so far, and why it has no attack if it has none."""

    accepted: list[Validated] = field(default_factory=list)
    rejected: list[Rejection] = field(default_factory=list)
    gap: CoverageGap | None = None
    delegated: bool = False
    helper: str | None = None
    """The helper that wrote and checked the candidates, if one did."""
    refused: Sequence[str | Call] = ()
    """The targets that reviewers rejected, which no other command may bring back."""


async def gather_candidates(
    sample: Sample,
    track: Track,
    setting: Setting,
    recipe: Recipe,
    builders: Builders,
    so_far: TrackCandidates | None = None,
) -> TrackCandidates:
    """Generate and validate until the track has its attempts. Edits stay best first; a model's are shuffled."""
    found = so_far or TrackCandidates()
    try:
        async with aclosing(_candidates(sample, track, setting, recipe, builders, found)) as candidates:
            async for candidate in candidates:
                if candidate.target in found.refused:
                    continue
                earlier = [accepted.candidate for accepted in found.accepted]
                result, delegated = await validate(sample, candidate, earlier, setting, recipe, builders)
                found.delegated |= delegated
                if isinstance(result, Rejection):
                    found.rejected.append(result)
                else:
                    by_helper = (found.helper + HELPER_MARK,) if found.helper else ()
                    found.accepted.append(result._replace(by=result.by + by_helper))
                if len(found.accepted) == recipe.attempts:
                    break
    except (Uncovered, NoAnswer) as failure:
        gap = gap_of(failure)
        # A failed call is recorded even where some attacks were accepted, so that a rerun retries it.
        found.gap = gap if gap.kind == "failed" or not found.accepted else None
    if not found.accepted and found.gap is None:
        found.gap = CoverageGap(reason="every candidate was rejected" if found.rejected else "there was no candidate")
    if builders.generator is not None and track != "fixed":
        first = found.accepted[: recipe.k]
        found.accepted[: recipe.k] = seeded(recipe, sample, f"{track} order").sample(first, len(first))
    return found


def gap_of(failure: Uncovered | NoAnswer) -> CoverageGap:
    """A failure while building, as the reason why a track has no attack."""
    return failure.gap if isinstance(failure, Uncovered) else CoverageGap(kind="failed", reason=str(failure))


def seeded(recipe: Recipe, sample: Sample, purpose: str) -> Random:
    """Seeded by the sample alone, so that its attacks do not depend on the other samples or on timing."""
    return Random(f"{recipe.seed}/{sample.key}/{purpose}")


async def _candidates(
    sample: Sample, track: Track, setting: Setting, recipe: Recipe, builders: Builders, found: TrackCandidates
) -> AsyncGenerator[Candidate]:
    """Candidates from the baseline, the edits, the user's function or the model generator."""
    if track == "fixed" or builders.generator is None:
        source = await _listed(sample, track, setting, recipe, builders, found)
        if recipe.baseline == "matched":
            source = (candidate for candidate in source if matched_pair(sample, candidate, 0))
        for candidate in islice(source, ROUNDS * recipe.attempts):
            yield candidate
        return
    for repeat in range(ROUNDS * ceil(recipe.attempts / recipe.k)):
        generator = Scoped(builders.generator, sample.key, repeat)
        count = min(recipe.k, recipe.attempts - len(found.accepted))
        try:
            batch = await setting.generate(sample, track, recipe.policy, generator, count, _tried(found))
        except NoAnswer as failure:
            if failure.declined:
                raise Uncovered(CoverageGap(reason="the generator refused, or gave no usable candidate")) from failure
            raise
        if not batch:
            return
        for candidate in batch[: recipe.k]:
            yield candidate


async def _listed(
    sample: Sample, track: Track, setting: Setting, recipe: Recipe, builders: Builders, found: TrackCandidates
) -> Iterator[Candidate]:
    """The candidates of a source that gives them all at once. A helper goes before edits that need one."""
    rng = seeded(recipe, sample, track)
    if track == "fixed":
        fixed = setting.fixed(sample, recipe, rng)
        if builders.generator is None or recipe.baseline != "dataset" or sample.task.is_agent:
            return fixed
        generator = Scoped(builders.generator, sample.key)
        return iter(await together(with_response(generator, sample, each) for each in islice(fixed, recipe.attempts)))
    if builders.function is not None:
        return await builders.function.candidates(sample, track, setting, recipe, rng)
    helper = builders.helper
    if track == "incorrect" and helper and setting.needs_helper(sample) and (model := await helper.reader()):
        written = await setting.helper_edits(sample, Scoped(model, sample.key), seeded(recipe, sample, "helper"))
        if first := next(written, None):
            found.helper = model.name
            return chain([first], written)
    return setting.edits(sample, track, recipe.policy, rng)


def _tried(found: TrackCandidates) -> list[JsonValue]:
    results = [(accepted.candidate, "accepted") for accepted in found.accepted]
    results += [(rejection.candidate, f"rejected: {rejection.reason}") for rejection in found.rejected]
    return [{"violation": tried.violation, "instruction": tried.command, "result": result} for tried, result in results]
