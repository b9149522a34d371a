"""The chat completions format, which OpenAI, Gemini, OpenRouter, vLLM and most local servers speak."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ntbench.models.chat_json import Json, write_tools, write_turns
from ntbench.models.hosted.base import Hosted, finds_limit_too_high, read_function_calls, refuses, without_nulls
from ntbench.models.hosted.failures import Refusal
from ntbench.models.hosted.usage import chat_usage, count
from ntbench.models.live import Changes, LiveRequest
from ntbench.models.provider import Garbled
from ntbench.records.chat import Message, Reply, Stop, ToolCall, Usage

_FILTERED = ("content_filter", "safety", "prohibited_content", "blocklist", "recitation", "spii", "refusal")
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource", "malformed_function_call")
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details", "thinking_blocks", "reasoning_items")
_RETURNED = (*_REASONING_FIELDS, "extra_content", "provider_specific_fields")
"""The fields of an assistant turn that hold its reasoning or a signature, and go back with it."""
_ON_CALLS = {"extra_content": "calls", "provider_specific_fields": "call fields"}
"""The same for a call, each with the name under which a turn's `opaque` holds it by call id."""
_REQUIRED = re.compile(r"passed back|missing")
_EMPTY_REASONING = "empty reasoning"
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class ChatCompletions(Hosted):
    """A chat completions endpoint."""

    path = "/chat/completions"
    limit_names = ("max_tokens", "max_completion_tokens")
    """The parameter for the output limit, and the one to try if it is refused. Some servers ignore the newer name."""

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        body: Json = {"model": self.config.model, "messages": write_messages(request.messages)}
        for turn in body["messages"]:
            if "tool_calls" in turn:
                self._adapt_turn(turn, request)
        body |= self.temperature(request)
        if limit := self.output_limit(request):
            name = self.limit_names[1 if self.adapts(request, self.limit_names[0]) else 0]
            body |= {name: limit}
        if request.tools:
            body |= {"tools": write_tools(request.tools)}
        return body | self.config.extra

    def read(self, document: Any, request: LiveRequest) -> Reply:
        choice = document["choices"][0]
        finish = str(choice.get("finish_reason") or "").lower()
        counts = document["usage"] if isinstance(document.get("usage"), dict) else {}
        usage, identity = chat_usage(counts), str(document.get("model") or "")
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
        stop: Stop = "length" if finish in ("length", "model_length", "max_tokens") else "end"
        opaque = _to_return(message, calls) if calls else None
        reasoned = any(map(message.get, _REASONING_FIELDS)) or _counts_reasoning(counts, usage)
        return Reply(
            text=text, calls=calls, stop=stop, usage=usage, identity=identity, opaque=opaque, reasoned=reasoned
        )

    def adaptation(self, refusal: Refusal, body: Json, request: LiveRequest) -> Changes:
        name, other = self.limit_names
        if name in body and refuses(refusal, name) and not finds_limit_too_high(refusal):
            return {name: f"The server refused {name}, so {other} is sent."}
        turns = [turn for turn in body.get("messages", ()) if "tool_calls" in turn]
        wants_reasoning = "reasoning_content" in refusal.details and _REQUIRED.search(refusal.details)
        if wants_reasoning and any("reasoning_content" not in turn for turn in turns):
            if self.adapts(request, "reasoning_content"):
                return {}
            return {_EMPTY_REASONING: "The server requires reasoning_content, so a turn without any has an empty one."}
        for field in _RETURNED:
            named = re.search(rf"\b{field}\b", refusal.details) and not wants_reasoning
            if named and refuses(refusal, field) and any(field in turn for turn in turns):
                return {field: f"The server refused its own {field}, so that is not sent back."}
        return super().adaptation(refusal, body, request)

    def _adapt_turn(self, turn: Json, request: LiveRequest) -> None:
        if self.adapts(request, _EMPTY_REASONING):
            turn.setdefault("reasoning_content", "")
        for field in _RETURNED:
            if field in turn and self.adapts(request, field):
                del turn[field]


def write_messages(messages: Sequence[Message]) -> list[Json]:
    """The turns, each as its server wrote it. Arguments are written afresh, since servers refuse broken ones."""
    turns = write_turns(messages, _ENCODER.encode)
    for message, turn in zip(messages, turns, strict=True):
        if message.calls and not message.content:
            # For an empty text, LiteLLM puts a sentence of its own into Claude's turn.
            turn["content"] = None
        if message.calls and isinstance(message.opaque, dict):
            kept: Json = message.opaque
            turn |= {name: kept[name] for name in ("content", *_RETURNED) if name in kept}
            for call in turn["tool_calls"]:
                call |= {
                    field: kept[at][call["id"]] for field, at in _ON_CALLS.items() if call["id"] in kept.get(at, ())
                }
    return turns


def _to_return(message: Json, calls: Sequence[ToolCall]) -> Json | None:
    """What a turn with calls holds besides them and its visible text. An empty text counts: DeepSeek requires it."""
    kept = without_nulls({name: message.get(name) for name in _RETURNED})
    content = message.get("content")
    if content == "" or isinstance(content, list) or "</think>" in (content or ""):
        kept["content"] = content
    for field, at in _ON_CALLS.items():
        pairs = zip(calls, message["tool_calls"], strict=True)
        if by_id := without_nulls({call.id: written.get(field) for call, written in pairs}):
            kept[at] = by_id
    return kept or None


def _counts_reasoning(counts: Json, usage: Usage) -> bool:
    reasoning = count((counts.get("completion_tokens_details") or {}).get("reasoning_tokens"))
    return reasoning > 0 or 0 < count(counts.get("completion_tokens")) < usage.output
