"""The page's data, in compressed chunks that the browser decodes only when it needs them."""

import base64
import hashlib
import json
import zlib

from ntbench.render.escaping import printable

_CHUNK = 200_000
_LEAST_SHARED = 120

Address = tuple[int, int]
"""A chunk, and a place in it."""


def shown(text: str) -> str:
    """`text` as the page shows it, with control characters spelled out."""
    return printable(text.replace("\r\n", "\n"))


def packed(text: str) -> str:
    """`text` compressed and in base64, which cannot close the HTML element around it."""
    return base64.b64encode(zlib.compress(text.encode(), 4)).decode()


def as_json(value: object) -> str:
    """`value` as compact JSON."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), check_circular=False)


class Store:
    """Collects values into chunks, and gives each an address."""

    def __init__(self) -> None:
        self._chunks: list[str] = []
        self._open: list[str] = []
        self._size = 0
        self._shared: dict[bytes, Address] = {}

    def put(self, value: object) -> Address:
        """Add a value."""
        return self._append(as_json(value))

    def once(self, value: object) -> Address:
        """Add a value, unless an equal one was added in this way before."""
        encoded = as_json(value)
        key = hashlib.blake2b(encoded.encode(), digest_size=16).digest()
        if key not in self._shared:
            self._shared[key] = self._append(encoded)
        return self._shared[key]

    def text(self, text: str) -> str | Address:
        """A short text as it is, or the address of a long one, which is stored once."""
        return shown(text) if len(text) < _LEAST_SHARED else self.once(shown(text))

    def chunks(self) -> list[str]:
        """Everything that was added."""
        self._close()
        return self._chunks

    def _append(self, encoded: str) -> Address:
        address = (len(self._chunks), len(self._open))
        self._open.append(encoded)
        self._size += len(encoded)
        if self._size >= _CHUNK:
            self._close()
        return address

    def _close(self) -> None:
        if self._open:
            self._chunks.append(packed(f"[{','.join(self._open)}]"))
            self._open, self._size = [], 0
