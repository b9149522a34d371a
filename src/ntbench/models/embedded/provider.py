"""The `hf:` provider. Importing it imports no torch, so a replayed run starts at once."""

import asyncio
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ntbench.models.config import ModelConfig
from ntbench.models.embedded.worker import Worker, WorkItem
from ntbench.models.provider import Unscorable
from ntbench.records.chat import Message, Reply, Request

if TYPE_CHECKING:
    from ntbench.models.embedded.chat import ChatModel
    from ntbench.models.embedded.jobs import Job


class Embedded:
    """A model in this process. It loads at the first call, and concurrent calls are batched."""

    def __init__(self, config: ModelConfig) -> None:
        self._config = config
        self._worker: Worker | None = None

    async def complete(self, request: Request) -> Reply:
        """Answer `request`. Raises `InputError` when the model cannot be loaded."""
        item = WorkItem(lambda model: model.generation(request), lambda model, job: model.reply(job, request.tools))
        reply: Reply = await self._submit(item)
        return reply

    async def score(self, messages: tuple[Message, ...], continuations: Sequence[str]) -> list[tuple[float, int]]:
        """Each continuation's log-probability as the assistant's turn, and its token count.

        Both include the end-of-turn token. Raises `Unscorable`.
        """

        def total(_: "ChatModel", job: "Job") -> tuple[float, int]:
            if job.failure:
                raise Unscorable(f"{self._config.name}: {job.failure}")
            return math.fsum(job.log_probabilities), len(job.log_probabilities)

        def item(text: str) -> WorkItem:
            return WorkItem(lambda model: model.scoring(messages, text), total)

        return list(await asyncio.gather(*(self._submit(item(text)) for text in continuations)))

    async def aclose(self) -> None:
        """Stop the worker and free the model. A later call loads it again."""
        worker, self._worker = self._worker, None
        if worker:
            worker.stop()
            await asyncio.to_thread(worker.close)

    def _submit(self, item: WorkItem) -> asyncio.Future[Any]:
        self._worker = self._worker or Worker(self._config)
        self._worker.submit(item)
        return asyncio.wrap_future(item.result)
