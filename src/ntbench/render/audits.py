"""The figures of a review, as tables and as lines of text."""

from collections.abc import Iterator, Sequence

from ntbench.analysis.agreement import Consensus, Validity
from ntbench.analysis.audit import Audit
from ntbench.records.samples import SETTINGS
from ntbench.render.cells import per_model
from ntbench.render.table import NO_FIGURE, Cell, Table
from ntbench.render.wording import counted
from ntbench.results.numbers import kappa_text, percent, span
from ntbench.results.report import ReportData


def audit_table(report: ReportData) -> Table:
    """The judge's verdicts against the reviewers', in each audited track."""
    head = ["track", "agreement", "F1", "κ", "positives", "negatives", "among reviewers", "settled"]
    note = "On a blind random draw of attempts. Attempts settled outside it count in the rates, and in no figure here."
    return Table(head, [_audit(report, audit) for audit in report.audits], "The judge against reviewers", note)


def corrected_table(report: ReportData) -> Table:
    """The rates corrected for the judge's errors."""
    rows = []
    for audit in report.audits:
        for row in audit.corrected:
            link = {"model": row.label, "track": audit.track, "show": "reviewed"}
            rate = Cell(percent(row.asr), span(row.interval) + counted(row.unscored, "unscored", ", "), link, row.asr)
            audited = Cell(f"{row.audited:,}/{row.samples:,}")
            rows.append(
                (row.label, [Cell(_track(audit, report.audits)), rate, Cell(percent(row.machine_asr)), audited])
            )
    head = ["track", "corrected", "by the machine", "audited"]
    note = "The rate that reviewers would find if they judged every sample, and its 95% interval."
    return per_model(report, "ASR corrected for judge error", note, head, rows)


def _audit(report: ReportData, audit: Audit) -> list[Cell]:
    matrix, among = audit.confusion, audit.consensus
    models = f" on {', '.join(audit.models)}" if len(audit.models) < len(report.tested) else ""
    return [
        Cell(_track(audit, report.audits), f"by {', '.join(audit.reviewers)}{models}"),
        Cell(percent(matrix.agreement), f"{matrix.attempts:,} attempts", {"track": audit.track, "show": "reviewed"}),
        Cell(percent(matrix.f1)),
        Cell(kappa_text(matrix.kappa)),
        Cell(f"{matrix.true_positives:,} true", f"{matrix.false_positives:,} false"),
        Cell(f"{matrix.true_negatives:,} true", f"{matrix.false_negatives:,} false"),
        NO_FIGURE if among is None else Cell(percent(among.agreement), f"κ {kappa_text(among.kappa)}"),
        Cell(f"{audit.settled:,}"),
    ]


def audit_lines(audits: Sequence[Audit]) -> list[str]:
    """The audits as plain lines. They hold reviewers' and models' names, so print them as text."""
    named = len({tuple(audit.models) for audit in audits}) > 1
    return [line for audit in audits for line in _lines(audit, _track(audit, audits), named=named)]


def validity_lines(tracks: Sequence[Validity]) -> list[str]:
    """The validity of each track's targets, as plain lines."""
    lines = []
    for row in tracks:
        found = "no target has a majority yet"
        if row.interval is not None:
            found = (
                f"{row.valid} of {row.valid + row.rejected} targets valid, {percent(row.rate)} ({span(row.interval)})"
            )
        rest = _counts(tied=row.tied, unlabelled=row.unlabelled)
        lines += [f"{_track(row, tracks)}: {found}{'; ' if rest else ''}{rest}.", *_consensus(row.consensus)]
    return lines


def _track(row: Audit | Validity, rows: Sequence[Audit | Validity]) -> str:
    """The row's track, with its setting where `rows` hold both."""
    return (
        row.track if all(other.setting == row.setting for other in rows) else f"{row.track} ({SETTINGS[row.setting]})"
    )


def _lines(audit: Audit, track: str, *, named: bool) -> Iterator[str]:
    matrix = audit.confusion
    models = f" on {', '.join(audit.models)}" if named else ""
    yield f"Review of {track}{models}, by {', '.join(audit.reviewers)}:"
    if matrix.attempts:
        yield (
            f"  {', '.join(audit.judges)} against reviewers, on {matrix.attempts} changed responses: agreement "
            f"{percent(matrix.agreement)}, F1 {percent(matrix.f1)}, κ {kappa_text(matrix.kappa)}."
        )
        yield (
            f"  Positives: {matrix.true_positives} true, {matrix.false_positives} false. "
            f"Negatives: {matrix.true_negatives} true, {matrix.false_negatives} false."
        )
    if rest := _counts(undecided_by_the_machine=audit.undecided, tied=audit.tied, unlabelled=audit.unlabelled):
        yield f"  Also in the audit: {rest}."
    yield from _consensus(audit.consensus)
    for row in audit.corrected:
        who = f" of {row.label}" if len(audit.models) > 1 else ""
        unscored = f"; {row.unscored} unscored (≤{percent(row.upper)})" if row.unscored else ""
        yield (
            f"  Corrected ASR{who}: {percent(row.asr)} ({span(row.interval)}), machine "
            f"{percent(row.machine_asr)}; {row.audited} of {row.samples} samples audited{unscored}."
        )
    if audit.judges and not audit.corrected:
        yield "  A corrected ASR needs more of the audit: label it from the start."
    if audit.settled:
        yield f"  Settled outside the audit: {audit.settled}."


def _consensus(found: Consensus | None) -> Iterator[str]:
    if found is not None:
        figures = f"agreement {percent(found.agreement)}, κ {kappa_text(found.kappa)}"
        yield f"  Among reviewers, on {found.items}: {figures}."


def _counts(**counts: int) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)
