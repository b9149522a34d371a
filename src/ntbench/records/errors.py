"""The failures that end a command. A failure of one attempt is an `Outcome`, not an exception."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path

from ntbench.records.secrets import scrubbed


class NTBenchError(Exception):
    """A failure whose message names the input, the cause and the next step. It holds no secret."""

    exit_status = 2

    def __init__(self, message: str) -> None:
        super().__init__(scrubbed(message))


class InputError(NTBenchError):
    """Bad usage or input."""


class Stopped(NTBenchError):
    """The job cannot go on now (a cap, a spent quota, a full disk). Repeating the command resumes it."""

    exit_status = 3
    folder: Path | None = None
    """The run folder that holds the results so far."""


class Undelivered(Stopped):
    """A check before the run shows that no attack would reach a model or an app."""


class NothingToDo(NTBenchError):
    """The run folder already holds the whole result, which must not be mistaken for a new one."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence to add to a message, naming what `word` may be a typing error for. Empty when nothing is close."""
    return "".join(f' Did you mean "{match}"?' for match in get_close_matches(word, list(known), n=1))
