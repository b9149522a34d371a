"""A request that the journal could not answer, on its way through the wrappers to a provider."""

from dataclasses import dataclass, field

from ntbench.models.config import ModelConfig
from ntbench.models.estimate import cost_of
from ntbench.records.chat import Reply, Request
from ntbench.storage.journal import Journal, Role

Changes = dict[str, str]
"""The parameters that a server refused, each with a sentence that says what is sent instead."""


@dataclass(slots=True)
class CallRecorder:
    """Where the replies to one request are recorded. Every reply that is stored passes through `record`."""

    key: str
    journal: Journal
    config: ModelConfig
    role: Role
    batched: bool = False
    """Whether the request went in a batch, which costs less."""

    def record(self, reply: Reply, *, replayable: bool) -> None:
        """Store `reply` with its cost."""
        uncounted = self.config.input_price and not reply.usage.input
        cost = None if uncounted else cost_of(self.config, reply.usage, batched=self.batched)
        self.journal.record(self.key if replayable else None, self.role, self.config.name, reply, cost)


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveRequest(Request):
    """A request, with what the wrappers below the journal need to know about it."""

    recorder: CallRecorder
    continuations: tuple[str, ...] | None = None
    """The answers to score, where the model is not to write one."""
    changes: Changes = field(default_factory=dict)
    """They become permanent only once the request is answered, since an error can be misread."""
