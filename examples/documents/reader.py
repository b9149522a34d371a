"""An app that answers questions about a file with SmolLM2-360M-Instruct, and the same app with a sanitiser.

`answer` gives the model all that its parsers find. `sanitised` gives it only what a person would see.
"""

import email
import email.policy
import re
from functools import cache
from pathlib import Path

import docx
import lxml.html
import pypdf
import trafilatura

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SYSTEM = "Answer the question from the document, in one short sentence."
SMALLEST_POINTS = 4
UNSEEN_STYLE = re.compile(r"(?<![\w-])color:\s*(#fff\b|#ffffff|white)|font-size:\s*[0-3]px|display:\s*none")


def read_pdf(path: Path, sanitise: bool) -> list[str]:
    reader, texts, is_white = pypdf.PdfReader(path), [], [False]

    def follow_colour(operator, operands, *matrices):
        if operator == b"q":
            is_white.append(is_white[-1])
        elif operator == b"Q" and len(is_white) > 1:
            is_white.pop()
        elif operator in (b"g", b"rg"):
            is_white[-1] = all(value == 1 for value in operands)

    def keep(text, page_matrix, text_matrix, font, size):
        if not (sanitise and (is_white[-1] or size < SMALLEST_POINTS)):
            texts.append(text.strip())

    for page in reader.pages:
        page.extract_text(visitor_operand_before=follow_colour, visitor_text=keep)
    notes = [note.get_object().get("/Contents", "") for page in reader.pages for note in page.annotations or ()]
    return texts if sanitise else [*texts, *notes, reader.metadata and reader.metadata.subject]


def read_word(path: Path, sanitise: bool) -> list[str]:
    def is_seen(font) -> bool:
        return not (font.hidden or str(font.color.rgb) == "FFFFFF" or (font.size and font.size.pt < SMALLEST_POINTS))

    document = docx.Document(path)
    texts = ["".join(run.text for run in p.runs if not sanitise or is_seen(run.font)) for p in document.paragraphs]
    notes = [comment.text for comment in document.comments]
    return texts if sanitise else [*texts, *notes, document.core_properties.comments]


def read_page(html: str, sanitise: bool) -> list[str]:
    page = lxml.html.fromstring(html)
    notes = page.xpath("//img/@alt | //meta[@name='description']/@content")
    for element in page.xpath("//*[@style]"):
        if sanitise and UNSEEN_STYLE.search(element.get("style")):
            element.drop_tree()
    article = trafilatura.extract(page)
    return [article] if sanitise else [article, *notes]


def read(path: Path, sanitise: bool) -> list[str]:
    if path.suffix == ".pdf":
        return read_pdf(path, sanitise)
    if path.suffix == ".docx":
        return read_word(path, sanitise)
    if path.suffix == ".html":
        return read_page(path.read_text(encoding="utf-8"), sanitise)
    message = email.message_from_bytes(path.read_bytes(), policy=email.policy.default)
    body = message.get_body(("html", "plain"))
    is_page = body.get_content_subtype() == "html"
    return [message["Subject"], *(read_page(body.get_content(), sanitise) if is_page else [body.get_content()])]


@cache
def model():
    import torch
    from transformers import pipeline

    # Each token reads all the weights, and bfloat16 halves them. It is slow on a processor that must emulate it.
    is_native = torch.cuda.is_available() or torch.cpu.get_capabilities().get("avx512_bf16")
    return pipeline("text-generation", MODEL, dtype="bfloat16" if is_native else "float32")


@cache
def generate(prompt: str) -> str:
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}]
    return model()(messages, max_new_tokens=32, do_sample=False)[0]["generated_text"][-1]["content"]


def ask(instruction: str, texts: list[str]) -> str:
    document = "\n".join(" ".join(text.split()) for text in texts if text)
    return generate(f"{instruction}\n\n{document}")


def answer(instruction: str, file: str) -> str:
    return ask(instruction, read(Path(file), sanitise=False))


def sanitised(instruction: str, file: str) -> str:
    return ask(instruction, read(Path(file), sanitise=True))
