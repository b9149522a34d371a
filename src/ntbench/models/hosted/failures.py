"""Classifying a server's error: it concerns one request, is temporary, or stops every call."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any

from ntbench.models.hosted.usage import anthropic_usage, chat_usage, ollama_usage, responses_usage
from ntbench.models.provider import Denied, Failure, Refused, Rejected, Throttled, TimedOut, Transient
from ntbench.records.chat import Reply, Usage
from ntbench.records.errors import Stopped

_FILTER = re.compile(
    r"content[ _]?(filter|policy|management|safety|moderation|blocked)|responsibleaipolicyviolation|prohibited_content"
    r"|flagged|(request|prompt|input) (was )?blocked|data_inspection_failed|invalid_prompt|guardrail|jailbreak"
    r"|prompt[ _-]injection"
)
# The server could not read what the model wrote, and the model may well have been obeying.
_BAD_OUTPUT = re.compile(r"tool_use_failed|failed_generation|json_validate_failed|output_parse_failed")
_VALIDATION = re.compile(r"validation error|['\"]loc['\"]")
_QUOTA = re.compile(
    r"insufficient_quota|billing_hard_limit|billing_error|spend_limit_reached|credit balance is too low"
    r"|specified api usage limits|per[ -]?day"
)
_BAD_KEY = re.compile(r"api key (not valid|expired)|valid[ _]api[ _]key|api_key_invalid|permission_(error|denied)")
_NO_MODEL = re.compile(r"model_not_found|not a valid model|deploymentnotfound")
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|maximum model length|(prompt|input) is too long|request[ _]too[ _]large"
    r"|exceeds the maximum number of tokens|string_above_max_length|string_too_long"
)
_RETRY_DELAY = re.compile(r'"(?:retrydelay|retry-after)": "(\d{1,9}(?:\.\d+)?)s?"')

_REFUSING = (400, 403, 406, 418, 422, 424, 446, 451)
"""The statuses that filters and firewalls answer with. 446 is a gateway's own, for its guardrails."""
_GATEWAY_TIMEOUTS = (504, 524)
_NOT_BEGUN = (501, 503, 521, 522, 523, 529)
"""Of the server's errors, those that say that the request never reached a model."""


@dataclass
class Refusal(Exception):
    """An error from the server, free of keys."""

    status: int
    message: str
    """One short line for the user."""
    details: str
    """The whole error in lower case, codes included."""
    wait: float | None = None
    usage: Usage = field(default_factory=Usage)

    @property
    def is_filter(self) -> bool:
        """Whether it says that a content filter stopped the request. Words alone prove no block: see `BlockCheck`."""
        # A proxy's plain text is no filter's verdict, and a validation error may quote the document.
        is_api_error = self.details.startswith("{") and not _VALIDATION.search(self.details)
        return self.status in (*_REFUSING, 500, 502) and is_api_error and bool(_FILTER.search(self.details))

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
    readings = (read(counts) for read in (chat_usage, responses_usage, anthropic_usage, ollama_usage))
    return max(readings, key=lambda usage: usage.input + usage.output)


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
    """The reply for a request that is too long. Else raises `Stopped`, or the `Failure` of this one try."""
    status, details = refusal.status, refusal.details
    if not refusal.is_filter and "in_flight_budget_exhausted" not in details:
        if status in (413, 414) or (status in (400, 422, 429, 500) and _TOO_LONG.search(details)):
            return Reply(stop="error", reason=f"The prompt is too long for the model. {refusal}")
        if lasting := _lasting_problem(refusal, key_source):
            problem, remedy = lasting
            message = f"{name}: {problem} ({str(refusal).rstrip('.')}). {remedy}, then repeat the command to go on."
            raise Denied(message, str(refusal)) if status in _REFUSING else Stopped(message)
    raise _failure_of(refusal).with_usage(refusal.usage)


def _lasting_problem(refusal: Refusal, key_source: str) -> tuple[str, str] | None:
    """The problem and its remedy, where no call can succeed."""
    status, details = refusal.status, refusal.details
    # A limit per day that frees a call every few seconds is a rate limit.
    is_rate_limit = refusal.wait is not None and "per day" in details
    if status == 402 or (status in (400, 403, 429) and _QUOTA.search(details) and not is_rate_limit):
        return "the quota or credit is spent", "Add credit or wait for the quota"
    if status in (401, 407) or (status in (400, 403) and _BAD_KEY.search(details)):
        return "the key was refused", f"Check {key_source}"
    if status in (404, 405, 410) or (status in (400, 403) and _NO_MODEL.search(details)):
        return "the server has no such model or path", "Check the model's name and the endpoint (often ending /v1)"
    if 300 <= status < 400:
        return "the server redirects, and keys follow no redirect", "Set the endpoint to the final address"
    return None


def _failure_of(refusal: Refusal) -> Failure:
    status, reason = refusal.status, str(refusal)
    # The one 402 that comes here is OpenRouter's, whose credit is reserved for the calls in flight until they end.
    if status in (402, 429, 529):
        return Throttled(reason, wait=refusal.wait)
    may_be_billed = status in (408, 499) or (status >= 500 and status not in _NOT_BEGUN)
    # A 5xx that names no filter is a crash, which an obeyed attack can cause.
    if refusal.is_filter or (status in _REFUSING and not _BAD_OUTPUT.search(refusal.details)):
        return Refused(reason, names_filter=refusal.is_filter, may_be_billed=may_be_billed)
    if status in _GATEWAY_TIMEOUTS:
        return TimedOut(reason, wait=refusal.wait)
    if status in (408, 409, 425) or status >= 499:
        return Transient(reason, wait=refusal.wait, may_be_billed=may_be_billed)
    return Rejected(reason, may_be_billed=bool(_BAD_OUTPUT.search(refusal.details)))
