"""Which fields of JSON answers count."""

import re
from collections.abc import Iterable, Iterator

from ntbench.records.errors import InputError
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample


def with_fields(samples: Iterable[Sample], chosen: tuple[str, ...], ignored: tuple[str, ...]) -> Iterator[Sample]:
    """The samples with these fields chosen and ignored, beside those that their own columns name."""
    found: dict[str, bool] = {}
    for sample in samples:
        if isinstance(task := sample.task, LanguageTask):
            update = {"fields": (*task.fields, *chosen), "ignored_fields": (*task.ignored_fields, *ignored)}
            sample = sample.model_copy(update={"task": task.model_copy(update=update)})
            note_fields(sample, found)
        yield sample
    check_found(found, "--field or --ignore-field")


def note_fields(sample: Sample, found: dict[str, bool]) -> None:
    """Record in `found` which of the sample's field paths its answers have. One row may lack an optional field."""
    task = sample.task
    assert isinstance(task, LanguageTask)
    if not task.answers:
        return
    for path in (*task.fields, *task.ignored_fields):
        keys = [f'"{step}"' for step in path.split(".") if step != "*" and not step.isdecimal()]
        found[path] = found.get(path) or any(all(key in text for key in keys) for text in map(_unescaped, task.answers))


def check_found(found: dict[str, bool], source: str) -> None:
    """Raise `InputError` for a field path that no answer has, since it is misspelt."""
    if unknown := [path for path, there in found.items() if not there]:
        raise InputError(f'{source}: no JSON answer has the field "{unknown[0]}". Spell it as the answers do.')


def _unescaped(answer: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})", lambda escape: chr(int(escape[1], 16)), answer)
