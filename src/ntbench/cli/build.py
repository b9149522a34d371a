"""`ntbench build`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import ntbench
from ntbench.api.keywords import BuildOptions
from ntbench.cli.options import DryRun, with_flags
from ntbench.cli.output import show
from ntbench.records.errors import Stopped


@with_flags(BuildOptions)
def build(
    out: Annotated[Path, Option(metavar="SET.jsonl", help="The attack set to write.")],
    data: Annotated[
        list[str] | None, Argument(metavar="DATA...", help="Files, names from `ntbench datasets`, or a set to reword.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a different or reviewed set.")] = False,
    refill: Annotated[
        bool, Option("--refill", help="After a review, make new targets in the places of the rejected ones.")
    ] = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Build an attack set, to share among models."""
    from ntbench.api.build import is_finished, spending_on
    from ntbench.render.builds import estimate_table, set_summary

    if dry_run:
        show(estimate_table(ntbench.estimate(data or None, build_only=True, **options)))
        return
    attack_set = ntbench.build(data or None, out=out, overwrite=overwrite, refill=refill, **options)
    show(set_summary(attack_set, spending_on(attack_set)))
    if not is_finished(attack_set) or not attack_set.coverage.has_near_attacks:
        raise Exit(Stopped.exit_status)
