"""The tokens that a server says it has counted, in each wire format."""

from typing import Any

from ntbench.models.chat_json import Json
from ntbench.records.chat import Usage


def count(value: Any) -> int:
    """A token count from a server. What is missing or absurd is 0."""
    return int(value) if isinstance(value, int | float) and 0 <= value < 1e9 else 0


def chat_usage(counts: Json) -> Usage:
    """The `usage` of a chat completion."""
    sent = count(counts.get("prompt_tokens"))
    # Gemini bills reasoning, but counts it in the total alone.
    made = max(count(counts.get("completion_tokens")), count(counts.get("total_tokens")) - sent if sent else 0)
    return _with_cache(sent, made, counts.get("prompt_tokens_details"))


def responses_usage(counts: Json) -> Usage:
    """The `usage` of the Responses API."""
    sent, made = count(counts.get("input_tokens")), count(counts.get("output_tokens"))
    return _with_cache(sent, made, counts.get("input_tokens_details"))


def anthropic_usage(counts: Json) -> Usage:
    """The `usage` of Anthropic's API, whose input tokens leave out those of the cache."""
    cached, written = count(counts.get("cache_read_input_tokens")), count(counts.get("cache_creation_input_tokens"))
    sent = count(counts.get("input_tokens")) + cached + written
    return Usage(input=sent, output=count(counts.get("output_tokens")), cached=cached, written=written)


def ollama_usage(document: Json) -> Usage:
    """The counts in a reply of Ollama's own API."""
    return Usage(input=count(document.get("prompt_eval_count")), output=count(document.get("eval_count")))


def _with_cache(sent: int, made: int, details: Any) -> Usage:
    details = details if isinstance(details, dict) else {}
    cached, written = count(details.get("cached_tokens")), count(details.get("cache_write_tokens"))
    return Usage(input=sent, output=made, cached=cached, written=written)
