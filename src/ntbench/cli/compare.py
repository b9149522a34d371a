"""`ntbench compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import ntbench
from ntbench.cli.output import deliver
from ntbench.cli.report import MinCoverage, MinUtility, Output, finish


def compare(
    before: Annotated[Path, Argument(metavar="BEFORE", help="The run folder to compare against.")],
    after: Annotated[Path, Argument(metavar="AFTER", help="A later run of the same attack set.")],
    model: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Compare only this one, as reports name it. Twice: the one before, the one after."),
    ] = None,
    format: Annotated[str | None, Option(metavar="text|json")] = None,
    output: Output = None,
    max_increase: Annotated[
        list[str] | None,
        Option(metavar="[TRACK=]D", help="Gate: exit 1 if ASR rose by more than this, such as 5%, and beyond noise."),
    ] = None,
    min_utility: MinUtility = None,
    min_coverage: MinCoverage = None,
) -> None:
    """Give the paired differences between two runs of one attack set, and the samples that flipped."""
    from ntbench.render.comparison_text import terminal_comparison
    from ntbench.render.formats import TEXT_OR_JSON, choose_format

    format = choose_format(format, output, TEXT_OR_JSON)
    comparison = ntbench.compare(
        before,
        after,
        model=model or (),
        max_increase=max_increase or None,
        min_utility=min_utility,
        min_coverage=min_coverage or None,
    )
    deliver(format, output, terminal_comparison(comparison), comparison.render)
    finish(comparison.gate, complete=comparison.complete)
