"""The limit on output tokens: a higher default for models that reason, and the limits that a model had before."""

from dataclasses import replace

from ntbench.models.config import ModelConfig
from ntbench.models.live import LiveRequest
from ntbench.models.provider import Completer
from ntbench.records.chat import Reply, Request
from ntbench.storage.facts import Fact
from ntbench.storage.journal import SETTINGS, Journal

REASONING_MAX_TOKENS = 25_000

_REASONS = Fact("reasons", bool)
_LIMITS = Fact("output limits", list[int | None])


class RoomToReason:
    """The wrapper that raises a server's default limit once its model has shown that it reasons.

    As everyone's default, the higher limit would let a looping model run for long, and `--max-cost` must reserve it.
    """

    def __init__(self, inner: Completer, config: ModelConfig, journal: Journal) -> None:
        self._inner = inner
        self._config = config
        self._journal = journal
        self._fact = _REASONS / config.fingerprint
        self._reasons = bool(journal.get(self._fact))
        self._under_ordinary_limit: set[str] = set()
        """The calls that went out so, and are not back yet. One that was set aside for its batch comes here twice."""

    async def complete(self, request: LiveRequest) -> Reply:
        """Answer `request`. One that reasoning cut off under the ordinary limit is asked once more."""
        key = request.recorder.key
        if not self._reasons or key in self._under_ordinary_limit:
            self._under_ordinary_limit.add(key)
            reply = await self._inner.complete(request)
            self._under_ordinary_limit.discard(key)
            if not (reply.reasoned or reply.ran_out):
                return reply
            self._reasons = True
            self._journal.set(self._fact, True)
            was_starved = _is_cut_off(reply) and used_the_limit(reply, request, self._config)
            if not was_starved or self._config.output_limit(request) >= REASONING_MAX_TOKENS:
                return reply
            request.recorder.record(reply, replayable=False)
        limit = max(request.max_tokens or 0, REASONING_MAX_TOKENS)
        return await self._inner.complete(replace(request, max_tokens=limit))


def used_the_limit(reply: Reply, request: Request, config: ModelConfig) -> bool:
    """Whether our limit ended a cut-off reply, and not an app's own or a full context, which the user may enlarge."""
    if config.profile.service is None:
        return config.profile.is_embedded
    # Some servers count no tokens, and some leave a few out.
    return not 0 < reply.usage.output < 0.9 * config.output_limit(request)


def holds_under(reply: Reply, config: ModelConfig) -> bool:
    """Whether a reply that was made under another limit is whole, and would have fitted the one of `config`."""
    return not _is_cut_off(reply) and (config.max_tokens is None or reply.usage.output <= config.max_tokens)


def earlier_limits(config: ModelConfig, journal: Journal) -> list[int | None]:
    """The other values of `max_tokens` that this name has had in the journal. Notes the present one."""
    if config.is_app:
        return []
    fact = _LIMITS / config.name
    limits = journal.get(fact)
    if limits is None:
        # Format version 1 noted a limit only among the settings of a model under test. Any other likely had none.
        held = (journal.get(SETTINGS / config.name) or {}).get("max_tokens")
        limits = [held if isinstance(held, int) else None] if journal.longest_output(config.name) is not None else []
    journal.set(fact, list(dict.fromkeys([*limits, config.max_tokens])))
    return [limit for limit in limits if limit != config.max_tokens]


def _is_cut_off(reply: Reply) -> bool:
    return reply.stop == "length" or reply.ran_out
