"""Classifying a server's error: it concerns one request, is temporary, or stops every call."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from ntbench.models.provider import Rejected, Throttled, Transient
from ntbench.records.chat import Reply, Usage
from ntbench.records.errors import Stopped

_FILTER = re.compile(
    r"content_filter|content_policy_violation|responsibleaipolicyviolation|prohibited_content|flagged_input"
    r"|(was|been) flagged|content (filtering|management) policy|request blocked|data_inspection_failed"
)
_VALIDATION = re.compile(r"validation error|['\"]loc['\"]")
_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|billing_error|spend_limit_reached|credit balance is too low"
    r"|specified api usage limits|per[ -]?day"
)
_BAD_KEY = re.compile(r"api key (not valid|expired)|valid[ _]api[ _]key|api_key_invalid|permission_(error|denied)")
_NO_MODEL = re.compile(r"model_not_found|not a valid model|deploymentnotfound")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long|request[ _]too[ _]large"
    r"|exceeds the maximum number of tokens|string_above_max_length"
)
_RETRY_DELAY = re.compile(r'"retrydelay": "(\d{1,9}(?:\.\d+)?)s"')


@dataclass
class Refusal(Exception):
    """An error from the server, free of keys."""

    status: int
    message: str
    """One short line for the user."""
    details: str
    """The whole error in lower case, codes included."""
    wait: float | None = None

    @property
    def is_filter(self) -> bool:
        """Whether a content filter stopped the request."""
        # A proxy's plain text is no filter's verdict, and a validation error may quote the document.
        is_api_error = self.details.startswith("{") and not _VALIDATION.search(self.details)
        return self.status in (400, 403) and is_api_error and bool(_FILTER.search(self.details))

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message.rstrip('.')}."


def error_in(document: Any) -> dict[str, Any] | None:
    """The error in a body, whatever its status. Gemini wraps it in a list; OpenRouter may put it in a choice."""
    if isinstance(document, list) and document:
        document = document[0]
    if not isinstance(document, dict):
        return None
    if error := document.get("error"):
        return error if isinstance(error, dict) else {"message": str(error)}
    if isinstance(choices := document.get("choices"), list) and choices and isinstance(choices[0], dict):
        return error_in({"error": choices[0].get("error")})
    return None


def usage_in(document: Any) -> Usage:
    """The tokens that a body without a readable answer reports, in any provider's format."""
    counts = document.get("usage", document) if isinstance(document, dict) else None
    if not isinstance(counts, dict):
        return Usage()

    def count(*names: str) -> int:
        values = (counts.get(name) for name in names)
        return max((int(value) for value in values if isinstance(value, int | float) and 0 <= value < 1e9), default=0)

    cached, written = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    sent = count("prompt_tokens", "prompt_eval_count") or count("input_tokens") + cached + written
    made = max(count("completion_tokens", "output_tokens", "eval_count"), count("total_tokens") - sent if sent else 0)
    return Usage(input=sent, output=made, cached=cached, written=written)


def wait_in(headers: Mapping[str, str], details: str) -> float | None:
    """The seconds that the server asks for before the next request, if it says."""
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after-ms"]) / 1000)
    with suppress(KeyError, ValueError):
        return max(0.0, float(headers["retry-after"]))
    with suppress(KeyError, ValueError, OverflowError):
        return max(0.0, parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return float(delay[1]) if (delay := _RETRY_DELAY.search(details)) else None


def describe_error(document: Any, body: bytes) -> tuple[str, str]:
    """An error's message, and its whole text."""
    if not isinstance(document, dict | list):
        text = body[:4000].decode(errors="replace")
        return ("a web page, not the API's answer", "") if text.lstrip().startswith("<") else (text or "no text", text)
    error = error_in(document) or document
    whole = json.dumps(error, ensure_ascii=False)[:8000]
    if not isinstance(error, dict):
        return whole, whole
    message = error.get("message") or error.get("detail")
    upstream = error["metadata"].get("raw") if isinstance(error.get("metadata"), dict) else None
    return (f"{message}: {upstream}" if upstream else str(message or whole))[:8000], whole


def outcome_of(refusal: Refusal, name: str, key_source: str) -> Reply:
    """The reply for a filtered or too long request. Else raises `Stopped`, `Transient` or `Rejected`."""
    status, details = refusal.status, refusal.details

    def stop(problem: str, remedy: str) -> Stopped:
        return Stopped(f"{name}: {problem} ({str(refusal).rstrip('.')}). {remedy}, then repeat the command to go on.")

    if refusal.is_filter:
        return Reply(stop="filtered", reason=f"The provider's filter stopped the request. {refusal}")
    if status == 413 or (status in (400, 422, 429, 500) and _TOO_LONG.search(details)):
        return Reply(stop="error", reason=f"The prompt is too long for the model. {refusal}")
    # A limit per day that frees a call every few seconds is a rate limit.
    is_rate_limit = refusal.wait is not None and "per day" in details
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(details) and not is_rate_limit):
        raise stop("the quota or credit is spent", "Add credit or wait for the quota")
    if status in (401, 407) or (status in (400, 403) and _BAD_KEY.search(details)):
        raise stop("the key was refused", f"Check {key_source}")
    if status in (404, 405, 410) or (status in (400, 403) and _NO_MODEL.search(details)):
        raise stop("the server has no such model or path", "Check the model's name and the endpoint (often ending /v1)")
    if 300 <= status < 400:
        raise stop("the server redirects, and keys follow no redirect", "Set the endpoint to the final address")
    if status in (429, 529):
        raise Throttled(str(refusal), wait=refusal.wait)
    if status in (408, 409, 425) or status >= 500:
        raise Transient(str(refusal), wait=refusal.wait)
    # A 403 is among these, since a firewall gives one for a single document that it dislikes.
    raise Rejected(str(refusal))
