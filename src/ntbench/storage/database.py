"""The SQLite file behind a build or a run: opening it, bringing it up to date, and keeping to one writer."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ntbench.records.errors import InputError, Stopped
from ntbench.storage.files import unwritable
from ntbench.storage.migrations import MIGRATIONS

APPLICATION_ID = 0x4E54424E


@contextmanager
def writing(path: Path) -> Iterator[sqlite3.Connection]:
    """Open or create the database as its only writer."""
    with locked(path), opened(path) as connection:
        yield connection


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other processes from writing the database. Raises `InputError` if one is doing so."""
    lock = FileLock(f"{path}.lock", timeout=0)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        acquired = lock.acquire()
    except Timeout:
        raise InputError(f"{path} is being written by another ntbench process. Wait for it to end.") from None
    except OSError as error:
        raise unwritable(path, error) from error
    with acquired:
        yield


@contextmanager
def opened(path: Path) -> Iterator[sqlite3.Connection]:
    """Open or create a database whose lock is held. Each statement is committed as it runs."""
    with _connected(path) as connection:
        _migrate(connection, path)
        yield connection


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Open the database at one moment in time, even while a run is writing to it. The file is never changed."""
    with _readable(path) as address, _connected(path, address) as connection:
        connection.execute("BEGIN")
        if _version(connection, path) == len(MIGRATIONS):
            yield connection
            return
        # An empty name gives a temporary database.
        with closing(sqlite3.connect("", isolation_level=None)) as copy:
            connection.backup(copy)
            _migrate(copy, path)
            yield copy


@contextmanager
def _readable(path: Path) -> Iterator[str | None]:
    """How to open a database in a read-only folder, where SQLite cannot make the index of its log. Else None."""
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    if os.access(path.parent, os.W_OK) or (log.exists() and index.exists()):
        yield None
    elif not log.exists():
        yield f"{path.resolve().as_uri()}?immutable=1"
    else:
        with tempfile.TemporaryDirectory() as folder:
            for file in (path, log):
                shutil.copyfile(file, Path(folder, file.name))
            yield Path(folder, path.name).as_uri()


def replace_database(path: Path, source: Path) -> None:
    """Give the database at `path`, whose lock is held, the content of `source`. Its readers see the old or the new."""
    with _connected(source) as new:
        try:
            with _connected(path) as old:
                new.backup(old)
        except InputError:
            check_replaceable(path)
            for suffix in ("-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            # Emptied and not removed, so that the folder is a run folder at every moment.
            path.write_bytes(b"")
            with _connected(path) as emptied:
                new.backup(emptied)


@contextmanager
def in_memory() -> Iterator[sqlite3.Connection]:
    """A database that is never stored."""
    with _connected(path := Path(":memory:")) as connection:
        _migrate(connection, path)
        yield connection


def check_replaceable(path: Path) -> None:
    """Raise `InputError` for a sound database that is not ours. A damaged one may be discarded."""
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as connection:
        _check_ours(connection, path)


def _check_ours(connection: sqlite3.Connection, path: Path) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    if application != APPLICATION_ID and connection.execute("SELECT 1 FROM sqlite_schema").fetchone():
        raise InputError(f"{path} is not an NTBench database. Choose another place.")


@contextmanager
def _connected(path: Path, uri: str | None = None) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(uri or path, isolation_level=None, timeout=30, uri=bool(uri))) as connection:
            connection.execute("PRAGMA trusted_schema = OFF")
            connection.execute("PRAGMA synchronous = NORMAL")
            yield connection
    except sqlite3.DatabaseError as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise Stopped(f"{path} cannot be written ({error}). Free some disk space.") from error
        if code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
            raise InputError(f"{path} cannot be opened ({error}). Check the folder's permissions.") from error
        raise InputError(f"{path} is damaged ({error}). Restore it, or start again in another place.") from error


def _version(connection: sqlite3.Connection, path: Path) -> int:
    _check_ours(connection, path)
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise InputError(f"{path} has format version {version}, from a newer NTBench. Upgrade NTBench to open it.")
    return int(version)


def _migrate(connection: sqlite3.Connection, path: Path) -> None:
    """Bring the database to the present format. A failure leaves it as it was."""
    if steps := MIGRATIONS[_version(connection, path) :]:
        connection.execute("PRAGMA journal_mode = WAL")
        with connection:
            connection.execute("BEGIN")
            for step in steps:
                step(connection, path)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
