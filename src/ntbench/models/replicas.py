"""The wrapper that spreads a model's calls over its replicas: endpoints, or a cluster's workers."""

import logging
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from time import monotonic

from ntbench.models.endpoints import Endpoints
from ntbench.models.live import LiveRequest
from ntbench.models.profiles import shown_url
from ntbench.models.provider import Completer, Throttled, Transient
from ntbench.records.chat import Reply
from ntbench.records.errors import Stopped

REMEMBERED_SAMPLES = 32_768
COOLDOWN = 2.0
LONGEST_COOLDOWN = 120.0

_log = logging.getLogger("ntbench")


@dataclass(eq=False)
class _Replica:
    address: str
    provider: Completer
    running: int = 0
    samples: int = 0
    cooldown: float = 0.0
    """How long it was last taken out of use for. Zero once it has answered."""
    cooldown_ends: float = 0.0


class Replicas:
    """A sample stays with the replica that has its prefix cached. A new one goes to the least busy."""

    def __init__(self, name: str, members: Mapping[str, Completer], endpoints: Endpoints | None = None) -> None:
        self._name = name
        self._replicas = [_Replica(address, provider) for address, provider in members.items()]
        self._assigned: OrderedDict[str, _Replica] = OrderedDict()
        self._endpoints = endpoints
        self._identity = endpoints.identity if endpoints else ""

    async def complete(self, request: LiveRequest) -> Reply:
        """Make one call. A `Transient` says how many other replicas could take it."""
        if len(self._replicas) == 1:
            replica = self._replicas[0]
            reply = await replica.provider.complete(request)
        else:
            replica = self._choose(request.scope)
            reply = await self._call(replica, request)
        if reply.identity and len(self._replicas) > 1:
            self._identity = self._identity or reply.identity
            if reply.identity != self._identity:
                raise Stopped(
                    f"The replicas of {self._name} serve different models: {shown_url(replica.address)} answers as "
                    f"{reply.identity!r:.100}, and earlier replies came from {self._identity!r:.100}. Mend or remove "
                    "that replica, then repeat the command to go on."
                )
        if self._endpoints and reply.stop != "error":
            self._endpoints.answered(replica.address, reply.identity)
        return reply

    def _choose(self, sample: str) -> _Replica:
        available = self._available() or [min(self._replicas, key=lambda replica: replica.cooldown_ends)]
        chosen = self._assigned.pop(sample, None)
        if chosen is None or chosen not in available:
            chosen = min(available, key=lambda replica: (replica.running, replica.samples))
            chosen.samples += 1
        if sample:
            self._assigned[sample] = chosen
        if len(self._assigned) > REMEMBERED_SAMPLES:
            self._assigned.popitem(last=False)
        return chosen

    def _available(self) -> list[_Replica]:
        now = monotonic()
        return [replica for replica in self._replicas if replica.cooldown_ends <= now]

    async def _call(self, replica: _Replica, request: LiveRequest) -> Reply:
        replica.running += 1
        try:
            reply = await replica.provider.complete(request)
        except Transient as failure:
            if not isinstance(failure, Throttled):
                self._cool_down(replica, failure)
                failure.others = len(self._replicas) - 1 if self._available() else 0
            raise
        except Stopped as stop:
            stop.args = (f"At {shown_url(replica.address)}: {stop}",)
            raise
        finally:
            replica.running -= 1
        replica.cooldown = replica.cooldown_ends = 0.0
        return reply

    def _cool_down(self, replica: _Replica, failure: Transient) -> None:
        """Calls that were in flight together fail together, and count as one failure."""
        if replica.cooldown_ends <= monotonic():
            if not replica.cooldown:
                _log.warning("%s: %s rests for now. %s", self._name, shown_url(replica.address), failure)
            replica.cooldown = min(LONGEST_COOLDOWN, 2 * replica.cooldown or COOLDOWN)
        replica.cooldown_ends = monotonic() + replica.cooldown
