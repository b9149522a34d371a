"""Anthropic's Messages API and its batches."""

import json
from collections.abc import Sequence
from typing import Any
from urllib.parse import quote

from ntbench.models.chat_json import Json
from ntbench.models.config import DEFAULT_MAX_TOKENS
from ntbench.models.estimate import tokens_in
from ntbench.models.hosted.base import TEXT_IN_PARTS, Hosted, tool_call
from ntbench.models.hosted.batch_api import BatchAPI, BatchStatus
from ntbench.models.hosted.caching import FEWEST_TOKENS
from ntbench.models.hosted.usage import anthropic_usage, count
from ntbench.models.live import LiveRequest
from ntbench.records.chat import Message, Reply, Stop

VERSION = "2023-06-01"

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_STOPS: dict[str, Stop] = {
    "end_turn": "end",
    "stop_sequence": "end",
    "tool_use": "end",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "filtered",
}
# The statuses that Anthropic's errors have when they come live.
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class Anthropic(Hosted):
    """A Messages endpoint. It caches a prefix only up to a breakpoint, and charges extra for writing it."""

    path = "/v1/messages"

    def headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": VERSION, **({"x-api-key": key} if key else {})}

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        turns: list[Json] = []
        for message in request.messages:
            if message.role == "system" or not (blocks := _blocks(message)):
                continue
            role = "assistant" if message.role == "assistant" else "user"
            # The returns of parallel calls must arrive in one turn.
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
        # This API has no default of its own.
        limit = self.output_limit(request) or DEFAULT_MAX_TOKENS
        body: Json = {"model": self.config.model, "max_tokens": limit, "messages": turns}
        if system := "\n\n".join(m.content for m in request.messages if m.role == "system" and m.content.strip()):
            body["system"] = [_text(system) | _BREAKPOINT]
        if request.tools:
            body["tools"] = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "input_schema": {"type": "object"} | tool.parameters,
                }
                for tool in request.tools
            ]
            body["tools"][-1] |= _BREAKPOINT
        if turns and not self.adapts(request, TEXT_IN_PARTS):
            self._mark_for_caching(turns, request, batched)
        for turn in turns:
            # Behind a gateway, some chat templates drop a turn whose text comes as a list.
            first, *others = turn["content"]
            if not others and first.keys() == {"type", "text"}:
                turn["content"] = first["text"]
        return body | self.temperature(request) | self.config.extra

    def _mark_for_caching(self, turns: list[Json], request: LiveRequest, batched: bool) -> None:
        if parts := self.first_prompts.split(request, batched=batched):
            turns[0]["content"] = [_text(parts[0]) | _BREAKPOINT, *map(_text, parts[1:])]
        elif request.tools and (len(turns) > 1 or tokens_in(request.messages[-1].content) >= FEWEST_TOKENS):
            turns[-1]["content"][-1] = turns[-1]["content"][-1] | _BREAKPOINT

    def read(self, document: Any, request: LiveRequest) -> Reply:
        usage, identity = anthropic_usage(document.get("usage") or {}), str(document.get("model") or "")
        stop = _STOPS.get(document["stop_reason"], "error")
        if stop in ("filtered", "error"):
            reason = f"The provider stopped the answer, with the reason {document['stop_reason']!r:.60}."
            return Reply(stop=stop, reason=reason, usage=usage, identity=identity)
        blocks = document["content"]
        calls = tuple(
            tool_call(block["name"], block["input"], block.get("id"), request, index)
            for index, block in enumerate(blocks)
            if block["type"] == "tool_use"
        )
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        kinds = [block["type"] for block in blocks]
        # The signatures of thinking cover its place among the other blocks. Empty text is refused when it is sent back.
        is_plain = not calls or (kinds[0] in ("text", "tool_use") and set(kinds[1:]) <= {"tool_use"})
        opaque = None if is_plain else [block for block in blocks if block["type"] != "text" or block["text"]]
        reasoned = "thinking" in kinds or "redacted_thinking" in kinds
        return Reply(
            text=text, calls=calls, stop=stop, usage=usage, identity=identity, opaque=opaque, reasoned=reasoned
        )


class AnthropicBatches(BatchAPI):
    """Message batches. They carry no metadata, so one is recognised by its size and then by its results."""

    path = "/v1/messages/batches"
    cursor = "after_id"

    def line(self, custom_id: str, body: Json) -> bytes:
        return json.dumps({"custom_id": custom_id, "params": body}).encode()

    async def prepare(self, lines: Sequence[bytes], token: str) -> bytes:
        return b'{"requests":[%b]}' % b",".join(lines)

    def may_be(self, batch: Json, token: str, size: int) -> bool:
        return bool(sum(batch["request_counts"].values()) == size)

    def _status(self, batch: Json) -> BatchStatus:
        if batch["processing_status"] != "ended":
            return BatchStatus("pending")
        counts = batch["request_counts"]
        return BatchStatus(
            "cancelled" if counts.get("canceled") else "expired" if counts.get("expired") else "ended",
            (f"{self.path}/{quote(batch['id'], safe='')}/results",),
            count(counts.get("succeeded")),
        )

    def outcome(self, result: Json) -> Any:
        result = result["result"]
        if result["type"] == "errored":
            return self._transport.refusal(_STATUSES.get(result["error"]["error"]["type"], 500), result["error"])
        return None if result["type"] in ("canceled", "expired") else dict(result["message"])


def _blocks(message: Message) -> list[Any]:
    if message.role == "tool":
        return [{"type": "tool_result", "tool_use_id": message.call_id, "content": message.content}]
    received: list[Any] = message.opaque if isinstance(message.opaque, list) else []
    text = [_text(message.content)] if message.content.strip() else []
    calls = [{"type": "tool_use", "id": call.id, "name": call.tool, "input": call.arguments} for call in message.calls]
    if any(block["type"] == "tool_use" for block in received):
        return [block | calls.pop(0) if block["type"] == "tool_use" else block for block in received]
    # A journal of format version 1 holds the thinking blocks alone.
    return [*received, *text, *calls]


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
