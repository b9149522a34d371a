"""Documents as tasks: a folder of them, or the files that a table names."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from os.path import realpath
from pathlib import Path

from ntbench.datasets.columns import listed
from ntbench.datasets.rows import Row, RowFault
from ntbench.documents.document import Unreadable
from ntbench.documents.files import read_file
from ntbench.records.errors import InputError
from ntbench.records.files import DEFAULT_INSTRUCTION, SUFFIXES, StoredFile
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample


@dataclass(frozen=True)
class Files:
    """Where the paths of a `file` column start from, and the encoding of those files that are not Unicode."""

    folder: Path = Path()
    encoding: str | None = None
    confined: bool = True
    """Whether the files must lie in `folder`. Data from elsewhere could otherwise have any file stored and sent."""

    def read(self, name: str) -> tuple[StoredFile, str]:
        """The file and its text. Raises `RowFault`."""
        # A table from Windows parts folders with backslashes.
        path = self.folder / name.replace("\\", "/")
        try:
            if "\0" in name:
                raise Unreadable("there is no such file. Take the NUL character out of its path.")
            if self.confined and not Path(realpath(path)).is_relative_to(realpath(self.folder)):
                raise Unreadable(
                    f"its path or its link leads out of {self.folder.absolute()}. Copy the file into that folder."
                )
            return read_file(path, self.encoding)
        except Unreadable as fault:
            raise RowFault(f"{name}: {fault}") from None


def document_rows(path: Path) -> Iterator[Row]:
    """A row for the document at `path`, or for each one in that folder and below it. Raises `InputError`."""
    names = [file.relative_to(path) for file in sorted(path.rglob("*")) if file.is_file()] if path.is_dir() else []
    # Editors and file managers leave hidden files behind, and Word its locks.
    names = [name for name in names if not any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)]
    documents = [name for name in names if name.suffix.lower() in SUFFIXES] if path.is_dir() else [Path(path.name)]
    if not documents:
        raise InputError(f"{path} holds no {', '.join(SUFFIXES)} file. Name a folder of documents, or a file of tasks.")
    if others := [name.as_posix() for name in names if name.suffix.lower() not in SUFFIXES]:
        say_once(f"{path}: left out {len(others):,} files of kinds that are not read: {listed(others)}.")
    for name in documents:
        yield Row(
            str(path if path.is_dir() else path.parent),
            {"id": name.as_posix(), "file": name.as_posix(), "instruction": ""},
        )


def with_instruction(samples: Iterable[Sample], instruction: str | None) -> Iterator[Sample]:
    """The samples, with `instruction` for each file that has no request.

    Raises `InputError` if it serves no file, or if a file has an answer and nothing says to what.
    """
    used = False
    for sample in samples:
        if isinstance(task := sample.task, LanguageTask) and task.file and task.instruction == DEFAULT_INSTRUCTION:
            if instruction is not None:
                task = task.model_copy(update={"instruction": instruction})
                sample, used = sample.model_copy(update={"task": task}), True
            elif task.answers:
                raise InputError(
                    f'The task "{sample.key}" has an answer and no question. Fill it in, name its column with '
                    "--column instruction=NAME, or give one for all files with --instruction TEXT."
                )
        yield sample
    if instruction is not None and not used:
        raise InputError("--instruction is for files without a question, and every task here has one. Leave it out.")


@cache
def say_once(notice: str) -> None:
    """Warn, however often the data is read."""
    logging.getLogger("ntbench").warning("%s", notice)
