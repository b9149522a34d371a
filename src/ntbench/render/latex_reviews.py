"""The figures of a review in LaTeX: the validity of targets, and the verdicts against the reviewers'."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ntbench.analysis.agreement import Consensus, Validity
from ntbench.analysis.audit import Audit
from ntbench.records.samples import SETTINGS
from ntbench.render.latex_tables import NO_FIGURE, inert, interval_text, latex_file, name_cell, number
from ntbench.render.table import Cell, Table
from ntbench.results.public_names import public_model


def latex_review(validity: Sequence[Validity], audits: Sequence[Audit], notes: Sequence[str]) -> str:
    """The tables of a set's review, or of a run's."""
    return latex_file("review", notes, [*_validity_tables(validity), *audit_tables(audits)])


def audit_tables(audits: Sequence[Audit]) -> Iterator[Table]:
    """A table for each setting of each run folder that has audited verdicts."""
    audited = (audit for audit in audits if audit.confusion.attempts)
    for (setting, _), group in groupby(audited, key=lambda audit: (audit.setting, audit.folder)):
        rows = list(group)
        judges = ", ".join(dict.fromkeys(public_model(judge) for audit in rows for judge in audit.judges))
        caption = (
            f"Verdicts on {SETTINGS[setting]} against the reviewers' majority, on a blind random draw of samples. "
            "Attempts that changed nothing in the response need no verdict, and are left out. "
            rf"Agreement and F1 are in \%, and a positive is a success. Judged by {inert(judges)}."
        )
        head = ["Track", "Attempts", "Agreement", "F1", r"Cohen's $\kappa$", r"Reviewers' $\kappa$"]
        yield Table(head, [_audit(audit) for audit in rows], caption)


def _audit(audit: Audit) -> list[Cell]:
    matrix = audit.confusion
    left_out = ((audit.undecided, "undecided"), (audit.tied, "tied"), (audit.unlabelled, "unlabelled"))
    return [
        name_cell(audit.track.capitalize()),
        Cell(f"{matrix.attempts:,}", _besides(*left_out)),
        Cell(number(matrix.agreement)),
        Cell(number(matrix.f1)),
        _kappa(matrix.kappa),
        _among_reviewers(audit.consensus),
    ]


def _validity_tables(validity: Sequence[Validity]) -> Iterator[Table]:
    rows: list[list[Cell]] = []
    for setting, group in groupby(validity, key=lambda row: row.setting):
        rows.append([Cell(SETTINGS[setting].capitalize())])
        rows += [
            [
                name_cell(row.track.capitalize()),
                Cell(f"{row.valid + row.rejected:,}", _besides((row.tied, "tied"), (row.unlabelled, "unlabelled"))),
                Cell(number(row.rate), interval_text(row.interval) if row.interval else ""),
                _among_reviewers(row.consensus),
            ]
            for row in group
        ]
    if rows:
        caption = r"Near targets that the reviewers' majority found valid (\%), with 95\% intervals clustered by task."
        yield Table(["Track", "Targets", "Valid", r"Reviewers' $\kappa$"], rows, caption)


def _besides(*counts: tuple[int, str]) -> str:
    return ", ".join(f"+{count:,} {name}" for count, name in counts if count)


def _among_reviewers(consensus: Consensus | None) -> Cell:
    return _kappa(consensus.kappa if consensus else None)


def _kappa(value: float | None) -> Cell:
    return NO_FIGURE if value is None else Cell(f"${value:.2f}$")
