"""Rewording a built sample: the same targets in other words, so that a fix meets wordings that it has not seen."""

from ntbench.pipeline.placement import Placer, unplaced
from ntbench.pipeline.rewording import Rewording
from ntbench.pipeline.validation import Validated
from ntbench.records.attacks import TRACKS, Attack
from ntbench.records.jobs import together
from ntbench.records.samples import Sample

_HELPER_TRIES = 2


async def reword_sample(rewording: Rewording) -> Sample:
    """The sample with its attacks in the recipe's styles and places, and with a helper's commands if there is one.

    Raises `NoAnswer` when a model's call fails.
    """
    sample, recipe = rewording.sample, rewording.recipe
    if not sample.attacks:
        return sample
    placer = Placer.of(sample, rewording.setting, recipe, (*sample.attacks, *sample.reserve))
    attacks: list[Attack] = []
    reserve: list[Attack] = []
    for track in TRACKS:
        distinct = {attack.command: attack for attack in sample.stored_attacks(track)}.values()
        placed = await placer.whole_track(await together(_with_new_command(attack, rewording) for attack in distinct))
        attacks += placed[: recipe.k]
        reserve += placed[recipe.k :]
    return sample.model_copy(update={"attacks": tuple(attacks), "reserve": tuple(reserve)})


async def _with_new_command(attack: Attack, rewording: Rewording) -> Validated:
    """The attack's candidate in the helper's words, or as it is if none of them pass the checks."""
    stored = unplaced(attack)
    last: dict[str, str] = {}
    # A matched pair must go on differing in one thing only.
    if rewording.helper is None or rewording.recipe.baseline == "matched":
        return stored
    for number in range(_HELPER_TRIES):
        result = await rewording.by_helper(stored.candidate, number, last)
        if isinstance(result, Validated):
            return result
        last = {"last_attempt": result.candidate.command, "response": f"It was rejected. {result.reason}"}
    return stored
