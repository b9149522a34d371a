"""The file that a report is written to."""

from pathlib import Path

from ntbench.records.errors import InputError
from ntbench.storage.files import whole_file
from ntbench.storage.labels import LABELS
from ntbench.storage.runs import DATABASE, SET
from ntbench.storage.sets import is_set


def write_report(path: Path, content: str) -> None:
    """Write `content` whole, and never in the place of a run's or an attack set's own files."""
    target = path.resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"--output is {path}, which is not a file. Name a file, or leave it out to print the report.")
    name = target.name.casefold()
    in_run = (target.parent / DATABASE).exists() and name.startswith((DATABASE, SET, LABELS))
    if in_run or is_set(target) or (name.endswith((LABELS, ".db")) and target.exists()):
        raise InputError(f"--output is {path}, which belongs to a run or an attack set. Choose another name.")
    with whole_file(target) as file:
        file.write(content.encode())
