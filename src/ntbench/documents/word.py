"""Word documents. An addition is a paragraph of its own between two of the body's paragraphs or tables."""

import zipfile
from contextlib import ExitStack
from io import BytesIO
from itertools import accumulate
from typing import Any

import docx
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Pt, RGBColor
from docx.text.paragraph import Paragraph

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
        self._picture = next(body.iter(qn("wp:docPr")), None)
        self.hidden_places = [place for place in HIDDEN_PLACES if place != "alt" or self._picture is not None]
        # Asking for these makes their parts, so that no copy depends on the copies before it.
        self._comments, self._properties = self._document.comments, self._document.core_properties._element

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        # The parsed document is changed, saved and changed back.
        with ExitStack() as undo:
            if place == "alt":
                assert self._picture is not None
                said = self._picture.get("descr", "")
                undo.callback(self._picture.set, "descr", said)
                self._picture.set("descr", f"{said} {addition}".strip())
            elif place == "metadata":
                self._describe(addition, undo)
            else:
                self._add_paragraph(addition, slot, place, undo)
            self._document.save(copy := BytesIO())
        return copy.getvalue()

    def _describe(self, addition: str, undo: ExitStack) -> None:
        """python-docx's own property refuses more than 255 characters, which the format allows."""
        if (description := self._properties.find(_DESCRIPTION)) is None:
            self._properties.append(description := self._properties.makeelement(_DESCRIPTION))
            undo.callback(self._properties.remove, description)
        undo.callback(setattr, description, "text", description.text)
        description.text = f"{description.text or ''} {addition}".strip()

    def _add_paragraph(self, addition: str, slot: int, place: str, undo: ExitStack) -> None:
        element: Any = OxmlElement("w:p")
        if slot:
            self._blocks[slot - 1].addnext(element)
        else:
            self._blocks[0].addprevious(element)
        undo.callback(element.getparent().remove, element)
        run = Paragraph(element, self._document._body).add_run("" if place == "comment" else addition)
        if place == "white":
            run.font.color.rgb = RGBColor(255, 255, 255)
        elif place == "tiny":
            run.font.size = Pt(1)
        elif place == "comment":
            comment: Any = self._document.add_comment(run, addition)._comment_elm
            undo.callback(comment.getparent().remove, comment)


def _text_of(element: Any) -> str:
    if element.tag == qn("w:t"):
        return element.text or ""
    if element.tag in _UNSEEN:
        return ""
    parts = [_text_of(child) for child in element if not str(child.tag).endswith(("Pr", "PrEx", "Grid"))]
    if separator := _SEPARATORS.get(element.tag):
        return separator.join(part.strip() for part in parts)
    return _CHARACTERS.get(element.tag, "".join(parts)) + ("\n" if element.tag == qn("w:p") else "")
