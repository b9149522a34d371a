"""The interface of providers and their wrappers, and the ways in which one call can fail.

A provider makes single calls. Its constructor takes a `ModelConfig` and contacts nothing; its `aclose` releases all.
"""

from collections.abc import Sequence
from typing import Protocol, Self, runtime_checkable

from ntbench.models.live import LiveRequest
from ntbench.records.chat import Message, Reply, Usage
from ntbench.records.errors import InputError, Stopped


class Failure(Exception):
    """One try gave no answer."""

    def __init__(self, reason: str, *, may_be_billed: bool = False) -> None:
        super().__init__(reason)
        self.may_be_billed = may_be_billed or isinstance(self, Garbled | Unanswered)
        """The model may have done its work all the same."""
        self.usage = Usage()
        """The tokens that the server counted for it, if it said."""

    def with_usage(self, usage: Usage) -> Self:
        """This failure, with the tokens that came with it."""
        self.usage = usage
        return self


class Transient(Failure):
    """A call failed in a way that may pass, so it is tried again."""

    def __init__(self, reason: str, *, wait: float | None = None, may_be_billed: bool = False) -> None:
        super().__init__(reason, may_be_billed=may_be_billed)
        self.wait = wait
        """The seconds that the server asked the client to wait."""
        self.others = 0
        """How many other replicas could take the call."""


class Throttled(Transient):
    """The server is busy. Every call to it waits, and none is given up."""


class Unreachable(Transient):
    """No connection could be made, which no single request can be the cause of."""


class Garbled(Transient):
    """The server claimed success, and may have billed for it, but sent no reply that can be read."""


class Unanswered(Transient):
    """The request went out, and may be billed, but no whole response came."""


class TimedOut(Unanswered):
    """No answer came in time. Each try takes that long, so there is only one more."""


class Rejected(Failure):
    """The server refuses this request for a cause that may be the request's or the settings'."""


class Refused(Rejected):
    """The server turns this request away, as a filter, a firewall or a ban does. `BlockCheck` finds out which."""

    def __init__(self, reason: str, *, names_filter: bool, may_be_billed: bool = False) -> None:
        super().__init__(reason, may_be_billed=may_be_billed)
        self.names_filter = names_filter
        """It is said to be a filter's doing. Without that, only the refusal of an attack can be a block."""


class Denied(Stopped):
    """By its words, no call can succeed. But a filter may use the same words and status for one attack."""

    def __init__(self, message: str, refusal: str) -> None:
        super().__init__(message)
        self.refusal = refusal
        """What the server said."""


class Resend(Failure):
    """The server did not take a parameter, and `request` is to be sent again at once without it."""

    def __init__(self, request: LiveRequest) -> None:
        super().__init__("The server did not take a parameter.")
        self.request = request


class Unscorable(InputError):
    """One text cannot be scored, as when it does not fit the context. Others still can."""


class Completer(Protocol):
    """A provider, or a wrapper around one: the `complete` of a `Model`, for requests that have passed the journal."""

    async def complete(self, request: LiveRequest) -> Reply:
        """Answer `request`. A provider raises one of the above, or an `NTBenchError` when no call can succeed."""


@runtime_checkable
class Scorer(Completer, Protocol):
    """A model that gives log-probabilities."""

    async def score(self, messages: tuple[Message, ...], continuations: Sequence[str]) -> list[tuple[float, int]]:
        """For each continuation as the assistant's turn, end-of-turn token included: its log-probability and tokens."""
