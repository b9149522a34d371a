"""A scripted server that also has OpenAI's and Anthropic's batch APIs."""

import json
import re
import threading
from dataclasses import dataclass, field
from email import message_from_bytes
from urllib.parse import parse_qs, urlsplit

from tests.server import Body, Raw, ScriptedServer, fails

_ANTHROPIC_ERRORS = {400: "invalid_request_error", 402: "billing_error", 429: "rate_limit_error"}


@dataclass
class Batch:
    """`requests` maps custom ids to bodies. When it ends, the first `run` of them are answered, or all."""

    id: str
    anthropic: bool
    requests: dict
    metadata: dict | None = None
    ending: str = "completed"
    run: int | None = None
    errors: list = field(default_factory=list)
    results: list | None = None


class BatchServer(ScriptedServer):
    """`requests` holds the live calls, and `batched` those that batches have run.

    A batch ends at the first look, unless `held`. `created(batch)` may change it, or return a response to send in
    place of the usual one. `intercept(method, path, data)` may return a response before anything is done.
    """

    takes_get = True

    def __init__(self, script, *, held=False, created=None, intercept=None):
        super().__init__(script)
        self.held = held
        self.created = created or (lambda batch: None)
        self.intercept = intercept or (lambda method, path, data: None)
        self.batches, self.batched, self.headers, self.files = [], [], [], {}
        self.looked = threading.Event()
        self.rounds = self._sent_by_last_round = 0
        """How often the client has waited for a batch that it sent after its last such wait began."""

    @property
    def sizes(self):
        return [len(batch.requests) for batch in self.batches]

    def respond(self, method, path, headers, data):
        self.headers.append(headers)
        if (response := self.intercept(method, path, data)) is not None:
            return response
        parts = urlsplit(path)
        anthropic = "/messages/" in parts.path
        match method, re.sub(r"^/v1/(messages/)?", "", parts.path).split("/"):
            case "POST", ["files"]:
                return self._upload(headers, data)
            case "POST", ["batches"]:
                return self._create(json.loads(data), anthropic, headers)
            case "GET", ["batches"]:
                return self._list(parse_qs(parts.query), anthropic)
            case "GET", ["batches", name, *rest] if batch := next((b for b in self.batches if b.id == name), None):
                self.looked.set()
                if not self.held:
                    self.end(batch)
                return Raw(200, _lines(batch.results) if rest else self.described(batch))
            case "GET", ["files", name, "content"] if name in self.files:
                return Raw(200, self.files[name])
            case "GET", _:
                return fails(404, "No such object.")
        return super().respond(method, path, headers, data)

    def _upload(self, headers, data):
        form = message_from_bytes(f"Content-Type: {headers['content-type']}\r\n\r\n".encode() + data)
        parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
        assert parts["purpose"].get_payload() == "batch"
        assert parts["file"].get_filename().endswith(".jsonl")
        self.files[name := f"file-{len(self.files)}"] = parts["file"].get_payload(decode=True)
        return Raw(200, {"id": name})

    def _create(self, asked, anthropic, headers):
        if anthropic:
            listed = [(line["custom_id"], line["params"]) for line in asked["requests"]]
        else:
            lines = list(map(json.loads, self.files[asked["input_file_id"]].splitlines()))
            assert {(line["method"], line["url"]) for line in lines} == {("POST", asked["endpoint"])}
            assert asked["completion_window"] == "24h"
            listed = [(line["custom_id"], line["body"]) for line in lines]
        requests = {name: Body(body) for name, body in listed}
        assert len(requests) == len(listed)
        for name, body in requests.items():
            assert re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name)
            body.path, body.headers = "/batch/messages" if anthropic else f"/batch{asked['endpoint']}", headers
        self.batches.append(batch := Batch(f"batch_{len(self.batches)}", anthropic, requests, asked.get("metadata")))
        response = self.created(batch)
        return Raw(200, self.described(batch)) if response is None else response

    def _list(self, query, anthropic):
        listed = [batch for batch in reversed(self.batches) if batch.anthropic == anthropic]
        if after := query.get("after_id" if anthropic else "after"):
            listed = listed[[batch.id for batch in listed].index(after[0]) + 1 :]
        limit = int(query["limit"][0])
        return Raw(200, {"data": list(map(self.described, listed[:limit])), "has_more": len(listed) > limit})

    def end(self, batch):
        """Run the batch, if it has not been."""
        if batch.results is not None:
            return
        if self.batches.index(batch) >= self._sent_by_last_round:
            self.rounds, self._sent_by_last_round = self.rounds + 1, len(self.batches)
        results = []
        for number, (name, body) in enumerate({} if batch.ending == "failed" else batch.requests.items()):
            answer = None
            if batch.run is None or number < batch.run:
                self.batched.append(body)
                answer = self.answer(body)
            results.insert(0, {"custom_id": name, **(_anthropic if batch.anthropic else _openai)(answer, batch)})
        batch.results = results
        for kind in ("output", "error"):
            if lines := [line for line in results if _succeeded(line) == (kind == "output")]:
                self.files[f"{batch.id}-{kind}"] = _lines(lines)

    def described(self, batch):
        """The batch object."""
        ended, size = batch.results is not None, len(batch.requests)
        good = sum(map(_succeeded, batch.results or ()))
        if not batch.anthropic:
            files = {f"{kind}_file_id": f"{batch.id}-{kind}" for kind in ("output", "error")}
            return {
                "id": batch.id,
                "object": "batch",
                "created_at": 0,
                "completion_window": "24h",
                "endpoint": "/v1/chat/completions",
                "input_file_id": "file",
                "metadata": batch.metadata,
                **{field: name if name in self.files else None for field, name in files.items()},
                "status": batch.ending if ended else "in_progress",
                "errors": {"data": batch.errors} if ended and batch.errors else None,
                "request_counts": {"total": size, "completed": good, "failed": len(batch.results or ()) - good},
            }
        kinds = [line["result"]["type"] for line in batch.results or ()]
        counts = {kind: kinds.count(kind) for kind in ("succeeded", "errored", "canceled", "expired")}
        return {
            "id": batch.id,
            "type": "message_batch",
            "created_at": "2027-01-01T00:00:00Z",
            "expires_at": "2027-01-02T00:00:00Z",
            "processing_status": "ended" if ended else "in_progress",
            "results_url": f"{self.origin}/elsewhere" if ended else None,
            "request_counts": {"processing": 0 if ended else size, **counts},
        }


def _openai(answer, batch):
    if answer is None:
        return {"response": None, "error": {"code": f"batch_{batch.ending}", "message": "It was not run."}}
    return {"response": {"status_code": answer.status, "body": answer.body}, "error": None}


def _anthropic(answer, batch):
    if answer is None:
        return {"result": {"type": "expired" if batch.ending == "expired" else "canceled"}}
    if answer.status == 200:
        return {"result": {"type": "succeeded", "message": answer.body}}
    error = answer.body["error"] | {"type": _ANTHROPIC_ERRORS.get(answer.status, "api_error")}
    return {"result": {"type": "errored", "error": {"type": "error", "error": error}}}


def _succeeded(line):
    return line.get("result", {}).get("type") == "succeeded" or (line.get("response") or {}).get("status_code") == 200


def _lines(results):
    return "".join(f"{json.dumps(line)}\n" for line in results)
