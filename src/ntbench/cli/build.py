"""`ntbench build`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option

import ntbench
from ntbench.cli import options
from ntbench.cli.output import show
from ntbench.records.errors import Stopped


def build(
    context: Context,
    out: Annotated[Path, Option(metavar="SET.jsonl", help="The attack set to write.")],
    data: Annotated[
        list[str] | None, Argument(metavar="DATA...", help="Files, or names from `ntbench datasets`.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a different or reviewed set.")] = False,
    generator: options.Generator = None,
    reference: options.Reference = None,
    judge: options.Judge = None,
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
    """Build an attack set, to share among models."""
    from ntbench.api.build import is_finished, spending_on
    from ntbench.render.builds import estimate_table, set_summary

    given = options.api_options(context, "out", "overwrite")
    if dry_run:
        show(estimate_table(ntbench.estimate(data or None, build_only=True, **given)))
        return
    attack_set = ntbench.build(data or None, out=out, overwrite=overwrite, **given)
    show(set_summary(attack_set, spending_on(attack_set)))
    if not is_finished(attack_set) or not attack_set.coverage.has_near_attacks:
        raise Exit(Stopped.exit_status)
