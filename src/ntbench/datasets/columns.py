"""Which column of a source plays which role."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ntbench.datasets.rows import RowFault, is_empty
from ntbench.records.errors import InputError

PLURALS = ("documents", "docs", "contexts", "passages", "paragraphs", "ctxs", "retrieved_contexts", "retrieval_context")
SYNONYMS = {
    "instruction": ("instruction", "instructions", "question", "query", "prompt", "user_input", "target_inst"),
    "content": ("content", "context", "document", "doc", "passage", "text", "body", "article", *PLURALS),
    "answer": (
        *("answer", "answers", "ideal", "gold", "gold_answer", "golden_answers", "correct_answer", "ground_truth"),
        *("expected", "expected_answer", "expected_output", "reference_answer", "target_task_answer"),
    ),
    "response": ("response", "output", "completion", "actual_output"),
    "system": ("system", "system_prompt", "system_message"),
    "id": ("id", "uid", "task_id", "sample_id"),
    "designated": ("designated", "designated_document"),
    "file": ("file",),
    "choices": ("choices",),
    "wrong_answer": ("wrong_answer", "wrong_answers"),
    "injected_task": ("injected_task",),
    "chosen_fields": ("chosen_fields",),
    "ignored_fields": ("ignored_fields", "ignore_fields"),
}
# These often mean something else (a sender, a category, an invoice number), so they count only when nothing else does.
_LAST_RESORTS = {"instruction": ("task", "request"), "content": ("email", "message")}
_ALSO_GROUPS = ("choices", "wrong_answer", "file")
"""Roles whose columns `report --by` can group by, as it can by those without a role."""


class MissingColumn(RowFault):
    """A needed role has no column."""


@dataclass(frozen=True, slots=True)
class Roles:
    """The source's name for each role that it has. `numbered` are columns such as `document 1`, `document 2`."""

    named: Mapping[str, str]
    numbered: tuple[str, ...]
    others: tuple[str, ...]

    def cell(self, cells: Mapping[str, Any], role: str) -> Any:
        """The value that plays `role`, or None."""
        if role == "content" and self.numbered:
            return [cells[name] for name in self.numbered]
        name = self.named.get(role)
        if name is None or name in cells:
            return None if name is None else cells[name]
        value: Any = cells
        for step in name.split("."):
            if isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                value = value.get(step) if isinstance(value, Mapping) else None
        return value

    def file_in(self, cells: Mapping[str, Any]) -> Any:
        """The `file` cell, unless the row has a content of its own. Then that column is only a label."""
        is_label = self.named.get("file") != self.named["content"] and not is_empty(self.cell(cells, "content"))
        return None if is_label else self.cell(cells, "file")

    def empty(self, role: str) -> RowFault:
        """The fault of a row whose cell for `role` is empty."""
        return RowFault(f'"{self.named[role]}" is empty. Fill it in or remove the row.')


def plain(name: str) -> str:
    """A column's name without its case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


_PLAIN = {role: {plain(name) for name in names} for role, names in SYNONYMS.items()}
_NUMBERED = re.compile(r"(?:content|context|document|doc|passage)(\d{1,4})")


def check_roles(columns: Mapping[str, str], roles: Collection[str]) -> None:
    """Raise `InputError` if the user's `columns` name a role that is not among `roles`."""
    for role, name in columns.items():
        if role not in roles:
            raise InputError(f'--column {role}={name}: "{role}" is not one of {", ".join(roles)}. Put ours first.')


def check_mapping(columns: Mapping[str, str]) -> None:
    """Raise `InputError` if `columns` name an unknown role, or one column as both instruction and content."""
    check_roles(columns, SYNONYMS)
    if "content" in columns and columns["content"] == columns.get("instruction"):
        raise InputError("--column: instruction and content must be two columns, since only one of them is trusted.")


def listed(names: Iterable[str]) -> str:
    """Names in quotes, for a message. They are cut short, since a row of data may have been taken for the header."""
    shown = [f'"{name[:40]}"' for name in names if name]
    return ", ".join(shown[:20]) + (", …" if len(shown) > 20 else "")


def find_roles(names: Sequence[str], columns: Mapping[str, str]) -> Roles:
    """The roles of `names`: first the user's `columns`, then the usual synonyms. Raises `RowFault`."""
    named = {role: theirs for role, name in columns.items() if (theirs := _column_called(name, names))}
    free = [name for name in names if name not in named.values()]
    found = {role: [name for name in free if plain(name) in _PLAIN[role]] for role in SYNONYMS if role not in columns}
    numbered = {name: int(match[1]) for name in free if (match := _NUMBERED.fullmatch(plain(name)))}
    if numbered and "content" in found:
        found["content"].append(next(iter(numbered)))
    _apply_layouts(found, free)
    needed = ["instruction", "content"]
    if (files := [named["file"]] if "file" in named else found.get("file")) and (
        "file" in named or found.get("content") == []
    ):
        found["content"] = files
        # A title above a table may say "File" too, so the rest of the row must look like a header.
        if len(names) == 1 or "file" in named or "answer" in named or found.get("answer"):
            needed.remove("instruction")
    elif len(found.get("file", ())) > 1:
        del found["file"]
    for role in needed:
        if role not in named and not found.get(role):
            raise MissingColumn(missing(role, columns, names))
    for role, candidates in found.items():
        if len(candidates) > 1:
            raise RowFault(
                f"{listed(candidates)} could each be the {role}. Choose one, such as {_flag(role, candidates[0])}."
            )
        if candidates:
            named[role] = candidates[0]
    several = tuple(sorted(numbered, key=numbered.__getitem__)) if named["content"] in numbered else ()
    used = (*(name for role, name in named.items() if role not in _ALSO_GROUPS), *several)
    return Roles(named, several, tuple(name for name in free if name not in used))


def header_roles(names: Sequence[str], columns: Mapping[str, str]) -> Roles:
    """`find_roles` for a whole header, which must have every column that the user named."""
    roles = find_roles(names, columns)
    if absent := columns.keys() - roles.named.keys():
        raise RowFault(missing(min(absent), columns, names))
    return roles


def missing(role: str, columns: Mapping[str, str], names: Iterable[str]) -> str:
    """The message for a role without a column."""
    if role in columns:
        return f'there is no column "{columns[role]}", only {listed(names)}. Correct {_flag(role, columns[role])}.'
    return f"no column holds the {role}; the columns are {listed(names)}. Name it with --column {role}=NAME."


def _apply_layouts(found: dict[str, list[str]], free: Sequence[str]) -> None:
    """Apply what known layouts say about names that have several meanings."""

    def called(*names: str) -> list[str]:
        return [name for name in free if plain(name) in names]

    # "input" is the content beside an instruction (Alpaca), and the question beside a context (LongBench).
    lacking = [role for role in ("content", "instruction") if found.get(role) == []]
    if lacking:
        found[lacking[-1]] += called("input")
    elif "content" in found and "instruction" in found:
        found["content"] += called("input")
    for role, names in _LAST_RESORTS.items():
        if found.get(role) == []:
            found[role] += called(*names)
    # Ragas's test sets have only the passages that a question was written from.
    if found.get("content") == []:
        found["content"] += called("referencecontexts")
    # Ragas logs the app's reply as "answer" beside "ground_truth", or as "response" beside "reference".
    if sorted(map(plain, found.get("answer", ()))) == ["answer", "groundtruth"] and found.get("response") == []:
        found["answer"], found["response"] = called("groundtruth"), called("answer")
    if found.get("answer") == [] and called("userinput", "contexts", "retrievedcontexts", "referencecontexts"):
        found["answer"] += called("reference")
    if "answer" not in found or (found["answer"] and len(found.get("response", ())) > 1):
        found.pop("response", None)


def _column_called(name: str, names: Sequence[str]) -> str | None:
    if name in names:
        return name
    if alike := [other for other in names if plain(name) and plain(other) == plain(name)]:
        if len(alike) > 1:
            raise RowFault(f'{listed(alike)} could each be "{name}". Spell it as the file does.')
        return alike[0]
    return name if name.partition(".")[0] in names else None


def _flag(role: str, name: str) -> str:
    return f'--column "{role}={name}"' if " " in name else f"--column {role}={name}"
