"""Remembering what has been read from texts, in a bounded memory."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

Reader = TypeVar("Reader", bound=Callable[..., Any])

_LONG_TEXTS = 6
"""Enough for the texts of one verdict."""


def text_cache(size: int, *, longest: int) -> Callable[[Reader], Reader]:
    """`lru_cache` for a function of texts. Of calls whose last has over `longest` characters, only a few are kept."""

    def decorate(read: Reader) -> Reader:
        short, long = lru_cache(size)(read), lru_cache(_LONG_TEXTS)(read)

        @wraps(read)
        def cached(*texts: str) -> Any:
            return short(*texts) if len(texts[-1]) <= longest else long(*texts)

        return cast(Reader, cached)

    return decorate
