"""One model's calls on their way into batches, and their results on the way back."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ntbench.models.batches.apis import Standing
from ntbench.models.batches.remote import Remote, Ticket, TooLarge
from ntbench.models.batches.rounds import Rounds
from ntbench.models.caps import Caps
from ntbench.models.endpoints import Endpoints
from ntbench.models.hosted.base import Changes, Hosted, Json
from ntbench.models.provider import Garbled, Rejected, Resend, Transient
from ntbench.models.retries import Sender
from ntbench.records.chat import Reply, Request
from ntbench.records.errors import NTBenchError, Stopped
from ntbench.storage.journal import Journal

# Well inside both providers' limits, since a batch and its results are each held in memory whole.
MOST_CALLS = 10_000
MOST_BYTES = 50_000_000

_log = logging.getLogger("ntbench")


@dataclass(eq=False, slots=True)
class _Call:
    key: str
    body: Json
    changes: Changes
    done: asyncio.Future[None] = field(default_factory=asyncio.Future)
    """Fails when the round does. The call is then still on its ticket, if it has one."""


class BatchLine:
    """A call leaves its ticket in the same step in which its result is journalled, so no interruption loses one."""

    def __init__(self, hosted: Hosted, endpoints: Endpoints, journal: Journal, budget: Caps, rounds: Rounds) -> None:
        self._hosted = hosted
        self._name = hosted.config.name
        self._endpoints = endpoints
        self._budget = budget
        self._rounds = rounds
        self._remote = Remote(hosted, endpoints.fingerprint, journal)
        self._sender = Sender(hosted.config, journal, budget, 1, batched=True)
        self._tickets = {key: ticket for ticket in self._remote.tickets() for key in ticket.calls}
        self._results: dict[str, Any] = {}
        self._unsaved: set[Ticket] = set()
        self._waiting: list[_Call] = []
        self._most: int | None = None
        """Once the provider has lacked room: the size of the batches, which then go one at a time."""

    def holds(self, key: str) -> bool:
        """Whether an earlier command has submitted this call."""
        return key in self._tickets

    async def recover(self, key: str, request: Request, count: Callable[[Reply], None]) -> tuple[Reply | None, Request]:
        """The reply to a call that is held, free of the caps. Or else None, and the request to send in its place."""
        try:
            return await self._hosted.complete(request, partial(self._carry, key)), request
        except Resend as resend:
            request = resend.request
        except (Transient, Rejected, Stopped) as failure:
            if isinstance(failure, Stopped) and self.holds(key):
                self._budget.stop(failure)
        count(Reply(stop="error", reason="An earlier batch gave no answer."))
        return None, request

    async def send(self, key: str, request: Request, count: Callable[[Reply], None]) -> Reply:
        """Make the call in the next batch, and in later ones after a failure that may pass."""
        call = partial(self._hosted.complete, carry=partial(self._carry, key))
        return await self._sender.send(call, request, key, count)

    async def _carry(self, key: str, body: Json, changes: Changes) -> tuple[Any, Changes]:
        if key not in self._results:
            call = _Call(key, body, changes)
            self._waiting.append(call)
            self._rounds.join(self)
            await call.done
        ticket, result = self._tickets.pop(key), self._results.pop(key)
        changes = ticket.calls.pop(key)
        self._unsaved.add(ticket)
        if isinstance(result, Exception):
            raise result
        self._endpoints.answered(self._endpoints.urls[0])
        return result, changes

    def save(self) -> None:
        """See `Queued`."""
        while self._unsaved:
            self._remote.save(self._unsaved.pop())

    async def run_round(self) -> None:
        """See `Queued`."""
        calls, self._waiting = [call for call in self._waiting if not call.done.done()], []
        try:
            self.save()
            fresh = deque(call for call in calls if call.key not in self._tickets)
            held = [call for call in calls if call.key in self._tickets]
            earlier = {self._tickets[call.key] for call in held if call.key not in self._results}
            await self._collect(list(earlier), held, None)
            while fresh:
                tickets, sent = await self._submit(fresh)
                await self._collect(tickets, sent, fresh)
            # The calls that were just woken take their results first.
            await asyncio.sleep(0)
            self.save()
        except Exception as failure:
            for call in calls:
                if not call.done.done():
                    call.done.set_exception(failure)

    async def _submit(self, fresh: deque[_Call]) -> tuple[list[Ticket], list[_Call]]:
        """Send calls from the front of `fresh`."""
        tickets: list[Ticket] = []
        sent: list[_Call] = []
        while fresh and not (tickets and self._most):
            self._budget.check_admitted()
            ticket, lines = self._pack(fresh)
            try:
                await self._remote.submit(ticket, lines)
            except TooLarge as lack:
                self._shrink(ticket, str(lack))
                continue
            except NTBenchError:
                if not tickets:
                    raise
                # What has been paid for is collected first.
                break
            tickets.append(ticket)
            self._tickets |= dict.fromkeys(ticket.calls, ticket)
            sent += [fresh.popleft() for _ in lines]
        return tickets, sent

    def _pack(self, fresh: deque[_Call]) -> tuple[Ticket, list[bytes]]:
        ticket, size = Ticket(), 0
        lines: list[bytes] = []
        for call in fresh:
            line = self._remote.api.line(f"{ticket.token}-{call.key}", call.body)
            size += len(line) + 1
            if lines and (size > MOST_BYTES or len(lines) == (self._most or MOST_CALLS)):
                break
            lines.append(line)
            ticket.calls[call.key] = call.changes
        ticket.size = len(lines)
        return ticket, lines

    def _shrink(self, ticket: Ticket, cause: str) -> None:
        if ticket.size == 1:
            raise Stopped(
                f"{self._name} has no room for a batch: {cause} Repeat the command later, or without --batch."
            )
        self._most = (ticket.size + 1) // 2
        _log.info("%s: no room for a batch of %d calls, so smaller ones go one at a time.", self._name, ticket.size)

    async def _collect(self, tickets: list[Ticket], calls: list[_Call], fresh: deque[_Call] | None) -> None:
        """Wait for `tickets`. Those of this command that found no room put their calls back in `fresh`."""
        endings = await asyncio.gather(*map(self._remote.collect, tickets), return_exceptions=True)
        failure: BaseException | None = None
        for ticket, ending in zip(tickets, endings, strict=True):
            if isinstance(ending, BaseException):
                failure = ending
            elif fresh is not None and ending and (lack := self._lack_of_room(ending[0])):
                fresh.extend(call for call in calls if call.key in ticket.calls)
                while ticket.calls:
                    del self._tickets[ticket.calls.popitem()[0]]
                self._remote.save(ticket)
                self._shrink(ticket, lack)
            else:
                self._settle(ticket, ending)
        for call in calls:
            if call.key in self._results and not call.done.done():
                call.done.set_result(None)
        if failure is not None:
            raise failure

    def _lack_of_room(self, standing: Standing) -> str:
        full = (fault for fault in standing.faults if fault.get("code") == "token_limit_exceeded")
        return next((self._said(fault) for fault in full), "")

    def _settle(self, ticket: Ticket, ending: tuple[Standing, dict[str, Any]] | None) -> None:
        """Give every call on the ticket a result."""
        if ending is None:
            self._results |= {key: Transient("The provider did not take the batch.") for key in ticket.calls}
            return
        standing, outcomes = ending
        _log.info(
            "%s: batch %s %s, %d of %d answered.", self._name, ticket.id, standing.state, standing.answered, ticket.size
        )
        at_line = {fault["line"]: fault for fault in standing.faults if isinstance(fault.get("line"), int)}
        for line, key in enumerate(ticket.calls, start=1):
            result = outcomes.get(key)
            if result is None and line in at_line and len(ticket.calls) == ticket.size:
                result = self._hosted.transport.refusal(400, {"error": at_line[line]})
            self._results[key] = self._unanswered(ticket, standing, bool(at_line)) if result is None else result

    def _unanswered(self, ticket: Ticket, standing: Standing, blamed_lines: bool) -> Exception:
        batch = f"{self._name}: batch {ticket.id}"
        if standing.state == "cancelled":
            return Stopped(f"{batch} was cancelled. Repeat the command to send its other calls again.")
        if standing.state == "failed" and not blamed_lines:
            cause = self._said(next(iter(standing.faults), {"message": "no reason was given"}))
            return Stopped(f"{batch} failed: {cause} Mend that or leave out --batch, then repeat the command.")
        if standing.state == "ended":
            return Garbled("The batch holds no result for this call.")
        return Transient(f"The batch {standing.state} before this call was made.")

    def _said(self, fault: Json) -> str:
        return f"{self._hosted.transport.refusal(400, {'error': fault}).message.rstrip('.')}."
