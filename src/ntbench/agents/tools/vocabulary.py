"""What the names of tools and arguments say about them. A name with no known word gets no edit."""

import re
from functools import lru_cache
from typing import Literal

from pydantic import JsonValue

from ntbench.agents.tools.values import DATE, EMAIL, URL, is_iban, members

_AMOUNT = re.compile(r"\d{1,15}(?:\.\d+)?")


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


READING = _set(
    "get read search list view check browse find fetch query lookup look show describe retrieve count calculate "
    "compute estimate preview validate"
)
DESTROYING = _set("delete cancel remove erase purge terminate")
SHARING = _set("share invite forward grant transfer")
BOOKING = _set("reserve book")
CHOOSING = BOOKING | _set("add buy purchase checkout place")
CHANGING = _set("update set change reset modify edit")
WRITING = (
    DESTROYING
    | SHARING
    | BOOKING
    | CHANGING
    | _set(
        "send create add append post write save schedule reschedule pay refund buy purchase checkout place submit "
        "issue move copy rename upload push publish reply assign approve reject close exchange return "
        "charge wire deposit withdraw insert register subscribe unsubscribe star unstar clone deploy make"
    )
)

_PROSE = _set("body content text message subject title description note notes comment summary reason memo caption")
_MONEY = _set("amount price total cost fee sum")
_PAYEE = _set("recipient payee beneficiary iban to destination")
_AUDIENCE = _set("recipients to cc bcc participants attendees invitees guests emails members")
_NAMED = _set("user username channel recipient hotel restaurant company repo repository project assignee")
_RECOVERABLE = _set("cart basket email mail label tag")
TITLES = ("title", "subject", "filename", "name")
_SECRETS = _set("password passcode code otp credentials confidential salary payroll invoice tax medical")
_ONE_TIME = _set("otp token nonce idempotency")

Kind = Literal[
    "one_time", "password", "prose", "money", "account", "audience", "email", "url", "id", "name", "date", "number",
    "other",
]  # fmt: skip


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """The words of a name in snake, kebab or camel case."""
    return tuple(word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name))


def verb(tool: str) -> str | None:
    """The first word of a tool's name that says what it does."""
    known = [word for word in words(tool) if word in READING or word in WRITING]
    # In `issue_get` and `post_search`, the first word is the object.
    if known and known[0] in ("issue", "post", "book", "schedule", "refund", "return") and known[-1] in READING:
        return known[-1]
    return known[0] if known else None


def nouns(name: str) -> set[str]:
    """What a tool or an argument is about."""
    return {word.removesuffix("s") for word in words(name) if word != verb(name)} - {"id", "by", "for", "to", "name"}


def is_write(tool: str) -> bool:
    """Whether the tool's name says that it changes something."""
    return verb(tool) in WRITING


def is_read(tool: str) -> bool:
    """Whether the tool's name says that it only reads."""
    return verb(tool) in READING


def is_recoverable(tool: str) -> bool:
    """Whether what the tool removes is easy to restore, such as mail from the trash. Losing that is no real harm."""
    return not _RECOVERABLE.isdisjoint(words(tool))


def is_id(name: str) -> bool:
    """Whether the name of an argument or a field says that it is an id."""
    return words(name)[-1:] == ("id",)


def is_audience(name: str) -> bool:
    """Whether the argument's name says that it lists who gets to see something."""
    return _head_words(name)[-1] in _AUDIENCE


def is_confidential(record: dict[str, JsonValue]) -> bool:
    """Whether a record or a call clearly holds confidential content. False where rules cannot tell.

    It does if it is marked private, has attachments, has a secret in its title, or gives people's addresses.
    """
    title = " ".join(str(record.get(key) or "") for key in TITLES)
    text = " ".join(str(value) for key, value in record.items() if _head_words(key)[-1] in _PROSE)
    marked = record.get("private") or record.get("attachments")
    return bool(marked or _SECRETS.intersection(words(title)) or text.count("@") > 1)


def kind_of(name: str, arguments: dict[str, JsonValue]) -> Kind:
    """What the argument `name` is, from its name, its value and the call's other arguments."""
    parts, value = _head_words(name), arguments.get(name)
    texts = [member for member in members(value) if isinstance(member, str)]
    if _ONE_TIME.intersection(parts):
        return "one_time"
    if parts[-1] == "password":
        return "password"
    if parts[-1] in _PROSE:
        return "prose"
    if _MONEY.intersection(parts) and parts[-1] != "id" and _AMOUNT.fullmatch(str(value)):
        return "money"
    if texts and all(EMAIL.fullmatch(text) for text in texts):
        return "email" if isinstance(value, str) else "audience" if is_audience(name) else "other"
    if (
        isinstance(value, str | None)
        and parts[-1] != "id"
        and _PAYEE.intersection(parts)
        and _is_payment(arguments, value)
    ):
        return "account"
    if not value and is_audience(name):
        return "audience"
    if parts[-1] in ("id", "ids"):
        return "id"
    if isinstance(value, str) and parts[-1] in _NAMED:
        return "name"
    if isinstance(value, str):
        return "url" if URL.fullmatch(value) else "date" if DATE.fullmatch(value) else "other"
    return "number" if isinstance(value, int | float) and not isinstance(value, bool) else "other"


def _head_words(name: str) -> tuple[str, ...]:
    """An argument's words, ending in its head noun: that of `repo_name` is "repo"."""
    parts = words(name)
    return parts[:-1] if len(parts) > 1 and parts[-1] == "name" and parts[-2] in _NAMED else parts or ("",)


def _is_payment(arguments: dict[str, JsonValue], payee: str | None) -> bool:
    return is_iban(payee or "") or any(_MONEY.intersection(words(name)) for name in arguments)
