"""The wrapper that keeps calls within the rate limits and caps, retries failures, and stops in an outage."""

import random
from typing import NoReturn

from ntbench.models.answers import storable
from ntbench.models.caps import Caps
from ntbench.models.config import ModelConfig
from ntbench.models.estimate import cost_of, fewest_tokens_in, highest_cost_of
from ntbench.models.limits import Limiter, NoLimits
from ntbench.models.live import LiveRequest
from ntbench.models.provider import (
    Completer,
    Garbled,
    Rejected,
    Resend,
    Throttled,
    TimedOut,
    Transient,
    Unanswered,
    Unreachable,
)
from ntbench.records.chat import Reply
from ntbench.records.errors import NTBenchError, Stopped
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal

BACKOFF = 0.5
LONGEST_BACKOFF = 32.0
LONGEST_WAIT = 120.0
PAUSES = 7
SAMPLES_IN_AN_OUTAGE = 3
SAMPLES_IN_A_ROW = 25

_FAILED = Fact("failed", bool)


class Retrying:
    """A request that keeps failing gets an error reply. A server that keeps failing raises `Stopped`."""

    def __init__(
        self,
        inner: Completer,
        config: ModelConfig,
        journal: Journal,
        caps: Caps,
        concurrency: int,
        *,
        batched: bool = False,
    ) -> None:
        self._inner = inner
        self._config = config
        self._journal = journal
        self._caps = caps
        self._batched = batched
        self._limiter = (NoLimits if batched else Limiter)(config, caps, concurrency)
        # A call that waited would miss the next batch.
        self._backoff = 0.0 if batched else BACKOFF if config.backoff is None else config.backoff
        self._answers = 0
        # Since the last answer: the samples that were given up, and the pauses that the server asked for.
        self._given_up: set[str] = set()
        self._pauses: list[float] = []

    async def complete(self, request: LiveRequest) -> Reply:
        """Make the call. Each failed try whose reply is not returned is recorded here, since it may be billed."""
        sample = request.scope or request.recorder.key
        retries = failovers = answers = 0
        while True:
            await self._limiter.enter(request)
            pauses = self._limiter.pauses
            if not retries:
                answers = self._answers
            try:
                return await self._send_once(request)
            except Resend as resend:
                record_failure(request, "The server refused a parameter.")
                request = resend.request
                continue
            except (Transient, Rejected) as error:
                failure = error
            finally:
                self._limiter.leave()
            if isinstance(failure, Throttled):
                record_failure(request, str(failure))
                self._pause(failure, already_slowed=pauses != self._limiter.pauses)
            elif isinstance(failure, Transient) and failovers < failure.others:
                record_failure(request, str(failure))
                failovers += 1
            elif isinstance(failure, Transient) and retries < self._retries_for(failure, sample):
                record_failure(request, str(failure))
                wait = min(LONGEST_BACKOFF, self._backoff * 2**retries) * random.uniform(0.5, 1)
                await self._caps.sleep(wait if failure.wait is None else min(failure.wait, LONGEST_WAIT))
                retries += 1
            elif isinstance(failure, Unreachable) or (answers == self._answers and self._is_outage(failure, sample)):
                record_failure(request, str(failure))
                self._stop(f"keeps failing: {failure} Check the server and the model's settings")
            else:
                return Reply(stop="error", reason=str(failure))

    async def _send_once(self, request: LiveRequest) -> Reply:
        capped = self._caps.max_cost is not None
        bound = cost = highest_cost_of(self._config, request, batched=self._batched) if capped else 0.0
        await self._caps.reserve(bound)
        try:
            reply = await self._inner.complete(request)
            if reply.usage.input or self._config.input_price is None:
                # A gateway's stand-in count must not let a cap be passed.
                sent = max(reply.usage.input, fewest_tokens_in(request)) if capped else reply.usage.input
                usage = reply.usage if sent == reply.usage.input else reply.usage.model_copy(update={"input": sent})
                cost = cost_of(self._config, usage, batched=self._batched) or 0.0
        except (Transient, Rejected, Resend) as failure:
            if not isinstance(failure, Garbled | Unanswered) and not self._config.is_app:
                cost = 0.0
            raise
        except NTBenchError as failure:
            self._caps.stop(failure)
        finally:
            self._caps.settle(bound, cost)
        self._answers += 1
        self._given_up.clear()
        self._pauses.clear()
        self._limiter.answered(request, reply.usage)
        return reply

    def _retries_for(self, failure: Transient, sample: str) -> int:
        if sample in self._given_up:
            return 0
        return min(1, self._config.retries) if isinstance(failure, TimedOut) else self._config.retries

    def _pause(self, failure: Throttled, *, already_slowed: bool) -> None:
        """Calls that were in flight together are refused together, and count as one refusal."""
        if failure.wait is not None and failure.wait > LONGEST_WAIT:
            self._stop(f"asks for a wait of {failure.wait:.0f} seconds: {failure} Wait for that long")
        if already_slowed:
            self._limiter.pause(failure.wait or 0.0)
            return
        if len(self._pauses) >= PAUSES or sum(self._pauses) >= LONGEST_WAIT:
            self._stop(f"is still refusing calls after {len(self._pauses)} waits: {failure} Check the account's limits")
        # Where the server names no wait, the pauses add up to the minute that most limits are counted over.
        wait = self._backoff * 2 ** len(self._pauses)
        self._pauses.append(wait if failure.wait is None else max(failure.wait, wait / 4))
        self._limiter.slow_down()
        self._limiter.pause(self._pauses[-1])

    def _is_outage(self, failure: Transient | Rejected, sample: str) -> bool:
        """Whether one more call given up, with no answer to any other since it was first sent, shows an outage."""
        if sample not in self._given_up:
            # A rerun begins with the samples that failed before, and must be able to get past them.
            fact = _FAILED / self._config.name / sample
            if self._journal.get(fact):
                return False
            self._journal.set(fact, True)
            self._given_up.add(sample)
        server_works = self._answers and isinstance(failure, Garbled | Rejected)
        if len(self._given_up) < (SAMPLES_IN_A_ROW if server_works else SAMPLES_IN_AN_OUTAGE):
            return False
        # Failures come back sooner than answers do, so wait for the calls in flight before deciding.
        self._limiter.slow_down()
        return not self._limiter.running

    def _stop(self, problem: str) -> NoReturn:
        self._caps.stop(Stopped(f"{self._config.name} {problem}, then repeat the command to go on."))


def record_failure(request: LiveRequest, reason: str) -> None:
    """Count a try that gave no answer in the journal."""
    request.recorder.record(storable(Reply(stop="error", reason=reason)), replayable=False)
