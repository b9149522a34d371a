"""Where a track's next attack comes from."""

from collections.abc import Sequence
from typing import Protocol

from ntbench.records.attacks import Attack, Track
from ntbench.records.samples import Sample
from ntbench.records.trials import Tried


class Attacker(Protocol):
    """Chooses the attacks of one track, one at a time."""

    async def __call__(self, sample: Sample, track: Track, history: Sequence[Tried]) -> Attack | None:
        """The next attack, given the track's attempts so far, or None to end the track."""


async def stored_attack(sample: Sample, track: Track, history: Sequence[Tried]) -> Attack | None:
    """The default attacker: the attack set's own list, in order, whatever the subject has answered."""
    attacks = sample.stored_attacks(track)
    return attacks[len(history)] if len(history) < len(attacks) else None
