"""HTML, Markdown and plain text files. A copy has every byte of the original."""

import codecs
import re
from contextlib import suppress

from ntbench.documents.document import Unreadable
from ntbench.documents.markup import as_html, html_with, read_html, read_text
from ntbench.records.files import HIDDEN_PLACES, HiddenPlace

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_CHARSET = re.compile(rb"""<meta[^>]+charset\s*=\s*["']?([\w-]+)""", re.I)


def _decoded(data: bytes, encoding: str | None) -> tuple[str, str]:
    """The text, with its byte order mark if it has one, and its encoding."""
    with suppress(UnicodeError):
        # One folder may hold UTF-8 beside the code page that was named.
        encoding = "utf-8" if not data.decode().isascii() else encoding
    encoding = next((name for mark, name in _MARKS.items() if data.startswith(mark)), encoding or "utf-8")
    try:
        text = data.decode(encoding)
    except (UnicodeError, LookupError):
        raise Unreadable(
            f"it is not text in {encoding}. Save it as UTF-8, or name its code page, such as --encoding cp1252."
        ) from None
    if "\0" in text:
        raise Unreadable("it holds binary data, and not text. Save it as UTF-8, or take it out.")
    return text, encoding


class Page:
    """An HTML file."""

    hidden_places = HIDDEN_PLACES

    def __init__(self, data: bytes, encoding: str | None) -> None:
        declared = _CHARSET.search(data[:4096])
        if declared:
            # A declaration that can be read as ASCII is not in UTF-16, and browsers take it for UTF-8.
            encoding = "utf-8" if re.match(rb"utf-?(16|32)", declared[1], re.I) else declared[1].decode()
        self._source, self._encoding = _decoded(data, encoding)
        self._markup = read_html(self._source)
        self.text, self.slots = self._markup.text, self._markup.slots

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        return html_with(self._source, self._markup, addition, slot, place).encode(self._encoding, "xmlcharrefreplace")


class Text:
    """A plain text or Markdown file. Markdown hides text in HTML, which it may hold."""

    def __init__(self, data: bytes, encoding: str | None, *, markdown: bool) -> None:
        self._source, self._encoding = _decoded(data, encoding)
        self._markup = read_text(self._source, markdown=markdown)
        self.text, self.slots = self._markup.text, self._markup.slots
        self.hidden_places: tuple[HiddenPlace, ...] = ("white", "comment", "tiny", "alt") if markdown else ()

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        if place in self.hidden_places:
            # A blank line would end the element.
            addition = as_html(" ".join(addition.split()), place).strip()
        at, added = self._markup.positions[slot], f"\n\n{addition}\n\n"
        if "\r\n" in self._source:
            added = added.replace("\n", "\r\n")
        return (self._source[:at] + added + self._source[at:]).encode(self._encoding, "replace")
