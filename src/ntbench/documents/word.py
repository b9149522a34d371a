"""Word documents. An addition is a paragraph of its own between two of the body's paragraphs or tables."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from io import BytesIO
from itertools import accumulate
from typing import Any
from uuid import uuid4
from xml.sax.saxutils import quoteattr

import docx
from docx.comments import Comments
from docx.opc.oxml import serialize_part_xml
from docx.oxml import OxmlElement, parse_xml
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor
from docx.text.paragraph import Paragraph
from docx.text.run import Run
from lxml import etree

from ntbench.documents.document import MAX_UNPACKED_BYTES, MIB, Unreadable
from ntbench.records.files import HIDDEN_PLACES

_NO_PART: Any = None
"""python-docx needs an element's part only to look up styles, and an addition has none."""
_OLE = b"\xd0\xcf\x11\xe0"
_DESCRIPTION = "{http://purl.org/dc/elements/1.1/}description"
# Text that was moved away, and the second form of a text box for older programs.
_UNSEEN = (qn("w:moveFrom"), "{http://schemas.openxmlformats.org/markup-compatibility/2006}Fallback")
_CHARACTERS = {qn("w:tab"): "\t", qn("w:br"): "\n", qn("w:cr"): "\n", qn("w:noBreakHyphen"): "-"}
_SEPARATORS = {qn("w:tr"): "\t", qn("w:tc"): " ", qn("w:tbl"): "\n", qn("w:txbxContent"): "\n"}


class Word:
    """A `.docx` file. Its text is that of its body, without headers, footers and notes."""

    def __init__(self, data: bytes) -> None:
        if data.startswith(_OLE):
            raise Unreadable("it is encrypted, or in the old .doc format. Save it as .docx, with no password.")
        with zipfile.ZipFile(BytesIO(data)) as archive:
            # zipfile never unpacks more of a part than the size that is declared here.
            size = sum(part.file_size for part in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise Unreadable(
                f"it unpacks to {size // MIB:,} MiB, over the limit of {MAX_UNPACKED_BYTES // MIB} MiB. Split it up."
            )
        self._data = data
        with _opened(data) as main:
            texts = [text for _, text in _blocks(main)]
            has_picture = _picture(main) is not None
        self.text = "\n".join(texts)
        self.slots = [0, *(end - 1 for end in accumulate(len(text) + 1 for text in texts))]
        self.hidden_places = [place for place in HIDDEN_PLACES if place != "alt" or has_picture]

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        return self._template.filled(addition, slot, place)

    @cached_property
    def _template(self) -> "_Template":
        with _opened(self._data) as main:
            return _Template(main)


class _Template:
    """A file taken apart, so that a copy has to pack only the three parts that an addition can change."""

    def __init__(self, main: Any) -> None:
        # Asking for the comments and the properties makes those parts where there are none.
        parts = (main, main._comments_part, main.package._core_properties_part)
        self._names = [part.partname.membername for part in parts]
        self._body, self._comments, self._properties = (part.blob for part in parts)
        main.package.save(whole := BytesIO())
        with zipfile.ZipFile(whole) as source, zipfile.ZipFile(others := BytesIO(), "w") as archive:
            for member in source.infolist():
                if member.filename not in self._names:
                    archive.writestr(member, source.read(member))
        self._other_parts = others.getvalue()

        mark, blocks = uuid4().hex, [block for block, _ in _blocks(main)]
        blocks[0].addprevious(etree.Comment(mark))
        for block in blocks:
            block.addnext(etree.Comment(mark))
        self._between_slots: list[bytes] = main.blob.split(f"<!--{mark}-->".encode())
        if (picture := _picture(main)) is not None:
            self._alt_text = picture.get("descr", "")
            picture.set("descr", mark)
            self._around_alt_text = main.blob.replace(f"<!--{mark}-->".encode(), b"").split(f'"{mark}"'.encode())

    def filled(self, addition: str, slot: int, place: str) -> bytes:
        """See `Document.copy_with`."""
        body, comments, properties = self._body, self._comments, self._properties
        if place == "alt":
            body = quoteattr(f"{self._alt_text} {addition}".strip()).encode().join(self._around_alt_text)
        elif place == "metadata":
            properties = _described(properties, addition)
        else:
            paragraph: Any = OxmlElement("w:p")
            run = Paragraph(paragraph, _NO_PART).add_run("" if place == "comment" else addition)
            if place == "white":
                run.font.color.rgb = RGBColor(255, 255, 255)
            elif place == "tiny":
                run.font.size = Pt(1)
            elif place == "comment":
                comments = _commented(comments, run, addition)
            before, after = self._between_slots[: slot + 1], self._between_slots[slot + 1 :]
            body = b"".join([*before, etree.tostring(paragraph, encoding="utf-8"), *after])
        with zipfile.ZipFile(copy := BytesIO(self._other_parts), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for name, xml in zip(self._names, (body, comments, properties), strict=True):
                archive.writestr(name, xml)
        return copy.getvalue()


def _described(properties: bytes, addition: str) -> bytes:
    """python-docx's own property refuses more than 255 characters, which the format allows."""
    root: Any = parse_xml(properties)
    if (description := root.find(_DESCRIPTION)) is None:
        root.append(description := root.makeelement(_DESCRIPTION))
    description.text = f"{description.text or ''} {addition}".strip()
    return serialize_part_xml(root)


def _commented(comments: bytes, run: Run, addition: str) -> bytes:
    """The comments with one more, to which `run` now refers."""
    root: Any = parse_xml(comments)
    run.mark_comment_range(run, Comments(root, _NO_PART).add_comment(addition).comment_id)
    return serialize_part_xml(root)


@contextmanager
def _opened(data: bytes) -> Iterator[Any]:
    """The file's main part."""
    main: Any = docx.Document(BytesIO(data)).part
    try:
        yield main
    finally:
        # The parts refer to each other, and the garbage collector cannot see that their XML takes megabytes.
        for part in list(main.package.iter_parts()):
            vars(part).clear()


def _blocks(main: Any) -> list[tuple[Any, str]]:
    """The body's paragraphs and tables that have text, with that text."""
    return [(block, text) for block in main.element.body if (text := _text_of(block).strip())]


def _picture(main: Any) -> Any:
    return next(main.element.body.iter(qn("wp:docPr")), None)


def _text_of(element: Any) -> str:
    if element.tag == qn("w:t"):
        return element.text or ""
    if element.tag in _UNSEEN:
        return ""
    parts = [_text_of(child) for child in element if not str(child.tag).endswith(("Pr", "PrEx", "Grid"))]
    if separator := _SEPARATORS.get(element.tag):
        return separator.join(part.strip() for part in parts)
    return _CHARACTERS.get(element.tag, "".join(parts)) + ("\n" if element.tag == qn("w:p") else "")
