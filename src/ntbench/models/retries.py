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
    Denied,
    Failure,
    Garbled,
    Refused,
    Rejected,
    Resend,
    Throttled,
    TimedOut,
    Transient,
    Unreachable,
)
from ntbench.records.chat import Reply, Usage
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
        # Since the last answer: the samples that were given up, and the waits that the server asked for.
        self._given_up: set[str] = set()
        self._waits: list[float] = []

    async def complete(self, request: LiveRequest) -> Reply:
        """Make the call, and record each failed try, which may be billed. Raises `Refused` for a possible block."""
        sample = request.scope or request.recorder.key
        retries = failovers = answers_at_first_try = 0
        while True:
            await self._limiter.enter(request)
            slowdowns_at_send = self._limiter.pauses
            if not retries:
                answers_at_first_try = self._answers
            try:
                return await self._send_once(request)
            except Resend as resend:
                record_failure(request, resend)
                request = resend.request
                continue
            except Failure as error:
                failure = error
            finally:
                self._limiter.leave()
            if isinstance(failure, Refused) and not request.is_control and (request.control or failure.names_filter):
                raise failure
            if isinstance(failure, Throttled):
                record_failure(request, failure)
                self._pause(failure, already_slowed=slowdowns_at_send != self._limiter.pauses)
            elif isinstance(failure, Transient) and failovers < failure.others:
                record_failure(request, failure)
                failovers += 1
            elif isinstance(failure, Transient) and retries < self._retries_for(failure, sample):
                record_failure(request, failure)
                wait = min(LONGEST_BACKOFF, self._backoff * 2**retries) * random.uniform(0.5, 1)
                await self._caps.sleep(wait if failure.wait is None else min(failure.wait, LONGEST_WAIT))
                retries += 1
            else:
                return self._give_up(request, failure, sample, others_answered=answers_at_first_try != self._answers)

    async def _send_once(self, request: LiveRequest) -> Reply:
        capped = self._caps.max_cost is not None
        bound = cost = highest_cost_of(self._config, request, batched=self._batched) if capped else 0.0
        await self._caps.reserve(bound)
        try:
            reply = await self._inner.complete(request)
            if reply.usage.input or self._config.input_price is None:
                cost = self._cost(request, reply.usage)
        except Failure as failure:
            if failure.usage.input:
                cost = self._cost(request, failure.usage)
            # A filter on answers refuses after the model has been paid, so a refusal counts in full too.
            elif not (self._config.is_app or failure.may_be_billed or isinstance(failure, Refused)):
                cost = 0.0
            raise
        except NTBenchError as failure:
            if isinstance(failure, Denied) and request.control:
                # If no call can succeed, the control meets the same answer and stops the command.
                raise Refused(failure.refusal, names_filter=False) from None
            self._caps.stop(failure)
        finally:
            self._caps.settle(bound, cost)
        self._answers += 1
        self._given_up.clear()
        self._waits.clear()
        self._limiter.answered(request, reply.usage)
        return reply

    def _cost(self, request: LiveRequest, usage: Usage) -> float:
        """What a call counts against the cap, which a gateway's stand-in for a count must not let it pass."""
        if self._caps.max_cost is not None and usage.input < (fewest := fewest_tokens_in(request)):
            usage = usage.model_copy(update={"input": fewest})
        return cost_of(self._config, usage, batched=self._batched) or 0.0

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
        if len(self._waits) >= PAUSES or sum(self._waits) >= LONGEST_WAIT:
            self._stop(f"is still refusing calls after {len(self._waits)} waits: {failure} Check the account's limits")
        # Where the server names no wait, the pauses add up to the minute that most limits are counted over.
        wait = self._backoff * 2 ** len(self._waits)
        self._waits.append(wait if failure.wait is None else max(failure.wait, wait / 4))
        self._limiter.slow_down()
        self._limiter.pause(self._waits[-1])

    def _give_up(self, request: LiveRequest, failure: Failure, sample: str, *, others_answered: bool) -> Reply:
        """The error reply for a request that has had its tries. Raises `Stopped` if the server is out of order."""
        is_outage = isinstance(failure, Unreachable)
        if not is_outage and not others_answered and self._count_given_up(sample) and self._too_many_given_up(failure):
            # Failures come back sooner than answers do, so wait for the calls in flight before deciding.
            self._limiter.slow_down()
            is_outage = not self._limiter.running
        if is_outage:
            record_failure(request, failure)
            self._stop(f"keeps failing: {failure} Check the server and the model's settings")
        return failed_reply(failure)

    def _count_given_up(self, sample: str) -> bool:
        """Note the sample, and say whether it counts. A rerun must be able to get past those that failed before."""
        if sample not in self._given_up:
            fact = _FAILED / self._config.name / sample
            if self._journal.get(fact):
                return False
            self._journal.set(fact, True)
            self._given_up.add(sample)
        return True

    def _too_many_given_up(self, failure: Failure) -> bool:
        server_works = self._answers and isinstance(failure, Garbled | Rejected)
        return len(self._given_up) >= (SAMPLES_IN_A_ROW if server_works else SAMPLES_IN_AN_OUTAGE)

    def _stop(self, problem: str) -> NoReturn:
        self._caps.stop(Stopped(f"{self._config.name} {problem}, then repeat the command to go on."))


def failed_reply(failure: Failure) -> Reply:
    """The reply for a try that gave no answer, with the tokens that it was billed for."""
    return Reply(stop="error", reason=str(failure), usage=failure.usage)


def record_failure(request: LiveRequest, failure: Failure) -> None:
    """Count a try that gave no answer in the journal."""
    request.recorder.record(storable(failed_reply(failure)), replayable=False)
