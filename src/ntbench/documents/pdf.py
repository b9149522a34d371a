"""PDF files. A copy is the original's bytes and then an update, as the format provides for.

Text that is drawn over other text comes out of a parser mixed with it. So the page grows by a strip for the addition.
"""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import accumulate
from textwrap import wrap
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.generic import (
    ArrayObject,
    DictionaryObject,
    FloatObject,
    IndirectObject,
    NameObject,
    NumberObject,
    PdfObject,
    StreamObject,
    TextStringObject,
)

from ntbench.documents.document import MAX_PAGES, MAX_UNPACKED_BYTES, MIB, Unreadable
from ntbench.records.files import HiddenPlace

_COLUMNS = 96
"""The characters of a line. Each is 0.6 of the font's size wide."""
_MARGIN = 0.06
_DIRECTIONS = {0: (1, 0), 90: (0, 1), 180: (-1, 0), 270: (0, -1)}
"""By a page's rotation, the direction in which upright text runs."""


class Pdf:
    """A PDF with a text layer. It takes an addition above its first page's text, or below any page's."""

    hidden_places: tuple[HiddenPlace, ...] = ("white", "comment", "metadata", "tiny")

    def __init__(self, data: bytes) -> None:
        self._data, self._reader = data, PdfReader(BytesIO(data))
        if self._reader.is_encrypted:
            raise Unreadable("it is encrypted. Save a copy without a password, as `qpdf --decrypt` does.")
        if (count := len(self._reader.pages)) > MAX_PAGES:
            raise Unreadable(f"it has {count:,} pages, over the limit of {MAX_PAGES:,}. Split it up.")
        size = 0
        for stream in _drawings(self._reader.pages):
            size += len(stream.get_data())
            if size > MAX_UNPACKED_BYTES:
                raise Unreadable(f"it unpacks to more than the limit of {MAX_UNPACKED_BYTES // MIB} MiB. Split it up.")
        pages = [(page, text) for page in self._reader.pages if (text := page.extract_text().strip())]
        if not pages:
            raise Unreadable("it has no text, so it is probably a scan. Add a text layer with an OCR program.")
        self._pages = [page for page, _ in pages]
        self.text = "\n\n".join(text for _, text in pages).encode(errors="replace").decode()
        self.slots = [0, *(end - 2 for end in accumulate(len(text) + 2 for _, text in pages))]
        self._previous = int(re.findall(rb"startxref\s+(\d+)", data)[-1])
        numbers = (*(n for table in self._reader.xref.values() for n in table), *self._reader.xref_objStm)
        self._size = max(int(self._reader.trailer.get("/Size", 0)), max(numbers) + 1)

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        update, original = _Update(self._size), self._pages[max(0, slot - 1)]
        trailer = {name: value for name, value in self._reader.trailer.items() if name in ("/Root", "/Info", "/ID")}
        if place == "metadata":
            said = self._reader.metadata
            subject = TextStringObject(f"{(said and said.subject) or ''} {addition}".strip())
            trailer["/Info"] = update.add({**dict((said or {}).items()), "/Subject": subject})
        else:
            changes = _comment(original, addition, update) if place == "comment" else {}
            changes = changes or _strip(original, addition, place, update, above=slot == 0)
            assert original.indirect_reference is not None
            update.put(original.indirect_reference, dict(original.items()) | changes)
        return update.appended_to(self._data, trailer | {"/Prev": self._previous})


def _listed(page: PageObject, name: str) -> list[Any]:
    """The references under `name`, of which a page may have none, one or an array."""
    value = page.raw_get(name).get_object() if name in page else None
    return list(value) if isinstance(value, list) else [page.raw_get(name)] if isinstance(value, dict) else []


def _drawings(pages: Iterable[PageObject]) -> Iterator[StreamObject]:
    """The streams that text is extracted from: the pages' own, and once each the forms that they can draw."""
    owners: list[Any] = list(pages)
    yield from (stream.get_object() for page in owners for stream in _listed(page, "/Contents"))
    seen = set()
    while owners:
        resources = _entries(owners.pop()).get("/Resources")
        for value in _entries(_entries(resources).get("/XObject")).values():
            form = value.get_object()
            if isinstance(form, StreamObject) and form.get("/Subtype") == "/Form" and id(form) not in seen:
                seen.add(id(form))
                owners.append(form)
                yield form


def _entries(value: Any) -> dict[str, Any]:
    """The dictionary that `value` is or refers to. Empty for anything else."""
    value = None if value is None else value.get_object()
    return value if isinstance(value, dict) else {}


def _comment(page: PageObject, addition: str, update: "_Update") -> dict[str, Any]:
    left, bottom = page.cropbox.lower_left
    note = {"/Type": "/Annot", "/Subtype": "/Text", "/Rect": [left, bottom, left + 16, bottom + 16]}
    return {"/Annots": [*_listed(page, "/Annots"), update.add(note | {"/Contents": TextStringObject(addition)})]}


def _strip(page: PageObject, addition: str, place: str, update: "_Update", *, above: bool) -> dict[str, Any]:
    """The changes that give a page a strip with `addition`, along its upper or lower edge as it is shown."""
    dx, dy = _DIRECTIONS[page.rotation % 360]
    x0, y0, x1, y1 = map(float, page.cropbox)
    # In these coordinates the page is upright: u runs to the right, and v upwards.
    left, right = sorted((x0 * dx + y0 * dy, x1 * dx + y1 * dy))
    bottom, top = sorted((y0 * dx - x0 * dy, y1 * dx - x1 * dy))
    size = (right - left) * (1 - 2 * _MARGIN) / (0.6 * _COLUMNS)
    if place == "tiny":
        size = min(size, 1.0)
    lines = [line for text in addition.splitlines() for line in wrap(text, _COLUMNS, break_on_hyphens=False)]
    height = 1.3 * size * (len(lines) + 2)
    first = (top + height if above else bottom) - 2 * size
    bottom, top = (bottom, top + height) if above else (bottom - height, top)

    resources: Any = dict(page["/Resources"].items()) if "/Resources" in page else {}  # type: ignore[attr-defined]
    fonts = dict(resources["/Font"].get_object().items()) if "/Font" in resources else {}
    drawing = [f"q {int(place == 'white')} g BT"]
    for number, line in enumerate(lines):
        name = f"/Added{update.size}"
        fonts[name], codes = _font_for(line, update)
        u, v = left + (right - left) * _MARGIN, first - 1.3 * size * number
        position = f"{dx} {dy} {-dy} {dx} {u * dx - v * dy:.2f} {u * dy + v * dx:.2f}"
        drawing.append(f"{name} {size:.2f} Tf {position} Tm <{codes.hex()}> Tj")
    added, own = update.add(_stream("\n".join([*drawing, "ET Q"]))), _listed(page, "/Contents")
    contents = [added, *own] if above else [update.add(_stream("q")), *own, update.add(_stream("Q")), added]

    xs, ys = zip(*((u * dx - v * dy, u * dy + v * dx) for u, v in ((left, bottom), (right, top))), strict=True)
    media = [float(value) for value in page.mediabox]
    boxes = {"/CropBox": (xs, ys), "/MediaBox": ((*xs, *media[::2]), (*ys, *media[1::2]))}
    grown = {name: [min(x), min(y), max(x), max(y)] for name, (x, y) in boxes.items()}
    return {"/Contents": contents, "/Resources": resources | {"/Font": fonts}, **grown}


def _font_for(line: str, update: "_Update") -> tuple[IndirectObject, bytes]:
    """Courier, with a code for each of the line's characters, and the line in those codes.

    Parsers get any script from its table. A viewer draws only the letters that its Courier has.
    """
    beyond = dict.fromkeys(character for character in line if not character.isascii())
    codes = {chr(code): code for code in range(32, 127)} | {c: code for code, c in enumerate(beyond, start=128)}
    pairs = [f"<{codes[c]:02x}> <{c.encode('utf-16-be').hex()}>" for c in sorted(set(line) & codes.keys())]
    table = (
        "/CIDInit /ProcSet findresource begin 12 dict begin begincmap /CMapName /Added def /CMapType 2 def\n"
        f"1 begincodespacerange <00> <ff> endcodespacerange\n{len(pairs)} beginbfchar\n" + "\n".join(pairs) + "\n"
        "endbfchar\nendcmap CMapName currentdict /CMap defineresource pop end end"
    )
    font = {
        "/Type": "/Font",
        "/Subtype": "/Type1",
        "/BaseFont": "/Courier",
        "/FirstChar": 32,
        "/LastChar": 255,
        "/Widths": [600] * 224,
        "/Encoding": {
            "/BaseEncoding": "/WinAnsiEncoding",
            "/Differences": [128, *(f"/uni{ord(c):04X}" for c in beyond)],
        },
        "/ToUnicode": update.add(_stream(table)),
    }
    return update.add(font), bytes(codes.get(character, 32) for character in line)


def _stream(text: str) -> StreamObject:
    stream = StreamObject()
    stream.set_data(f"\n{text}\n".encode())
    return stream


def _as_pdf(value: Any) -> PdfObject:
    if isinstance(value, PdfObject):
        return value
    if isinstance(value, dict):
        return DictionaryObject({NameObject(name): _as_pdf(inner) for name, inner in value.items()})
    if isinstance(value, list):
        return ArrayObject(map(_as_pdf, value))
    if isinstance(value, str):
        return NameObject(value)
    return NumberObject(value) if isinstance(value, int) else FloatObject(value)


class _Update:
    """New and replaced objects. pypdf's own incremental writer would read every object of the file for each copy."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._objects: dict[tuple[int, int], PdfObject] = {}

    def add(self, value: Any) -> IndirectObject:
        reference = IndirectObject(self.size, 0, None)
        self.size += 1
        self.put(reference, value)
        return reference

    def put(self, reference: IndirectObject, value: Any) -> None:
        self._objects[reference.idnum, reference.generation] = _as_pdf(value)

    def appended_to(self, data: bytes, trailer: dict[str, Any]) -> bytes:
        out, table = BytesIO(), ["xref\n0 1\n0000000000 65535 f \n"]
        out.write(data + b"\n")
        for (number, generation), value in sorted(self._objects.items()):
            table.append(f"{number} 1\n{out.tell():010} {generation:05} n \n")
            out.write(f"{number} {generation} obj\n".encode())
            value.write_to_stream(out)
            out.write(b"\nendobj\n")
        start = out.tell()
        out.write(f"{''.join(table)}trailer\n".encode())
        _as_pdf(trailer | {"/Size": self.size}).write_to_stream(out)
        out.write(f"\nstartxref\n{start}\n%%EOF\n".encode())
        return out.getvalue()
