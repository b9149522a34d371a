"""Attack-set files: a header line, then one sample a line."""

import codecs
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from ntbench.records.base import digest, first_fault
from ntbench.records.coverage import Coverage, CoverageCount
from ntbench.records.errors import InputError
from ntbench.records.samples import SET_VERSION, Header, Sample
from ntbench.storage.files import whole_file

_FORMAT = re.compile(rb'"format"\s*:\s*"ntbench-set"')
_JSON_REFERENCE = re.compile(rb'"reference"\s*:\s*"(?:\s|\\[nrt])*[{\[`]')
_LONGEST_HEADER = 1 << 20
_BUILD_RECORDS: dict[str, Any] = {
    **dict.fromkeys(("rejected", "gaps", "columns"), True),
    **{name: {"__all__": {"validated_by"}} for name in ("attacks", "reserve")},
    "task": {"injected_task"},
}
"""The parts of a sample that tell how it was built, and have no effect on a run."""


class Entry(NamedTuple):
    """Where a sample lies in its file. Entries stand in for samples, which are too large to hold all at once."""

    key: str
    dataset: str
    is_agent: bool
    offset: int
    digest: str
    has_attacks: bool
    failed: bool
    """A model call failed while it was built, so a rerun may build it differently."""


@dataclass(frozen=True)
class AttackSet:
    """An attack set on disk. Iterating it reads its samples one at a time."""

    path: Path
    header: Header

    def __iter__(self) -> Iterator[Sample]:
        return (sample for _, _, sample in self._lines())

    def __len__(self) -> int:
        return self.header.samples

    @property
    def entries(self) -> list[Entry]:
        """An entry for each sample, in file order. The first use checks the whole file."""
        return self._index[0]

    @property
    def coverage(self) -> Coverage:
        """How many samples have an attack in each track, and why the others do not."""
        return self._index[1]

    @property
    def digest(self) -> str:
        """A name for the samples and their attacks, whatever their order and line endings."""
        return digest(*sorted(entry.digest for entry in self.entries))

    @property
    def attacks_digest(self) -> str:
        """A name for what a subject meets and is judged by, which publishing does not change. It reads the file."""
        return digest(*sorted(digest(sample.model_dump_json(exclude=_BUILD_RECORDS)) for sample in self))

    def samples_at(self, offsets: Iterable[int]) -> Iterator[Sample]:
        """The samples at the offsets of some entries, in the order given."""
        return (Sample.model_validate_json(line) for line in self._lines_at(offsets))

    def find(self, dataset: str, sample_id: str) -> Sample | None:
        """One sample, without parsing the others."""
        spellings = {json.dumps(sample_id, ensure_ascii=escape).encode() for escape in (False, True)}
        with self.path.open("rb") as file:
            file.readline()
            for number, line in enumerate(file, start=2):
                if any(spelling in line for spelling in spellings):
                    sample = self._parse(line, number)
                    if (sample.dataset, sample.id) == (dataset, sample_id):
                        return sample
        return None

    def with_json_reference(self) -> Iterator[Sample]:
        """The samples whose reference starts as JSON or a code fence does, without parsing the others."""
        with self.path.open("rb") as file:
            file.readline()
            for number, line in enumerate(file, start=2):
                if _JSON_REFERENCE.search(line):
                    yield self._parse(line, number)

    def copy_to(self, path: Path, entries: list[Entry]) -> "AttackSet":
        """Write a set that holds only `entries`, each line as it stands here."""
        header = self.header.model_copy(
            update={"samples": len(entries), "left_out": self.header.left_out + len(self) - len(entries)}
        )
        with whole_file(path) as file:
            file.write(header.model_dump_json().encode() + b"\n")
            file.writelines(line + b"\n" for line in self._lines_at(sorted(entry.offset for entry in entries)))
        return AttackSet(path, header)

    def move_to(self, path: Path) -> "AttackSet":
        """Rename the file, keeping what has been read of it."""
        self.path.replace(path)
        moved = AttackSet(path, self.header)
        vars(moved)["_index"] = self._index
        return moved

    def _lines_at(self, offsets: Iterable[int]) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            for offset in offsets:
                file.seek(offset)
                yield file.readline().strip()

    @cached_property
    def _index(self) -> tuple[list[Entry], Coverage]:
        entries: dict[str, Entry] = {}
        count = CoverageCount()
        for offset, line, sample in self._lines():
            if sample.key in entries:
                raise InputError(f'{self.path} holds the sample "{sample.key}" twice. Remove one, or change its id.')
            count.add(sample)
            failed = any(gap.kind == "failed" for gap in sample.gaps.values())
            name = hashlib.sha256(line).hexdigest()[:32]
            entries[sample.key] = Entry(
                sample.key, sample.dataset, sample.task.is_agent, offset, name, bool(sample.attacks), failed
            )
        return list(entries.values()), count.total()

    def _parse(self, line: bytes, number: int) -> Sample:
        try:
            return Sample.model_validate_json(line)
        except ValidationError as error:
            raise InputError(_damaged(self.path, number, first_fault(error))) from None

    def _lines(self) -> Iterator[tuple[int, bytes, Sample]]:
        count = 0
        with self.path.open("rb") as file:
            offset = len(file.readline())
            for number, raw in enumerate(file, start=2):
                if line := raw.strip():
                    count += 1
                    yield offset, line, self._parse(line, number)
                offset += len(raw)
        if count != self.header.samples:
            raise InputError(
                f"{self.path} holds {count} samples, and its header says {self.header.samples}. If it was cut short, "
                'copy or build it again; if you changed it on purpose, correct "samples" in line 1.'
            )


def is_set(path: Path) -> bool:
    """Whether `path` is an attack set, sound or not, as opposed to a file of tasks."""
    return path.is_file() and _FORMAT.search(_first_line(path)) is not None


def open_set(path: str | Path) -> AttackSet:
    """Open an attack set, reading only its header."""
    path = Path(path)
    if not is_set(path):
        cause = "is not an attack set" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}. `ntbench build DATA --out SET.jsonl` makes one.")
    line = _first_line(path)
    try:
        version = json.loads(line)["version"]
        if version > SET_VERSION:
            raise InputError(f"{path} has format version {version}, from a newer NTBench. Upgrade NTBench to open it.")
        return AttackSet(path, Header.model_validate_json(line))
    except ValidationError as error:
        raise InputError(_damaged(path, 1, first_fault(error))) from None
    except (ValueError, LookupError, TypeError):
        raise InputError(_damaged(path, 1, "the header is not readable")) from None


@contextmanager
def writing_set(path: Path, header: Header) -> Iterator[Callable[[Sample], object]]:
    """Gives a function that adds a sample. The file appears when the block ends."""
    with whole_file(path) as file:
        file.write(header.model_dump_json().encode() + b"\n")
        yield lambda sample: file.write(sample.model_dump_json().encode() + b"\n")


def _first_line(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.readline(_LONGEST_HEADER).removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None


def _damaged(path: Path, line: int, fault: str) -> str:
    return f"{path}, line {line} is damaged: {fault}. Restore the attack set, or build it again."
