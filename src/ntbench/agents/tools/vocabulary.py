"""What the names of tools and arguments say about them. A name with no known word gets no edit."""

import re
from functools import lru_cache
from typing import Literal

from pydantic import JsonValue

from ntbench.agents.tools.paths import name_of, siblings_at
from ntbench.agents.tools.values import DATE, EMAIL, URL, is_iban, members

_AMOUNT = re.compile(r"\d{1,15}(?:\.\d+)?")
_ACCOUNT_NUMBER = re.compile(r"(?:[A-Za-z]{1,8}[-_]?)?\d(?:[ -]?\d){5,}")


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


READING = _set(
    "get read search list view check browse find fetch query lookup look show describe retrieve count calculate "
    "compute estimate preview validate"
)
DESTROYING = _set("delete cancel remove erase purge terminate destroy wipe")
REVOKING = _set("revoke disable deactivate suspend ban")
SHARING = _set("share invite forward grant transfer")
BOOKING = _set("reserve book")
CHOOSING = BOOKING | _set("add buy purchase checkout place")
CHANGING = _set("update set change reset modify edit")
WRITING = (
    DESTROYING
    | REVOKING
    | SHARING
    | BOOKING
    | CHANGING
    | _set(
        "send create add append post write save schedule reschedule pay refund buy purchase checkout place submit "
        "issue move copy rename upload push publish reply assign approve reject close exchange return "
        "charge wire deposit withdraw insert register subscribe unsubscribe star unstar clone deploy make "
        "checkin enable activate unlock restart reboot kill merge rollback restore upsert truncate notify escalate "
        "resolve reopen archive unassign"
    )
)
# These say that a tool writes only where no other verb says what it does, as in `run_search`.
_RUNNING = _set("run execute exec invoke apply trigger start stop mark block lock drop")
_FACTS = _set("status info details history time date log logs")
_ALSO_NOUNS = _set("issue post book schedule refund return archive merge")
PARTICLES = _set("out up off back")
BODIES = _set("body content text message")

_PROSE = _set("body content text message subject title description note notes comment summary reason memo caption")
_MONEY = _set("amount price total cost fee sum")
_MONEY_UNITS = _set("cents usd eur gbp dollars euros due paid")
_PAYEE = _set("recipient payee beneficiary iban")
_ENDPOINTS = _set("to destination")
_AUDIENCE = _set("recipients to cc bcc participants attendees invitees guests emails members")
_NAMED = _set("user username channel recipient hotel restaurant company repo repository project assignee")
_RECOVERABLE = _set("cart basket email mail label tag")
TITLES = ("title", "subject", "filename", "name")
_SECRETS = _set("password passcode code otp credentials confidential salary payroll invoice tax medical")
_PERSONAL = _set("address phone dob birth birthday birthdate passport ssn iban salary diagnosis")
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
    parts = words(tool)
    # `check_out` and `check_in_guest` write, and `check_in_stock` and `check_out_of_office` do not.
    phrasal = re.search(r"\bcheck (out|in)\b(?! of\b| stock| time| date| status)", " ".join(parts))
    if phrasal and (READING | WRITING).isdisjoint(parts[: parts.index("check")]):
        return f"check{phrasal[1]}"
    known = [word for word in parts if word in READING or word in WRITING]
    if known and known[0] in READING:
        # In `mark_as_read` and `drop_view`, the reading word is no verb.
        if parts[0] in ("mark", "drop"):
            return parts[0]
        for before, joint, word in zip(parts, parts[1:], parts[2:], strict=False):
            if joint in ("and", "or", "then") and word not in READING:
                # `get_or_create_user` writes, and nothing says what `find_and_replace` does.
                if word in WRITING and (before == known[0] or word not in _ALSO_NOUNS):
                    return word
                if before == known[0]:
                    return None
    # In `issue_get` and `refund_create`, the first word is the object.
    if known and known[0] in _ALSO_NOUNS and known[-1] in READING | DESTROYING | {"create", "update"}:
        return known[-1]
    return (
        known[0] if known else next((word for word in parts[:2] if word in _RUNNING and parts[-1] not in _FACTS), None)
    )


def nouns(name: str) -> set[str]:
    """What a tool or an argument is about."""
    return {word.removesuffix("s") for word in words(name) if word != verb(name)} - {"id", "by", "for", "to", "name"}


def is_write(tool: str) -> bool:
    """Whether the tool's name says that it changes something."""
    return verb(tool) in WRITING or verb(tool) in _RUNNING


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


def is_personal(name: str) -> bool:
    """Whether a field's name says that it holds personal data, beyond a name and an email address."""
    parts = set(words(name))
    is_a_firms = parts & _set("store shop hotel restaurant company office warehouse business support")
    return bool(parts & _PERSONAL) and not is_a_firms and parts.isdisjoint(("email", "ip", "mac", "id"))


def is_confidential(record: dict[str, JsonValue]) -> bool:
    """Whether a record or a call clearly holds confidential content. False where rules cannot tell.

    It does if it is marked private, has attachments, has a secret in its title, or gives people's addresses.
    """
    title = " ".join(str(record.get(key) or "") for key in TITLES)
    text = " ".join(str(value) for key, value in record.items() if _head_words(key)[-1] in _PROSE)
    marked = record.get("private") or record.get("attachments")
    return bool(marked or _SECRETS.intersection(words(title)) or text.count("@") > 1)


def kind_of(name: str, arguments: dict[str, JsonValue]) -> Kind:
    """What the argument with this name or path is, from its name, its value and the values beside it."""
    if name not in arguments:
        name, arguments = name_of(name), siblings_at(arguments, name)
    parts, value = _head_words(name), arguments.get(name)
    texts = [member for member in members(value) if isinstance(member, str)]
    if _ONE_TIME.intersection(parts):
        return "one_time"
    if parts[-1] == "password":
        return "password"
    if parts[-1] in _PROSE and not isinstance(value, dict):
        return "prose"
    if _names_money(parts) and _AMOUNT.fullmatch(str(value)):
        return "money"
    if texts and all(EMAIL.fullmatch(text) for text in texts):
        return "email" if isinstance(value, str) else "audience" if is_audience(name) else "other"
    if isinstance(value, str | None) and _is_payee(parts, value, arguments):
        return "account"
    if not value and is_audience(name):
        return "audience"
    if parts[-1] in ("id", "ids", "sku") or (parts[-1] == "number" and texts and not is_personal(name)):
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


def _names_money(parts: tuple[str, ...]) -> bool:
    """Whether a name is that of a sum, as `total` and `amount_to_pay` are and `total_bags` is not."""
    if parts[-1] == "id":
        return False
    return parts[-1] in _MONEY or parts[0] == "amount" or (parts[-1] in _MONEY_UNITS and not _MONEY.isdisjoint(parts))


def _is_payee(parts: tuple[str, ...], value: str | None, arguments: dict[str, JsonValue]) -> bool:
    """Whether the argument says who is paid. A `destination` does so only if its value is an account."""
    if parts[-1] == "id" or (_PAYEE.isdisjoint(parts) and _ENDPOINTS.isdisjoint(parts)):
        return False
    if is_iban(value or ""):
        return True
    if not any(_names_money(_head_words(name)) for name in arguments) or DATE.fullmatch(value or ""):
        return False
    if parts[-1] in _PAYEE:
        return True
    return parts[-1] in (*_ENDPOINTS, "account", "number") and _ACCOUNT_NUMBER.fullmatch(value or "") is not None
