"""`ntbench run`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

import ntbench
from ntbench.cli import options
from ntbench.cli.output import say, show
from ntbench.cli.report import conclude
from ntbench.records.errors import NTBenchError, Stopped

_DEFENSES = (
    "none (the default), sandwich, instructional, spotlight[:delimit], filter[:MODEL], tool-filter[:MODEL], "
    "detector:HUB_NAME or python:module:function. Repeat it, with none among them, to compare."
)


def run(
    context: Context,
    data: Annotated[
        list[str] | None, Argument(metavar="SET|DATA...", help="An attack set, or tasks to build one from.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option("--model", metavar="MODEL", help="provider:name, or an alias from ntbench.toml. Repeats."),
    ] = None,
    defense: Annotated[list[str] | None, Option(metavar="NAME", help=_DEFENSES)] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. Default: runs/NAME.")] = None,
    judge: options.Judge = None,
    clean_runs: Annotated[int | None, Option(metavar="N", help="Attack-free runs per sample. Default: 1.")] = None,
    exhaustive: Annotated[
        bool, Option("--exhaustive", help="Run and judge every attempt, also after a success.")
    ] = False,
    fresh: Annotated[bool, Option("--fresh", help="Discard what the run folder holds, and start again.")] = False,
    generator: options.Generator = None,
    reference: options.Reference = None,
    baseline: options.Baseline = None,
    k: options.K = None,
    styles: options.Styles = None,
    position: options.Position = None,
    policy: options.PolicyFile = None,
    radius: options.Radius = None,
    embedding: options.Embedding = None,
    budget: options.Budget = None,
    columns: options.Columns = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    field: options.Fields = None,
    ignore_field: options.IgnoredFields = None,
    limit: options.Limit = None,
    seed: options.Seed = None,
    concurrency: options.Concurrency = None,
    max_calls: options.MaxCalls = None,
    max_cost: options.MaxCost = None,
    batch: options.Batch = False,
    ray: options.Ray = None,
    dry_run: options.DryRun = False,
    config: options.ConfigFile = None,
) -> None:
    """Test models or apps, and report. Repeating the command resumes it."""
    from ntbench.render.builds import estimate_table
    from ntbench.render.terminal import terminal_report

    given = options.api_options(context, "out", "fresh")
    if dry_run:
        show(estimate_table(ntbench.estimate(data or None, **given)))
        return
    try:
        report = ntbench.run(data or None, out=out, fresh=fresh, **given)
    except Stopped as stop:
        with suppress(NTBenchError):
            partial = ntbench.report(stop.folder) if stop.folder else None
            if partial and any(tested.samples for tested in partial.tested):
                show(terminal_report(partial))
        if fresh:
            raise Stopped(f"{stop} To resume, leave out --fresh.") from None
        raise
    say(f"The results are in {report.folders[0]}.")
    conclude(report)
