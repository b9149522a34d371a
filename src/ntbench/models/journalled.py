"""The outermost wrapper: a request that was answered before is replayed, and a new reply is stored."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, fields
from operator import attrgetter

from ntbench.models.config import ModelConfig
from ntbench.models.live import CallRecorder, LiveRequest
from ntbench.models.provider import Completer
from ntbench.records.base import digest
from ntbench.records.chat import Reply, Request
from ntbench.storage.journal import Journal, Role

InFlight = dict[str, asyncio.Future[Reply | None]]

_field_values = attrgetter(*(field.name for field in fields(Request)))


@dataclass(frozen=True, slots=True)
class Journalled:
    """Equal requests that are made at the same time share one call."""

    inner: Completer
    journal: Journal
    config: ModelConfig
    role: Role
    key_prefix: str
    """Stands in the keys for all that shapes a reply besides the request."""
    in_flight: InFlight
    on_replay: Callable[[Request], None]

    def key(self, request: Request) -> str:
        """The name of the reply in the journal. It is part of the storage format."""
        parts = (part.model_dump_json(exclude_defaults=True) for part in (*request.messages, *request.tools))
        return digest(f"{self.key_prefix} {request.max_tokens}", request.scope, request.draw, *parts)

    async def complete(self, request: Request, continuations: tuple[str, ...] | None = None) -> Reply:
        """The reply to `request`, or the scores of `continuations` after it."""
        key = self.key(request) if continuations is None else digest(self.key(request), "score", *continuations)
        shared = None
        while shared is None and key in self.in_flight:
            shared = await asyncio.shield(self.in_flight[key])
        if (reply := self.journal.replay(key, self.role, self.config.name) or shared) is not None:
            self.on_replay(request)
            return reply
        recorder = CallRecorder(key, self.journal, self.config, self.role)
        live = LiveRequest(*_field_values(request), recorder=recorder, continuations=continuations)
        self.in_flight[key] = asyncio.get_running_loop().create_future()
        try:
            answer = await self.inner.complete(live)
            usable = answer.stop != "error" and (not request.usable or request.usable(answer))
            recorder.record(answer, replayable=usable)
            reply = answer
        finally:
            self.in_flight.pop(key).set_result(reply)
        return reply
