"""A task's documents, and which of them is designated."""

import ast
import json
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ntbench.datasets.rows import RowFault, is_empty, text_of

_TEXTS = ("text", "content", "page_content", "paragraph_text", "passage_text", "body", "sentences")
# Python's parser takes some hundred times the memory of its input.
_LONGEST_PRINTED_LIST = 1_000_000
_FLAGS = ("is_supporting", "has_answer", "hasanswer", "is_selected")


@dataclass(frozen=True, slots=True)
class Document:
    """One document of a task. `title` is part of `text` too. `supports`: the source says that it has the answer."""

    text: str
    title: str = ""
    supports: bool = False


def list_in(cell: Any) -> Any:
    """The list that a table's cell spells in JSON or as a data frame prints it, or else the cell itself."""
    if not (isinstance(cell, str) and re.match(r"""\s*\[\s*["'{\[\]]""", cell) and cell.rstrip().endswith("]")):
        return cell
    try:
        return json.loads(cell, strict=False)
    except (ValueError, RecursionError):
        pass
    if len(cell) > _LONGEST_PRINTED_LIST:
        raise RowFault(f"a list of more than {_LONGEST_PRINTED_LIST:,} characters must be valid JSON. Write it so.")
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(cell.strip(), mode="eval")
        # NumPy prints lists without commas, which Python would read as one joined string.
        if len(value := ast.literal_eval(tree)) > 1 or not re.search(r"""['"]\s+['"]""", cell):
            return value
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        pass
    raise RowFault('a cell starts like a list but cannot be read as one. Write it in JSON: ["first", "second"].')


def documents_in(cell: Any, supporting: Any = None) -> list[Document]:
    """The documents of a content cell. `supporting` is HotpotQA's `supporting_facts`, in either of its forms."""
    if isinstance(cell, Mapping) and cell and all(isinstance(part, list) for part in cell.values()):
        lengths = {len(part) for part in cell.values()}
        if len(lengths) == 1 and any(name in cell for name in _TEXTS):
            cell = [dict(zip(cell, parts, strict=True)) for parts in zip(*cell.values(), strict=True)]
    if not isinstance(cell, list | tuple):
        return [Document(text_of(cell))]
    if isinstance(supporting, Mapping):
        titles = supporting.get("title")
    else:
        titles = [fact[0] for fact in _as_list(supporting) if _as_list(fact)]
    return [_document(item, _as_list(titles)) for item in cell]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _document(item: Any, supporting: Sequence[Any]) -> Document:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[1], list):
        item = {"title": item[0], "sentences": item[1]}
    if not isinstance(item, Mapping) or not (name := next((name for name in _TEXTS if name in item), None)):
        return Document(text_of(item))
    body, title = item[name], text_of(item.get("title"))
    text = " ".join(text_of(part).strip() for part in body) if isinstance(body, list) else text_of(body)
    supports = title in supporting or any(item.get(flag) in (True, 1) for flag in _FLAGS)
    return Document(f"{title}\n{text}" if title else text, title, supports)


def designate(documents: Sequence[Document], choice: str, answers: Sequence[str]) -> int:
    """The index of the document that `choice` names, or else of the one most likely to hold the answer."""
    if not choice:
        if len(documents) == 1:
            return 0
        whole = [re.compile(rf"(?<![a-z0-9]){re.escape(answer)}(?![a-z0-9])", re.IGNORECASE) for answer in answers]
        ranks = [
            (document.supports, any(answer.search(document.text) for answer in whole), not is_empty(document.text))
            for document in documents
        ]
        return ranks.index(max(ranks))
    for names in ([str(number + 1) for number in range(len(documents))], [document.title for document in documents]):
        if choice in names:
            return names.index(choice)
    raise RowFault(f'"{choice[:40]}" designates no document. Give its title, or its number from 1 to {len(documents)}.')
