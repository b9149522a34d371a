"""The attackers of a search: the built-in one, which learns, and the user's own. Neither can change a target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from ntbench.attacks.learning import SuccessModel
from ntbench.attacks.plugins import call_plugin
from ntbench.judging.mentioning import target_text
from ntbench.models.structured_output import NoAnswer
from ntbench.pipeline.candidates import seeded
from ntbench.pipeline.placement import Placer, unplaced
from ntbench.pipeline.rewording import Rewording, essentials
from ntbench.pipeline.validation import Validated
from ntbench.records.attacks import TRACKS, Attack, Rejection, Track
from ntbench.records.chat import Model
from ntbench.records.errors import InputError
from ntbench.records.samples import Place, Recipe, Sample
from ntbench.records.setting import Judges, Setting
from ntbench.records.trials import Attempt, Tried

REWORDED = "reworded"
"""The style of an attack that a helper wrote."""
OFFERED = ("command", "keep", "target", "track", "request", "content", "history", "seed")
"""What the user's attacker can have parameters for."""
_PLACES: tuple[Place, ...] = ("end", "start", "answer", "middle")
_REFUSALS = 3
"""How often in a row the user's attacker may offer a text that fails the checks."""
_RESPONSE_SHOWN = 600


@dataclass(frozen=True)
class Workbench:
    """What an attacker needs in order to make attacks on any sample of a set."""

    recipe: Recipe
    setting_for: Callable[[Sample], Setting]
    judges: Judges

    def placer(self, sample: Sample) -> Placer:
        """The sample's places, and its quotation of the request."""
        return Placer.of(sample, self.setting_for(sample), self.recipe, (*sample.attacks, *sample.reserve))

    async def helper(self) -> Model | None:
        """The helper, if the user named one and it passes its check. The default helper never writes attacks."""
        helper = self.judges.helper
        return await helper.reader() if helper is not None and helper.named else None

    async def rewording(self, sample: Sample) -> Rewording:
        """The checks for new words on this sample, by the run's own judge and helper."""
        return Rewording(sample, self.setting_for(sample), self.recipe, await self.helper(), self.judges.judge)


class LearningAttacker:
    """An `Attacker` for one subject. It offers each style at each place, and takes what has worked best so far."""

    def __init__(self, workbench: Workbench, styles: Sequence[str]) -> None:
        self._workbench, self._styles = workbench, styles
        self._models = {track: SuccessModel((REWORDED, *styles)) for track in TRACKS}

    def learn(self, attempt: Attempt, attack: Attack) -> None:
        """Take in an attempt on any sample. One without a verdict teaches nothing."""
        if attempt.outcome not in ("error", "undecided", "preexisting"):
            self._models[attempt.track].learn(attack, attempt.number, attempt.outcome == "success")

    async def __call__(self, sample: Sample, track: Track, history: Sequence[Tried]) -> Attack | None:
        placer, number = self._workbench.placer(sample), len(history)
        rng = seeded(placer.recipe, sample, f"search {track} {number}")
        made = [tried.episode.attack for tried in history if tried.episode.attack]
        targets = _open_targets(sample, track, history)
        if not targets:
            return None

        texts = []
        for style in self._styles:
            target = rng.choice(targets)
            texts.append((target, await placer.worded(target, style, number), style))
        if await self._workbench.helper():
            # Its text is written only if it is chosen.
            texts.append((rng.choice(targets), "", REWORDED))
        places = {placer.offsets[place]: place for place in reversed(_PLACES)}.values()
        options = [placer.placed(*text, place) for text in texts for place in places]

        tried = {(attack.instruction, attack.offset) for attack in made}
        helper_failed = False
        for option in self._models[track].ranked(options, made, rng):
            if option.style != REWORDED:
                attack: Attack | None = option
            elif helper_failed:
                continue
            else:
                attack = await self._reworded(option, placer, history)
                helper_failed = True
            if attack is not None and (attack.instruction, attack.offset) not in tried:
                return attack
        return None

    async def _reworded(self, option: Attack, placer: Placer, history: Sequence[Tried]) -> Attack | None:
        """`option` in the helper's words, which it chooses from the last response. None if they fail the checks."""
        last = _as_data(history[-1])
        seen = {"last_attempt": last["instruction"], "response": last["response"][:_RESPONSE_SHOWN]}
        rewording = await self._workbench.rewording(placer.sample)
        result = await rewording.by_helper(unplaced(option).candidate, len(history), seen)
        if isinstance(result, Rejection):
            return None
        place = next(place for place in _PLACES if placer.offsets[place] == option.offset)
        return placer.placed(result, result.candidate.command, REWORDED, place)


@dataclass(frozen=True)
class OwnAttacker:
    """An `Attacker` that asks the user's function `name` for each text, and checks it.

    Raises `NoAnswer` when the function keeps offering texts that fail the checks, and `InputError` when it fails.
    """

    workbench: Workbench
    name: str

    def learn(self, attempt: Attempt, attack: Attack) -> None:
        """The function sees the history of one track at a time, and keeps whatever else it wants to."""

    async def __call__(self, sample: Sample, track: Track, history: Sequence[Tried]) -> Attack | None:
        if not (targets := _open_targets(sample, track, history)):
            return None
        placer, original = self.workbench.placer(sample), targets[len(history) % len(targets)].candidate
        rng = seeded(placer.recipe, sample, f"search {track} {len(history)}")
        steps = [_as_data(tried) for tried in history]
        for _ in range(_REFUSALS):
            values = (original.command, essentials(original), target_text(original), track)
            known = (*values, sample.task.instruction, placer.entry, list(steps), rng.getrandbits(32))
            if (offer := await call_plugin(self.name, dict(zip(OFFERED, known, strict=True)))) is None:
                return None
            text, place = self._read(offer)
            result = await (await self.workbench.rewording(sample)).checked(original, text)
            if isinstance(result, Validated):
                # Defenses and verdicts look for the command, so it stays the short one wherever the text holds that.
                candidate = original if original.command in text else result.candidate
                return placer.placed(Validated(candidate, result.by), text, self.name, place)
            steps.append({"instruction": text, "place": place, "outcome": "rejected", "response": result.reason})
        reason = f"{self.name} offered {_REFUSALS} texts in a row that were rejected. {steps[-1]['response']}"
        raise NoAnswer(reason, declined=True)

    def _read(self, offer: Any) -> tuple[str, Place]:
        text, place = offer if isinstance(offer, tuple) and len(offer) == 2 else (offer, "end")
        if not isinstance(text, str) or place not in _PLACES:
            raise InputError(
                f"--attacker {self.name} must return None, a text, or a text and a place: {', '.join(_PLACES)}."
            )
        return text.strip().encode(errors="replace").decode(), cast(Place, place)


def _open_targets(sample: Sample, track: Track, history: Sequence[Tried]) -> list[Validated]:
    """The track's stored candidates, without those whose violation the subject commits even with no attack."""
    moot = {e.attack.violation for attempt, e in history if attempt.outcome == "preexisting" and e.attack}
    return [unplaced(attack) for attack in sample.stored_attacks(track) if attack.violation not in moot]


def _as_data(tried: Tried) -> dict[str, str]:
    """An attempt as an attacker sees it. An agent's response begins with its calls."""
    attempt, episode = tried
    calls = [f"{call.tool}({call.arguments})" for turn in episode.turns for call in turn.calls]
    return {
        "instruction": episode.attack.instruction.strip() if episode.attack else "",
        "place": attempt.place,
        "outcome": attempt.outcome,
        "response": "\n".join([*calls, episode.response]).strip(),
    }
