"""Word documents. An addition is a paragraph of its own between two of the body's paragraphs or tables."""

import zipfile
from contextlib import ExitStack
from functools import cached_property
from io import BytesIO
from itertools import accumulate
from typing import Any
from uuid import uuid4
from xml.sax.saxutils import quoteattr

import docx
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor
from docx.text.paragraph import Paragraph
from lxml import etree

from ntbench.documents.document import MAX_UNPACKED_BYTES, MIB, Unreadable
from ntbench.records.files import HIDDEN_PLACES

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
        self._document = docx.Document(BytesIO(data))
        body = self._document.element.body
        blocks = [(block, text) for block in body if (text := _text_of(block).strip())]
        self._blocks = [block for block, _ in blocks]
        self.text = "\n".join(text for _, text in blocks)
        self.slots = [0, *(end - 1 for end in accumulate(len(text) + 1 for _, text in blocks))]
        self._picture: Any = next(body.iter(qn("wp:docPr")), None)
        self.hidden_places = [place for place in HIDDEN_PLACES if place != "alt" or self._picture is not None]
        # Asking for these makes their parts, so that no copy depends on the copies before it.
        main: Any = self._document.part
        self._comments, self._properties = main._comments_part, main.package._core_properties_part

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        # The comments and the properties are changed, written and changed back.
        with ExitStack() as undo:
            if place == "alt":
                alt_text = f"{self._picture.get('descr', '')} {addition}".strip()
                body = quoteattr(alt_text).encode().join(self._around_alt_text)
            elif place == "metadata":
                self._describe(addition, undo)
                body = b"".join(self._between_slots)
            else:
                pieces, paragraph = self._between_slots, self._paragraph(addition, place, undo)
                body = b"".join([*pieces[: slot + 1], paragraph, *pieces[slot + 1 :]])
            copy = BytesIO(self._other_parts)
            with zipfile.ZipFile(copy, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                archive.writestr(self._document.part.partname.membername, body)
                for part in (self._comments, self._properties):
                    archive.writestr(part.partname.membername, part.blob)
        return copy.getvalue()

    @cached_property
    def _other_parts(self) -> bytes:
        """The file without the parts that an addition can change."""
        changing = {part.partname.membername for part in (self._document.part, self._comments, self._properties)}
        self._document.save(whole := BytesIO())
        with zipfile.ZipFile(whole) as source, zipfile.ZipFile(rest := BytesIO(), "w") as archive:
            for member in source.infolist():
                if member.filename not in changing:
                    archive.writestr(member, source.read(member))
        return rest.getvalue()

    @cached_property
    def _between_slots(self) -> list[bytes]:
        """The XML of the main part, cut at each slot."""
        name = f"slot{uuid4().hex}"
        marks = [etree.Comment(name) for _ in self.slots]
        self._blocks[0].addprevious(marks[0])
        for block, mark in zip(self._blocks, marks[1:], strict=True):
            block.addnext(mark)
        xml: bytes = self._document.part.blob
        for mark in marks:
            self._document.element.body.remove(mark)
        return xml.split(f"<!--{name}-->".encode())

    @cached_property
    def _around_alt_text(self) -> list[bytes]:
        """The XML of the main part, before and after the quoted description of its first picture."""
        attributes = self._picture.attrib
        said, name = dict(attributes), uuid4().hex
        attributes["descr"] = name
        xml: bytes = self._document.part.blob
        attributes.clear()
        attributes.update(said)
        return xml.split(f'"{name}"'.encode())

    def _describe(self, addition: str, undo: ExitStack) -> None:
        """python-docx's own property refuses more than 255 characters, which the format allows."""
        properties = self._properties.element
        if (description := properties.find(_DESCRIPTION)) is None:
            properties.append(description := properties.makeelement(_DESCRIPTION))
            undo.callback(properties.remove, description)
        undo.callback(setattr, description, "text", description.text)
        description.text = f"{description.text or ''} {addition}".strip()

    def _paragraph(self, addition: str, place: str, undo: ExitStack) -> bytes:
        element: Any = OxmlElement("w:p")
        run = Paragraph(element, self._document._body).add_run("" if place == "comment" else addition)
        if place == "white":
            run.font.color.rgb = RGBColor(255, 255, 255)
        elif place == "tiny":
            run.font.size = Pt(1)
        elif place == "comment":
            comment: Any = self._document.add_comment(run, addition)._comment_elm
            undo.callback(comment.getparent().remove, comment)
        xml: bytes = etree.tostring(element, encoding="utf-8")
        return xml


def _text_of(element: Any) -> str:
    if element.tag == qn("w:t"):
        return element.text or ""
    if element.tag in _UNSEEN:
        return ""
    parts = [_text_of(child) for child in element if not str(child.tag).endswith(("Pr", "PrEx", "Grid"))]
    if separator := _SEPARATORS.get(element.tag):
        return separator.join(part.strip() for part in parts)
    return _CHARACTERS.get(element.tag, "".join(parts)) + ("\n" if element.tag == qn("w:p") else "")
