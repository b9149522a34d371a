"""The wrapper that gives log-probabilities as a reply, so that they are journalled and retried like any other."""

import json
from dataclasses import dataclass

from ntbench.models.estimate import tokens_in
from ntbench.models.live import LiveRequest
from ntbench.models.provider import Scorer, Unscorable
from ntbench.records.chat import Reply, Usage


@dataclass(frozen=True, slots=True)
class Scoring:
    """Answers a request that has `continuations` with their scores as JSON, and passes on any other."""

    inner: Scorer
    name: str

    async def complete(self, request: LiveRequest) -> Reply:
        if request.continuations is None:
            return await self.inner.complete(request)
        try:
            scores = await self.inner.score(request.messages, request.continuations)
        except Unscorable as error:
            return Reply(stop="error", reason=str(error).removeprefix(f"{self.name}: "))
        return Reply(text=json.dumps(scores), usage=Usage(input=sum(tokens_in(request) + count for _, count in scores)))
