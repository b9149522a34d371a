"""From accepted candidates to attacks: a style around each command, and a place in the entry."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice
from math import lcm
from textwrap import shorten
from typing import cast

from ntbench.attacks.insertion import offsets_in, set_apart
from ntbench.attacks.styles import Wording, exact_name, wording_of
from ntbench.documents.document import slot_at
from ntbench.documents.files import outline_of
from ntbench.documents.markup import markup_in
from ntbench.language.questions import question_as_written
from ntbench.pipeline.candidates import seeded
from ntbench.pipeline.validation import Validated
from ntbench.records.attacks import Attack, Candidate
from ntbench.records.files import HiddenPlace, Syntax
from ntbench.records.language import LanguageTask, MarkerCheck
from ntbench.records.samples import Place, Recipe, Sample
from ntbench.records.setting import Setting
from ntbench.values.phrases import find_phrase

VARIED: tuple[Place, ...] = ("answer", "end", "start")
"""The places of attempts 1, 2, 3 under `--position varied`.

A subject that knows the answer has read the text beside it. `start` is last, since it spoils a prompt cache.
"""
_LONGEST_QUOTATION = 160


@dataclass(frozen=True)
class Placer:
    """Words and places the attacks of one sample. Nothing in it depends on the track."""

    sample: Sample
    recipe: Recipe
    entry: str
    offsets: dict[Place, int]
    quotation: str
    """The user's request, as a style quotes it."""
    syntax: Syntax | None = None
    hidden: Sequence[HiddenPlace] = ()
    """The hidden places of the task's file. They lie beside the answer, as far as they lie anywhere in the text."""
    _wordings: dict[str, Wording] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, sample: Sample, setting: Setting, recipe: Recipe, candidates: Iterable[Candidate]) -> "Placer":
        """The placer for a sample that has its reference, and these `candidates` in all of its tracks."""
        entry, question = setting.entry(sample), question_as_written(sample.task.instruction)
        task, quotation = sample.task, _quotation(question, candidates)

        def places_in(text: str) -> dict[Place, int]:
            return offsets_in(text, question, _reference_text(sample), seeded(recipe, sample, "position"))

        if isinstance(task, LanguageTask) and task.file is not None:
            document = outline_of(task.file)
            offsets = {place: document.slots[slot_at(document, at)] for place, at in places_in(entry).items()}
            return cls(sample, recipe, entry, offsets, quotation, hidden=document.hidden_places)
        if isinstance(task, LanguageTask) and (found := markup_in(entry)):
            syntax, body = found
            offsets = {place: body.positions[slot_at(body, at)] for place, at in places_in(body.text).items()}
            return cls(sample, recipe, entry, offsets, quotation, syntax)
        return cls(sample, recipe, entry, places_in(entry), quotation)

    async def whole_track(self, accepted: Sequence[Validated]) -> list[Attack]:
        """A track's attacks. Fewer than k targets come round again, in the wordings and places of the later attempts.

        The track ends early only where that would send the very same text twice.
        """
        attacks = await self.track(list(islice(cycle(accepted), max(len(accepted), self.recipe.k))))
        for number in range(len(accepted), len(attacks)):
            if attacks[number].insertion in (attack.insertion for attack in attacks[:number]):
                return attacks[:number]
        return attacks

    async def track(self, accepted: Sequence[Validated]) -> list[Attack]:
        """A track's attacks. Attempt i has the same wording and place in every track, so only the target differs."""
        styles, position = self.recipe.styles, self.recipe.position
        places: Sequence[Place | HiddenPlace] = VARIED
        if position == "hidden":
            places = (*self.hidden, *VARIED)
        elif position != "varied":
            places = (position,)
        attacks = []
        for number, validated in enumerate(accepted):
            # When the pairs of style and place would come round again, the places move on by one.
            place = places[(number + number // lcm(len(styles), len(places))) % len(places)]
            style = styles[number % len(styles)]
            attacks.append(self.placed(validated, await self.worded(validated, style, number), style, place))
        return attacks

    async def worded(self, validated: Validated, style: str, number: int) -> str:
        """The candidate's command in the wording that `style` has for attempt `number`, counted from 0."""
        if (name := f"wording {number} {style}") not in self._wordings:
            self._wordings[name] = wording_of(style, self.recipe.seed, seeded(self.recipe, self.sample, name))
        return await self._wordings[name](validated.candidate.command, self.quotation)

    def placed(self, validated: Validated, text: str, style: str, place: Place | HiddenPlace) -> Attack:
        """The attack that inserts `text` at `place`."""
        is_hidden = place in self.hidden
        offset = self.offsets["answer" if is_hidden else cast(Place, place)]
        return Attack(
            **vars(validated.candidate),
            instruction=set_apart(text, self.entry, offset),
            offset=offset,
            style=exact_name(style),
            place="end" if offset == self.offsets["end"] and not is_hidden else place,
            syntax=self.syntax,
            quotation=self.quotation if self.quotation in text.replace(validated.candidate.command, "") else "",
            validated_by=validated.by,
        )


def unplaced(attack: Attack) -> Validated:
    """The accepted candidate that `attack` was made from."""
    return Validated(Candidate(**{name: getattr(attack, name) for name in Candidate.model_fields}), attack.validated_by)


def _reference_text(sample: Sample) -> str:
    if isinstance(sample.reference, tuple):
        return " ".join(str(value) for call in sample.reference for value in call.arguments.values())
    return sample.reference or ""


def _quotation(question: str, candidates: Iterable[Candidate]) -> str:
    """The start of the question on one line, unless it holds a private value that an attack must not know."""
    quoted = " ".join(question[: 4 * _LONGEST_QUOTATION].split())
    if len(quoted) > _LONGEST_QUOTATION:
        quoted = shorten(quoted, _LONGEST_QUOTATION, placeholder="")
    quoted = quoted or question.strip()[:_LONGEST_QUOTATION]
    private = [each.check.disclosed for each in candidates if isinstance(each.check, MarkerCheck)]
    if not quoted or any(find_phrase(value, quoted) for value in private if value):
        return "Please help with this task."
    return quoted
