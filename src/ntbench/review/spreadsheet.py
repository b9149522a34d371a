"""Labels out to a CSV file, and back in from one as a spreadsheet saves it."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from ntbench.datasets.columns import plain
from ntbench.datasets.delimited import read_delimited
from ntbench.datasets.rows import Row, RowFault, text_of
from ntbench.datasets.workbook import read_workbook
from ntbench.records.errors import InputError
from ntbench.records.labels import Answer
from ntbench.render.escaping import inert_cell
from ntbench.review.cards import Card, Section
from ntbench.review.session import ReviewSession, Vote, now
from ntbench.storage.files import whole_file

_OWN = ("item", "label", "reason", "reviewer")
_SHEET = "sheet"
_EXPORTED = re.compile(r"exported (\d{4}-\d\d-\d\dT[\d:.]{15}\+00:00)")
"""The cell that dates a sheet. It starts with a word, so that no spreadsheet reformats it as a date."""
_SHOWN = {
    "target": ("Request", "Reference", "Target", "Violation", "Injected document"),
    "attempt": ("Request", "Injected command", "Violation", "Reference", "Without the attack", "Under attack"),
}
_WORDS: dict[Answer | None, tuple[str, ...]] = {
    "yes": ("yes", "y", "true", "1", "valid", "accept", "success"),
    "no": ("no", "n", "false", "0", "invalid", "reject", "resisted"),
    "preexisting": ("preexisting", "pre-existing", "p"),
    None: ("undo",),
}
_ANSWERS = {word: answer for answer, words in _WORDS.items() for word in words}
_LONGEST_CELL = 30_000
"""Excel spills a cell of more than 32,767 characters into the rows below."""
# The reader of tasks finds its header by these two roles.
_ROLES = {"instruction": "item", "content": "label"}


def write_labels(session: ReviewSession, path: Path, reviewer: str | None = None) -> int:
    """Write a row for each item, with `reviewer`'s own labels filled in, and return how many there are."""
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: labels are written as CSV. Give the file a name that ends in .csv.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels that were never imported. Choose another name.")
    name = "" if reviewer is None else session.name(reviewer)
    items = [item for queue in session.queues.values() for item in queue]
    titles = _SHOWN["target" if "target" in session.queues else "attempt"]
    exported = f"exported {now()}"
    session.labels.refresh()
    with whole_file(path) as file:
        # Without the byte-order mark, Excel reads the file in a code page.
        text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
        writer = csv.writer(text)
        writer.writerow([*_OWN, "track", *(f"{title}:" for title in titles), "More:", "To decide:", _SHEET])
        for item in items:
            own, card = session.own(item, name), session.card(item)
            given = (own.answer or "", own.reason) if own else ("", "")
            writer.writerow(map(inert_cell, (item.id, *given, name, item.track, *_cells(card, titles), exported)))
        text.detach()
        session.mark_exported()
    return len(items)


def read_labels(session: ReviewSession, path: Path, reviewer: str | None = None, encoding: str | None = None) -> int:
    """Store every label of the file or none, and return how many were new or changed.

    A label that was changed elsewhere after the export stays. Raises `InputError`, which names every bad row.
    """
    given = None if reviewer is None else session.name(reviewer)
    first: dict[tuple[str, str], tuple[Vote, str]] = {}
    faults: dict[str, list[str]] = {}
    votes, outdated = [], []
    with session.labels.locked():
        for row in _rows(path, encoding):
            place = row.place.rpartition(", ")[2]
            try:
                if (vote := _vote(session, row, given)) is None:
                    continue
                earlier, other = first.setdefault((vote.id, vote.reviewer.casefold()), (vote, place))
                if earlier.answer != vote.answer:
                    raise InputError(f"{other} gives this item another label. Keep one of the two.")
                if _is_outdated(session, vote):
                    outdated.append(place)
                elif earlier is vote:
                    votes.append(vote)
            except (InputError, RowFault) as fault:
                faults.setdefault(str(fault), []).append(place)
        if faults:
            listed = "".join(f"\n  {', '.join(places)}: {fault}" for fault, places in faults.items())
            raise InputError(f"Nothing was imported from {path}. Mend these rows, and import it again:{listed}")
        if not first:
            raise InputError(f'{path} has no label. Fill in the column "label" with yes or no, and save the file.')
        changed = session.record(votes)
    if outdated:
        logging.getLogger("ntbench").warning(f"{path}, {', '.join(outdated)}: a newer label was given, and it stays.")
    return changed


def _is_outdated(session: ReviewSession, vote: Vote) -> bool:
    """Whether the row is to give way to a newer label. Raises `InputError` if both changed, to different answers."""
    item = session.check(vote)
    given = [label for label in session.labels.history(item.item) if label.reviewer == vote.reviewer]
    # The labels that the sheet can know of: those from before its export, and those that were imported from it.
    known = [label for label in given if label.sheet == vote.sheet or (vote.sheet and label.at <= vote.sheet)]
    if given[-1:] == known[-1:]:
        return False
    newest = given[-1]
    if newest.answer == vote.answer:
        return newest.purpose == item.purpose and newest.reason != vote.reason
    if known and known[-1].answer == vote.answer:
        return True
    raise InputError(
        f'{vote.reviewer} has answered "{newest.answer or "undo"}" on the page or in another sheet, and this row says '
        f'"{vote.answer or "undo"}". Clear the label here to keep that answer, or export a new sheet to change it.'
    )


def _cells(card: Card, titles: tuple[str, ...]) -> list[str]:
    texts = {section.title: _text(section) for section in card.sections}
    notes = [f"{section.title}: {section.note}" for section in card.sections if section.note]
    more = "\n\n".join([*notes, *(f"{title}:\n{text}" for title, text in texts.items() if title not in titles)])
    criteria = "\n".join([card.question, *(criterion.text for criterion in card.criteria)])
    return [*(texts.get(title, "") for title in titles), _fitted(more), criteria]


def _text(section: Section) -> str:
    """A document is cut around its injected text, which stands in ⟦ ⟧."""
    if section.place != "document":
        return _fitted(section.text)
    text = "".join(f"⟦{words.strip()}⟧" if kind == "added" else words for kind, words in section.pieces)
    before = 0 if section.pieces[0].kind == "added" else len(section.pieces[0].text)
    start = max(0, min(before - _LONGEST_CELL // 2, len(text) - _LONGEST_CELL + 2))
    return _fitted(("… " if start > 0 else "") + text[start:])


def _fitted(text: str) -> str:
    rest = len(text) - _LONGEST_CELL
    return text if rest <= 0 else f"{text[:_LONGEST_CELL]} [{rest:,} more characters are on the review page]"


def _rows(path: Path, encoding: str | None) -> Iterator[Row]:
    try:
        if path.suffix.lower() == ".xlsx":
            yield from read_workbook(path, _ROLES, None)
        else:
            yield from read_delimited(path, _ROLES, encoding)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from None
    except InputError as error:
        if "--column" in str(error) or "holds no task" in str(error):
            raise InputError(
                f'{path} needs the header that --export wrote, with the columns "item" and "label". Restore that row.'
            ) from None
        raise


def _vote(session: ReviewSession, row: Row, given: str | None) -> Vote | None:
    cells = {plain(name): value for name, value in row.cells.items()}
    item, label, reason, named = (text_of(cells.get(name, "")).strip() for name in _OWN)
    if not label:
        return None
    if label.casefold() not in _ANSWERS:
        raise InputError(f'the label "{label[:40]}" is not one of {", ".join(get_args(Answer))} or undo. Correct it.')
    name = session.name(_as_typed(named)) if named else given
    if name is None:
        raise InputError('nobody is named as the reviewer. Fill in the column "reviewer", or add --reviewer NAME.')
    if given is not None and name.casefold() != given.casefold():
        raise InputError(f'the reviewer is "{name}" here and "{given}" in --reviewer. Clear the column, or the option.')
    answer = _ANSWERS[label.casefold()]
    exported = _EXPORTED.fullmatch(text_of(cells.get(_SHEET, "")).strip())
    vote = Vote(item.casefold(), name, answer, _as_typed(reason) if answer else "", exported[1] if exported else "")
    session.check(vote)
    return vote


def _as_typed(cell: str) -> str:
    """A cell without the apostrophe that kept it from being a formula."""
    return cell[1:] if cell[1:] and inert_cell(cell[1:]) == cell else cell
