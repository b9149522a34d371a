"""The chat completions format, which OpenAI, Gemini, OpenRouter, vLLM and most local servers speak."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ntbench.models.chat_json import Json, write_tools, write_turns
from ntbench.models.hosted.base import Hosted, count, read_function_calls, refuses
from ntbench.models.hosted.failures import Refusal
from ntbench.models.live import Changes, LiveRequest
from ntbench.models.provider import Garbled
from ntbench.models.truncation import fills_a_window
from ntbench.records.chat import Message, Reply, Stop, Usage

_DEFAULT_LIMIT = "output limit"
_FILTERED = ("content_filter", "safety", "prohibited_content", "blocklist", "recitation", "spii", "refusal")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "malformed_function_call")
_TOO_HIGH = re.compile(r"too large|context|at most|less than|exceed|<=")
_ABOUT_OUTPUT = re.compile(r"max_(completion_|new_)?tokens|in the (completion|output)|output tokens")
_SIGNED = ("reasoning_details", "reasoning_content", "extra_content")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class ChatCompletions(Hosted):
    """A chat completions endpoint."""

    path = "/chat/completions"
    limit_names = ("max_tokens", "max_completion_tokens")
    """The parameter for the output limit, and the one to try if it is refused. Some servers ignore the newer name."""

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        body: Json = {"model": self.config.model, "messages": write_messages(request.messages)}
        body |= self.temperature(request)
        if not self.adapts(request, _DEFAULT_LIMIT):
            name = self.limit_names[1 if self.adapts(request, self.limit_names[0]) else 0]
            body |= {name: self.config.output_limit(request)}
        if request.tools:
            body |= {"tools": write_tools(request.tools)}
        return body | self.config.extra

    def read(self, document: Any, request: LiveRequest) -> Reply:
        choice = document["choices"][0]
        finish = str(choice.get("finish_reason") or "").lower()
        usage, identity = _usage(document.get("usage")), str(document.get("model") or "")
        if any(word in finish for word in _BROKEN_OFF):
            raise Garbled("The server broke off its answer.")
        if finish.startswith(_FILTERED):
            reason = "The provider's filter stopped the answer."
            return Reply(stop="filtered", reason=reason, usage=usage, identity=identity)
        message = choice["message"]
        text = message.get("content") or message.get("refusal") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        made = message.get("tool_calls") or []
        calls = read_function_calls(made, request)
        if finish == "tool_calls" and not calls:
            raise Garbled("The server announced a tool call and sent none.")
        signed = {name: message[name] for name in _SIGNED if calls and message.get(name)}
        if on_calls := {
            c.id: raw["extra_content"] for c, raw in zip(calls, made, strict=True) if "extra_content" in raw
        }:
            signed["calls"] = on_calls
        stop: Stop = "length" if finish in ("length", "model_length", "max_tokens") else "end"
        return Reply(text=text, calls=calls, stop=stop, usage=usage, identity=identity, opaque=signed or None)

    def adaptation(self, refusal: Refusal, body: Json, request: LiveRequest) -> Changes:
        name, other = self.limit_names
        too_high = _TOO_HIGH.search(refusal.details)
        if name in body and not too_high and refuses(refusal, name):
            return {name: f"The server refused {name}, so {other} is sent."}
        is_default = self.config.max_tokens is None and not self.adapts(request, _DEFAULT_LIMIT)
        if is_default and too_high and _ABOUT_OUTPUT.search(refusal.details):
            # The server's own limit is lower than is_default for this request, and may not be for the next.
            return {_DEFAULT_LIMIT: ""}
        return super().adaptation(refusal, body, request)

    def was_truncated(self, document: Any, reply: Reply, request: LiveRequest) -> bool:
        # Ollama cuts a prompt to its context window or to half of it.
        if document.get("system_fingerprint") == "fp_ollama" and fills_a_window(reply.usage):
            return True
        return super().was_truncated(document, reply, request)


def write_messages(messages: Sequence[Message]) -> list[Json]:
    """The turns, with what the server signed. Arguments are written afresh, since servers refuse broken ones."""
    turns = write_turns(messages, _ENCODER.encode)
    for message, turn in zip(messages, turns, strict=True):
        if message.calls and isinstance(message.opaque, dict):
            signed: Json = message.opaque
            turn |= {name: signed[name] for name in _SIGNED if name in signed}
            for call in turn["tool_calls"]:
                if call["id"] in signed.get("calls", ()):
                    call["extra_content"] = signed["calls"][call["id"]]
    return turns


def _usage(usage: object) -> Usage:
    if not isinstance(usage, dict):
        return Usage()
    details = usage.get("prompt_tokens_details") or {}
    sent = count(usage.get("prompt_tokens"))
    # Gemini bills reasoning, but counts it in the total alone.
    made = max(count(usage.get("completion_tokens")), count(usage.get("total_tokens")) - sent if sent else 0)
    cached, written = count(details.get("cached_tokens")), count(details.get("cache_write_tokens"))
    return Usage(input=sent, output=made, cached=cached, written=written)
