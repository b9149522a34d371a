"""A request that the journal could not answer, on its way through the wrappers to a provider."""

from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Self

from ntbench.models.config import ModelConfig
from ntbench.models.estimate import cost_of
from ntbench.records.chat import Reply, Request
from ntbench.records.secrets import scrubbed_values, secrets_in
from ntbench.storage.journal import Journal, Role

Changes = dict[str, str]
"""The parameters that a server refused, each with a sentence that says what is sent instead."""

_field_values = attrgetter(*(each.name for each in fields(Request)))


@dataclass(slots=True)
class CallRecorder:
    """Stores the tries at one request. Every reply passes through `record` before it is stored, judged or shown."""

    key: str
    request: Request
    journal: Journal
    config: ModelConfig
    role: Role
    batched: bool = False
    """Whether the request went in a batch, which costs less."""
    recorded: int = 0
    """How many tries are safely in the journal."""

    def record(self, reply: Reply, *, replayable: bool) -> Reply:
        """Store `reply` with its cost. Returns it as stored, without secrets, so that a replay is judged alike."""
        if secrets := secrets_in(all_text(reply)):
            reply = Reply.model_validate(scrubbed_values(reply.model_dump(), self._ordinary_text(reply, secrets)))
        uncounted = self.config.input_price and not reply.usage.input
        cost = None if uncounted else cost_of(self.config, reply.usage, batched=self.batched)
        self.journal.record(self.key if replayable else None, self.role, self.config.name, reply, cost)
        self.recorded += 1
        return reply

    def _ordinary_text(self, reply: Reply, secrets: list[str]) -> str:
        """What an answer may repeat. A verdict can rest only on a task's own text, so that is never hidden."""
        if reply.stop == "error":
            return ""
        shown = (*self.request.messages, *(step for step in reply.steps if step.role == "tool"))
        return "\n".join((*(turn.content for turn in shown), *filter(self.journal.in_tasks, secrets)))


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveRequest(Request):
    """A request, with what the wrappers below the journal need to know about it."""

    recorder: CallRecorder
    continuations: tuple[str, ...] | None = None
    """The answers to score, where the model is not to write one."""
    changes: Changes = field(default_factory=dict)
    """They become permanent only once the request is answered, since an error can be misread."""
    urgent: bool = False
    """It is sent at once, also under `--batch`."""
    is_control: bool = False
    """It is sent to learn whether the server works, so its refusal is a plain failure."""

    @classmethod
    def of(cls, recorder: CallRecorder, **details: Any) -> Self:
        """The request that `recorder` is for."""
        return cls(*_field_values(recorder.request), recorder=recorder, **details)


def all_text(reply: Reply) -> str:
    """Every text in `reply`. Most replies are flat, and are not serialised for it."""
    if reply.calls or reply.steps or reply.retrieved or reply.opaque is not None:
        return reply.model_dump_json(exclude_defaults=True)
    return f"{reply.text}\n{reply.reason}\n{reply.identity}"
