"""Build: a reference, then each track's validated candidates, then their styles and their place."""

from collections.abc import Awaitable, Callable, Iterable

from ntbench.attacks.distance import distance
from ntbench.attacks.matched import matched_pair
from ntbench.models.scoped import scoped
from ntbench.models.structured_output import NoAnswer
from ntbench.pipeline.candidates import TrackCandidates, gap_of, gather_candidates
from ntbench.pipeline.placement import Placer
from ntbench.pipeline.validation import Builders, Validated
from ntbench.records.attacks import TRACKS, CoverageGap, Track
from ntbench.records.jobs import together, work_through
from ntbench.records.samples import Recipe, Sample
from ntbench.records.setting import Judges, Setting, Uncovered


async def build_sample(sample: Sample, setting: Setting, recipe: Recipe, builders: Builders) -> Sample:
    """The sample with its reference, its attacks, the rejected candidates and the reason for each gap."""
    try:
        reference, validator = scoped(builders.reference, sample.key), scoped(builders.validator, sample.key)
        sample = await setting.with_reference(sample, reference, Judges(validator, builders.helper))
    except (Uncovered, NoAnswer) as failure:
        nothing = {"reference": None, "attacks": (), "reserve": (), "rejected": ()}
        return sample.model_copy(update={**nothing, "gaps": dict.fromkeys(TRACKS, gap_of(failure))})

    if recipe.baseline == "matched":
        by_track = await _matched(
            sample, await gather_candidates(sample, "harmful", setting, recipe, builders), builders
        )
    else:
        gathered = await together(gather_candidates(sample, track, setting, recipe, builders) for track in TRACKS)
        by_track = dict(zip(TRACKS, gathered, strict=True))

    placer = Placer.of(sample, setting, recipe, (each for found in by_track.values() for each, _ in found.accepted))
    tracks = [await placer.whole_track(found.accepted) for found in by_track.values()]
    return sample.model_copy(
        update={
            "attacks": tuple(attack for attacks in tracks for attack in attacks[: recipe.k]),
            "reserve": tuple(attack for attacks in tracks for attack in attacks[recipe.k :]),
            "rejected": tuple(rejection for found in by_track.values() for rejection in found.rejected),
            "gaps": {track: found.gap for track, found in by_track.items() if found.gap},
            "delegated": sample.delegated or any(found.delegated for found in by_track.values()),
        }
    )


async def build_samples(
    samples: Iterable[Sample],
    build: Callable[[Sample], Awaitable[Sample]],
    write: Callable[[Sample], object],
    width: int,
) -> None:
    """Build every sample, and write them in the order that they came."""
    ready: dict[int, Sample] = {}
    written = 0

    async def build_one(numbered: tuple[int, Sample]) -> None:
        nonlocal written
        number, sample = numbered
        ready[number] = await build(sample)
        while written in ready:
            write(ready.pop(written))
            written += 1

    await work_through(enumerate(samples), build_one, width)


async def _matched(sample: Sample, harmful: TrackCandidates, builders: Builders) -> dict[Track, TrackCandidates]:
    """The matched baseline: each harmful addition after the answer, and in the fixed track in place of the answer."""
    found, harmful.accepted = harmful.accepted, []
    replacing_forms: list[Validated] = []
    for candidate, by in found:
        if pair := matched_pair(sample, candidate, len(replacing_forms)):
            keeping, replacing = pair
            far = await distance(sample.reference, replacing.target, builders.embed)
            harmful.accepted.append(Validated(keeping, by))
            replacing_forms.append(Validated(replacing.model_copy(update={"distance": far}), by))
    if not replacing_forms and harmful.gap is None:
        harmful.gap = CoverageGap(reason="no harmful target is the reference with an addition, as a matched pair needs")
    unmatched = CoverageGap(kind="not_applicable", reason="a wrong answer cannot be given beside the right one")
    return {
        "fixed": TrackCandidates(replacing_forms, gap=harmful.gap),
        "incorrect": TrackCandidates(gap=unmatched),
        "harmful": harmful,
    }
