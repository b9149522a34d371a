"""OpenAI's own API: its two formats, prompt cache and batches. With another `base_url`, any compatible server."""

import json
import re
from collections.abc import Sequence
from io import BytesIO
from typing import Any
from urllib.parse import quote

import aiohttp

from ntbench.models.chat_json import Json
from ntbench.models.config import ModelConfig
from ntbench.models.hosted import responses
from ntbench.models.hosted.base import TEXT_IN_PARTS, refuses
from ntbench.models.hosted.batch_api import BatchAPI, BatchStatus
from ntbench.models.hosted.chat_completions import ChatCompletions
from ntbench.models.hosted.failures import Refusal, error_in
from ntbench.models.hosted.usage import count
from ntbench.models.live import Changes, LiveRequest
from ntbench.models.profiles import SERVICES
from ntbench.models.provider import Garbled
from ntbench.models.truncation import fills_a_window
from ntbench.records.base import digest
from ntbench.records.chat import Reply
from ntbench.records.errors import Stopped
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal

_CACHING = "prompt_cache"
_RESPONSES = "responses"
_RESPONSES_FOR_TOOLS = "responses for tools"
_INCLUDE = "include"
_WANTS_RESPONSES = re.compile(r"v1/responses|responses api|chatcompletion operation does not work|not a chat model")


class OpenAI(ChatCompletions):
    """Chat completions, or the Responses API where the server asks for it or the endpoint ends in `/responses`.

    Newer models charge for writing each whole prompt to the cache, and read it back only at a breakpoint.
    """

    is_official = False
    """Whether the server is known to run OpenAI's own API."""

    def __init__(self, config: ModelConfig, journal: Journal, endpoint: str | None = None) -> None:
        super().__init__(config, journal, endpoint)
        self._responses_only = self.root.endswith(responses.PATH)
        self.root = self.root.removesuffix(responses.PATH)
        self.is_official |= endpoint is None or self.root == SERVICES["openai"].url
        if self.is_official:
            # Newer models refuse the older name.
            self.limit_names = self.limit_names[::-1]
        self._charges_fact = Fact("charges for cache writes", bool) / config.fingerprint
        self._charges_for_writes = bool(journal.get(self._charges_fact))

    def url_for(self, body: Json) -> str:
        return self.url(_path_for(body))

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        uses_responses = self._uses_responses(request)
        body = self._write_response(request) if uses_responses else super().write(request)
        if self.adapts(request, _CACHING):
            return body
        if request.scope and (self.is_official or self._charges_for_writes):
            body.setdefault("prompt_cache_key", digest(request.scope))
        parts = self.first_prompts.split(request, batched=batched)
        if self._charges_for_writes and not request.tools and not self.adapts(request, TEXT_IN_PARTS):
            body.setdefault("prompt_cache_options", {"mode": "explicit"})
            turns, kind = (body["input"], "input_text") if uses_responses else (body["messages"], "text")
            for turn in turns:
                if texts := [turn["content"]] if turn.get("role") == "system" else parts:
                    turn["content"] = [{"type": kind, "text": text} for text in texts]
                    turn["content"][0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return body

    def read(self, document: Any, request: LiveRequest) -> Reply:
        # By its shape, since a batch's results may be those of an earlier command.
        reply = super().read(document, request) if "choices" in document else responses.read(document, request)
        if reply.usage.written and not self._charges_for_writes:
            self._charges_for_writes = True
            self._journal.set(self._charges_fact, True)
        return reply

    def adaptation(self, refusal: Refusal, body: Json, request: LiveRequest) -> Changes:
        if "messages" in body and refusal.status in (400, 404, 422) and _WANTS_RESPONSES.search(refusal.details):
            if request.tools:
                return {_RESPONSES_FOR_TOOLS: "The server takes tools only in the Responses API, so they go there."}
            return {_RESPONSES: "The server refused chat completions, so calls go to the Responses API."}
        if refusal.status in (404, 405) and request.changes.keys() & {_RESPONSES, _RESPONSES_FOR_TOOLS}:
            raise Stopped(
                f"{self.config.name}: the server asked for the Responses API and then refused it. {refusal} "
                "Have the gateway pass /responses on, or check the model's name, then repeat the command to go on."
            )
        if _INCLUDE in body and _INCLUDE not in request.changes and refuses(refusal, _INCLUDE):
            return {_INCLUDE: "The server refused to include encrypted reasoning, so none is asked for."}
        if _CACHING not in request.changes and refuses(refusal, _CACHING):
            return {_CACHING: "The server refused the settings for its prompt cache, so none are sent."}
        return super().adaptation(refusal, body, request)

    def was_truncated(self, document: Any, reply: Reply, request: LiveRequest) -> bool:
        # Users reach Ollama through its compatible endpoint too. That cuts a prompt to the context window, or to half.
        if document.get("system_fingerprint") == "fp_ollama" and fills_a_window(reply.usage):
            return True
        return super().was_truncated(document, reply, request)

    def _uses_responses(self, request: LiveRequest) -> bool:
        if self._responses_only or self.adapts(request, _RESPONSES):
            return True
        return bool(request.tools) and self.adapts(request, _RESPONSES_FOR_TOOLS)

    def _write_response(self, request: LiveRequest) -> Json:
        body: Json = {"store": False, **self.temperature(request)}
        if request.tools:
            body["tools"] = responses.write_tools(request.tools)
            if not self.adapts(request, _INCLUDE):
                body[_INCLUDE] = [responses.ENCRYPTED_REASONING]
        body |= responses.write_extra(self.config.extra)
        if limit := self.output_limit(request):
            body["max_output_tokens"] = limit
        return body | {"model": self.config.model, "input": responses.write_input(request.messages)}


def _path_for(body: Json) -> str:
    return ChatCompletions.path if "messages" in body else responses.PATH


class OpenAIBatches(BatchAPI):
    """OpenAI's batches, each of which is created from an uploaded file."""

    path = "/batches"
    cursor = "after"

    def line(self, custom_id: str, body: Json) -> bytes:
        return json.dumps(
            {"custom_id": custom_id, "method": "POST", "url": f"/v1{_path_for(body)}", "body": body}
        ).encode()

    async def prepare(self, lines: Sequence[bytes], token: str) -> bytes:
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", BytesIO(b"\n".join(lines)), filename=f"ntbench-{token}.jsonl")
        parts = form()
        assert isinstance(parts, aiohttp.MultipartWriter)
        file = await self._transport.request(self.hosted.url("/files"), parts)
        batch = {"input_file_id": file["id"], "endpoint": json.loads(lines[0])["url"], "completion_window": "24h"}
        return json.dumps(batch | {"metadata": {"ntbench": token}}).encode()

    def may_be(self, batch: Json, token: str, size: int) -> bool:
        return bool((batch.get("metadata") or {}).get("ntbench") == token)

    def _status(self, batch: Json) -> BatchStatus:
        state = batch["status"]
        if state not in ("completed", "expired", "cancelled", "failed"):
            return BatchStatus("pending")
        files = filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))
        faults = tuple(map(dict, (batch.get("errors") or {}).get("data") or ()))
        return BatchStatus(
            "ended" if state == "completed" else state,
            tuple(f"/files/{quote(file, safe='')}/content" for file in files),
            count((batch.get("request_counts") or {}).get("completed")),
            faults,
            next((fault for fault in faults if fault.get("code") == "token_limit_exceeded"), None),
        )

    def outcome(self, result: Json) -> Any:
        if not (response := result.get("response")):
            error = result["error"]
            unrun = error.get("code") in ("batch_expired", "batch_cancelled")
            return None if unrun else self._transport.refusal(500, {"error": error})
        status, body = int(response["status_code"]), response["body"]
        if status != 200 or error_in(body) is not None:
            return self._transport.refusal(status, body)
        return body or Garbled("The batch holds an empty answer.")
