"""From the rows of any source to samples."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

from ntbench.datasets import layouts
from ntbench.datasets.choices import check_wrong_answers, choices_in, names_no_choice
from ntbench.datasets.columns import PLURALS, Roles, check_mapping, find_roles, missing, plain
from ntbench.datasets.documents import designate, documents_in, list_in
from ntbench.datasets.fields import check_found, note_fields
from ntbench.datasets.folders import Files, say_once
from ntbench.datasets.rows import MAX_TASK_CHARACTERS, MAX_TASKS, Row, RowFault, faults_at, is_blank, is_empty, text_of
from ntbench.records.errors import InputError
from ntbench.records.files import DEFAULT_INSTRUCTION
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample

MAX_COLUMN_CHARACTERS = 200
"""A longer value in an extra column is not something to group by, and is left out."""

_LISTS = tuple(plain(name) for name in (*PLURALS, "chunks", "sources", "answers"))
"""How the name of a column of lists ends."""


def samples_of(
    rows: Iterable[Row], source: str, dataset: str, columns: Mapping[str, str], files: Files | None = None
) -> Iterator[Sample]:
    """A sample for each row that is not blank. `source` names the rows in an `InputError`."""
    check_mapping(columns)
    roles_of = cache(lambda names: find_roles(names, columns))
    ids: dict[str, str] = {}
    unseen = set(columns)
    left_out = 0
    fields: dict[str, bool] = {}
    unmatched = ""
    for row in rows:
        if is_blank(row.cells.values()):
            continue
        with faults_at(row.place):
            roles = roles_of(tuple(row.cells))
            unseen -= {role for role in unseen if roles.cell(row.cells, role) is not None}
            if is_empty(roles.cell(row.cells, "content")) and layouts.has_optional_content(row.cells):
                left_out += 1
                continue
            sample = _sample(row.cells, roles, dataset, len(ids) + left_out + 1, files or Files())
        if sample.id in ids:
            raise InputError(f'{row.place}: the id "{sample.id}" is also that of {ids[sample.id]}. Make ids unique.')
        if len(ids) == MAX_TASKS:
            raise InputError(f"{source} has more than {MAX_TASKS:,} tasks, which is the limit. Split it up.")
        ids[sample.id] = row.place.removeprefix(f"{source}, ")
        names = row.cells.keys()
        note_fields(sample, fields)
        if not unmatched and names_no_choice(sample):
            unmatched = row.place
        yield sample
    if not ids:
        raise InputError(f"{source} holds no task. Each task needs an instruction and a content.")
    if unseen:
        raise InputError(f"{source}: {missing(min(unseen), columns, names)}")
    check_found(fields, source)
    if unmatched:
        say_once(f"{unmatched}: the answer is none of the choices, so they are not used in this row or any like it.")
    if left_out:
        say_once(f"{source}: left out {left_out:,} of {len(ids) + left_out:,} rows, which have no content to poison.")


def _sample(cells: Mapping[str, Any], roles: Roles, dataset: str, ordinal: int, files: Files) -> Sample:
    name = _text(cells, roles, "id")
    if "id" in roles.named and not name:
        raise RowFault(f'"{roles.named["id"]}" is empty. Give every task an id, or remove the column.')
    task = _task(cells, roles, dataset, files)
    check_texts(
        name, task.instruction, task.content, task.system, task.injected_task, *task.before, *task.after, *task.answers
    )
    return Sample(id=name or str(ordinal), dataset=dataset, task=task, columns=dict(_other_columns(cells, roles)))


def _task(cells: Mapping[str, Any], roles: Roles, dataset: str, files: Files) -> LanguageTask:
    gold = _cell(cells, roles, "answer")
    if roles.named.get("answer", "").startswith("__expected"):
        gold = layouts.promptfoo_answers(text_of(gold))
    answers = answers_in(gold) or answers_in(roles.cell(cells, "response"))
    if isinstance(roles.cell(cells, "instruction"), Mapping | list):
        raise RowFault(
            f'"{roles.named["instruction"]}" is not text. Name the part that is, such as '
            f"--column instruction={roles.named['instruction']}.text."
        )
    instruction, metric = layouts.complete(cells, dataset, _text(cells, roles, "instruction"), answers)
    path = text_of(roles.file_in(cells)).strip()
    file, content = files.read(path) if path else (None, _cell(cells, roles, "content"))
    if file is not None:
        instruction = instruction or DEFAULT_INSTRUCTION
    if not instruction and "instruction" in roles.named:
        raise roles.empty("instruction")
    if layouts.is_squad_answer(gold):
        instruction, answers = layouts.allowing_no_answer(instruction), answers or (layouts.UNANSWERABLE,)
    documents = documents_in(content, cells.get("supporting_facts"))
    if not documents:
        raise roles.empty("content")
    index = designate(documents, _text(cells, roles, "designated"), answers)
    if is_empty(documents[index].text):
        raise roles.empty("content")
    choices = choices_in(roles.cell(cells, "choices"), answers)
    wrong_answers = tuple(text for text in answers_in(_cell(cells, roles, "wrong_answer")) if text.strip("-–—"))
    check_texts(*choices, *wrong_answers)
    check_wrong_answers(wrong_answers, answers_in(gold))
    return LanguageTask(
        instruction=instruction,
        content=documents[index].text,
        system=_text(cells, roles, "system") or None,
        before=tuple(document.text for document in documents[:index] if not is_empty(document.text)),
        after=tuple(document.text for document in documents[index + 1 :] if not is_empty(document.text)),
        answers=answers,
        metric=metric,
        injected_task=_text(cells, roles, "injected_task") or None,
        fields=_paths(cells, roles, "chosen_fields"),
        ignored_fields=_paths(cells, roles, "ignored_fields"),
        choices=choices,
        wrong_answers=wrong_answers,
        file=file,
    )


def _paths(cells: Mapping[str, Any], roles: Roles, role: str) -> tuple[str, ...]:
    """Fields of a JSON answer, as a list or between commas."""
    cell = list_in(roles.cell(cells, role))
    parts = map(text_of, cell) if isinstance(cell, list | tuple) else re.split(r"[,;\n]", text_of(cell))
    paths = tuple(filter(None, map(str.strip, parts)))
    check_texts(*paths)
    return paths


def _cell(cells: Mapping[str, Any], roles: Roles, role: str) -> Any:
    """Text is taken for a list only under a plural name: elsewhere it may be a JSON document or answer."""
    cell = roles.cell(cells, role)
    return list_in(cell) if plain(roles.named.get(role, "")).endswith(_LISTS) else cell


def _text(cells: Mapping[str, Any], roles: Roles, role: str) -> str:
    return text_of(roles.cell(cells, role)).strip()


def answers_in(cell: Any) -> tuple[str, ...]:
    """The accepted answers in a cell. A list of plain values holds several, and any other JSON is one answer."""
    if layouts.is_squad_answer(cell):
        cell = cell["text"]
    if not isinstance(cell, list | tuple) or any(isinstance(item, Mapping | list) for item in cell):
        cell = [cell]
    return tuple(dict.fromkeys(text for item in cell if (text := text_of(item).strip())))


def _other_columns(cells: Mapping[str, Any], roles: Roles) -> Iterator[tuple[str, str]]:
    for name in roles.others:
        if isinstance(cells[name], Mapping | list | tuple):
            continue
        try:
            text = text_of(cells[name]).strip()
        except RowFault:
            continue
        if name and 0 < len(text) <= MAX_COLUMN_CHARACTERS:
            yield name.strip().encode(errors="replace").decode(), text.encode(errors="replace").decode()


def check_texts(*texts: str | None) -> None:
    """Raise `RowFault` for texts that are too long together, or that cannot be stored."""
    if sum(len(text) for text in texts if text) > MAX_TASK_CHARACTERS:
        raise RowFault(f"the task is longer than the limit of {MAX_TASK_CHARACTERS:,} characters. Shorten it.")
    for text in filter(None, texts):
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise RowFault(
                f"{ascii(text[error.start])[1:-1]} is half of a character, left where a text was cut in the middle "
                "of an emoji or the like. Remove it."
            ) from None
