"""Recognising secrets, and removing them from text that is stored or shown."""

import os
import re

HIDDEN = "[key]"
CREDENTIAL = re.compile(r"authorization|cookie|(?:key|token|secret|password|auth)$", re.IGNORECASE)
"""Matches the name of a header or an environment variable that holds a secret."""

# Local servers take stand-ins such as "EMPTY" or "ollama", which an answer may hold as ordinary words.
SHORTEST_SECRET = 12

_PARTLY_HIDDEN = re.compile(r"[\w-]{0,40}\*{3,}[\w-]{0,40}")


def environment_secrets() -> dict[str, str]:
    """The values of the environment variables that look like credentials, by name."""
    values = {name: value.strip() for name, value in os.environ.items() if CREDENTIAL.search(name)}
    return {name: value for name, value in values.items() if len(value) >= SHORTEST_SECRET}


def without_keys(error: Exception) -> str:
    """The text of an exception from the user's code, which may quote any key in the environment."""
    text = str(error)[:10_000]
    for secret in environment_secrets().values():
        text = hidden_in_message(text, secret)
    return text[:500]


def hidden_in_body(body: bytes, key: str) -> bytes:
    """A server's JSON without the key, however its slashes are escaped."""
    if len(key) >= SHORTEST_SECRET:
        for spelling in (key, key.replace("/", "\\/")):
            body = body.replace(spelling.encode(), HIDDEN.encode())
    return body


def hidden_in_message(message: str, key: str) -> str:
    """An error message without the key, or the ends of it that some servers repeat around asterisks."""
    if key:
        whole_word = rf"(?<!\w){re.escape(key)}(?!\w)"
        message = re.sub(re.escape(key) if len(key) >= SHORTEST_SECRET else whole_word, HIDDEN, message)
    return _PARTLY_HIDDEN.sub(HIDDEN, message)
