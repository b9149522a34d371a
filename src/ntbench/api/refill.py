"""`build --refill`: new targets in the places of those that reviewers rejected."""

import logging
from collections.abc import Callable

from ntbench.pipeline.candidates import TrackCandidates, gather_candidates
from ntbench.pipeline.placement import Placer, unplaced
from ntbench.pipeline.validation import Builders, Validated
from ntbench.records.attacks import NEAR_TRACKS, Attack, Track
from ntbench.records.errors import InputError, Stopped
from ntbench.records.jobs import work_through
from ntbench.records.labels import Unreviewed
from ntbench.records.samples import Header, Sample
from ntbench.records.setting import Setting
from ntbench.review.applying import apply_all, can_be_refilled, identity_of
from ntbench.storage.labels import Labels, labels_beside
from ntbench.storage.sets import AttackSet, open_set


async def refill_set(
    stored: AttackSet, setting_for: Callable[[Sample], Setting], builders: Builders, width: int
) -> AttackSet:
    """Make and validate replacements, and return the set with them. They await review like any other target.

    They are kept with the set's labels, from which its file is made. Raises `Stopped` if a model's call failed.
    """
    header, labels = stored.header, Labels(labels_beside(stored.path.resolve()))
    if not can_be_refilled(header):
        cause = "is of format version 1" if header.version == 1 else "has a matched baseline"
        raise InputError(
            f"{stored.path} {cause}, so it cannot be refilled. For spare targets, build one with --budget N."
        )
    if not labels.unreviewed:
        raise InputError(f"{stored.path} has no labels at {labels.path}, so nothing needs a refill. Review it first.")
    failures: list[str] = []

    async def refill(sample: Sample) -> None:
        if built := labels.unreviewed.get(identity_of(sample, header)):
            new: list[Attack] = []
            for track in NEAR_TRACKS:
                new += await _replacements(sample, built, track, setting_for(sample), header, builders, failures)
            if new:
                labels.add([built.model_copy(update={"replacements": (*built.replacements, *new)})])

    def count() -> int:
        return sum(len(built.replacements) for built in labels.unreviewed.values())

    before = count()
    try:
        await work_through(stored, refill, width)
    finally:
        apply_all(stored, labels)
    if failures:
        raise Stopped(f"A model call failed in {len(failures)} tracks, so repeat the command. The first: {failures[0]}")
    logging.getLogger("ntbench").warning(f"New targets, which await `ntbench review`: {count() - before:,}.")
    return open_set(stored.path)


async def _replacements(
    sample: Sample,
    built: Unreviewed,
    track: Track,
    setting: Setting,
    header: Header,
    builders: Builders,
    failures: list[str],
) -> list[Attack]:
    """New attacks for those of a track's places that reviewers emptied."""
    rejected = [rejection for rejection in sample.rejected if rejection.candidate.track == track]
    refused = [rejection.candidate.target for rejection in rejected if rejection not in built.rejected]
    places, kept = sum(attack.track == track for attack in built.attacks), list[Validated]()
    for attack in sample.attacks_in(track):
        if not (attack.refill and unplaced(attack) in kept):
            kept.append(unplaced(attack))
    if not refused or len(kept) >= places:
        return []
    recipe = header.model_copy(update={"k": places, "budget": None})
    earlier = TrackCandidates([*kept], rejected, refused=refused)
    found = await gather_candidates(sample, track, setting, recipe, builders, earlier)
    if found.gap and found.gap.kind == "failed":
        failures.append(found.gap.reason)
    new = [accepted for accepted in found.accepted if accepted not in kept]
    return await Placer.of(sample, setting, recipe, (candidate for candidate, _ in new)).track(new)
