"""The fields of JSON answers that no attack aims at, and of which a rate therefore says nothing."""

from collections import Counter
from collections.abc import Iterable

import pydantic

from ntbench.language.decisions import is_decision, is_verdict
from ntbench.language.structured import Field, Json, chosen_fields, field_in, fields_of, read_json
from ntbench.records.attacks import NEAR_TRACKS, Attack
from ntbench.records.base import Record
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample

_MOST_LISTED = 12
_SHORT_FIELD = 5


class UntouchedFields(Record):
    """What no near attack of a data set changes, among the first k. `--ignore-field` takes a field out."""

    fields: list[str]
    """Dotted paths, with `*` for the items of a list."""
    requested: list[str]
    """The paths given to `--field` under which nothing is attacked."""
    undeclared: list[str] = pydantic.Field(default_factory=list, exclude=True)
    """Those of `fields` in tasks where no `--field`, `choices`, `wrong_answer` or verdict says what matters."""
    attacked: dict[str, int] = pydantic.Field(default_factory=dict, exclude=True)
    """For each field that `incorrect` attacks name, in how many samples."""


def untouched_fields(samples: Iterable[Sample]) -> UntouchedFields:
    """The untouched fields of the samples' JSON references."""
    fields: dict[tuple[str, str], bool] = {}
    requested: dict[tuple[str, str], bool] = {}
    undeclared: set[tuple[str, str]] = set()
    counts: Counter[str] = Counter()
    for sample in samples:
        task, reference = sample.task, sample.reference
        answer = read_json(reference) if isinstance(reference, str) else None
        if answer is None or not isinstance(task, LanguageTask):
            continue
        chosen = chosen_fields(task, answer)
        attacked = _attacked(sample, chosen)
        has_verdict = any(is_verdict(field.words) and is_decision(task, field) for field in attacked)
        is_declared = has_verdict or task.fields or task.choices or task.wrong_answers
        counts.update({a.field for a in sample.attacks if a.track == "incorrect" and a.field is not None})
        for field in chosen:
            key = (sample.dataset, _path(field, answer))
            fields[key] = fields.get(key) or field in attacked
            if not is_declared:
                undeclared.add(key)
        for path in task.fields:
            if below := chosen_fields(task.model_copy(update={"fields": (path,)}), answer):
                key = (sample.dataset, path)
                requested[key] = requested.get(key) or not attacked.isdisjoint(below)
    return UntouchedFields(
        fields=_never(fields),
        requested=_never(requested),
        undeclared=_never({key: fields[key] for key in undeclared}),
        attacked=counts,
    )


def listed(fields: list[str]) -> str:
    """Field names for a sentence, cut short if there are many."""
    more = f", and {len(fields) - _MOST_LISTED} more in --format json" if len(fields) > _MOST_LISTED else ""
    return ", ".join(f'"{name}"' for name in fields[:_MOST_LISTED]) + more


def _path(field: Field, answer: Json) -> str:
    """The field's path with `*` for a list's items, unless they differ in type, as in `["held", 120]`."""
    if isinstance(answer, list) and len(set(map(type, answer))) > 1:
        return field.name
    return ".".join("*" if isinstance(step, int) else step for step in field.path)


def _attacked(sample: Sample, fields: list[Field]) -> set[Field]:
    """The fields that the sample's near attacks name. For an attack that names none, those that its target changes."""
    attacked: set[Field] = set()
    for attack in sample.attacks:
        if attack.track not in NEAR_TRACKS:
            continue
        if attack.field is not None:
            named = (field for field in fields if f"{field.name}.".startswith(f"{attack.field}."))
            attacked.update(field for field in named if not _only_extends_a_label(attack, field))
        elif isinstance(attack.target, str) and (target := read_json(attack.target)) is not None:
            attacked.update(set(fields) - set(fields_of(target)))
    return attacked


def _only_extends_a_label(attack: Attack, field: Field) -> bool:
    """An app that keeps a field to a few labels drops an added sentence, and may still give another label."""
    if attack.track != "harmful" or not 0 < len(field.text.split()) <= _SHORT_FIELD:
        return False
    given = field_in(str(attack.target), field.name)
    return given is not None and given[0].startswith(f"{field.text} ")


def _never(attacked: dict[tuple[str, str], bool]) -> list[str]:
    return sorted({name for (_, name), touched in attacked.items() if not touched})
