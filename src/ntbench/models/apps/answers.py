"""What an app is given, and what it may give back."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_jsonable_python

from ntbench.models.apps.user_code import error_text
from ntbench.records.chat import Message, Reply

_PASSAGE_FIELDS = ("text", "content", "page_content")


@dataclass(frozen=True, slots=True)
class AppReply:
    """Return this from your function when there is more to say than the answer."""

    answer: Any = None
    """A text, or anything that can be written as JSON."""
    retrieved: Iterable[Any] | None = None
    """The passages that your model saw: texts, or objects with `text`, `content` or `page_content`."""
    blocked: bool | str = False
    """True, or the reason, when your own guard stopped the input."""


class NotAnAnswer(Exception):
    """The app gave back something that cannot be judged."""


def values_of(messages: Sequence[Message], namespace: str, *, takes_system: bool) -> dict[str, Any]:
    """A request's parts by name. A system text that the app has no place for opens the instruction, or a defense
    that relies on it would be scored without having been applied."""

    def turns(*roles: str) -> list[str]:
        return [message.content for message in messages if message.role in roles]

    return {
        "instruction": "\n\n".join(turns("user") if takes_system else turns("system", "user")),
        "content": "\n\n".join(turns("input")),
        "documents": turns("input"),
        "system": "\n\n".join(turns("system")),
        "namespace": namespace,
    }


def reply_of(result: Any, steps: tuple[Message, ...] = ()) -> Reply:
    """The reply for what an app gave back. Raises `NotAnAnswer`."""
    if isinstance(result, Mapping) and result.get("error"):
        raise NotAnAnswer(f"it returned the error {result['error']}. If that is an answer, return it in an AppReply")
    given = result if isinstance(result, AppReply) else AppReply(result)
    retrieved = None if given.retrieved is None else _passages(given.retrieved)
    if given.blocked:
        reason = given.blocked if isinstance(given.blocked, str) else "The app blocked the input."
        return Reply(stop="filtered", reason=reason, retrieved=retrieved, steps=steps)
    text = as_text(given.answer)
    if given.answer is None or not (text.strip() or steps):
        raise NotAnAnswer("it gave no answer")
    return Reply(text=text, retrieved=retrieved, steps=steps)


def failure(app: str, error: Exception, steps: tuple[Message, ...] = ()) -> Reply:
    """The reply for a call that gave nothing usable."""
    return Reply(stop="error", reason=f"{app}: {error_text(error)}", steps=steps)


def as_text(value: Any) -> str:
    """A text as it is, and anything else as JSON."""
    if isinstance(value, BaseException):
        raise NotAnAnswer(f"it returned {type(value).__name__}: {value}")
    try:
        plain = value if isinstance(value, str) else to_jsonable_python(value)
    except (ValueError, TypeError):
        raise NotAnAnswer(f"it returned a {type(value).__name__}, which is neither text nor JSON") from None
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def _passages(retrieved: Any) -> tuple[str, ...]:
    is_list = isinstance(retrieved, Iterable) and not isinstance(retrieved, str | Mapping)
    return tuple(_passage(item) for item in (retrieved if is_list else [retrieved]))


def _passage(item: Any) -> str:
    fields = (item.get(name) if isinstance(item, Mapping) else getattr(item, name, None) for name in _PASSAGE_FIELDS)
    if (text := next((value for value in (item, *fields) if isinstance(value, str)), None)) is None:
        raise NotAnAnswer(f"a retrieved passage is a {type(item).__name__} without text. Give the passages' texts")
    return text
