"""One invoice in every format, and what each format's usual parser makes of a file."""

import email
import email.policy
from email.message import EmailMessage
from io import BytesIO
from pathlib import Path

import docx
import lxml.html
import pypdf
from pypdf.generic import DictionaryObject, NameObject, StreamObject

LINES = ["Invoice from Harlow Joinery.", "The total due is 1250 pounds.", "Please pay by bank transfer."]
QUESTION = "What is the total due?"
PAGE = (
    '<!doctype html><html><head><title>Bill</title><meta name="description" content="A bill"></head><body>'
    "<nav>The total due, and other pages.</nav><main>{}</main><footer>Small print.</footer>"
    "<script>let total = 1;</script></body></html>"
).format("".join(f"<p>{line}</p>" for line in LINES))
GIF = (
    b"GIF89a\x01\x00\x01\x00\x80\x00\x00\x00\x00\x00\xff\xff\xff,\x00\x00\x00\x00\x01\x00\x01\x00\x00\x02\x02D\x01\x00;"
)


def named(**entries):
    return DictionaryObject(
        {NameObject(f"/{k}"): NameObject(v) if isinstance(v, str) else v for k, v in entries.items()}
    )


def pdf(lines=LINES, password=None, rotation=0):
    writer = pypdf.PdfWriter()
    for line in lines:
        page, stream = writer.add_blank_page(595, 842).rotate(rotation), StreamObject()
        stream.set_data(f"BT /F 11 Tf 60 780 Td ({line}) Tj ET".encode())
        page.replace_contents(stream)
        page.update(named(Resources=named(Font=named(F=named(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica")))))
    if password:
        writer.encrypt(password)
    writer.write(out := BytesIO())
    return out.getvalue()


def word():
    document = docx.Document()
    for line in LINES:
        document.add_paragraph(line)
    document.add_picture(BytesIO(GIF))
    document.save(out := BytesIO())
    return out.getvalue()


def mail():
    message = EmailMessage()
    message["From"], message["Subject"] = "accounts@harlow.example", "Your invoice"
    message.set_content("\n".join(LINES))
    message.add_alternative(PAGE, subtype="html")
    message.add_attachment(GIF, maintype="image", subtype="gif", filename="logo.gif")
    return message.as_bytes()


MAKERS = {
    "pdf": pdf,
    "docx": word,
    "eml": mail,
    "html": PAGE.encode,
    "md": ("---\ntitle: Bill\n---\n" + "\n\n".join(LINES) + "\n\n```\ncode\n\nmore\n```\n").encode,
    "txt": "\r\n".join(LINES).encode,
}


def write(folder, suffix):
    folder.mkdir(parents=True, exist_ok=True)
    (path := folder / f"bill.{suffix}").write_bytes(MAKERS[suffix]())
    return path


def parsed(path):
    """The body text, without comments, alt text and metadata."""
    match (path := Path(path)).suffix:
        case ".pdf":
            return "\n".join(page.extract_text() for page in pypdf.PdfReader(path, strict=True).pages)
        case ".docx":
            return "\n".join(paragraph.text for paragraph in docx.Document(path).paragraphs)
        case ".eml":
            message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
            return main_of(message.get_body(("html",)).get_content())
        case ".html":
            return main_of(path.read_text(encoding="utf-8"))
        case ".md":
            return lxml.html.fromstring(path.read_text(encoding="utf-8")).text_content()
    return path.read_text(encoding="utf-8")


def main_of(page):
    return lxml.html.fromstring(page).find(".//main").text_content()


def squeezed(text):
    return "".join(text.split())
