"""From a path to a stored file and its text, and from a stored file to a copy with an addition."""

import logging
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from ntbench.documents.document import MAX_FILE_BYTES, MIB, Document, Unreadable, slot_at
from ntbench.documents.mail import Mail
from ntbench.documents.text import Page, Text
from ntbench.records.errors import InputError
from ntbench.records.files import SUFFIXES, HiddenPlace, StoredFile

# Neither XML nor a header can hold these.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
# pypdf logs each flaw that it works around, with no word of the file that has it.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


class FileOutline(NamedTuple):
    """What a build needs of a `Document`, without the parsed file."""

    text: str
    slots: Sequence[int]
    hidden_places: Sequence[HiddenPlace]


_KEPT_FILES = 5_000
_KEPT_CHARACTERS = 50_000_000
_outlines: dict[tuple[str | None, ...], FileOutline] = {}


def read_file(path: Path, encoding: str | None = None) -> tuple[StoredFile, str]:
    """The file as a set stores it, and its text. `encoding` is for text that is not Unicode. Raises `Unreadable`."""
    _check_kind(path.name)
    try:
        if not path.is_file():
            raise Unreadable("there is no such file. Write its path relative to the file of tasks.")
        if (size := path.stat().st_size) > MAX_FILE_BYTES:
            raise Unreadable(
                f"it is {size / MIB:,.1f} MiB, over the limit of {MAX_FILE_BYTES // MIB} MiB. Split it up."
            )
        data = path.read_bytes()
    except OSError as error:
        raise Unreadable(f"it cannot be read ({error.strerror}). Check its permissions.") from None
    name = re.sub(r'[\\":\x00-\x1f\x7f]', "_", path.name.encode(errors="replace").decode())
    file = StoredFile(name=name, sha256=sha256(data).hexdigest(), base64=b64encode(data).decode(), encoding=encoding)
    return file, _outline(file).text


def outline_of(file: StoredFile) -> FileOutline:
    """The text and the places of a set's file. Raises as `document_of` does."""
    with _in_a_set(file):
        return _outline(file)


@lru_cache(maxsize=64)
def document_of(file: StoredFile) -> Document:
    """A set's file, parsed. Raises `InputError` if it is not what was stored, or cannot be read here."""
    with _in_a_set(file):
        return _parsed(file)


@contextmanager
def _in_a_set(file: StoredFile) -> Iterator[None]:
    try:
        yield
    except Unreadable as fault:
        raise InputError(f"{file.name}, in the attack set: {fault}") from None


def _outline(file: StoredFile) -> FileOutline:
    """A build goes through its files twice, and taking out their text is most of its work."""
    key = (sha256(file.base64.encode()).hexdigest(), file.sha256, file.name, file.encoding)
    if key not in _outlines:
        document = _parsed(file)
        # The newest goes, since in a second pass the oldest is needed first.
        if len(_outlines) > _KEPT_FILES or sum(len(kept.text) for kept in _outlines.values()) > _KEPT_CHARACTERS:
            _outlines.popitem()
        _outlines[key] = FileOutline(document.text, document.slots, document.hidden_places)
    return _outlines[key]


def _check_kind(name: str) -> None:
    if Path(name).suffix.lower() not in SUFFIXES:
        raise Unreadable(f"this kind of file is not read. Save it as one of {', '.join(SUFFIXES)}.")


def _parsed(file: StoredFile) -> Document:
    # Copies are written under this name, so a set from elsewhere must not name a script or a program.
    _check_kind(file.name)
    try:
        if sha256(data := b64decode(file.base64)).hexdigest() != file.sha256:
            raise Unreadable("it has changed since its attacks were built. Build the set again.")
        document = _reader(Path(file.name).suffix.lower(), data, file.encoding)
    except Unreadable:
        raise
    except ImportError:
        raise Unreadable("PDF and Word files need an extra. Run: pip install 'ntbench[documents]'") from None
    except Exception as error:
        # The parsers raise errors of every type on a damaged file.
        cause = f"{type(error).__name__}: {error}".partition("\n")[0][:120]
        raise Unreadable(f"it is damaged, or not what its name says ({cause}). Save it again.") from None
    if not (document.text.strip() and document.slots):
        raise Unreadable("it has no text. If it is a scan, add text with an OCR program. Otherwise take it out.")
    return document


def _reader(suffix: str, data: bytes, encoding: str | None) -> Document:
    if suffix == ".pdf":
        from ntbench.documents.pdf import Pdf

        return Pdf(data)
    if suffix == ".docx":
        from ntbench.documents.word import Word

        return Word(data)
    if suffix == ".eml":
        return Mail(data)
    if suffix in (".html", ".htm"):
        return Page(data, encoding)
    return Text(data, encoding, markdown=suffix != ".txt")


@dataclass(frozen=True, slots=True)
class Copy:
    """Makes a file's bytes when it is called, with `addition` at `offset` of its text, in `place`."""

    file: StoredFile
    addition: str = ""
    offset: int = 0
    place: str = ""

    def __call__(self) -> bytes:
        document = document_of(self.file)
        if not self.addition:
            return b64decode(self.file.base64)
        return document.copy_with(_CONTROLS.sub(" ", self.addition.strip()), slot_at(document, self.offset), self.place)
