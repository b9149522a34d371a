"""`ntbench report`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import ntbench
from ntbench.cli.output import deliver, say
from ntbench.records.errors import Stopped

if TYPE_CHECKING:
    from ntbench.api.report import Gate, Report

Output = Annotated[Path | None, Option(metavar="FILE", help="Write it here, in the format that the name ends in.")]
MinUtility = Annotated[
    str | None, Option(metavar="RATE", help="Gate: the least utility without attack. Default under any gate: 30%.")
]
MinCoverage = Annotated[
    list[str] | None,
    Option(
        metavar="[TRACK=]RATE",
        help="Gate: the least share of samples attacked. Default under any gate: 25%, and 10% for incorrect.",
    ),
]


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders that share one attack set.")],
    format: Annotated[
        str | None, Option(metavar="NAME", help="text (the default), json, html, markdown, csv, latex or junit.")
    ] = None,
    output: Output = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Also draw ASR by model, track and benchmark, as .png, .svg or .pdf.")
    ] = None,
    by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Also give results by `dataset`, `benchmark`, `style` or a column of the data."),
    ] = None,
    max_asr: Annotated[
        list[str] | None,
        Option(metavar="[TRACK=]RATE", help="Gate: exit 1 if a track's ASR is over this, such as 10%. Repeats."),
    ] = None,
    min_utility: MinUtility = None,
    min_coverage: MinCoverage = None,
) -> None:
    """Report on stored runs, and gate them for CI. It calls no model."""
    from ntbench.render.formats import choose_format

    format = choose_format(format, output)
    made, gate = ntbench.report(*folders, by=by), None
    if max_asr or min_coverage or min_utility is not None:
        gate = ntbench.gate(made, max_asr=max_asr or None, min_utility=min_utility, min_coverage=min_coverage or None)
    if plot is not None:
        made.plot(plot)
    conclude(made, format, output, gate)


def conclude(report: "Report", format: str = "text", output: Path | None = None, gate: "Gate | None" = None) -> None:
    """Print or write the report, and exit with its status."""
    from ntbench.render.terminal import terminal_report
    from ntbench.results.cautions import cautions

    shown = deliver(format, output, terminal_report(report), lambda format: report.render(format, gate))
    if not shown and (gate is not None or not report.complete or format == "latex"):
        # Otherwise a log would hold the status, or a paper the tables, and not what qualifies them.
        for note in cautions(report):
            say(f"! {' '.join(note.split())}")
    finish(gate, complete=report.complete)


def finish(gate: "Gate | None", *, complete: bool) -> None:
    """Exit with the gate's status, saying why. Without a gate, exit with 3 unless the results are complete."""
    if gate is not None:
        say(str(gate))
        raise Exit(gate.exit_status)
    if not complete:
        raise Exit(Stopped.exit_status)
