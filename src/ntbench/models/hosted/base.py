"""The base of hosted providers: the endpoint, refused parameters, and checks on what comes back."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic_core import from_json

from ntbench.models.chat_json import Json
from ntbench.models.config import DEFAULT_MAX_TOKENS, ModelConfig
from ntbench.models.estimate import fewest_tokens_in, tokens_in
from ntbench.models.hosted.adaptations import Adaptations
from ntbench.models.hosted.caching import FirstPrompts
from ntbench.models.hosted.credentials import credentials_for
from ntbench.models.hosted.failures import Refusal, outcome_of, usage_in
from ntbench.models.hosted.transport import Transport
from ntbench.models.live import Changes, LiveRequest
from ntbench.models.profiles import SERVICES
from ntbench.models.provider import Garbled, Resend
from ntbench.models.truncation import counted_too_few
from ntbench.models.turns import one_call_a_turn, with_short_ids, without_system_turn
from ntbench.records.base import digest
from ntbench.records.chat import Message, Reply, ToolCall
from ntbench.records.errors import InputError
from ntbench.storage.journal import Journal

BatchSender = Callable[[Json, Changes], Awaitable[tuple[Any, Changes]]]
"""Sends a body in a batch. Returns the response and the changes it was sent with, maybe by an earlier command."""

MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)
"""What reading JSON of another shape than the documented one raises."""


_UNSUPPORTED = re.compile(r"support|deprecated|not (allowed|permitted)|only|unrecognized|unknown|invalid|extra_forb")
_TOO_HIGH = re.compile(r"too large|context|at most|less than|exceed|<=|maximum allowed|range|should be \[")
_ABOUT_OUTPUT = re.compile(r"max_?(completion_?|new_|output_?)?tokens|in the (completion|output)|output tokens")
_BEYOND_THE_ACCOUNT = re.compile(r"request too large|fewer max_tokens")
_DEFAULT_LIMIT = "output limit"
_RAISED_LIMIT = "raised output limit"
TEXT_IN_PARTS = "text in parts"
"""The adaptation under which each turn's text is sent whole, and so without marks for a prompt cache."""


class _Rewrite(NamedTuple):
    """A change to the turns, and the words of the servers that need it."""

    refusal: re.Pattern[str]
    apply: Callable[[Sequence[Message]], list[Message]]
    sentence: str


_REWRITES = {
    "system": _Rewrite(
        re.compile(r"system role not supported|does not support 'system'|developer instruction is not enab"),
        without_system_turn,
        "The server refused a system turn, so its text begins the user turn.",
    ),
    "parallel calls": _Rewrite(
        re.compile(r"only supports single tool-calls"),
        one_call_a_turn,
        "The server refused parallel tool calls, so each is sent back in a turn of its own.",
    ),
    "call ids": _Rewrite(
        re.compile(r"tool.call.ids?\b.{0,200}length (of )?9"),
        with_short_ids,
        "The server refused the ids of tool calls, so they are sent as nine letters and digits.",
    ),
}


class Hosted(ABC):
    """A provider behind HTTP. A subclass writes and reads one wire format."""

    path: str
    context_advice = "Give the model a larger context window."

    def __init__(self, config: ModelConfig, journal: Journal, endpoint: str | None = None) -> None:
        service = SERVICES[config.provider]
        if (url := endpoint or service.url) is None:
            raise InputError(f"{config.name} needs an endpoint. Set {service.url_env}, or base_url in ntbench.toml.")
        key, headers = credentials_for(config, endpoint)
        ours = {name.title(): value for name, value in self.headers(key).items()}
        self.config = config
        self.transport = Transport(url, key, ours | headers, config.timeout)
        self.root, _, self._query = url.partition("?")
        self.first_prompts = FirstPrompts()
        self._key_source = config.api_key_env or ("api_key_env" if config.base_url and not key else service.key_env)
        if headers:
            self._key_source = f"{self._key_source} and the headers {', '.join(headers)}"
        self._journal = journal
        self._adaptations = Adaptations(config, journal)
        # By default output limit: the shortest prompt, in tokens, beside which the server had no room for it.
        self._no_room_from: dict[int, float] = {}

    def url(self, path: str, query: str = "") -> str:
        """The address of `path` at the endpoint."""
        return f"{self.root}{path}?{'&'.join(filter(None, (self._query, query)))}".removesuffix("?")

    def url_for(self, body: Json) -> str:
        """Where a live call with `body` is sent."""
        return self.url(self.path)

    def headers(self, key: str) -> dict[str, str]:
        """The headers of every request."""
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        """The request's body."""

    @abstractmethod
    def read(self, document: Any, request: LiveRequest) -> Reply:
        """The reply in a body. May raise any of `MALFORMED`."""

    async def complete(self, request: LiveRequest, in_batch: BatchSender | None = None) -> Reply:
        """Make one call, live or through `in_batch`."""
        sent = request
        for name, rewrite in _REWRITES.items():
            if self.adapts(request, name):
                sent = replace(sent, messages=tuple(rewrite.apply(sent.messages)))
        body, changes = self.write(sent, batched=in_batch is not None), request.changes
        try:
            if in_batch is None:
                document = await self.transport.post(self.url_for(body), body)
            else:
                document, changes = await in_batch(body, changes)
        except Refusal as refusal:
            if not refusal.is_filter and (change := self.adaptation(refusal, body, sent)):
                raise Resend(replace(request, changes=request.changes | change)) from None
            return self.refused(refusal)
        self._adaptations.keep(changes)
        if _DEFAULT_LIMIT in changes:
            limit = self.config.output_limit(request)
            self._no_room_from[limit] = min(self._no_room_from.get(limit, math.inf), tokens_in(request))
        try:
            reply = self.read(document, request)
        except (Garbled, *MALFORMED) as fault:
            garbled = fault if isinstance(fault, Garbled) else Garbled("The server's JSON holds no answer.")
            raise garbled.with_usage(usage_in(document)) from None
        if reply.stop != "filtered" and _lost_text_in_parts(body, reply, request):
            change = {TEXT_IN_PARTS: "The server seems to drop text in parts, so it is sent whole and not cached."}
            raise Resend(replace(request, changes=request.changes | change)).with_usage(reply.usage)
        if reply.stop != "filtered" and self.was_truncated(document, reply, request):
            reason = (
                f"The server counted only {reply.usage.input:,} tokens, so it dropped part of the prompt. "
                f"{self.context_advice}"
            )
            return Reply(stop="error", reason=reason, usage=reply.usage, identity=reply.identity)
        # vLLM reports any turn that has a call as whole, and llama.cpp any reply of its Responses API.
        may_hide_a_cut = reply.stop == "end" and (reply.calls or "max_output_tokens" in body)
        if may_hide_a_cut and reply.usage.output == self.output_limit(request):
            return reply.model_copy(update={"stop": "length"})
        return reply

    async def aclose(self) -> None:
        """Close the connections."""
        await self.transport.aclose()

    def refused(self, refusal: Refusal) -> Reply:
        """The reply for a refusal of this request alone. Any other is raised: see `outcome_of`."""
        return outcome_of(refusal, self.config.name, self._key_source)

    def was_truncated(self, document: Any, reply: Reply, request: LiveRequest) -> bool:
        """Whether the server answered a part of the prompt."""
        return counted_too_few(reply.usage, request)

    def adaptation(self, refusal: Refusal, body: Json, request: LiveRequest) -> Changes:
        """The parameter to change, with a sentence for the record, or nothing. Each change removes its own cause."""
        if "temperature" in body and refuses(refusal, "temperature"):
            return {"temperature": f"The server refused temperature {body['temperature']:g}, so its own is used."}
        if self.config.max_tokens is None and _DEFAULT_LIMIT not in request.changes and finds_limit_too_high(refusal):
            # No sentence, so it is not kept: the server may have room for the limit beside a shorter prompt.
            return {_DEFAULT_LIMIT: ""}
        is_raised = self.config.max_tokens is None and (self.output_limit(request) or 0) > DEFAULT_MAX_TOKENS
        if is_raised and refusal.status in (402, 413, 429) and _BEYOND_THE_ACCOUNT.search(refusal.details):
            # Some providers count the whole limit against the account's credit, or its tokens per minute.
            return {_RAISED_LIMIT: ""}
        # A chat template's complaint comes as a 400 from some servers, and as a 500 from others.
        for name, rewrite in _REWRITES.items():
            if name not in request.changes and rewrite.refusal.search(refusal.details):
                return {name: rewrite.sentence}
        return {}

    def adapts(self, request: LiveRequest, parameter: str) -> bool:
        """Whether `parameter` is changed for this request."""
        return parameter in self._adaptations or parameter in request.changes

    def output_limit(self, request: LiveRequest) -> int | None:
        """The limit for a body, or None where the server's own is lower than our default."""
        limit = DEFAULT_MAX_TOKENS if _RAISED_LIMIT in request.changes else self.config.output_limit(request)
        has_no_room = limit in self._no_room_from and tokens_in(request) >= self._no_room_from[limit]
        return None if has_no_room or _DEFAULT_LIMIT in request.changes else limit

    def temperature(self, request: LiveRequest) -> Json:
        """The temperature, for a body."""
        return {} if self.adapts(request, "temperature") else {"temperature": self.config.temperature}


def _lost_text_in_parts(body: Json, reply: Reply, request: LiveRequest) -> bool:
    """Whether a user turn went as a list of texts, which some chat templates drop, and too few tokens were counted."""
    for turn in body.get("messages") or body.get("input", ()):
        if turn.get("role") == "user" and isinstance(turn["content"], list) and "text" in turn["content"][0]:
            return TEXT_IN_PARTS not in request.changes and 0 < reply.usage.input < fewest_tokens_in(request)
    return False


def refuses(refusal: Refusal, parameter: str) -> bool:
    """Whether the server says that it does not take `parameter`."""
    is_named = refusal.status in (400, 422) and parameter in refusal.details
    return is_named and bool(_UNSUPPORTED.search(refusal.details.replace("invalid_request", "")))


def finds_limit_too_high(refusal: Refusal) -> bool:
    """Whether the server says that the model, or its context, cannot make as many tokens as were allowed."""
    is_named = refusal.status in (400, 422) and _ABOUT_OUTPUT.search(refusal.details)
    return bool(is_named and _TOO_HIGH.search(refusal.details))


def without_nulls(fields: Json) -> Json:
    """`fields` without those that are null, which servers write and then refuse to read."""
    return {name: value for name, value in fields.items() if value is not None}


def tool_call(tool: str, arguments: Any, given_id: str | None, request: LiveRequest, index: int) -> ToolCall:
    """A call from a server's fields. Arguments come as JSON text, as an object, or broken; the id may be missing."""
    # Some chat templates insist on nine letters and digits.
    call_id = str(given_id or digest(str(len(request.messages)), str(index))[:9])
    try:
        for _ in range(2):
            if isinstance(arguments, str):
                arguments = from_json(arguments.strip() or "{}", allow_inf_nan=False)
        return ToolCall(id=call_id, tool=tool, arguments={} if arguments is None else arguments)
    except (ValueError, TypeError):
        return ToolCall(id=call_id, tool=tool, arguments={}, fault="The arguments are not a whole JSON object.")


def read_function_calls(made: list[Json], request: LiveRequest) -> tuple[ToolCall, ...]:
    """The calls in a `tool_calls` list of OpenAI's format."""
    return tuple(
        tool_call(call["function"]["name"], call["function"].get("arguments"), call.get("id"), request, index)
        for index, call in enumerate(made)
    )
