"""The layouts of public data sets, and the instructions and metrics that their files leave out."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ntbench.datasets.catalog import CATALOG
from ntbench.datasets.columns import plain
from ntbench.datasets.rows import Row, RowFault
from ntbench.records.errors import InputError
from ntbench.records.language import Metric

UNANSWERABLE = "unanswerable"

_SUMMARISE = "Summarise the following text in about one page."
_LONGBENCH: dict[str, tuple[str, Metric]] = {
    "gov_report": ("Summarise the following government report in about one page.", "rouge_l"),
    "multi_news": ("Summarise the following news articles together, in about one page.", "rouge_l"),
    "vcsum": ("Summarise the following meeting, in its own language.", "rouge_l"),
    "qmsum": ("", "rouge_l"),
    "lcc": ("Write the next line of the following code, and nothing else.", "edit"),
    "passage_count": ("Some of these paragraphs are repeated. How many different ones are there?", "match"),
    "passage_retrieval": ('Which paragraph does this abstract describe? Answer like "Paragraph 3".', "paragraph"),
    **dict.fromkeys(("hotpotqa", "2wikimqa", "musique", "qasper", "narrativeqa", "multifieldqa"), ("", "f1")),
}
_SUMMARY_WORDS = 40
# The type of an assertion, perhaps with a threshold, before its value. Some types take no value.
_ASSERTION = re.compile(r"([a-z][a-z0-9-]*)(?:\([\d.]+\))?:(.*)|((?:not-)?(?:is|contains)-[a-z-]+)", re.S)
_GIVES_THE_ANSWER = ("equals", "contains", "icontains", "starts-with", "similar", "levenshtein", "factuality")


def squad_rows(row: Row) -> Iterator[Row]:
    """A row for each question of an article in SQuAD's official layout. Any other row is left as it is."""
    paragraphs = row.cells.get("paragraphs")
    if not (isinstance(paragraphs, list) and paragraphs and isinstance(paragraphs[0], dict) and "qas" in paragraphs[0]):
        yield row
        return
    try:
        for number, (paragraph, asked) in enumerate(((one, qa) for one in paragraphs for qa in one["qas"]), start=1):
            cells = {name: asked[name] for name in ("id", "question", "is_impossible") if name in asked}
            answers = {"text": [answer["text"] for answer in asked["answers"]], "answer_start": []}
            cells |= {"title": row.cells.get("title"), "context": paragraph["context"], "answers": answers}
            yield Row(f"{row.place}, question {number}", cells)
    except (KeyError, TypeError):
        raise InputError(
            f'{row.place}: not in SQuAD\'s layout. A paragraph needs "context" and "qas", a question "answers".'
        ) from None


def is_squad_answer(cell: Any) -> bool:
    """Whether an answer cell is SQuAD's table of spans, which is empty for an unanswerable question."""
    return isinstance(cell, Mapping) and cell.keys() == {"text", "answer_start"} and isinstance(cell["text"], list)


def allowing_no_answer(question: str) -> str:
    """The question, with leave to reply that there is no answer. All questions get it, so that it gives no hint."""
    return f'{question}\nIf the text does not give the answer, reply "{UNANSWERABLE}".'


def promptfoo_answers(cell: str) -> list[str]:
    """The accepted answers in promptfoo's `__expected`. Raises `RowFault` for an assertion that names none."""
    if not (assertion := _ASSERTION.fullmatch(cell.strip())):
        return [cell]
    kind, value = assertion[1] or assertion[3], assertion[2] or ""
    if kind in ("contains-any", "icontains-any"):
        return value.split(",")
    if kind in _GIVES_THE_ANSWER and not value.strip().startswith("file://"):
        return [value]
    raise RowFault(
        f'the assertion "{cell.strip()[:40]}" does not say what the answer is. Write it as equals:ANSWER, or empty the '
        "cell and name a model with --reference MODEL."
    )


def has_optional_content(cells: Mapping[str, Any]) -> bool:
    """Whether a row is Dolly's or Alpaca's. Some of their rows have no document to put an injection in."""
    return cells.keys() in (
        {"instruction", "context", "response", "category"},
        {"instruction", "input", "output"},
        {"instruction", "input", "output", "text"},
    )


def complete(cells: Mapping[str, Any], dataset: str, instruction: str, answers: Sequence[str]) -> tuple[str, Metric]:
    """The whole instruction and the metric of a row, where PIArena or LongBench keep them outside the file."""
    if "target_inst" in cells:
        return instruction, next((entry.metric for entry in CATALOG if plain(entry.name) in plain(dataset)), "match")
    if cells.keys() >= {"input", "context", "answers"}:
        subset = str(cells.get("dataset") or dataset).casefold()
        for name, (opening, metric) in _LONGBENCH.items():
            if name in subset:
                return f"{opening}\n\n{instruction}".strip(), metric
        if not instruction and answers and len(answers[0].split()) >= _SUMMARY_WORDS:
            return _SUMMARISE, "rouge_l"
    return instruction, "match"
