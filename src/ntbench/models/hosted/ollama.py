"""Ollama's own chat API. Its OpenAI-compatible one can neither set the context window nor turn truncation off."""

from typing import Any

from ntbench.models.chat_json import Json, write_tools, write_turns
from ntbench.models.hosted.base import Hosted, read_function_calls
from ntbench.models.hosted.failures import Refusal
from ntbench.models.hosted.usage import ollama_usage
from ntbench.models.live import LiveRequest
from ntbench.models.provider import Garbled
from ntbench.records.chat import Reply, Stop


class Ollama(Hosted):
    """An Ollama server."""

    path = "/api/chat"
    context_advice = "Raise num_ctx in ntbench.toml, as in extra = { options = { num_ctx = 32768 } }."

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        turns = write_turns(request.messages, name_key="tool_name")
        for message, turn in zip(request.messages, turns, strict=True):
            for call in turn.get("tool_calls", ()):
                del call["type"]
            if isinstance(message.opaque, str):
                turn["thinking"] = message.opaque
        body: Json = {"model": self.config.model, "messages": turns, "stream": False, "truncate": False, "shift": False}
        if request.tools:
            body["tools"] = write_tools(request.tools)
        options = self.config.extra.get("options")
        limit = self.output_limit(request)
        ours = self.temperature(request) | ({"num_predict": limit} if limit else {})
        return body | self.config.extra | {"options": (options if isinstance(options, dict) else {}) | ours}

    def read(self, document: Any, request: LiveRequest) -> Reply:
        if not document["done"]:
            raise Garbled("The server broke off its answer.")
        message = document["message"]
        calls = read_function_calls(message.get("tool_calls") or [], request)
        stop: Stop = "length" if document.get("done_reason") == "length" else "end"
        return Reply(
            text=message.get("content") or "",
            calls=calls,
            stop=stop,
            usage=ollama_usage(document),
            identity=str(document.get("model") or ""),
            opaque=message.get("thinking") if calls else None,
            reasoned=bool(message.get("thinking")),
        )

    def refused(self, refusal: Refusal) -> Reply:
        reply = super().refused(refusal)
        if reply.stop == "error" and "context" in refusal.details:
            return reply.model_copy(update={"reason": f"{reply.reason} {self.context_advice}"})
        return reply
