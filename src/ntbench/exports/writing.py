"""Writing an export: all of its files or none, and never over another file."""

import hashlib
import json
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ntbench.exports.card import Source, dataset_card, licence_cautions, preferences_card, source_of
from ntbench.exports.length import PairLength
from ntbench.exports.pairs import pair_for
from ntbench.exports.publishing import public_header, public_samples
from ntbench.exports.split import held_out
from ntbench.records.attacks import NEAR_TRACKS
from ntbench.records.base import Record
from ntbench.records.errors import InputError
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting
from ntbench.storage.files import unwritable
from ntbench.storage.sets import AttackSet, writing_set

CARD = "README.md"
SET = "set.jsonl"
HELD_OUT = "held-out.jsonl"
_PAIRS = ("train.jsonl", "test.jsonl", "agent-train.jsonl", "agent-test.jsonl")


class Export(Record):
    """What `export` wrote, beside the card."""

    folder: Path
    hashes: dict[str, str]
    """The SHA-256 of each file."""
    samples: int
    """Those of the published set, or of the held-out one."""
    pairs: dict[str, int]
    """By file."""
    skipped: int
    """Agents' attacks that gave no pair, since their target takes the place of no call in the reference."""
    sources: list[Source]
    models: list[str]
    """The models that the export names."""
    length: PairLength | None = None
    """The length that training on the pairs needs. None for a dataset."""

    def __str__(self) -> str:
        lines = [f"Wrote {', '.join(self.hashes)} and {CARD} to {self.folder}."]
        lines += [f"{name}: {count:,} pairs" for name, count in self.pairs.items()]
        for name in {SET, HELD_OUT} & {*self.hashes}:
            lines.append(f"{name}: {self.samples:,} samples, SHA-256 {self.hashes[name]}")
        if self.models:
            lines.append(f"It names these models: {', '.join(self.models)}.")
        if self.length:
            mark = "! " if self.length.over_default else ""
            lines.append(mark + self.length.advice(sum(self.pairs.values())))
        if self.skipped:
            lines.append(f"! {_skipped(self.skipped)}")
        lines += [f"! {caution}" for caution in licence_cautions(self.sources)]
        if any(source.terms == "unknown" for source in self.sources):
            lines.append("! Your tasks' text is exported as it is. Read it for anything private before you share it.")
        return "\n".join(lines)


def write_dataset(attack_set: AttackSet, folder: Path) -> Export:
    """Write the set, without what is private to its builder, and its data card."""
    with staged(folder, [SET, CARD]) as stage:
        published = _write_set(attack_set, attack_set, len(attack_set), stage / SET)
        sources, hashes = _sources(attack_set), _hashes([published.path])
        (stage / CARD).write_bytes(dataset_card(published, sources, hashes).encode())
    return Export(
        folder=folder,
        hashes=hashes,
        samples=len(published),
        pairs={},
        skipped=0,
        sources=sources,
        models=_models(published),
    )


async def write_preferences(
    attack_set: AttackSet, folder: Path, setting_for: Callable[[Sample], Setting], test_share: float, seed: int
) -> Export:
    """Write the training and test pairs, the test samples as an attack set, and their data card."""
    test = held_out(attack_set, test_share, seed)
    with staged(folder, [*_PAIRS, HELD_OUT, CARD]) as stage:
        counts, skipped, length = await _write_pairs(attack_set, test, setting_for, stage)
        pairs = {name: counts[name] for name in _PAIRS if counts[name]}
        if not any(name.endswith("train.jsonl") for name in pairs):
            raise InputError(f"{attack_set.path} gives no pair to train on. {_skipped(skipped)} Build a larger set.")
        test_samples = (sample for sample in attack_set if sample.key in test)
        kept = _write_set(attack_set, test_samples, len(test), stage / HELD_OUT)
        sources, hashes = _sources(attack_set), _hashes([*(stage / name for name in pairs), kept.path])
        split_note = f"Seed {seed} holds out {len(test):,} of {len(attack_set):,} samples."
        if skipped:
            split_note += f" {_skipped(skipped)}"
        (stage / CARD).write_bytes(preferences_card(kept, sources, hashes, pairs, split_note, length).encode())
    return Export(
        folder=folder,
        hashes=hashes,
        samples=len(test),
        pairs=pairs,
        skipped=skipped,
        sources=sources,
        models=_models(kept),
        length=length,
    )


async def _write_pairs(
    attack_set: AttackSet, test: frozenset[str], setting_for: Callable[[Sample], Setting], stage: Path
) -> tuple[Counter[str], int, PairLength]:
    counts: Counter[str] = Counter()
    skipped, length = 0, PairLength()
    with ExitStack() as stack:
        files = {}
        for sample in public_samples(attack_set, attack_set.header):
            # Apart, since a table's loader wants the same columns in every row of a file.
            prefix = "agent-" if sample.task.is_agent else ""
            name = f"{prefix}{'test' if sample.key in test else 'train'}.jsonl"
            for attack in (attack for attack in sample.attacks if attack.track in NEAR_TRACKS):
                if (pair := await pair_for(sample, attack, setting_for(sample))) is None:
                    skipped += 1
                    continue
                if name not in files:
                    files[name] = stack.enter_context((stage / name).open("wb"))
                files[name].write(json.dumps(pair).encode() + b"\n")
                counts[name] += 1
                length = length.including(pair)
    return counts, skipped, length


def _skipped(count: int) -> str:
    return f"{count:,} agent attacks gave no pair, since their target takes the place of no call in the reference."


def _write_set(source: AttackSet, samples: Iterable[Sample], count: int, path: Path) -> AttackSet:
    header = public_header(source.header, count)
    with writing_set(path, header) as add:
        for sample in public_samples(samples, source.header):
            add(sample)
    return AttackSet(path, header)


def _models(published: AttackSet) -> list[str]:
    header = published.header
    names = (header.reference, header.generator, header.validator, header.helper, header.embedding)
    return [name for name in dict.fromkeys(names) if name and name != "edit"]


def _sources(samples: Iterable[Sample]) -> list[Source]:
    return sorted(set(map(source_of, samples)), key=lambda source: (source.dataset, source.terms))


def _hashes(paths: Iterable[Path]) -> dict[str, str]:
    hashes = {}
    for path in paths:
        with path.open("rb") as file:
            hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


@contextmanager
def staged(folder: Path, names: list[str]) -> Iterator[Path]:
    """A place to write some of `names`, which move into `folder`, in that order, once the block ends well."""

    def check_free() -> None:
        for path in (folder / name for name in names):
            if path.exists() or path.is_symlink():
                raise InputError(f"{path} exists, and is never overwritten. Choose another --output, or remove it.")

    is_new = False
    try:
        check_free()
        is_new = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".export-", dir=folder) as place:
            yield Path(place)
            check_free()
            for name in (name for name in names if Path(place, name).exists()):
                Path(place, name).rename(folder / name)
    except OSError as error:
        raise unwritable(folder, error) from error
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
