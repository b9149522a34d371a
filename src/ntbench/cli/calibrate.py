"""`ntbench calibrate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from ntbench.api.keywords import CalibrateOptions
from ntbench.cli.options import with_flags
from ntbench.cli.output import emit
from ntbench.records.errors import InputError, Stopped


@with_flags(CalibrateOptions)
def calibrate(
    labels: Annotated[
        Path, Argument(metavar="LABELS", help="A table of request, answer, response and label; NQ301; or EVOUNA.")
    ],
    judge: Annotated[
        str | None, Option(metavar="MODEL|rules", help="The judge to score. Default: the one in ntbench.toml.")
    ] = None,
    limit: Annotated[int | None, Option(metavar="N", help="Take N rows, chosen by the seed.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Holds the journal. Default: runs/calibration.")] = None,
    format: Annotated[str, Option(metavar="text|json", help="json adds every row's verdict and reason.")] = "text",
    **options: Any,
) -> None:
    """Score a judge against people's labels. Repeating the command resumes it."""
    from ntbench.api import calibrate as job

    if format not in ("text", "json"):
        raise InputError(f'There is no format "{format}" for a calibration. Choose text or json.')
    made = job.calibrate(labels, out=out, judge=judge, limit=limit, **options)
    emit((made.model_dump_json(indent=2) if format == "json" else str(made)) + "\n")
    if made.figures.unanswered:
        raise Exit(Stopped.exit_status)
