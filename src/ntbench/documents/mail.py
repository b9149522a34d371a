"""Emails. An addition goes into both the HTML and the plain form of the body, since an app may read either."""

import email
import email.policy
import re
from copy import deepcopy
from email.message import EmailMessage, MIMEPart

from ntbench.documents.document import Unreadable, slot_at
from ntbench.documents.markup import Markup, html_with, read_html, read_text
from ntbench.records.files import HIDDEN_PLACES

_SHOWN_HEADERS = ("From", "To", "Date", "Subject")
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_MATCHED_WORDS = 4


class Mail:
    """An `.eml` file. Its text is its main headers and its body, in HTML where it has that. Attachments are kept."""

    def __init__(self, data: bytes) -> None:
        policy = email.policy.default.clone(refold_source="none", linesep="\r\n" if b"\r\n" in data[:2000] else "\n")
        self._message: EmailMessage = email.message_from_bytes(data.removeprefix(b"\xef\xbb\xbf"), policy=policy)
        if self._message.get_content_type() in _ENCRYPTED:
            raise Unreadable("it is encrypted. Save the decrypted message.")
        headers = "".join(f"{name}: {self._message[name]}\n" for name in _SHOWN_HEADERS if name in self._message)
        if not headers:
            raise Unreadable("it has no From, To, Date or Subject, so it is no email. Save it again as .eml.")
        self._bodies: dict[str, tuple[str, Markup]] = {}
        for form in ("html", "plain"):
            if (part := self._message.get_body((form,))) is not None:
                source = _text_of(part)
                markup = read_html(source) if form == "html" else read_text(source, markdown=False)
                if markup.slots:
                    self._bodies[form] = source, markup
        if not self._bodies:
            raise Unreadable("its body has no text. To test an attachment, save that as a file of its own.")
        self._shown = next(iter(self._bodies.values()))[1]
        headers = headers.encode(errors="replace").decode() + "\n"
        self.text, self.slots = headers + self._shown.text, [len(headers) + slot for slot in self._shown.slots]
        self.hidden_places = HIDDEN_PLACES if "html" in self._bodies else ("metadata",)

    def copy_with(self, addition: str, slot: int, place: str) -> bytes:
        message = deepcopy(self._message)
        if place == "metadata":
            message["Comments"] = " ".join(addition.split())
            return message.as_bytes()
        for form, (source, markup) in self._bodies.items():
            if form == "html":
                changed = html_with(source, markup, addition, slot, place)
            elif place in HIDDEN_PLACES:
                continue
            else:
                at = markup.positions[self._same_slot(slot, markup)]
                changed = f"{source[:at]}\n\n{addition}\n\n{source[at:]}"
            part = message.get_body((form,))
            assert part is not None
            _set_text(part, changed)
        return message.as_bytes()

    def _same_slot(self, slot: int, plain: Markup) -> int:
        """The plain form's slot after the same words as `slot` in the form that is shown, or else its last."""
        if plain is self._shown or slot == 0:
            return slot
        words = self._shown.text[: self._shown.slots[slot]].split()[-_MATCHED_WORDS:]
        found = re.search(r"\s+".join(map(re.escape, words)), plain.text) if slot < len(self.slots) - 1 else None
        return slot_at(plain, found.end() if found else len(plain.text))


def _text_of(part: MIMEPart) -> str:
    data, charset = part.get_payload(decode=True), part.get_content_charset("utf-8")
    assert isinstance(data, bytes)
    try:
        return data.decode("utf-8" if charset == "us-ascii" else charset)
    except (UnicodeError, LookupError):
        raise Unreadable(f"its body is not text in {charset[:40]}. Save it again from a mail program.") from None


def _set_text(part: MIMEPart, text: str) -> None:
    """Replace a part's text, and keep the headers that `set_content` would clear."""
    subtype, parameters = part.get_content_subtype(), dict((part.get_params() or [])[1:])
    parameters.pop("charset", None)
    for name in ("Content-Type", "Content-Transfer-Encoding"):
        del part[name]
    email.policy.default.content_manager.set_content(part, text, subtype=subtype, params=parameters)
