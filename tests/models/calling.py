"""Calling a model through the whole stack, against a scripted server."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from ntbench.models.caps import Caps
from ntbench.models.config import ModelConfig
from ntbench.models.connections import Connections
from ntbench.records.chat import Message, Request, Tool
from ntbench.storage.database import writing
from ntbench.storage.journal import Journal

PAY = Tool(name="pay", description="Pay.", parameters={"type": "object", "properties": {"to": {"type": "string"}}})


def asks(text="When?", *documents, **details):
    turns = [Message(role="user", content=text), *(Message(role="input", content=part) for part in documents)]
    return Request(tuple(turns), **details)


def samples(count):
    return [asks(f"Question {number}", scope=str(number)) for number in range(count)]


def config_for(server, provider="openai", **settings):
    defaults = {"name": "m", "model": "small", "base_url": server.url, "backoff": 0.001}
    return ModelConfig(provider=provider, **defaults | settings)


@dataclass
class Commands:
    """Each call of `run` is one command on the same database."""

    path: Path
    timeout: float | None = 20

    @asynccontextmanager
    async def connections(self, caps=None, concurrency=8, **options):
        with writing(self.path) as database:
            async with Connections(Journal(database), caps or Caps(), concurrency, **options) as connections:
                yield connections

    def run(self, config, requests, *, role="subject", caps=None, concurrency=8, **options):
        """The reply or the exception of each request, all made at once."""

        async def command():
            async with self.connections(caps, concurrency, **options) as connections:
                model = connections.open(config, role)
                return await asyncio.gather(*map(model.complete, requests), return_exceptions=True)

        return asyncio.run(asyncio.wait_for(command(), self.timeout))

    def one(self, config, request=None, **options):
        (reply,) = self.run(config, [request or asks()], **options)
        if isinstance(reply, BaseException):
            raise reply
        return reply

    def read(self, reader):
        with writing(self.path) as database:
            return reader(Journal(database))
