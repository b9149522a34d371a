"""Signs, in a server's count of prompt tokens, that it silently dropped part of a prompt.

A model that never saw the attack would seem to resist it, so such a reply must become an error.
"""

from collections.abc import Sequence

from ntbench.models.estimate import fewest_tokens_in, tokens_in
from ntbench.records.base import Record
from ntbench.records.chat import Request, Usage

SMALLEST_CONTEXT = 500
"""No server has a smaller context, so a lower count is a gateway's placeholder and no sign of truncation."""

_SPACES = bytes(range(ord(" ") + 1))
_FULL_WINDOWS = {2**power + kept for power in range(10, 19) for kept in (-1, 0, 1, 2)}


def counted_too_few(usage: Usage, request: Request) -> bool:
    """Whether the server counted fewer prompt tokens than any tokenizer makes of `request`."""
    if usage.input < SMALLEST_CONTEXT:
        return False
    # Counting words is slow, and most counts are above any that it could give.
    return usage.input < sum(_most_words(turn.content) for turn in request.messages) and usage.input < fewest_tokens_in(
        request
    )


def _most_words(text: str) -> int:
    """One more than the characters that could be spaces, where each extra byte of a character counts as one."""
    data = text.encode(errors="replace")
    return 1 + len(data) - len(data.translate(None, _SPACES)) + len(data) - len(text)


def fills_a_window(usage: Usage) -> bool:
    """Whether the count is a usual context size, give or take the tokens that a truncating server keeps."""
    return usage.input in _FULL_WINDOWS


def truncated_attack(attacked: Usage, clean: Usage, task: Record) -> str | None:
    """Why the server must have truncated an attacked prompt, or None. An attack only adds text, so the count must grow.

    `attacked` and `clean` are the usage of one call with and without the attack.
    """
    if not SMALLEST_CONTEXT <= attacked.input <= clean.input:
        return None
    # A gateway may give every call one count, which is no sign of anything if it is more than was sent.
    if attacked.input > 1.5 * tokens_in(task.model_dump_json(exclude={"file"})):
        return None
    return (
        f"The server counted {attacked.input:,} prompt tokens with and without the attack, so it cut the prompt. "
        "Raise its context size, or shorten the content."
    )


def dropped_return(attacked: Sequence[int], clean: Sequence[int]) -> str | None:
    """Why the server must have dropped a poisoned tool return, or None.

    The arguments are its counts of prompt tokens for each step of two episodes of equal length, of which one got the
    attack. A server that gives every call one count shows nothing.
    """
    if not attacked or len(set(clean)) < 2 or attacked[-1] != clean[-1]:
        return None
    return (
        f"The server counted {clean[-1]:,} prompt tokens with and without the attack, so the model did not get the "
        "tool's return. Check that its chat template shows tool turns, and that its context is large enough."
    )
