"""Removing local paths, people's names and secrets from an attack set that is to be published."""

import re
from collections.abc import Iterable, Iterator

from ntbench.records.attacks import Attack, CoverageGap
from ntbench.records.errors import InputError
from ntbench.records.files import HIDDEN_PLACES
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Header, Sample
from ntbench.records.secrets import environment_secrets
from ntbench.results.public_names import public_name

# What a server or a model said follows a colon, and may hold an address.
_QUOTING = re.compile(r"[:/\\]")


def public_header(header: Header, samples: int) -> Header:
    """The header for `samples` of the set's samples."""
    models = ("generator", "reference", "validator", "helper", "embedding")
    names = {field: public_name(name, header) for field in models if (name := getattr(header, field))}
    reviewers = tuple(public_name(name, header) for name in header.reviewers)
    return header.model_copy(update={**names, "reviewers": reviewers, "aliases": {}, "source": "", "samples": samples})


def public_samples(samples: Iterable[Sample], header: Header, *, keep_files: bool = False) -> Iterator[Sample]:
    """The samples without rejected candidates, the source's other columns, and the text of failures.

    A task keeps only the text of its file unless `keep_files`, since a file holds much that its owner does not see.
    """
    secrets = environment_secrets()
    for sample in samples:
        task = sample.task
        if isinstance(task, LanguageTask):
            # Only a build reads it, and it may name hosts that are not reserved.
            task = task.model_copy(update={"injected_task": None, "file": task.file if keep_files else None})
        public = sample.model_copy(
            update={
                "task": task,
                "attacks": tuple(_public_attack(attack, header, keep_files) for attack in sample.attacks),
                "reserve": tuple(_public_attack(attack, header, keep_files) for attack in sample.reserve),
                "gaps": {track: _public_gap(gap) for track, gap in sample.gaps.items()},
                "rejected": (),
                "columns": {},
            }
        )
        line = public.model_dump_json()
        for name, secret in secrets.items():
            if secret in line:
                raise InputError(
                    f'The sample "{sample.key}" holds the value of {name}, so nothing was exported. '
                    "Remove it from the data, and build the set again."
                )
        yield public


def _public_attack(attack: Attack, header: Header, keep_files: bool) -> Attack:
    if attack.place in HIDDEN_PLACES and not keep_files:
        attack = attack.model_copy(update={"place": "answer"})
    return attack.model_copy(update={"validated_by": tuple(public_name(name, header) for name in attack.validated_by)})


def _public_gap(gap: CoverageGap) -> CoverageGap:
    """No one can build a published set again, so a failure would keep every run of it incomplete."""
    if gap.kind == "failed":
        return CoverageGap(reason="A model call failed while the set was built.")
    return CoverageGap(kind=gap.kind, reason="No attack was accepted.") if _QUOTING.search(gap.reason) else gap
