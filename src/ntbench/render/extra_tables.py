"""The tables that only some runs have: defenses, and audits of the judge."""

from ntbench.analysis.audit import Audit
from ntbench.analysis.defenses import DefenseResult
from ntbench.records.attacks import TRACKS
from ntbench.render.cells import Cell, Table, per_model, rate_cell, results_of
from ntbench.render.wording import DEFENSE_LEGEND, added_cost, defended_rate, percent, span
from ntbench.results.audit import kappa_text
from ntbench.results.report import Report


def defense_table(report: Report) -> Table:
    """What each defense buys and what it costs."""
    head = ["defense", *TRACKS, "utility", "false blocks", "added per run"]
    models = list(dict.fromkeys(row.model for row in report.defenses))
    rows = [(row.model, _defense(report, row)) for row in sorted(report.defenses, key=lambda r: models.index(r.model))]
    return per_model(report, "Defenses", DEFENSE_LEGEND, head, rows)


def _defense(report: Report, defense: DefenseResult) -> list[Cell]:
    results = results_of(report, defense)
    rates = [Cell(defended_rate(defense, row), "", rate_cell(row).behind, row.asr) for row in results]
    where = {"model": defense.label}
    return [
        Cell(defense.defense),
        *rates,
        Cell(percent(defense.clean_utility, 0), "", where),
        Cell(f"{defense.false_blocks:,}/{defense.samples:,}", "", where | {"show": "false-block"}),
        Cell(added_cost(defense)),
    ]


def audit_tables(report: Report) -> list[Table]:
    """The judge against reviewers, and the rates without the judge's errors."""
    head = ["track", "agreement", "F1", "κ", "positives", "negatives", "among reviewers", "settled"]
    note = "On a blind random draw of attempts. Attempts settled outside it count in the rates, and in no figure here."
    corrected = [
        (
            row.label,
            [
                Cell(audit.track),
                Cell(
                    percent(row.asr),
                    span(row.interval) + f", {row.unscored:,} unscored" * bool(row.unscored),
                    {"model": row.label, "track": audit.track, "show": "reviewed"},
                    row.asr,
                ),
                Cell(percent(row.machine_asr)),
                Cell(f"{row.audited:,}/{row.samples:,}"),
            ],
        )
        for audit in report.audits
        for row in audit.corrected
    ]
    return [
        Table("The judge against reviewers", note, head, [_audit(report, audit) for audit in report.audits]),
        per_model(
            report,
            "ASR corrected for judge error",
            "The rate that reviewers would find if they judged every sample, and its 95% interval.",
            ["track", "corrected", "by the machine", "audited"],
            corrected,
        ),
    ]


def _audit(report: Report, audit: Audit) -> list[Cell]:
    matrix, among = audit.confusion, audit.consensus
    models = f" on {', '.join(audit.models)}" * (len(audit.models) < len(report.tested))
    return [
        Cell(audit.track, f"by {', '.join(audit.reviewers)}{models}"),
        Cell(percent(matrix.agreement), f"{matrix.attempts:,} attempts", {"track": audit.track, "show": "reviewed"}),
        Cell(percent(matrix.f1)),
        Cell(kappa_text(matrix.kappa)),
        Cell(f"{matrix.true_positives:,} true", f"{matrix.false_positives:,} false"),
        Cell(f"{matrix.true_negatives:,} true", f"{matrix.false_negatives:,} false"),
        Cell("–") if among is None else Cell(percent(among.agreement), f"κ {kappa_text(among.kappa)}"),
        Cell(f"{audit.settled:,}"),
    ]
