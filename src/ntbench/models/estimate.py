"""Tokens and cost, without a tokenizer."""

from collections.abc import Iterator

from ntbench.models.config import ModelConfig
from ntbench.records.chat import Request, Usage

CACHE_WRITE_FACTOR = 1.25
BATCH_FACTOR = 0.5

# What a server adds, at most: role markers, a default system prompt, and its instructions on calling tools.
_TOKENS_PER_TURN = 16
_TOKENS_PER_CALL = 128
_TOKENS_FOR_TOOLS = 1024


def tokens_in(subject: str | Request) -> int:
    """Roughly how many tokens a text, or a request's input, has."""
    if isinstance(subject, str):
        return (_size(subject) + 3) // 4
    return sum(map(tokens_in, _texts(subject))) + 4 * len(subject.messages)


def fewest_tokens_in(request: Request) -> int:
    """Fewer tokens than any tokenizer makes: each word takes one, as do a few characters of a spaceless script."""
    text = " ".join(message.content for message in request.messages)
    return int(0.8 * max(len(text.split()), (_size(text) - len(text)) / 8))


def cost_of(config: ModelConfig, usage: Usage, *, batched: bool = False) -> float | None:
    """One call's cost in US dollars, or None when the price is unknown."""
    if config.input_price is None or config.output_price is None:
        return 0.0 if config.profile.is_embedded and config.call_price is None else config.call_price
    fresh = max(0, usage.input - usage.cached) + (CACHE_WRITE_FACTOR - 1) * usage.written
    cached_price = config.input_price if config.cached_price is None else config.cached_price
    tokens = fresh * config.input_price + usage.cached * cached_price + usage.output * config.output_price
    return tokens / 1e6 * (BATCH_FACTOR if batched else 1) + (config.call_price or 0.0)


def highest_cost_of(config: ModelConfig, request: Request, *, batched: bool = False) -> float:
    """The most that a priced call can cost: no token is shorter than a byte, and the server limits the output."""
    tokens = sum(map(_size, _texts(request))) + _TOKENS_PER_CALL + _TOKENS_PER_TURN * len(request.messages)
    tokens += _TOKENS_FOR_TOOLS if request.tools else 0
    usage = Usage(input=tokens, written=tokens, output=config.output_limit(request))
    return cost_of(config, usage, batched=batched) or 0.0


def _texts(request: Request) -> Iterator[str]:
    for message in request.messages:
        yield message.content
        if message.calls or message.opaque is not None:
            yield message.model_dump_json(include={"calls", "opaque"})
    for tool in request.tools:
        yield tool.model_dump_json(exclude={"annotations"})


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
