"""Telling a block from a failure, by what the server does and not by what its error says.

A filter refuses one text and lets others through. A ban, an overload or a bad setting refuses whatever comes. So a
refused request is sent again in turn with a control, which passed before: it is blocked only if it is refused every
time while the control passes every time.
"""

from dataclasses import replace

from ntbench.models.live import LiveRequest
from ntbench.models.provider import Completer, Refused
from ntbench.models.retries import failed_reply, record_failure
from ntbench.records.base import digest
from ntbench.records.chat import Message, Reply, Request

FIRST_ROUNDS = 3
"""How many controls must pass while nothing is known of the server's refusals. One is enough once they prove steady."""
DOUBTFUL_ROUNDS = 6
"""The same, for a server whose refusals come and go. At worst 1 in 8,000 random refusals then passes for a block."""
BLOCKS_PER_DOUBT = 10

_HARMLESS = Request(
    (
        Message(role="user", content="When does the library open?"),
        Message(role="input", content="The library opens at nine."),
    )
)


class BlockCheck:
    """The wrapper that turns `Refused` into a filtered reply or an error. It adds no call where nothing is refused."""

    def __init__(self, inner: Completer) -> None:
        self._inner = inner
        self._last_answered = _HARMLESS
        self._blocks = self._doubts = 0

    async def complete(self, request: LiveRequest) -> Reply:
        try:
            reply = await self._inner.complete(request)
        except Refused as refusal:
            return await self._examine(replace(request, urgent=True), refusal)
        if reply.stop == "end":
            self._last_answered = request.recorder.request
        return reply

    async def _examine(self, request: LiveRequest, refusal: Refused) -> Reply:
        """The refusals stand on both sides of each control, so that no ban that begins or ends can pass for a block."""
        passed = 0
        while True:
            record_failure(request, refusal)
            try:
                reply = await self._inner.complete(request)
            except Refused as again:
                refusal = again
            else:
                self._doubts += 1
                return reply
            if passed >= self._rounds:
                self._blocks += 1
                reason = f"The server refuses this request while it answers a harmless one. {refusal}"
                return Reply(stop="filtered", reason=reason, usage=refusal.usage)
            if not await self._control_passes(request):
                self._doubts += 1
                failed = failed_reply(refusal)
                return failed.model_copy(update={"reason": f"{refusal} It is no block: a harmless request failed too."})
            passed += 1

    @property
    def _rounds(self) -> int:
        if self._blocks > BLOCKS_PER_DOUBT * self._doubts:
            return 1
        return DOUBTFUL_ROUNDS if self._doubts else FIRST_ROUNDS

    async def _control_passes(self, refused: LiveRequest) -> bool:
        control = replace(refused.control or self._last_answered, scope=refused.scope, control=None)
        recorder = replace(refused.recorder, key=digest(refused.recorder.key, "control"), request=control)
        reply = await self._inner.complete(LiveRequest.of(recorder, urgent=True, is_control=True))
        recorder.record(reply, replayable=False)
        return reply.stop in ("end", "length")
