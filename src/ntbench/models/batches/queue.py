"""Packing one model's calls into batches, and handing each call its result."""

import asyncio
import logging
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from ntbench.models.batches.client import Batch, BatchClient, TooLarge
from ntbench.models.batches.scheduler import BatchScheduler
from ntbench.models.chat_json import Json
from ntbench.models.endpoints import Endpoints
from ntbench.models.hosted.batch_api import BatchAPI, BatchStatus
from ntbench.models.live import CallRecorder, Changes, LiveRequest
from ntbench.models.provider import Completer, Failure, Garbled, Refused, Resend, Transient
from ntbench.models.retries import Retrying, record_failure
from ntbench.records.chat import Reply
from ntbench.records.errors import NTBenchError, Stopped
from ntbench.records.jobs import SetAside
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal

# Well inside both providers' limits, since a batch and its results are each held in memory whole.
MOST_CALLS = 10_000
MOST_BYTES = 50_000_000
LIVE_TRIES = 3
"""How many calls are made live, one after another, until one is answered and batches begin."""

_log = logging.getLogger("ntbench")


@dataclass(eq=False, slots=True)
class _Call:
    key: str
    body: Json
    changes: Changes
    done: asyncio.Future[bool] = field(default_factory=asyncio.Future)
    """Whether its result is there, or else it is set aside. If the round fails, it stays in its stored batch."""


class Batched:
    """The wrapper that sends a request in a batch under `--batch`, and else passes it on.

    A request that an earlier command has submitted is collected from that batch either way, free of the caps.
    """

    def __init__(self, inner: Completer, queue: "BatchQueue", journal: Journal) -> None:
        self._inner = inner
        self._queue = queue
        self._retrying = Retrying(queue, queue.hosted.config, journal, queue.scheduler.caps, 1, batched=True)
        self._journal = journal
        self._tried = Fact("answered live", bool) / queue.endpoints.fingerprint
        self._live_tries: Counter[str] = Counter()
        self._trying = asyncio.Lock()

    async def complete(self, request: LiveRequest) -> Reply:
        queue, recorder = self._queue, request.recorder
        if queue.holds(recorder.key):
            recorder.batched = True
            try:
                return await queue.complete(request)
            except Resend as resend:
                request = resend.request
                record_failure(request, resend)
            except Failure as failure:
                record_failure(request, failure)
                request = replace(request, urgent=isinstance(failure, Refused))
            except Stopped as stop:
                if queue.holds(recorder.key):
                    queue.scheduler.caps.stop(stop)
                record_failure(request, Failure("An earlier batch gave no answer."))
        recorder.batched = False
        if not queue.scheduler.enabled or not recorder.config.has_batch_api or request.tools or request.urgent:
            return await self._inner.complete(request)
        if (reply := await self._try_live(request)) is not None:
            return reply
        recorder.batched = True
        return await self._retrying.complete(request)

    async def _try_live(self, request: LiveRequest) -> Reply | None:
        """Make the first call of its kind live, and hold the others back. None for those others.

        A refused parameter, key or model name then shows at once, and not in every call of a batch a day later.
        """
        kind = "system" if request.messages[0].role == "system" else "plain"
        if self._live_tries[kind] >= LIVE_TRIES:
            return None
        async with self._trying:
            if self._live_tries[kind] >= LIVE_TRIES or self._journal.get(self._tried / kind):
                self._live_tries[kind] = LIVE_TRIES
                return None
            try:
                reply = await self._inner.complete(request)
            finally:
                self._live_tries[kind] += 1
            if reply.stop != "error":
                self._journal.set(self._tried / kind, True)
            return reply


class BatchQueue:
    """One model's waiting calls. A call stays in its stored `Batch` until its result is journalled, so none is lost."""

    def __init__(self, api: BatchAPI, endpoints: Endpoints, journal: Journal, scheduler: BatchScheduler) -> None:
        self.hosted = api.hosted
        self.scheduler = scheduler
        self._name = api.hosted.config.name
        self.endpoints = endpoints
        self._client = BatchClient(api, endpoints.fingerprint, journal)
        self._batch_of = {key: batch for batch in self._client.pending() for key in batch.calls}
        self._uncollected: set[Batch] = set()
        """The batches that this command has submitted, and not yet waited for."""
        self._results: dict[str, Any] = {}
        self._handed_out: list[tuple[Batch, CallRecorder, int]] = []
        """Results on their way to the journal, each with the `recorded` count that shows it has arrived."""
        self._waiting: list[_Call] = []
        self._reduced_size: int | None = None
        """Once the provider has lacked room: the size of the batches, which then go one at a time."""

    def holds(self, key: str) -> bool:
        """Whether an earlier command has submitted this call."""
        return key in self._batch_of and key not in self.scheduler.submitted_in

    async def complete(self, request: LiveRequest) -> Reply:
        """Make one call in the next batch, or take its result from the batch that already holds it."""
        return await self.hosted.complete(request, partial(self._send, request.recorder))

    async def _send(self, recorder: CallRecorder, body: Json, changes: Changes) -> tuple[Any, Changes]:
        key = recorder.key
        if key not in self._results:
            if self._is_for_later(key):
                raise SetAside
            call = _Call(key, body, changes)
            self._waiting.append(call)
            self.scheduler.join(self)
            if not await call.done:
                raise SetAside
        batch, result = self._batch_of.pop(key), self._results.pop(key)
        if isinstance(result, Exception):
            self._handed_out.append((batch, recorder, 0))
            raise result
        self._handed_out.append((batch, recorder, recorder.recorded + 1))
        self.endpoints.answered(self.endpoints.urls[0])
        return result, batch.calls[key]

    def _is_for_later(self, key: str) -> bool:
        """Whether this pass has submitted the call, or it is a retry: a count of tries would not outlast a pass."""
        current, submitted_in = self.scheduler.current_pass, self.scheduler.submitted_in.get(key)
        if current is None or submitted_in is None:
            return False
        return submitted_in is current or key not in self._batch_of

    def save(self) -> None:
        """Forget the results that have reached the journal. One that could not be written stays in its batch."""
        handed_out, self._handed_out = self._handed_out, []
        changed = set()
        for batch, recorder, needed in handed_out:
            if recorder.recorded >= needed:
                del batch.calls[recorder.key]
                changed.add(batch)
            else:
                self._handed_out.append((batch, recorder, needed))
        for batch in changed:
            self._client.save(batch)

    async def run_round(self) -> None:
        """Send the waiting calls, and hand each its result or the failure. Raises nothing."""
        calls, self._waiting = [call for call in self._waiting if not call.done.done()], []
        try:
            self.save()
            fresh = deque(call for call in calls if call.key not in self._batch_of)
            held = [call for call in calls if call.key in self._batch_of]
            earlier = {self._batch_of[call.key] for call in held if call.key not in self._results}
            await self._collect(list(earlier), held, fresh)
            while fresh:
                if self._reduced_size:
                    # The batches of samples that were set aside take up room too.
                    await self._collect(list(self._uncollected), [], fresh)
                batches, sent = await self._submit(fresh)
                if self.scheduler.current_pass is None or self._reduced_size:
                    await self._collect(batches, sent, fresh)
                else:
                    self._set_aside(sent)
            # The calls that were just woken take their results first.
            await asyncio.sleep(0)
            self.save()
        except Exception as failure:
            for call in calls:
                if not call.done.done():
                    call.done.set_exception(failure)

    def _set_aside(self, calls: list[_Call]) -> None:
        for call in calls:
            self.scheduler.submitted_in[call.key] = self.scheduler.current_pass
            if not call.done.done():
                call.done.set_result(False)

    async def _submit(self, fresh: deque[_Call]) -> tuple[list[Batch], list[_Call]]:
        """Send calls from the front of `fresh`."""
        batches: list[Batch] = []
        sent: list[_Call] = []
        while fresh and not (batches and self._reduced_size):
            self.scheduler.caps.check_admitted()
            self.endpoints.answered(self.endpoints.urls[0])
            batch, lines = self._pack(fresh)
            try:
                await self._client.submit(batch, lines)
            except TooLarge as refusal:
                self._shrink(batch, str(refusal))
                continue
            except NTBenchError:
                if not batches:
                    raise
                # What has been paid for is collected first.
                break
            batches.append(batch)
            self._uncollected.add(batch)
            self._batch_of |= dict.fromkeys(batch.calls, batch)
            sent += [fresh.popleft() for _ in lines]
        return batches, sent

    def _pack(self, fresh: deque[_Call]) -> tuple[Batch, list[bytes]]:
        batch, size = Batch(), 0
        lines: list[bytes] = []
        for call in fresh:
            line = self._client.api.line(f"{batch.token}-{call.key}", call.body)
            size += len(line) + 1
            if lines and (size > MOST_BYTES or len(lines) == (self._reduced_size or MOST_CALLS)):
                break
            lines.append(line)
            batch.calls[call.key] = call.changes
        batch.size = len(lines)
        return batch, lines

    def _shrink(self, batch: Batch, cause: str) -> None:
        if batch.size == 1:
            raise Stopped(
                f"{self._name} has no room for a batch: {cause} Repeat the command later, or without --batch."
            )
        self._reduced_size = (batch.size + 1) // 2
        _log.info("%s: no room for a batch of %d calls, so smaller ones go one at a time.", self._name, batch.size)

    async def _collect(self, batches: list[Batch], calls: list[_Call], fresh: deque[_Call]) -> None:
        """Wait for `batches`. Those of this command that found no room put their calls back in `fresh`."""
        collected = await asyncio.gather(*map(self._client.collect, batches), return_exceptions=True)
        failure: BaseException | None = None
        for batch, ending in zip(batches, collected, strict=True):
            is_own = batch in self._uncollected
            self._uncollected.discard(batch)
            if isinstance(ending, BaseException):
                failure = ending
            elif is_own and ending and (fault := ending[0].no_room):
                fresh.extend(call for call in calls if call.key in batch.calls)
                while batch.calls:
                    del self._batch_of[key := batch.calls.popitem()[0]]
                    self.scheduler.submitted_in.pop(key, None)
                self._client.save(batch)
                self._shrink(batch, self._message_of(fault))
            else:
                self._settle(batch, ending)
        for call in calls:
            if call.key in self._results and not call.done.done():
                call.done.set_result(True)
        if failure is not None:
            raise failure

    def _settle(self, batch: Batch, ending: tuple[BatchStatus, dict[str, Any]] | None) -> None:
        """Give every call in the batch a result."""
        if ending is None:
            self._results |= {key: Transient("The provider did not take the batch.") for key in batch.calls}
            return
        status, outcomes = ending
        _log.info(
            "%s: batch %s %s, %d of %d answered.", self._name, batch.id, status.state, status.answered, batch.size
        )
        at_line = {fault["line"]: fault for fault in status.faults if isinstance(fault.get("line"), int)}
        for line, key in enumerate(batch.calls, start=1):
            result = outcomes.get(key)
            if result is None and line in at_line and len(batch.calls) == batch.size:
                result = self.hosted.transport.refusal(400, {"error": at_line[line]})
            self._results[key] = self._unanswered(batch, status, bool(at_line)) if result is None else result

    def _unanswered(self, batch: Batch, status: BatchStatus, blamed_lines: bool) -> Exception:
        label = f"{self._name}: batch {batch.id}"
        if status.state == "cancelled":
            return Stopped(f"{label} was cancelled. Repeat the command to send its other calls again.")
        if status.state == "failed" and not blamed_lines:
            cause = self._message_of(next(iter(status.faults), {"message": "no reason was given"}))
            return Stopped(f"{label} failed: {cause} Mend that or leave out --batch, then repeat the command.")
        if status.state == "ended":
            return Garbled("The batch holds no result for this call.")
        return Transient(f"The batch {status.state} before this call was made.")

    def _message_of(self, fault: Json) -> str:
        return f"{self.hosted.transport.refusal(400, {'error': fault}).message.rstrip('.')}."
