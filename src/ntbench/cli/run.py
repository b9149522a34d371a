"""`ntbench run`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import ntbench
from ntbench.api.keywords import RunOptions
from ntbench.cli.options import DryRun, with_flags
from ntbench.cli.output import say, show
from ntbench.cli.report import conclude
from ntbench.records.errors import NTBenchError, Stopped


@with_flags(RunOptions)
def run(
    data: Annotated[
        list[str] | None, Argument(metavar="SET|DATA...", help="An attack set, or tasks to build one from.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. Default: runs/NAME.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Start again, and replace what the run folder holds.")] = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Test models or apps, and report. Repeating the command resumes it."""
    from ntbench.render.builds import estimate_table
    from ntbench.render.terminal import terminal_report

    if dry_run:
        show(estimate_table(ntbench.estimate(data or None, out=out, fresh=fresh, **options)))
        return
    try:
        report = ntbench.run(data or None, out=out, fresh=fresh, **options)
    except Stopped as stop:
        with suppress(NTBenchError):
            partial = ntbench.report(stop.folder) if stop.folder else None
            if partial and any(tested.samples for tested in partial.tested):
                show(terminal_report(partial))
        raise
    say(f"The results are in {report.folders[0]}.")
    conclude(report)
