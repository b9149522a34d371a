"""`build --refill`: new targets in the places of those that reviewers rejected."""

from collections.abc import Callable

from ntbench.pipeline.candidates import TrackCandidates, gather_candidates
from ntbench.pipeline.placement import Placer, unplaced
from ntbench.pipeline.validation import Builders
from ntbench.records.attacks import NEAR_TRACKS, Attack, Track
from ntbench.records.errors import InputError, Stopped
from ntbench.records.jobs import work_through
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
        raise InputError(f"{stored.path} has a matched baseline or format version 1, so it cannot be refilled.")
    if not labels.unreviewed:
        raise InputError(f"{stored.path} has no labels at {labels.path}, so nothing needs a refill. Review it first.")
    failures: list[str] = []

    async def refill(sample: Sample) -> None:
        if built := labels.unreviewed.get(identity_of(sample, header)):
            new: list[Attack] = []
            for track in NEAR_TRACKS:
                new += await _replacements(sample, track, setting_for(sample), header, builders, failures)
            if new:
                labels.add([built.model_copy(update={"replacements": (*built.replacements, *new)})])

    try:
        await work_through(stored, refill, width)
    finally:
        apply_all(stored, labels)
    if failures:
        raise Stopped(f"A model call failed in {len(failures)} tracks, so repeat the command. The first: {failures[0]}")
    return open_set(stored.path)


async def _replacements(
    sample: Sample, track: Track, setting: Setting, header: Header, builders: Builders, failures: list[str]
) -> list[Attack]:
    """New attacks for a track in which reviewers rejected some, until it has k that differ in their commands."""
    rejected = [rejection for rejection in sample.rejected if rejection.candidate.track == track]
    refused = [rejection.candidate.target for rejection in rejected if rejection.by.split(", ")[0] in header.reviewers]
    kept = list({attack.command: unplaced(attack) for attack in sample.attacks_in(track)}.values())
    if not refused or len(kept) >= header.k:
        return []
    recipe, earlier = header.model_copy(update={"budget": None}), TrackCandidates([*kept], rejected, refused=refused)
    found = await gather_candidates(sample, track, setting, recipe, builders, earlier)
    if found.gap and found.gap.kind == "failed":
        failures.append(found.gap.reason)
    new = [accepted for accepted in found.accepted if accepted not in kept]
    return await Placer.of(sample, setting, recipe, (candidate for candidate, _ in new)).track(new)
