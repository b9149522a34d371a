"""The base of hosted providers: the endpoint, refused parameters, and checks on what comes back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from ntbench.models.chat_json import Json
from ntbench.models.config import ModelConfig
from ntbench.models.hosted.caching import FirstPrompts
from ntbench.models.hosted.failures import Refusal, outcome_of, usage_in
from ntbench.models.hosted.keys import key_for
from ntbench.models.hosted.transport import Transport
from ntbench.models.live import Changes, LiveRequest
from ntbench.models.profiles import SERVICES
from ntbench.models.provider import Garbled, Resend
from ntbench.models.truncation import counted_too_few
from ntbench.records.base import digest
from ntbench.records.chat import Message, Reply, ToolCall
from ntbench.records.errors import InputError
from ntbench.storage.facts import Fact
from ntbench.storage.journal import ADAPTED, Journal

BatchSender = Callable[[Json, Changes], Awaitable[tuple[Any, Changes]]]
"""Sends a body in a batch. Returns the response and the changes it was sent with, maybe by an earlier command."""

MALFORMED = (LookupError, TypeError, AttributeError, ValueError, ArithmeticError, RecursionError)
"""What reading JSON of another shape than the documented one raises."""


_UNSUPPORTED = re.compile(r"support|deprecated|not (allowed|permitted)|only|unrecognized|unknown|invalid|extra_forb")
_NO_SYSTEM_ROLE = re.compile(r"system role not supported|does not support 'system'|developer instruction is not enab")


class Hosted(ABC):
    """A provider behind HTTP. A subclass writes and reads one wire format."""

    path: str

    def __init__(self, config: ModelConfig, journal: Journal, endpoint: str | None = None) -> None:
        service = SERVICES[config.provider]
        if (url := endpoint or service.url) is None:
            raise InputError(f"{config.name} needs an endpoint. Set {service.url_env}, or base_url in ntbench.toml.")
        key = key_for(config, endpoint)
        self.config = config
        self.transport = Transport(url, key, self.headers(key), config.timeout)
        self.root, _, self._query = url.partition("?")
        self.first_prompts = FirstPrompts()
        self._url = self.url(self.path)
        self._key_source = config.api_key_env or ("api_key_env" if config.base_url and not key else service.key_env)
        self._journal = journal
        # Kept by fingerprint as well as by name, since a name may come to stand for another model.
        self._adaptations = Fact("adaptations", str) / config.fingerprint
        notes = journal.family(self._adaptations)
        for parameter in {*notes, *journal.family(ADAPTED / config.name)}:
            if "/" not in parameter:
                journal.set(ADAPTED / config.name / parameter, notes.get(parameter))
        self._adapted = set(notes)

    def url(self, path: str, query: str = "") -> str:
        """The address of `path` at the endpoint."""
        return f"{self.root}{path}?{'&'.join(filter(None, (self._query, query)))}".removesuffix("?")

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
        sent = _without_system_turn(request) if self.adapts(request, "system") else request
        body, changes = self.write(sent, batched=in_batch is not None), request.changes
        try:
            if in_batch is None:
                document = await self.transport.post(self._url, body)
            else:
                document, changes = await in_batch(body, changes)
        except Refusal as refusal:
            adaptable = refusal.status in (400, 422) and not refusal.is_filter
            if adaptable and (change := self.adaptation(refusal, body, sent)):
                raise Resend(replace(request, changes=request.changes | change)) from None
            return self.refused(refusal)
        self._keep_changes(changes)
        try:
            reply = self.read(document, request)
        except (Garbled, *MALFORMED) as fault:
            garbled = fault if isinstance(fault, Garbled) else Garbled("The server's JSON holds no answer.")
            raise garbled.with_usage(usage_in(document)) from None
        if reply.stop != "filtered" and self.was_truncated(document, reply, request):
            reason = (
                f"The server counted only {reply.usage.input:,} tokens, so it dropped part of the prompt. "
                "Give the model a larger context window."
            )
            return Reply(stop="error", reason=reason, usage=reply.usage, identity=reply.identity)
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
        if request.messages[0].role == "system" and _NO_SYSTEM_ROLE.search(refusal.details):
            return {"system": "The server refused a system turn, so its text begins the user turn."}
        return {}

    def adapts(self, request: LiveRequest, parameter: str) -> bool:
        """Whether `parameter` is changed for this request."""
        return parameter in self._adapted or parameter in request.changes

    def temperature(self, request: LiveRequest) -> Json:
        """The temperature, for a body."""
        return {} if self.adapts(request, "temperature") else {"temperature": self.config.temperature}

    def _keep_changes(self, changes: Changes) -> None:
        for parameter, sentence in changes.items():
            if sentence and parameter not in self._adapted:
                self._adapted.add(parameter)
                self._journal.set(self._adaptations / parameter, sentence)
                self._journal.set(ADAPTED / self.config.name / parameter, sentence)


def refuses(refusal: Refusal, parameter: str) -> bool:
    """Whether the server says that it does not take `parameter`."""
    return parameter in refusal.details and bool(_UNSUPPORTED.search(refusal.details.replace("invalid_request", "")))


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


def count(value: Any) -> int:
    """A token count from a server. What is missing or absurd is 0."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 1e9 else 0


def _without_system_turn(request: LiveRequest) -> LiveRequest:
    first, *rest = request.messages
    if first.role != "system":
        return request
    texts = [first.content, rest.pop(0).content] if rest and rest[0].role == "user" else [first.content]
    turns = [Message(role="user", content="\n\n".join(texts)), *rest]
    return replace(request, messages=tuple(turns))
