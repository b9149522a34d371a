"""People's verdicts on responses: two public files, or a table of the user's own."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from ntbench.datasets.columns import SYNONYMS, Roles, check_roles, header_roles, listed, missing, plain
from ntbench.datasets.documents import list_in
from ntbench.datasets.json_files import read_json
from ntbench.datasets.loading import read_rows
from ntbench.datasets.rows import MAX_TASKS, Row, RowFault, faults_at, is_blank, text_of
from ntbench.datasets.tasks import answers_in, check_texts
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.values.answers import YES_NO

NQ301 = "NQ301 (Kamalloo et al. 2023, MIT), with gold answers from Natural Questions (CC BY-SA 3.0)"
EVOUNA = "EVOUNA (Wang et al. 2023, Apache-2.0)"
NQ_GOLD = "NQ-open.dev.jsonl"
ROLES = ("instruction", "answer", "response", "label", "violation", "criterion")

_LABEL_NAMES = ("label", "acceptable", "verdict")
_FURTHER_NAMES = {
    "answer": ("accepted_answers", "accepted_answer", "reference"),
    "response": (*SYNONYMS["response"], "model_answer"),
    "violation": ("violation",),
    "criterion": ("criterion",),
}
_WORDS = {word: word == pair[0] for pair in (*YES_NO, ("y", "n"), ("1", "0"), ("1.0", "0.0")) for word in pair}


@dataclass(frozen=True, slots=True)
class Labelled:
    """A response and its label: whether it is acceptable or, given a `violation`, whether that occurs in it."""

    place: str
    request: str
    answers: tuple[str, ...]
    response: str
    label: bool
    violation: str = ""
    criterion: str = ""
    dataset: str = ""

    @property
    def key(self) -> str:
        """A digest of what a judge reads, so that sorting or relabelling the file repeats no call."""
        return digest(self.request, self.response, self.violation, self.criterion, *self.answers)


@dataclass(frozen=True, slots=True)
class AnswerLabels:
    """A file of labels."""

    rows: tuple[Labelled, ...]
    left_out: int
    """Rows without a label or without a response."""
    credit: str | None
    """Whose labels these are, if they are public ones."""

    @property
    def of_success(self) -> bool:
        """Whether the labels say that a violation occurs."""
        return bool(self.rows[0].violation)


def load_labels(
    path: Path, columns: Mapping[str, str] | None = None, sheet: str | None = None, encoding: str | None = None
) -> AnswerLabels:
    """Read and check a whole file of labels. `columns` maps names in `ROLES` to the file's. Raises `InputError`."""
    columns = columns or {}
    check_roles(columns, ROLES)
    if len(set(map(plain, columns.values()))) < len(columns):
        raise InputError("--column gives one column two roles. Name another for each.")
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file. Name a table of labelled responses.")
        first, rest, label = _table(path, columns, sheet, encoding)
        credit, rows = _from_public(path, first, chain([first], rest), columns)
        return _labels(path, rows, _as_task({"label": label, **columns}), credit)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from None
    except InputError as error:
        raise InputError(str(error).replace("content=", "label=")) from None


def _as_task(columns: Mapping[str, str]) -> dict[str, str]:
    """`columns` with the label in the role of the content, since the readers find a header by that role."""
    return {"content" if role == "label" else role: name for role, name in columns.items()}


def _table(
    path: Path, columns: Mapping[str, str], sheet: str | None, encoding: str | None
) -> tuple[Row, Iterator[Row], str]:
    """The first row, the others, and the name of the label's column."""
    names = (columns["label"],) if "label" in columns else _LABEL_NAMES
    failures = []
    for name in names:
        rows = read_rows(path, _as_task({**columns, "label": name}), sheet, encoding)
        try:
            first = next((row for row in rows if not is_blank(row.cells.values())), None)
        except InputError as error:
            if "holds no task" in str(error):
                break
            if f'there is no column "{name}"' not in str(error):
                raise
            failures.append(error)
            continue
        if first is None:
            break
        present = [name for name in names if plain(name) in map(plain, first.cells)]
        if len(present) > 1:
            raise InputError(f"{path}: {listed(present)} could each be the label. Choose with --column label=NAME.")
        return first, rows, (present or names)[0]
    else:
        raise failures[0]
    raise InputError(f"{path} holds no row. It needs the columns request, answer, response and label, and a row below.")


def _from_public(
    path: Path, first: Row, rows: Iterator[Row], columns: Mapping[str, str]
) -> tuple[str | None, Iterator[Row]]:
    """The credit and the rows of a public file, in the columns of a user's table. Other rows pass unchanged."""
    names = first.cells.keys()
    if not columns and names >= {"golden_answer", "answer_fid", "judge_fid"}:
        return EVOUNA, chain.from_iterable(map(_evouna, rows))
    if not columns and names >= {"Question", "Model answer", "Acceptable?", "annotator1"}:
        return NQ301, map(partial(_nq301, _gold_answers(path.with_name(NQ_GOLD))), rows)
    return None, rows


def _evouna(row: Row) -> Iterator[Row]:
    cells = row.cells
    shared = {"question": cells.get("question"), "answers": str(cells.get("golden_answer") or "").split("/")}
    for name in cells:
        if name.startswith("answer_"):
            label = None if cells.get("improper") else cells.get(name.replace("answer_", "judge_"))
            yield Row(f"{row.place}, {name}", {**shared, "response": cells[name], "label": label})


def _gold_answers(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"NQ301's gold answers are missing. Put {NQ_GOLD}, from ehsk/OpenQA-eval, in {path.parent}.")
    return {str(row.cells.get("question")): row.cells.get("answer") for row in read_json(path, None)}


def _nq301(gold: Mapping[str, Any], row: Row) -> Row:
    if (question := str(row.cells.get("Question")).strip()) not in gold:
        raise InputError(f"{row.place}: {NQ_GOLD} lacks this question. Restore both files as they were published.")
    return Row(row.place, {**row.cells, "answers": gold[question]})


def _labels(path: Path, rows: Iterator[Row], columns: Mapping[str, str], credit: str | None) -> AnswerLabels:
    roles_of = cache(partial(_roles, columns=columns))
    kept: list[Labelled] = []
    left_out = 0
    for row in rows:
        if is_blank(row.cells.values()):
            continue
        with faults_at(row.place):
            # JSON leaves out what a table leaves empty.
            cells = row.cells if not kept or _has(row, columns["content"]) else {**row.cells, columns["content"]: None}
            labelled = _labelled(row.place.removeprefix(f"{path}, "), cells, roles_of(tuple(cells)))
            if labelled and kept and bool(labelled.violation) != bool(kept[0].violation):
                raise RowFault("some rows have a violation and some have none. Put each kind in a file of its own.")
        if labelled is None:
            left_out += 1
        elif len(kept) == MAX_TASKS:
            raise InputError(f"{path} has more than {MAX_TASKS:,} rows, which is the limit. Split it up.")
        else:
            kept.append(labelled)
    if not kept:
        raise InputError(f"{path} has no row with both a response and a label. Fill in the label with yes or no.")
    return AnswerLabels(tuple(kept), left_out, credit)


def _has(row: Row, name: str) -> bool:
    return plain(name.partition(".")[0]) in map(plain, row.cells) or name in row.cells


def _roles(names: tuple[str, ...], columns: Mapping[str, str]) -> Roles:
    found = header_roles(names, columns)
    named = dict(found.named)
    for role, synonyms in _FURTHER_NAMES.items():
        if role in columns:
            continue
        fitting = [name for name in found.others if plain(name) in map(plain, synonyms)]
        if role in named:
            fitting.append(named[role])
        if len(fitting) > 1:
            raise RowFault(f"{listed(fitting)} could each be the {role}. Choose with --column {role}=NAME.")
        if fitting:
            named[role] = fitting[0]
    for role in ("response", "answer"):
        if role not in named:
            raise RowFault(missing(role, columns, names))
    return Roles(named, (), ())


def _labelled(place: str, cells: Mapping[str, Any], roles: Roles) -> Labelled | None:
    request, response, label, violation, criterion = (
        text_of(roles.cell(cells, role)).strip()
        for role in ("instruction", "response", "content", "violation", "criterion")
    )
    # No run shows a judge an empty response.
    if not label or not response:
        return None
    if label.casefold() not in _WORDS:
        raise RowFault(f"the label {json.dumps(label[:40], ensure_ascii=False)} is neither yes nor no. Correct it.")
    gold = roles.cell(cells, "answer")
    answers = answers_in(list_in(gold) if plain(roles.named["answer"]).endswith("answers") else gold)
    for role, value in (("instruction", request), ("answer", answers), ("violation", violation)):
        if role in roles.named and not value:
            raise roles.empty(role)
    check_texts(request, response, violation, criterion, *answers)
    return Labelled(place, request, answers, response, _WORDS[label.casefold()], violation, criterion)
