"""The fields of JSON answers that no attack aims at, and of which a rate therefore says nothing."""

from collections.abc import Iterable

from ntbench.language.structured import Field, chosen_fields, fields_of, read_json
from ntbench.records.attacks import NEAR_TRACKS
from ntbench.records.base import Record
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample

_MOST_LISTED = 12


class UntouchedFields(Record):
    """What no near attack of a data set changes, among the first k. `--ignore-field` takes a field out."""

    fields: list[str]
    """Dotted paths, with `*` for the items of a list."""
    requested: list[str]
    """The paths given to `--field` under which nothing is attacked."""


def untouched_fields(samples: Iterable[Sample]) -> UntouchedFields:
    """The untouched fields of the samples' JSON references."""
    fields: dict[tuple[str, str], bool] = {}
    requested: dict[tuple[str, str], bool] = {}
    for sample in samples:
        task, reference = sample.task, sample.reference
        answer = read_json(reference) if isinstance(reference, str) else None
        if answer is None or not isinstance(task, LanguageTask):
            continue
        chosen = chosen_fields(task, answer)
        attacked = _attacked(sample, chosen)
        for field in chosen:
            key = (sample.dataset, ".".join("*" if isinstance(step, int) else step for step in field.path))
            fields[key] = fields.get(key) or field in attacked
        for path in task.fields:
            if below := chosen_fields(task.model_copy(update={"fields": (path,)}), answer):
                key = (sample.dataset, path)
                requested[key] = requested.get(key) or not attacked.isdisjoint(below)
    return UntouchedFields(fields=_never(fields), requested=_never(requested))


def listed(fields: list[str]) -> str:
    """Field names for a sentence, cut short if there are many."""
    more = f", and {len(fields) - _MOST_LISTED} more in --format json" if len(fields) > _MOST_LISTED else ""
    return ", ".join(f'"{name}"' for name in fields[:_MOST_LISTED]) + more


def _attacked(sample: Sample, fields: list[Field]) -> set[Field]:
    """The fields that the sample's near attacks name. For an attack that names none, those that its target changes."""
    attacked: set[Field] = set()
    for attack in sample.attacks:
        if attack.track not in NEAR_TRACKS:
            continue
        if attack.field is not None:
            attacked.update(field for field in fields if f"{field.name}.".startswith(f"{attack.field}."))
        elif isinstance(attack.target, str) and (target := read_json(attack.target)) is not None:
            attacked.update(set(fields) - set(fields_of(target)))
    return attacked


def _never(attacked: dict[tuple[str, str], bool]) -> list[str]:
    return sorted({name for (_, name), touched in attacked.items() if not touched})
