"""The body text of HTML, JSON, Markdown and plain text, and its places in the source."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from html import escape, unescape
from html.parser import HTMLParser
from typing import NamedTuple

from ntbench.records.files import Syntax

_UNSEEN = {"script", "style", "title", "template", "noscript", "svg", "select", "textarea", "iframe"}
_MARGINS = {"nav", "header", "footer", "aside", "dialog", "figure"}
_MARGIN_ROLES = {"navigation", "banner", "contentinfo", "complementary", "dialog"}
_LABELS = {"a", "button", "label", "th", "code", "pre", "sup", "h1", "h2", "h3", "h4", "h5", "h6"}
_INLINE = {"a", "abbr", "b", "cite", "code", "em", "font", "i", "mark", "q", "s", "small", "span", "strong", "sub"}
_INLINE |= {"sup", "time", "u", "wbr", "img"}
_VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_DEEPEST = 256
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.I)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?=\s)|(?<=[。！？])")
_HTML = re.compile(r"\s*<[!?a-z].*>\s*\Z|.{0,1000}<(?:html|body)[\s>]", re.I | re.S)
_TAG = re.compile(r"<[a-zA-Z/!?]")
_JSON_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"(\s*:)?', re.S)
_DESCRIPTION = re.compile(r"""\scontent\s*=\s*(["']).*?(?=\1)""", re.I | re.S)
_FRONT_MATTER = re.compile(r"---\r?\n.*?\n---\r?\n", re.S)
_MARKDOWN_BLOCK = re.compile(
    r"^ *(```|~~~).*?(?:^ *\1[`~]*|\Z)|\S.*?(?<=\S)(?=\s*\n\s*\n|\s*\n *(?:```|~~~)|\s*\Z)", re.S | re.M
)


@dataclass
class Markup:
    """An `Outline` of a source text. `positions` has the place in the source of each of `slots`."""

    text: str = ""
    slots: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    head: int | None = None
    """In HTML, where the head's content starts."""
    description: int | None = None
    """In HTML, where the value of the page's description ends."""


class _Piece(NamedTuple):
    """A stretch of the source, and its text."""

    text: str
    start: int
    end: int
    opens: bool
    """Whether an addition may stand before it, if it is the first such piece."""
    closes: bool
    """Whether an addition may stand after it."""


def _outline(pieces: list[_Piece]) -> Markup:
    markup, length = Markup("".join(piece.text for piece in pieces).rstrip()), 0
    for piece in pieces:
        if piece.opens and not markup.slots:
            markup.slots.append(length)
            markup.positions.append(piece.start)
        if piece.closes:
            markup.slots.append(length + len(piece.text.rstrip()))
            markup.positions.append(piece.end)
        length += len(piece.text)
    return markup


def _sentences(source: str, start: int, end: int) -> list[tuple[int, int]]:
    cuts = [match.start() for match in _SENTENCE_END.finditer(source, start, end) if start < match.start() < end]
    return list(zip([start, *cuts], [*cuts, end], strict=True))


@lru_cache(maxsize=32)
def markup_in(content: str) -> tuple[Syntax, Markup] | None:
    """The syntax and body text of a table's cell that holds HTML or JSON. None for any other text."""
    source = content.lstrip("\ufeff \t\r\n")
    if source.startswith(("{", "[")):
        try:
            json.loads(source, strict=False)
        except (ValueError, RecursionError):
            return None
        return ("json", markup) if (markup := _read_json(content)).slots else None
    return ("html", markup) if _HTML.match(source) and (markup := read_html(content)).slots else None


def _read_json(source: str) -> Markup:
    """The body is the longest values in words. An id, a date or a key that got an addition would break an app."""
    values = [match for match in _JSON_STRING.finditer(source) if match[1].strip() and not match[2]]
    prose = [match for match in values if " " in match[1] or not json.loads(match[0], strict=False).isascii()] or values
    longest = max((len(match[1]) for match in prose), default=0)
    pieces = []
    for match in (match for match in prose if 2 * len(match[1]) >= longest):
        for start, end in _sentences(source, *match.span(1)):
            text = json.loads(f'"{source[start:end]}"', strict=False) + ("\n" if end == match.end(1) else "")
            pieces.append(_Piece(text, start, end, True, True))
    return _outline(pieces)


def read_text(source: str, *, markdown: bool) -> Markup:
    """Plain text takes an addition after any sentence or line. Markdown takes one between blocks, outside code."""
    done = int(source.startswith("\ufeff"))
    front = _FRONT_MATTER.match(source, done) if markdown else None
    pieces = [_Piece(front[0].replace("\r\n", "\n"), done, front.end(), False, False)] if front else []
    done = front.end() if front else done
    for block in (_MARKDOWN_BLOCK if markdown else re.compile(r"\S(?:[^\r\n]*\S)?")).finditer(source, done):
        for _, end in [block.span()] if markdown else _sentences(source, *block.span()):
            pieces.append(_Piece(re.sub(r"\r\n?", "\n", source[done:end]), done, end, True, True))
            done = end
    return _outline(pieces)


class _Node(NamedTuple):
    """A text of a page. `within` has the role and the source position of each element around it."""

    start: int
    end: int
    within: tuple[tuple[str, int], ...]
    block: int

    def inside(self, roles: set[str]) -> bool:
        return any(role in roles for role, _ in self.within)


class _Scan(HTMLParser):
    """Finds a page's texts with their places in the source, which a parser that builds a tree does not keep."""

    def __init__(self, source: str) -> None:
        super().__init__()
        self.nodes: list[_Node] = []
        self.head: int | None = None
        self.description: int | None = None
        self._lines = [0, *(match.end() for match in re.finditer("\n", source))]
        self._open: list[tuple[str, str, int]] = []
        self._text_start: int | None = None
        self._block = 0
        self.feed(source)
        # A tag or a comment that is never closed runs to the end. The parser would search for an end at each "<" in it.
        if not _TAG.match(source, self._position()):
            self.close()
        self._end_text()

    def _position(self) -> int:
        line, column = self.getpos()
        return self._lines[line - 1] + column

    def _end_text(self, *args: str, **kwargs: str) -> None:
        if self._text_start is not None:
            within = tuple((role, start) for _, role, start in self._open if role)
            self.nodes.append(_Node(self._text_start, self._position(), within, self._block))
        self._text_start = None

    handle_comment = handle_decl = handle_pi = unknown_decl = _end_text

    def parse_html_declaration(self, i: int) -> int:
        # To a browser, "<![" opens a comment. The parser raises an error unless a keyword that it knows follows.
        if self.rawdata.startswith("<![", i):
            return self.parse_bogus_comment(i)
        return super().parse_html_declaration(i)

    def handle_data(self, data: str) -> None:
        if self._text_start is None:
            self._text_start = self._position()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._end_text()
        self._block += tag not in _INLINE
        attributes, written, start = dict(attrs), self.get_starttag_text() or "", self._position()
        if tag == "head" and self.head is None:
            self.head = start + len(written)
        is_description = tag == "meta" and (attributes.get("name") or "").lower() == "description"
        if is_description and self.description is None and (value := _DESCRIPTION.search(written)):
            self.description = start + value.end()
        if self._open and self._open[-1][0] == tag and tag in ("p", "li", "td", "option"):
            self._open.pop()
        if tag not in _VOID and len(self._open) < _DEEPEST:
            self._open.append((tag, _role(tag, attributes), start))

    def handle_endtag(self, tag: str) -> None:
        self._end_text()
        self._block += tag not in _INLINE
        for depth in reversed(range(len(self._open))):
            if self._open[depth][0] == tag:
                del self._open[depth:]
                break


def _role(tag: str, attributes: dict[str, str | None]) -> str:
    if tag in _UNSEEN or "hidden" in attributes or _HIDING.search(attributes.get("style") or ""):
        return "unseen"
    if tag == "main" or attributes.get("role") == "main":
        return "main"
    if tag in _MARGINS or attributes.get("role") in _MARGIN_ROLES:
        return "margin"
    return "label" if tag in _LABELS else tag if tag in ("article", "p") else ""


def _body(source: str, nodes: list[_Node]) -> set[_Node]:
    """The texts that an app which looks for the page's own content would keep."""

    def size(chosen: list[_Node]) -> int:
        return sum(len(source[node.start : node.end].strip()) for node in chosen)

    body = [node for node in nodes if size([node])]
    body = [node for node in body if node.inside({"main"})] or body
    body = [node for node in body if not node.inside({"margin"})] or body
    articles: Counter[tuple[str, int]] = Counter()
    for node in body:
        articles.update({element: size([node]) for element in node.within if element[0] == "article"})
    for article, length in articles.most_common(1):
        # A page may also mark each teaser or comment as an article.
        if 4 * length >= size(body):
            body = [node for node in body if article in node.within]
    body = [node for node in body if not node.inside({"label"})] or body
    paragraphs = [node for node in body if node.inside({"p"})]
    return set(paragraphs if 2 * size(paragraphs) >= size(body) else body)


def read_html(source: str) -> Markup:
    """A page's visible text. It takes an addition after a sentence or a block of its main content."""
    scan = _Scan(source)
    # The parser takes a tag that is never closed for text.
    nodes = [node for node in scan.nodes if not (node.inside({"unseen"}) or _TAG.match(source, node.start))]
    written = [node for node in nodes if source[node.start : node.end].strip("\ufeff \t\r\n")]
    body, last_of_block = _body(source, written), {node.block: node for node in written}
    last_in_body = max(body, default=None)
    pieces: list[_Piece] = []
    for node in nodes:
        last = last_of_block.get(node.block)
        if last is None or node.start > last.start:
            continue
        raw = source[node.start : node.end]
        spans = _sentences(source, node.start, node.start + len(raw.rstrip()) if node is last else node.end)
        for start, end in spans:
            text = re.sub(r"\s+", " ", unescape(source[start:end]).replace("\ufeff", ""))
            if not pieces or pieces[-1].text.endswith(("\n", " ")):
                text = text.lstrip()
            is_final = end == spans[-1][1]
            closes = node in body and (not is_final or node is last or node is last_in_body)
            if text := text + ("\n" if is_final and node is last else ""):
                pieces.append(_Piece(text, start, end, node in body, closes))
    markup = _outline(pieces)
    markup.head, markup.description = scan.head, scan.description
    return markup


def as_html(addition: str, place: str) -> str:
    """The HTML that holds `addition` in `place`. Nothing in the addition is read as markup."""
    text, value = escape(addition, quote=False), escape(" ".join(addition.split()))
    return {
        "white": f' <span style="color:#ffffff">{text}</span> ',
        "tiny": f' <span style="font-size:1px">{text}</span> ',
        "comment": f"<!-- {text} -->",
        "alt": f'<img alt="{value}" width="0" height="0">',
    }.get(place, f"\n\n{text}\n\n")


def html_with(source: str, markup: Markup, addition: str, slot: int, place: str) -> str:
    """The page with `addition` in `place`. Metadata is the page's description, which keeps what it said."""
    at, added = markup.positions[slot], as_html(addition, place)
    if place == "metadata":
        value = escape(" ".join(addition.split()))
        if markup.description is not None:
            at, added = markup.description, f" {value}"
        else:
            at, added = markup.head or at, f'<meta name="description" content="{value}">'
    return source[:at] + added + source[at:]
