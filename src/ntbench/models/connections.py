"""Opening the models of one command.

A model is a stack of wrappers, each with a `complete` that calls the next one's. From the outside in:

    Journalled      replays a stored reply, or stores the new one
    BlockCheck      finds out whether a refusal is a block
    LaidOut         turns documents into the prompt
    RoomToReason    raises the default output limit for a model that reasons (only on a server)
    VisibleAnswer   removes reasoning
    Batched         sends the call in a batch (only for a provider with a batch API)
    CountedLive     holds batches back while live calls may add to them
    Retrying        retries, within the caps and the rate limits
    Replicas        chooses an endpoint
    Scoring         scores in place of answering (only for a provider with log-probabilities)
    the provider

The first five are made for each role. All roles and aliases of one model share the rest.
"""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pkgutil import resolve_name
from typing import Any, Self
from urllib.parse import urlsplit

from ntbench.models.answers import VisibleAnswer
from ntbench.models.batches.passes import work_in_passes
from ntbench.models.batches.scheduler import BatchScheduler, CountedLive
from ntbench.models.blocks import BlockCheck
from ntbench.models.caps import Caps
from ntbench.models.cluster import Cluster
from ntbench.models.config import ModelConfig
from ntbench.models.endpoints import Endpoints
from ntbench.models.estimate import cost_of
from ntbench.models.hosted.caching import FirstPrompts
from ntbench.models.journalled import FirstCall, InFlight, Journalled
from ntbench.models.layout import LaidOut
from ntbench.models.output_limit import RoomToReason, earlier_limits, holds_under
from ntbench.models.provider import Completer, Scorer
from ntbench.models.replicas import Replicas
from ntbench.models.retries import Retrying
from ntbench.models.scoring import Scoring
from ntbench.models.structured_output import NoAnswer
from ntbench.records.chat import Message, Reply, Request, Usage
from ntbench.records.errors import InputError
from ntbench.records.jobs import Item, work_through
from ntbench.records.secrets import keep_secret, read_environment, secrets_among
from ntbench.storage.journal import Journal, Role

BATCH_WIDTH = 10_000
CALLS_PER_SAMPLE = 16
"""About what a sample needs from start to end, with a judge. `Plan.width` counts only the calls made at one time."""


class Connection:
    """One model in one role. It is a `Model`."""

    def __init__(self, stack: Journalled, scheduler: BatchScheduler, earlier: Sequence[Journalled] = ()) -> None:
        """`earlier` finds the replies that the model gave under other values of `max_tokens`."""
        self.config = stack.config
        self.name = self.config.name
        self.is_app = self.config.is_app
        self._stack = stack
        self._earlier = earlier
        self._scheduler = scheduler

    async def complete(self, request: Request) -> Reply:
        """Answer `request`, from the journal if it is there."""
        self._scheduler.activity += 1
        reply = await self._stack_for(request).complete(request)
        self._scheduler.activity += 1
        return reply

    def stored(self, request: Request) -> Reply | None:
        """The journal's reply to `request`, if it has one. No call is made or counted."""
        return self._stack.journal.stored(self._stack_for(request).key(request))

    async def ask_again(self, request: Request) -> Reply:
        """A new reply to `request`, which is never replayed. It does not wait for `before_first_call`."""
        return await self._stack.ask_again(request)

    def before_first_call(self, check: Callable[[], Awaitable[None]]) -> None:
        """Have `check` pass before this model is first called live, in any role."""
        self._stack.first_call.check = check

    def unbatched(self) -> "Connection":
        """The same model, for calls that cannot wait for a batch."""
        return Connection(replace(self._stack, urgent=True), self._scheduler, self._earlier)

    def forget(self, request: Request) -> None:
        """Make the next equal request a live call, since its reply has turned out to be unusable."""
        self._stack.journal.forget(self._stack_for(request).key(request))

    async def score(self, messages: Sequence[Message], continuations: Sequence[str]) -> list[tuple[float, int]]:
        """See `Scorer`. The model must be open in the role `scorer`. Raises `NoAnswer` when this call fails."""
        reply = await self._stack.complete(Request(tuple(messages)), tuple(continuations))
        if reply.stop != "end":
            raise NoAnswer(f"{self.name}: {reply.reason}", declined=False)
        return [(total, count) for total, count in json.loads(reply.text)]

    def _stack_for(self, request: Request) -> Journalled:
        for stack in self._earlier:
            if (reply := stack.journal.stored(stack.key(request))) and holds_under(reply, self.config):
                return stack
        return self._stack


@dataclass
class _SharedStack:
    """What all roles and aliases of one model share."""

    top: Completer
    replicas: int
    can_score: bool
    endpoints: Endpoints | None
    first_prompts: FirstPrompts | None = None
    in_flight: InFlight = field(default_factory=dict)
    first_call: FirstCall = field(default_factory=FirstCall)


class Connections:
    """Opens models, and closes them all at the end of an `async with`.

    With `batch`, calls go through a provider's batch API where there is one. With `ray`, the address of a Ray
    cluster, embedded models run on its workers.
    """

    def __init__(
        self, journal: Journal, caps: Caps, concurrency: int, *, batch: bool = False, ray: str | None = None
    ) -> None:
        if concurrency < 1:
            raise InputError(f"--concurrency is {concurrency}. Give 1 or more.")
        self._journal = journal
        self._caps = caps
        self._concurrency = concurrency
        self._scheduler = BatchScheduler(caps, enabled=batch)
        self._ray = ray
        self._cluster: Cluster | None = None
        self._shared: dict[str, _SharedStack] = {}
        self._any_batch_api = False
        self._any_live_subject = False
        self._closing = AsyncExitStack()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        async with self._closing:
            await self._scheduler.aclose()

    def open(self, config: ModelConfig, role: Role) -> Connection:
        """The model, not yet contacted or loaded. Raises `InputError` for a missing key, price or ability."""
        if self._caps.max_cost is not None and cost_of(config, Usage()) is None:
            prices = "call_price" if config.is_app else "input_price and output_price (US dollars per million tokens)"
            raise InputError(
                f"--max-cost cannot be kept, since the price of {config.name} is unknown. "
                f'Set {prices} under [models."{config.name}"] in ntbench.toml, or use --max-calls.'
            )
        read_environment()
        keep_secret(
            *secrets_among(config.extra), *secrets_among([urlsplit(url).path.split("/") for url in config.endpoints])
        )
        endpoints = Endpoints(config, self._journal) if config.profile.service else None
        fingerprint = endpoints.fingerprint if endpoints else config.fingerprint
        if fingerprint not in self._shared:
            self._shared[fingerprint] = self._shared_stack(config, endpoints)
        shared = self._shared[fingerprint]
        if shared.endpoints:
            shared.endpoints.add_name(config.name)
        if role == "scorer" and not shared.can_score:
            raise InputError(f"{config.name} gives no log-probabilities. Score with an hf: or a vllm: model.")
        self._any_batch_api |= config.has_batch_api
        self._any_live_subject |= role == "subject" and not config.has_batch_api

        customized = role in ("subject", "reference", "scorer") and bool(config.system or config.layout)
        answering: Completer = VisibleAnswer(shared.top, config, self._journal)
        if config.profile.service and config.max_tokens is None:
            answering = RoomToReason(answering, config, self._journal)
        laid_out = LaidOut(answering, config, customized)

        def on_replay(request: Request) -> None:
            # A sample's first prompt tells later calls where to mark the prompt cache, also when it is replayed.
            if shared.first_prompts and shared.first_prompts.is_new(request):
                shared.first_prompts.split(laid_out.apply(request))

        key_prefix = f"{fingerprint} {customized}"
        stack = Journalled(
            BlockCheck(laid_out),
            self._journal,
            config,
            role,
            key_prefix,
            shared.in_flight,
            on_replay,
            shared.first_call,
        )
        earlier = [replace(stack, key_prefix=f"{old} {customized}") for old in self._earlier_fingerprints(config)]
        return Connection(stack, self._scheduler, earlier)

    def width(self, usual: int) -> int:
        """How many samples to work on at once, given the usual number. Ask when all the models are open."""
        if self._ray and self._cluster is None:
            raise InputError("--ray spreads hf: models over a cluster, and this command has none. Leave it out.")
        if not self._scheduler.enabled:
            return usual * max((shared.replicas for shared in self._shared.values()), default=1)
        if not self._any_batch_api:
            raise InputError(
                "--batch needs an openai: or anthropic: model with one endpoint, and this command has none. "
                "Leave it out."
            )
        # Under a cap, few enough that the calls add up to whole samples.
        affordable = BATCH_WIDTH if self._caps.max_calls is None else self._caps.max_calls // CALLS_PER_SAMPLE
        return max(usual, min(BATCH_WIDTH, affordable))

    async def work_through(
        self, items: Sequence[Item], work: Callable[[Item], Awaitable[None]], width: int, *, repeatable: bool
    ) -> None:
        """Do `work` on each item, `width` at a time. `repeatable` work makes the same requests when it starts again."""
        # A cap could not keep count of a call that is set aside, and a live subject's failures would be paid again.
        is_capped = self._caps.max_calls is not None or self._caps.max_cost is not None
        if self._scheduler.enabled and repeatable and not is_capped and not self._any_live_subject:
            await work_in_passes(items, work, width, self._scheduler)
        else:
            await work_through(items, work, width)

    def _earlier_fingerprints(self, config: ModelConfig) -> list[str]:
        """What stood for the model in the journal's keys under its earlier values of `max_tokens`."""
        configs = [config.model_copy(update={"max_tokens": limit}) for limit in earlier_limits(config, self._journal)]
        return [
            Endpoints(old, self._journal).fingerprint if old.profile.service else old.fingerprint for old in configs
        ]

    def _shared_stack(self, config: ModelConfig, endpoints: Endpoints | None) -> _SharedStack:
        providers = self._providers(config)
        first, *others = providers.values()
        can_score = isinstance(first, Scorer)
        members = {at: Scoring(provider, config.name) if can_score else provider for at, provider in providers.items()}
        replicas = Replicas(config.name, members, endpoints)
        retrying = Retrying(replicas, config, self._journal, self._caps, self._concurrency * len(providers))
        shared = _SharedStack(CountedLive(retrying, self._scheduler), len(providers), can_score, endpoints)
        if config.profile.batch_api and endpoints and not others:
            from ntbench.models.batches.queue import Batched, BatchQueue

            api = resolve_name(f"ntbench.models.{config.profile.batch_api}")(first)
            shared.top = Batched(shared.top, BatchQueue(api, endpoints, self._journal, self._scheduler), self._journal)
            shared.first_prompts = first.first_prompts
        return shared

    def _providers(self, config: ModelConfig) -> Mapping[str, Any]:
        """A provider for each of the model's replicas, by address."""
        if config.profile.is_embedded and self._ray:
            if self._cluster is None:
                self._cluster = Cluster(self._ray)
                self._closing.callback(self._cluster.close)
            return self._cluster.replicas_of(config)
        make = resolve_name(f"ntbench.models.{config.profile.implementation}")
        if service := config.profile.service:
            urls = config.endpoints or [None]
            providers = {url or service.url or "": make(config, self._journal, url) for url in urls}
        else:
            providers = {config.name: make(config)}
        for provider in providers.values():
            self._closing.push_async_callback(provider.aclose)
        return providers
