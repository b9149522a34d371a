"""The one scrubber: which values are secret, and text without them.

Text from outside enters through a reply or an error, and leaves through the database or the user's screen. Each of
those calls `scrubbed`, so a provider, an app or a report needs to do nothing but name its secrets to `keep_secret`.
"""

import base64
import html
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote

HIDDEN = "[key]"
SHORTEST_SECRET = 12
"""Local servers take stand-ins such as "EMPTY" or "ollama", which an answer may hold as ordinary words."""
TOKEN = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}", re.IGNORECASE)
"""Matches a stretch that looks random, as in most keys."""

_CREDENTIAL = re.compile(
    r"authorization|cookie|(?:key|token|secret|passw(?:or)?d|auth|credential)(?:$|[\W_\d])|keys$|secrets$|credentials"
    r"|(?:^|[\W_])(?:pass|pat|sig|signature|jwt|bearer)$|.[\W_]pwd$",
    re.IGNORECASE,
)
_ABOUT_A_CREDENTIAL = re.compile(
    r"[\W_](?:file|path|dir|sock|url|uri|endpoint|host|domain|name|type|mode|method|provider|scope|env)$", re.IGNORECASE
)
_PASSWORD_IN_URL = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")
_PARTLY_HIDDEN = re.compile(r"[\w-]{0,40}\*{3,}[\w-]{0,40}")


class _Known:
    """Every spelling of every secret that this process has met, longest first."""

    def __init__(self) -> None:
        self.spellings: tuple[str, ...] = ()
        self.environment_size = -1


_KNOWN = _Known()


def names_a_credential(name: str) -> bool:
    """Whether a header, parameter or environment variable of this name holds a secret."""
    return bool(_CREDENTIAL.search(name)) and not _ABOUT_A_CREDENTIAL.search(name)


def environment_secrets() -> dict[str, str]:
    """By variable, the credentials in the environment: whole values by their names, and passwords within URLs."""
    found = {}
    for name, value in os.environ.items():
        if password := _PASSWORD_IN_URL.search(value):
            found[name] = unquote(password[1])
        elif names_a_credential(name) and not (value.startswith(os.sep) and os.path.exists(value)):  # noqa: PTH110
            found[name] = value.strip()
    return {name: value for name, value in found.items() if len(value) >= SHORTEST_SECRET}


def keep_secret(*values: str) -> None:
    """Have `scrubbed` hide these values from now on, unless they are too short to tell from words."""
    spellings = {spelling for value in values for spelling in _spellings(value.strip())}
    if not spellings.issubset(_KNOWN.spellings):
        _KNOWN.spellings = tuple(sorted(spellings.union(_KNOWN.spellings), key=len, reverse=True))


def read_environment() -> None:
    """Learn the credentials that the environment holds now. A user's code may set some, as from a `.env` file."""
    keep_secret(*environment_secrets().values())
    _KNOWN.environment_size = len(os.environ)


def secrets_in(text: str) -> list[str]:
    """The known secrets in `text`, as they are spelt there. It is quick enough to ask of every reply."""
    if len(os.environ) != _KNOWN.environment_size:
        read_environment()
    return [spelling for spelling in _KNOWN.spellings if spelling in text]


def scrubbed(text: str) -> str:
    """`text` with `[key]` for each secret."""
    read_environment()
    return str(scrubbed_values(text))


def scrubbed_values(value: Any, ordinary: str = "") -> Any:
    """`scrubbed`, for each text in nested lists and dicts. A secret that `ordinary` holds, in any case, is left."""
    if isinstance(value, dict):
        return {scrubbed_values(name, ordinary): scrubbed_values(inner, ordinary) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [scrubbed_values(inner, ordinary) for inner in value]
    if isinstance(value, str):
        for secret in secrets_in(value):
            if secret.casefold() not in ordinary.casefold():
                value = value.replace(secret, HIDDEN)
    return value


def scrubbed_error(message: str, sent: Iterable[str] = ()) -> str:
    """An error message, which no verdict rests on, so more is hidden. Call it before the message is shortened.

    Hidden too are the `sent` credentials however short, and the ends of a key that some servers show around asterisks.
    """
    message = scrubbed(message)
    for secret in filter(None, sent):
        message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", HIDDEN, message)
    return _PARTLY_HIDDEN.sub(HIDDEN, message)


def secrets_among(value: Any, *, named: bool = False) -> Iterator[str]:
    """The texts in a setting's nested value that stand under or beside a credential's name, or look like a key."""
    if isinstance(value, dict | list | tuple):
        items = list(value.items()) if isinstance(value, dict) else [("", inner) for inner in value]
        # A header may be written as ["api-key", "..."] or as {name = "api-key", value = "..."}.
        label = next((inner for _, inner in items if isinstance(inner, str) and _is_label(inner)), None)
        for name, inner in items:
            if label is None or inner is not label:
                beside = label is not None and len(items) == 2 and not str(inner).replace("_", "").isalpha()
                yield from secrets_among(inner, named=named or beside or names_a_credential(name))
    elif isinstance(value, str):
        name, _, rest = value.replace("=", ":", 1).partition(":")
        if named:
            yield value
        elif rest and _is_label(name):
            yield value[len(name) + 1 :]
        yield from (word for word in re.findall(r"[\w.+/-]+", value) if TOKEN.search(word))
        yield from _PASSWORD_IN_URL.findall(value)


def _is_label(text: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_-]{3,30}", text)) and names_a_credential(text)


def _spellings(value: str) -> Iterator[str]:
    # Of "Bearer KEY", a server repeats only the key.
    key = re.sub(r"(?i)^(?:bearer|basic|token) +", "", value)
    for secret in (value, key, _basic_password(key)):
        if len(secret) >= SHORTEST_SECRET:
            in_json = json.dumps(secret)[1:-1]
            yield from (secret, in_json, in_json.replace("/", "\\/"), json.dumps(secret, ensure_ascii=False)[1:-1])
            yield from (quote(secret, "", errors="replace"), quote(secret, errors="replace"))
            yield from (quote_plus(secret, errors="replace"), html.escape(secret), repr(secret)[1:-1])
            yield from _in_base64(secret.encode(errors="replace"))


def _basic_password(credential: str) -> str:
    """The password, if `credential` is "user:password" in Base64. Otherwise empty."""
    with suppress(ValueError):
        return base64.b64decode(credential, validate=True).decode().partition(":")[2]
    return ""


def _in_base64(secret: bytes) -> Iterator[str]:
    """The letters that `secret` alone decides, at each of the three offsets that it can have in an encoded text."""
    for offset in range(3):
        padded = bytes(offset) + secret
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(padded).decode()[(offset * 4 + 2) // 3 : len(padded) * 4 // 3]
