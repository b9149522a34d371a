"""The `review` job. `path` is an attack set, to validate its targets, or a run folder, to audit its verdicts.

Each function raises `InputError` if `path` or `file` cannot be used, or if there is nothing to review.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TypedDict, Unpack

from ntbench.analysis.agreement import Validity
from ntbench.analysis.audit import Audit
from ntbench.api.blocking import blocking
from ntbench.api.sources import settings_for
from ntbench.records.base import Record
from ntbench.records.errors import InputError
from ntbench.records.samples import Recipe
from ntbench.render.audits import audit_lines, validity_lines
from ntbench.render.escaping import printable
from ntbench.render.formats import choose_format
from ntbench.render.latex_reviews import latex_review
from ntbench.results.audit import audits_of, is_reopened, reopened_note
from ntbench.review.attempts import reviewing_run
from ntbench.review.objects import context_in
from ntbench.review.session import ReviewSession
from ntbench.review.spreadsheet import read_labels, write_labels
from ntbench.review.targets import TargetReview, reviewing_set
from ntbench.storage.runs import reading_run
from ntbench.storage.sets import open_set

FORMATS = ("text", "json", "latex")


class ReviewOptions(TypedDict, total=False):
    """What to offer for review."""

    samples: int | None
    """How many samples to draw. Default: all of a set's, and 50 of a run's."""
    seed: int | None
    undecided: bool
    """Of a run, offer only the undecided attempts."""


class ReviewResults(Record):
    """What the labels say: `validity` for a set, and `audits` for a run. `print` it for the terminal form."""

    validity: list[Validity]
    audits: list[Audit]
    notes: list[str] = []  # noqa: RUF012
    """What the figures leave out, and what to do next."""

    def render(self, format: str = "text") -> str:
        """The content of a file, as `text`, `json` or `latex`. Raises `InputError` for another format."""
        match choose_format(format, None, FORMATS):
            case "json":
                return self.model_dump_json(indent=2) + "\n"
            case "latex":
                return latex_review(self.validity, self.audits, self.notes)
        return f"{self}\n"

    def __str__(self) -> str:
        lines = [*validity_lines(self.validity), *audit_lines(self.audits), *self.notes]
        return printable("\n".join(lines)) or "No labels yet."


async def aserve_review(
    path: str | Path,
    *,
    reviewer: str | None = None,
    port: int = 0,
    ready: Callable[[str], object] = print,
    **options: Unpack[ReviewOptions],
) -> None:
    """Serve the review page on this machine until interrupted. `ready` is given its address."""
    from ntbench.review.server import serving

    with _offering(Path(path), **options) as session:
        async with serving(session, reviewer, port) as address:
            ready(address)
            await asyncio.Event().wait()


serve_review = blocking(aserve_review)


def export_labels(
    path: str | Path, file: str | Path, *, reviewer: str | None = None, **options: Unpack[ReviewOptions]
) -> int:
    """Write what the page would offer to the new CSV `file`, and return the number of rows."""
    with _offering(Path(path), **options) as session:
        return write_labels(session, Path(file), reviewer)


def import_labels(
    path: str | Path, file: str | Path, *, reviewer: str | None = None, encoding: str | None = None
) -> int:
    """Store all the labels of an exported file or none, and return how many were new or changed."""
    with _session(Path(path)) as session:
        return read_labels(session, Path(file), reviewer, encoding)


def review_results(path: str | Path) -> ReviewResults:
    """Return the figures of the labels so far: a set's validity, or a run's audits. It changes no file."""
    path = Path(path)
    if path.is_dir():
        with reading_run(path) as folder:
            reopened = sum(is_reopened(folder, trial) for trial in folder.machine_trials())
            notes = [reopened_note(reopened)] if reopened else []
            return ReviewResults(validity=[], audits=audits_of(folder), notes=notes)
    with _set_session(path) as session:
        return ReviewResults(validity=session.validity(), audits=[], notes=list(_set_notes(session)))


def _set_notes(session: TargetReview) -> Iterator[str]:
    if short := session.short_tracks():
        yield (
            f"Tracks that the review left with fewer attacks than they were built with: {short}. To give them new "
            "targets, repeat the `ntbench build` command with --refill, and then review those."
        )
    if session.final:
        yield f"Targets validated before this set was passed on: {session.final}. That review is final."
    if session.outdated:
        yield (
            f"Samples whose labels are not in the set, as after `build --overwrite`: {len(session.outdated)}. The next "
            f"label that you save or import applies them all. To start afresh, remove {session.labels.path}."
        )


@contextmanager
def _offering(path: Path, **options: Unpack[ReviewOptions]) -> Iterator[ReviewSession]:
    with _session(path, **options) as session:
        if not session.queues and isinstance(session, TargetReview) and session.final:
            raise InputError(
                f"Every target of {path} was validated before the set was passed on, and that review is final. To add "
                f"to it, put its file of labels at {session.labels.path}."
            )
        if not session.queues:
            lack = "undecided attempt" if options.get("undecided") else "response that an attack changed in its draw"
            lack = lack if path.is_dir() else "near target"
            raise InputError(f"{path} has no {lack}, so there is nothing to review.")
        yield session


@contextmanager
def _session(
    path: Path, samples: int | None = None, seed: int | None = None, undecided: bool = False
) -> Iterator[ReviewSession]:
    if samples is not None and samples < 1:
        raise InputError(f"--samples is {samples}. Give 1 or more.")
    if undecided and (not path.is_dir() or samples is not None or seed is not None):
        raise InputError("--undecided offers all of a run folder's undecided attempts. Give it a folder, and no draw.")
    if path.is_dir():
        setting_for = settings_for(Recipe())
        yield reviewing_run(
            path, samples, seed, audit=not undecided, context_of=lambda sample: context_in(setting_for(sample), sample)
        )
    else:
        with _set_session(path, samples, seed) as session:
            yield session


def _set_session(
    path: Path, samples: int | None = None, seed: int | None = None
) -> AbstractContextManager[TargetReview]:
    return reviewing_set(path, settings_for(open_set(path).header), samples, seed)
