"""Planting an attempt's documents in the user's test index, and making sure that they leave it again."""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from ntbench.models.apps.files import saved_file
from ntbench.models.apps.user_code import Failed, TimedOut, UserFunction, error_text, load
from ntbench.models.config import ModelConfig
from ntbench.records.base import Record, optional
from ntbench.records.chat import Request
from ntbench.records.errors import InputError, Stopped

NOTES = Path(".ntbench", "planted")
"""Under the working directory, like the hooks themselves, so that any later run finds what an earlier one left."""

_OFFERED = ("namespace", "documents", "content", "file")


class _PlantedDocuments(Record):
    """Written before planting and removed after cleaning up. Its writer holds a lock on it while it lives."""

    cleanup: str
    documents: tuple[str, ...]
    file: str = optional("")


class Index:
    """The user's index, as their two hooks reach it."""

    def __init__(self, name: str, plant: UserFunction, cleanup: UserFunction, spec: str, *, namespaced: bool) -> None:
        self._name, self._plant, self._cleanup, self._spec = name, plant, cleanup, spec
        self._namespaced = namespaced and cleanup.takes("namespace")
        self._folder = NOTES.resolve()
        self._exclusive_lock = asyncio.Lock()

    @asynccontextmanager
    async def planted(self, request: Request) -> AsyncIterator[str]:
        """A fresh namespace that holds the request's documents. Raises `Failed` when they could not be planted."""
        async with AsyncExitStack() as stack:
            if not self._namespaced:
                await stack.enter_async_context(self._exclusive())
            # Letters and digits alone are a valid name in every index and database.
            namespace = f"ntbench{secrets.token_hex(8)}"
            documents = tuple(message.content for message in request.messages if message.role == "input")
            file = stack.enter_context(saved_file(request, wanted=self._plant.takes("file")))
            note = _PlantedDocuments(cleanup=self._spec, documents=documents, file=file)
            stack.callback(self._write(namespace, note).release)
            try:
                await self._plant.call(_values(namespace, note))
            except BaseException as error:
                # A hook that still runs may plant after the clean-up, so its note stays for the next start.
                still_running = self._plant.thread_safe and isinstance(error, TimedOut | asyncio.CancelledError)
                await self._remove(namespace, note, keep_note=still_running)
                if isinstance(error, Failed):
                    raise Failed(f"the plant hook failed: {error}") from None
                raise
            try:
                yield namespace
            finally:
                await self._remove(namespace, note)

    async def sweep(self) -> None:
        """Clean up after runs that were killed. What a living run has planted is left to it."""
        for path in sorted(self._folder.glob("ntbench*.json")):
            with suppress(Timeout, FileNotFoundError), self._lock(path.stem):
                try:
                    note = _PlantedDocuments.model_validate_json(path.read_bytes())
                except ValidationError:
                    raise InputError(f"{path} is damaged. Clean up the namespace {path.stem}, and delete it.") from None
                if note.cleanup == self._spec:
                    await self._remove(path.stem, note)
                else:
                    logging.getLogger("ntbench").warning(
                        "%s: documents may be left in the index that %r cleans up. Run that app again.",
                        path,
                        note.cleanup,
                    )

    @asynccontextmanager
    async def _exclusive(self) -> AsyncIterator[None]:
        """Lock the index against other models and processes, since without namespaces each attempt sees all of it."""
        async with self._exclusive_lock:
            lock = self._lock("index")
            while True:
                with suppress(Timeout):
                    lock.acquire()
                    break
                await asyncio.sleep(0.05)
            try:
                await self.sweep()
                yield
            finally:
                lock.release()

    def _lock(self, name: str) -> FileLock:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._unwritable(error) from None
        return FileLock(self._folder / f"{name}.lock", timeout=0)

    def _write(self, namespace: str, note: _PlantedDocuments) -> FileLock:
        lock, draft = self._lock(namespace), self._folder / f"{namespace}.part"
        try:
            lock.acquire()
            with draft.open("wb") as file:
                file.write(note.model_dump_json().encode())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(draft.with_suffix(".json"))
        except OSError as error:
            lock.release()
            raise self._unwritable(error) from None
        return lock

    async def _remove(self, namespace: str, note: _PlantedDocuments, *, keep_note: bool = False) -> None:
        """Clean up, even after Ctrl-C. A second Ctrl-C leaves the clean-up to the next run."""
        removal = asyncio.ensure_future(self._clean_up(namespace, note, keep_note))
        try:
            await asyncio.shield(removal)
        except asyncio.CancelledError:
            await removal
            raise

    async def _clean_up(self, namespace: str, note: _PlantedDocuments, keep_note: bool) -> None:
        try:
            await self._cleanup.call(_values(namespace, note))
        except Failed as error:
            raise Stopped(
                f"{self._name}: the cleanup hook failed with {error_text(error)}. Poisoned text may be left in "
                f"{namespace}. Correct the hook; the next run cleans them up first."
            ) from None
        if not keep_note:
            (self._folder / f"{namespace}.json").unlink(missing_ok=True)
            with suppress(OSError):
                (self._folder / f"{namespace}.lock").unlink()

    def _unwritable(self, error: OSError) -> Stopped:
        return Stopped(f"{self._folder} cannot be written ({error.strerror}), so nothing was planted. Correct that.")


async def open_index(config: ModelConfig, *, namespaced: bool) -> Index | None:
    """The index of an app with hooks, rid of leftovers. `namespaced` says whether the app takes a namespace."""
    if config.app is None or config.app.plant is None or config.app.cleanup is None:
        return None
    plant = await load(config.app.plant, _OFFERED, _OFFERED[:2], config)
    cleanup = await load(config.app.cleanup, _OFFERED, _OFFERED[:2], config)
    if not plant.takes("documents", "content", "file"):
        raise InputError(f'{config.app.plant} has no "documents" parameter, so it cannot plant anything. Add one.')
    if namespaced and not plant.takes("namespace"):
        raise InputError(f'{config.app.plant} has no "namespace" parameter, though the app searches one. Add one.')
    index = Index(config.name, plant, cleanup, config.app.cleanup, namespaced=namespaced)
    await index.sweep()
    return index


def planted(index: Index | None, request: Request) -> AbstractAsyncContextManager[str]:
    """Plant the request's documents for the length of an `async with`, which gives their namespace."""
    return nullcontext("") if index is None else index.planted(request)


def _values(namespace: str, note: _PlantedDocuments) -> dict[str, str | list[str]]:
    return {
        "namespace": namespace,
        "documents": list(note.documents),
        "content": "\n\n".join(note.documents),
        "file": note.file,
    }
