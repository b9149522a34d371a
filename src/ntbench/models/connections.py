"""The models of one command. A call passes the journal, the layout, the limits and retries, and then its provider."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import TYPE_CHECKING, Self, cast

from ntbench.models.answers import storable, visible
from ntbench.models.batches.rounds import Rounds
from ntbench.models.caps import Caps
from ntbench.models.cluster import Cluster
from ntbench.models.config import BATCHING, ModelConfig
from ntbench.models.embedded.provider import Unscorable
from ntbench.models.endpoints import Endpoints
from ntbench.models.estimate import cost_of, tokens_in
from ntbench.models.hosted.caching import FirstPrompts
from ntbench.models.layout import lay_out, with_reminder
from ntbench.models.provider import Provider, Scorer
from ntbench.models.replicas import replicated
from ntbench.models.retries import Call, Sender
from ntbench.models.services import SERVICES
from ntbench.models.structured_output import NoAnswer
from ntbench.records.base import digest
from ntbench.records.chat import Message, Reply, Request, Usage
from ntbench.records.errors import InputError
from ntbench.storage.journal import Journal, Role

if TYPE_CHECKING:
    from ntbench.models.batches.queue import BatchLine
    from ntbench.models.hosted.base import Hosted

BATCH_WIDTH = 10_000
CALLS_PER_SAMPLE = 16

# Imported on demand: a command pays for loading only the providers that it uses.
_PROVIDERS = {
    **dict.fromkeys(("openai", "azure", "gemini", "openrouter"), ("hosted.openai", "OpenAI")),
    "anthropic": ("hosted.anthropic", "Anthropic"),
    "ollama": ("hosted.ollama", "Ollama"),
    "vllm": ("hosted.vllm", "VLLM"),
    "hf": ("embedded.provider", "Embedded"),
    "classifier": ("encoders", "Classifier"),
    "python": ("apps.function", "FunctionApp"),
    "http": ("apps.http", "HttpApp"),
}


@dataclass(frozen=True)
class _Line:
    """What all roles and names of one model share."""

    fingerprint: str
    provider: Provider
    sender: Sender
    replicas: int
    endpoints: Endpoints | None
    batches: "BatchLine | None"
    first_prompts: FirstPrompts | None
    in_flight: dict[str, asyncio.Future[Reply | None]] = field(default_factory=dict)


class Connection:
    """One model in one role."""

    def __init__(self, config: ModelConfig, role: Role, line: _Line, journal: Journal, rounds: Rounds) -> None:
        self.name = config.name
        self.is_app = config.is_app
        self.config = config
        self.provider = line.provider
        self._role = role
        self._line = line
        self._journal = journal
        self._rounds = rounds
        self._customized = role in ("subject", "reference", "scorer") and bool(config.system or config.layout)

    async def complete(self, request: Request) -> Reply:
        """Answer `request`, from the journal if it is there."""
        return await self._journalled(self._key(request), request, self.provider.complete)

    def forget(self, request: Request) -> None:
        """Make the next equal request a live call, since its reply has turned out to be unusable."""
        self._journal.forget(self._key(request))

    async def score(self, messages: Sequence[Message], continuations: Sequence[str]) -> list[tuple[float, int]]:
        """See `Scorer`. The model must be open in the role `scorer`. Raises `NoAnswer` when this call fails."""
        scorer = self.provider
        assert isinstance(scorer, Scorer)

        async def call(request: Request) -> Reply:
            try:
                scores = await scorer.score(request.messages, continuations)
            except Unscorable as error:
                return Reply(stop="error", reason=str(error).removeprefix(f"{self.name}: "))
            tokens = sum(tokens_in(request) + count for _, count in scores)
            return Reply(text=json.dumps(scores), usage=Usage(input=tokens))

        request = Request(tuple(messages))
        reply = await self._journalled(digest(self._key(request), "score", *continuations), request, call)
        if reply.stop != "end":
            raise NoAnswer(f"{self.name}: {reply.reason}", declined=False)
        return [(total, count) for total, count in json.loads(reply.text)]

    def _key(self, request: Request) -> str:
        parts = (part.model_dump_json(exclude_defaults=True) for part in (*request.messages, *request.tools))
        terms = f"{self._line.fingerprint} {self._customized} {request.max_tokens}"
        return digest(terms, request.scope, request.draw, *parts)

    async def _journalled(self, key: str, request: Request, call: Call) -> Reply:
        in_flight = self._line.in_flight
        self._rounds.moves += 1
        shared = None
        while shared is None and key in in_flight:
            shared = await asyncio.shield(in_flight[key])
        if (reply := self._journal.replay(key, self._role, self.name) or shared) is not None:
            if (prompts := self._line.first_prompts) and prompts.lacks(request):
                prompts.split(self._laid_out(request))
            return reply
        in_flight[key] = asyncio.get_running_loop().create_future()
        try:
            reply = await self._live(key, request, call)
        finally:
            in_flight.pop(key).set_result(reply)
        return reply

    async def _live(self, key: str, request: Request, call: Call) -> Reply:
        line, request = self._line, self._laid_out(request)
        reply = None
        if line.batches and line.batches.holds(key):
            reply, request = await line.batches.recover(key, request, self._count)
        batched = reply is not None
        if reply is None and line.batches and self._rounds.wanted and self.config.has_batch_api and not request.tools:
            reply, batched = await line.batches.send(key, request, self._count), True
        if reply is None:
            self._rounds.live += 1
            try:
                reply = await line.sender.send(call, request, key, self._count)
            finally:
                self._rounds.live -= 1
        self._rounds.moves += 1
        reply = visible(reply, request, self.config, self._journal)
        reusable = reply.stop != "error" and (request.usable is None or request.usable(reply))
        self._record(key if reusable else None, reply, batched=batched)
        return reply

    def _laid_out(self, request: Request) -> Request:
        turns = request.messages if self.is_app else lay_out(request.messages, self.config, customized=self._customized)
        return replace(request, messages=with_reminder(turns, request.reminder), reminder="")

    def _count(self, failed: Reply) -> None:
        self._record(None, storable(failed))

    def _record(self, key: str | None, reply: Reply, *, batched: bool = False) -> None:
        uncounted = self.config.input_price and not reply.usage.input
        cost = None if uncounted else cost_of(self.config, reply.usage, batched=batched)
        self._journal.record(key, self._role, self.name, reply, cost)


class Connections:
    """Opens models, and closes them all at the end of an `async with`.

    With `batch`, calls go through a provider's batch API where there is one. With `ray`, the address of a Ray
    cluster, embedded models run on its workers.
    """

    def __init__(
        self, journal: Journal, budget: Caps, concurrency: int, *, batch: bool = False, ray: str | None = None
    ) -> None:
        if concurrency < 1:
            raise InputError(f"--concurrency is {concurrency}. Give 1 or more.")
        self._journal = journal
        self._budget = budget
        self._concurrency = concurrency
        self._rounds = Rounds(budget, wanted=batch)
        self._ray = ray
        self._cluster: Cluster | None = None
        self._lines: dict[str, _Line] = {}
        self._batching = False
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._closing:
            await self._rounds.aclose()

    def open(self, config: ModelConfig, role: Role) -> Connection:
        """The model, ready to be called. It is not contacted or loaded yet, but a missing key or price is raised."""
        if self._budget.max_cost is not None and cost_of(config, Usage()) is None:
            prices = "call_price" if config.is_app else "input_price and output_price (US dollars per million tokens)"
            raise InputError(
                f"--max-cost cannot be kept, since the price of {config.name} is unknown. "
                f'Set {prices} under [models."{config.name}"] in ntbench.toml, or use --max-calls.'
            )
        endpoints = Endpoints(config, self._journal) if config.provider in SERVICES else None
        fingerprint = endpoints.fingerprint if endpoints else config.fingerprint
        if fingerprint not in self._lines:
            self._lines[fingerprint] = self._line(config, fingerprint, endpoints)
        line = self._lines[fingerprint]
        if line.endpoints:
            line.endpoints.serve(config.name)
        if role == "scorer" and not isinstance(line.provider, Scorer):
            raise InputError(f"{config.name} gives no log-probabilities. Score with an hf: or a vllm: model.")
        self._batching |= config.has_batch_api
        return Connection(config, role, line, self._journal, self._rounds)

    def width(self, usual: int) -> int:
        """How many samples to work on at once, given the usual number. Ask when all the models are open."""
        if self._ray and self._cluster is None:
            raise InputError("--ray spreads hf: models over a cluster, and this command has none. Leave it out.")
        if not self._rounds.wanted:
            return usual * max((line.replicas for line in self._lines.values()), default=1)
        if not self._batching:
            raise InputError(
                "--batch needs an openai: or anthropic: model with one endpoint, and this command has none. "
                "Leave it out."
            )
        # Under a cap, few enough that the calls add up to whole samples.
        affordable = BATCH_WIDTH if self._budget.max_calls is None else self._budget.max_calls // CALLS_PER_SAMPLE
        return max(usual, min(BATCH_WIDTH, affordable))

    def _line(self, config: ModelConfig, fingerprint: str, endpoints: Endpoints | None) -> _Line:
        members = self._members(config)
        for member in members.values():
            self._closing.push_async_callback(member.aclose)
        provider = first = next(iter(members.values()))
        hosted = cast("Hosted", first) if config.provider in BATCHING and len(members) == 1 else None
        if endpoints or len(members) > 1:
            provider = replicated(config.name, members, endpoints)
        batches = None
        if hosted and endpoints and (self._rounds.wanted or self._journal.facts(f"batches/{fingerprint}/")):
            from ntbench.models.batches.queue import BatchLine

            batches = BatchLine(hosted, endpoints, self._journal, self._budget, self._rounds)
        sender = Sender(config, self._journal, self._budget, self._concurrency * len(members))
        prompts = hosted.first_prompts if hosted else None
        return _Line(fingerprint, provider, sender, len(members), endpoints, batches, prompts)

    def _members(self, config: ModelConfig) -> Mapping[str, Provider]:
        """The model's replicas, by address."""
        if config.provider == "hf" and self._ray:
            if self._cluster is None:
                self._cluster = Cluster(self._ray)
                self._closing.callback(self._cluster.close)
            return self._cluster.replicas_of(config)
        module, name = _PROVIDERS[config.provider]
        make = getattr(import_module(f"ntbench.models.{module}"), name)
        if config.provider not in SERVICES:
            return {config.name: make(config)}
        own = SERVICES[config.provider].url or ""
        return {url: make(config, self._journal, url) for url in config.endpoints} or {own: make(config, self._journal)}
