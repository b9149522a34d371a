"""OpenAI's own API: its prompt cache and its batches. With another `base_url`, any compatible server."""

import json
from collections.abc import Sequence
from io import BytesIO
from typing import Any
from urllib.parse import quote

import aiohttp

from ntbench.models.chat_json import Json
from ntbench.models.config import ModelConfig
from ntbench.models.hosted.base import count, refuses
from ntbench.models.hosted.batch_api import BatchAPI, BatchStatus
from ntbench.models.hosted.chat_completions import ChatCompletions
from ntbench.models.hosted.failures import Refusal, error_in
from ntbench.models.live import Changes, LiveRequest
from ntbench.models.provider import Garbled
from ntbench.records.base import digest
from ntbench.records.chat import Reply
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal

_CACHING = "prompt_cache"


class OpenAI(ChatCompletions):
    """Newer models charge for writing each whole prompt to the cache, and read it back only at a breakpoint."""

    is_official = False
    """Whether the server is known to run OpenAI's own API."""

    def __init__(self, config: ModelConfig, journal: Journal, endpoint: str | None = None) -> None:
        super().__init__(config, journal, endpoint)
        self.is_official |= endpoint is None
        if self.is_official:
            # Newer models refuse the older name.
            self.limit_names = self.limit_names[::-1]
        self._charges_fact = Fact("charges for cache writes", bool) / config.fingerprint
        self._charges_for_writes = bool(journal.get(self._charges_fact))

    def write(self, request: LiveRequest, *, batched: bool = False) -> Json:
        body = super().write(request)
        if self.adapts(request, _CACHING):
            return body
        if request.scope and (self.is_official or self._charges_for_writes):
            body.setdefault("prompt_cache_key", digest(request.scope))
        parts = self.first_prompts.split(request, batched=batched)
        if self._charges_for_writes and not request.tools:
            body.setdefault("prompt_cache_options", {"mode": "explicit"})
            for turn in body["messages"]:
                if texts := [turn["content"]] if turn["role"] == "system" else parts:
                    turn["content"] = [{"type": "text", "text": text} for text in texts]
                    turn["content"][0]["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return body

    def read(self, document: Any, request: LiveRequest) -> Reply:
        reply = super().read(document, request)
        if reply.usage.written and not self._charges_for_writes:
            self._charges_for_writes = True
            self._journal.set(self._charges_fact, True)
        return reply

    def adaptation(self, refusal: Refusal, body: Json, request: LiveRequest) -> Changes:
        if not self.adapts(request, _CACHING) and refuses(refusal, _CACHING):
            return {_CACHING: "The server refused the settings for its prompt cache, so none are sent."}
        return super().adaptation(refusal, body, request)


class OpenAIBatches(BatchAPI):
    """OpenAI's batches, each of which is created from an uploaded file."""

    path = "/batches"
    cursor = "after"
    _CHAT = "/v1/chat/completions"

    def line(self, custom_id: str, body: Json) -> bytes:
        return json.dumps({"custom_id": custom_id, "method": "POST", "url": self._CHAT, "body": body}).encode()

    async def prepare(self, lines: Sequence[bytes], token: str) -> bytes:
        form = aiohttp.FormData({"purpose": "batch"})
        form.add_field("file", BytesIO(b"\n".join(lines)), filename=f"ntbench-{token}.jsonl")
        parts = form()
        assert isinstance(parts, aiohttp.MultipartWriter)
        file = await self._transport.request(self.hosted.url("/files"), parts)
        batch = {"input_file_id": file["id"], "endpoint": self._CHAT, "completion_window": "24h"}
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
