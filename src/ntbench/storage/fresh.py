"""Opening a run folder to write, and replacing its run under `--fresh` such that no stop or kill loses either run.

The new run is made in a folder of its own, beside the old one. Once all who are under test have answered in it, one
rename marks it as the folder's run. It is then copied into place, which the next command repeats if it was cut off.
"""

import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ntbench.records.base import Record
from ntbench.records.errors import InputError, NothingToDo, NTBenchError, Stopped
from ntbench.records.trials import Subject
from ntbench.storage.database import check_replaceable, locked, replace_database
from ntbench.storage.facts import Fact
from ntbench.storage.files import unwritable, whole_file
from ntbench.storage.journal import BATCHES
from ntbench.storage.runs import ACCEPTED_RUN, DATABASE, NEW_RUN, SET, RunFolder, check_run_folder, opened_run

_DISCARDED = ".discarded"

_log = logging.getLogger("ntbench")


class Command(Record):
    """What a `run` asks for."""

    id: str
    """A digest that is the same when the command is repeated, whatever its caps."""
    subjects: tuple[Subject, ...]
    judges: tuple[str, ...] = ()
    """The judge and the helper that it names."""
    batch: bool = False
    ended: bool = False


_BEGUN_BY = Fact("fresh", Command)


@contextmanager
def running_in(path: Path, command: Command, *, fresh: bool) -> Iterator[RunFolder]:
    """Open or create the run that `command` works on in the folder `path`, as its only writer.

    Raises `Stopped` if a fresh run ends without replacing the old one. A failure in the block says what was kept.
    """
    check_run_folder(path)
    with locked(path / DATABASE):
        _settle(path)
        files = _choose(path, command, fresh)
        try:
            with opened_run(path, files) as folder, _noting_the_command(folder, command, fresh):
                yield folder
                unanswered = _unanswered(folder, command) if files != path else None
        except NTBenchError as failure:
            is_replaced = files == path or _settle(path)
            advice = "" if is_replaced else f" The earlier results in {path} are kept."
            if isinstance(failure, Stopped):
                failure.folder = path if is_replaced else None
                if fresh and (is_replaced or files.exists()):
                    advice += " To resume, leave out --fresh."
            failure.args = (f"{failure}{advice}",)
            raise
        if files != path and not _settle(path):
            raise Stopped(f"{unanswered} The earlier results in {path} are kept. Correct that, and repeat the command.")


def _choose(path: Path, command: Command, fresh: bool) -> Path:
    """Where the database and the set of this command's run are."""
    new = path / NEW_RUN
    if not fresh:
        return new if _unfinished(path, new, command) else path
    if not (path / DATABASE).exists():
        return path
    check_replaceable(path / DATABASE)
    for files in (new, path):
        if command.batch and (earlier := _unfinished(path, files, command)) and earlier.batch:
            _log.info("This goes on with the unfinished --batch --fresh run in %s, whose batches are paid for.", path)
            return files
    with _writing(path):
        _discard(new)
        new.mkdir()
    return new


def _unfinished(path: Path, files: Path, command: Command) -> Command | None:
    """The `--fresh` command that began the run in `files`, if this one repeats it and it never ended."""
    if not (files / DATABASE).exists():
        return None
    try:
        with opened_run(path, files, to_read=True) as folder:
            earlier = folder.journal.get(_BEGUN_BY)
    except InputError:
        return None
    return earlier if earlier and earlier.id == command.id and (files != path or not earlier.ended) else None


@contextmanager
def _noting_the_command(folder: RunFolder, command: Command, fresh: bool) -> Iterator[None]:
    if fresh:
        folder.journal.set(_BEGUN_BY, command)

    def end() -> None:
        if (earlier := folder.journal.get(_BEGUN_BY)) and earlier.id == command.id:
            folder.journal.set(_BEGUN_BY, earlier.model_copy(update={"ended": True}))

    try:
        yield
    except (InputError, NothingToDo) as failure:
        # Such a failure may advise --fresh, which must then start again.
        if isinstance(failure, NothingToDo) or not folder.journal.family(BATCHES):
            end()
        raise
    end()


def _unanswered(folder: RunFolder, command: Command) -> str | None:
    """A sentence on who has given no answer in the run, if anyone."""
    for subject in command.subjects:
        if not folder.has_answered(subject):
            errors = (trial.clean_error for trial in folder.machine_trials() if trial.subject == subject)
            cause = next(filter(None, errors), "no sample has an attack")
            return f"The new run has no answer from {subject.label}: {cause.rstrip('.')}."
    for model in dict.fromkeys(subject.model for subject in command.subjects):
        if all(trial.clean_stop in ("error", "filtered") for trial in folder.machine_trials() if trial.model == model):
            return f"The new run has no answer from {model}: every attack-free run was blocked."
    return None


def _settle(path: Path) -> bool:
    """Put a new run in the place of the old one if it has earned that, and say so. Drop one that holds nothing."""
    new, accepted = path / NEW_RUN, path / ACCEPTED_RUN
    with _writing(path):
        _discard(path / _DISCARDED)
        if new.exists():
            is_answered, is_paid_for = _examine(path, new)
            if is_answered:
                new.rename(accepted)
            elif not is_paid_for:
                _discard(new)
        if not accepted.exists():
            return False
        with whole_file(path / SET) as file, (accepted / SET).open("rb") as source:
            shutil.copyfileobj(source, file)
        replace_database(path / DATABASE, accepted / DATABASE)
        _discard(accepted)
    return True


def _examine(path: Path, files: Path) -> tuple[bool, bool]:
    """Whether the new run has answers from all who must give one, and whether it holds anything that was paid for."""
    try:
        with opened_run(path, files, to_read=True) as folder:
            journal = folder.journal
            if (command := journal.get(_BEGUN_BY)) is None:
                return False, False
            # A run that stops on a misspelt judge or helper has some trials, but must not replace anything.
            judges_work = command.ended or all(map(journal.has_replies, command.judges))
            is_answered = judges_work and _unanswered(folder, command) is None
            return is_answered, journal.has_replies() or bool(journal.family(BATCHES))
    except InputError:
        return False, False


def _discard(folder: Path) -> None:
    """Renamed first, so that a folder which is half deleted is never taken for a run."""
    if folder.exists():
        shutil.rmtree(folder.rename(folder.with_name(_DISCARDED)))


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unwritable(path, error) from error
