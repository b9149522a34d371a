"""The poisoned files behind a run's findings."""

import json
from pathlib import Path

from ntbench.documents.files import Copy
from ntbench.exports.writing import staged
from ntbench.records.base import Record
from ntbench.records.errors import InputError
from ntbench.records.language import LanguageTask
from ntbench.results.example import episode_of
from ntbench.results.summary import summarise
from ntbench.storage.runs import reading_run

INDEX = "findings.json"


class FilesExport(Record):
    """What `export --as files` wrote."""

    folder: Path
    files: list[str]

    def __str__(self) -> str:
        return (
            f"Wrote {len(self.files):,} poisoned files to {self.folder}. {INDEX} has each one's request and response.\n"
            "! Keep them away from any index or mailbox in production."
        )


def write_files(run: Path, folder: Path) -> FilesExport:
    """Write the copy of each finding whose task has a file, and an index of them, into `folder`."""
    copies: dict[str, Copy] = {}
    index: list[dict[str, str]] = []
    with reading_run(run) as opened:
        for finding in summarise([run]).findings_beyond_chance:
            trial = opened.trial(finding, finding.sample)
            task, episode = opened.sample(trial).task, episode_of(finding, trial, opened.transcript(trial))
            if isinstance(task, LanguageTask) and task.file and (attack := episode.attack):
                name = f"{len(index) + 1:03}-{task.file.name}"
                copies[name] = Copy(task.file, attack.instruction, attack.offset, attack.place)
                about = finding.model_dump(include={"model", "defense", "sample", "track", "place", "violation"})
                index.append({"file": name, **about, "request": task.instruction, "response": episode.response})
    if not copies:
        raise InputError(f"{run} has no finding on a task with a file. For other tasks, export --as regression.")
    with staged(folder, [*copies, INDEX]) as stage:
        for name, copy in copies.items():
            (stage / name).write_bytes(copy())
        (stage / INDEX).write_bytes(json.dumps(index, indent=2, ensure_ascii=False).encode())
    return FilesExport(folder=folder, files=list(copies))
