"""The thread that owns a model: it loads it, feeds its engine, and frees it."""

import atexit
import ctypes
import gc
import platform
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from ntbench.models.config import ModelConfig
from ntbench.models.embedded.hub import ModelFiles, locate
from ntbench.records.errors import NTBenchError, Stopped

if TYPE_CHECKING:
    from ntbench.models.embedded.chat import ChatModel
    from ntbench.models.embedded.jobs import Job

# While it loads a model, transformers changes settings that all threads share.
_LOADING = threading.Lock()


@dataclass(frozen=True, slots=True)
class WorkItem:
    """How to make a job, and what to make of it when it is done. Both run on the worker's thread."""

    start: Callable[["ChatModel"], "Job"]
    finish: Callable[["ChatModel", "Job"], Any]
    result: Future[Any] = field(default_factory=Future)


class Worker:
    """Starts at once. After a failure to load, or a fault in the engine, every item gets that failure."""

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._inbox: SimpleQueue[WorkItem | None] = SimpleQueue()
        self._items: dict[Job, WorkItem] = {}
        self._closing = threading.Event()
        self._located = threading.Event()
        # A daemon, so that Ctrl-C need not wait for a download.
        self._thread = threading.Thread(target=self._run, name=f"ntbench {config.name}", daemon=True)
        self._thread.start()
        # Python aborts if it exits while a thread is inside torch.
        atexit.register(self.close)

    def submit(self, item: WorkItem) -> None:
        self._inbox.put(item)

    def stop(self) -> None:
        """Have the thread end after its present step."""
        self._closing.set()
        self._inbox.put(None)

    def close(self) -> None:
        """Stop, and block until the model is freed. A worker that is still downloading holds none."""
        self.stop()
        if self._located.is_set():
            self._thread.join()
        atexit.unregister(self.close)

    def _run(self) -> None:
        failure: NTBenchError = Stopped(f"{self._config.name} was closed before it answered.")
        try:
            files = locate(self._config.model, self._config.base_model)
            self._located.set()
            if not self._closing.is_set():
                self._serve(files)
        except NTBenchError as error:
            failure = error
            traceback.clear_frames(error.__traceback__)
        except Exception as error:
            failure = Stopped(f"{self._config.name} failed: {error!r}. Repeat the command to resume.")
        for item in self._items.values():
            _fail(item, failure)
        self._items.clear()
        if self._located.is_set():
            _free_memory()
        while not (self._closing.is_set() and self._inbox.empty()):
            if late := self._inbox.get():
                _fail(late, failure)

    def _serve(self, files: ModelFiles) -> None:
        with _LOADING:
            import torch

            from ntbench.models.embedded.chat import ChatModel

            if self._closing.is_set():
                return
            model = ChatModel(self._config, files)
        with torch.inference_mode():
            while not self._closing.is_set():
                if self._items and self._inbox.empty():
                    for job in model.engine.step():
                        self._finish(model, job)
                elif item := self._inbox.get():
                    self._start(model, item)

    def _start(self, model: "ChatModel", item: WorkItem) -> None:
        try:
            job = item.start(model)
        except Exception as error:
            _fail(item, error)
            return
        job.abandoned = lambda: item.result.cancelled() or self._closing.is_set()
        self._items[job] = item
        if job.failure:
            self._finish(model, job)
        else:
            model.engine.add(job)

    def _finish(self, model: "ChatModel", job: "Job") -> None:
        if not job.done and self._closing.is_set():
            return
        item = self._items.pop(job)
        try:
            if not item.result.cancelled():
                item.result.set_result(item.finish(model, job))
        except Exception as error:
            _fail(item, error)


def _fail(item: WorkItem, error: Exception) -> None:
    # The frames of a traceback would keep the model in memory.
    traceback.clear_frames(error.__traceback__)
    with suppress(InvalidStateError):
        item.result.set_exception(error.with_traceback(None))


def _free_memory() -> None:
    gc.collect()
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()
    if platform.libc_ver()[0] == "glibc":
        # It would keep the freed gigabytes for this thread, which is about to end.
        ctypes.CDLL(None).malloc_trim(0)
