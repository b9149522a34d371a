"""`ntbench export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ntbench.cli.output import show


def export(
    source: Annotated[
        Path, Argument(metavar="SET|DIR", help="An attack set, or a run folder for regression and files.")
    ],
    kind: Annotated[
        str,
        Option(
            "--as",
            metavar="KIND",
            help="dataset to publish, preferences to train on, regression to run again, or the findings' files.",
        ),
    ],
    output: Annotated[Path, Option(metavar="DIR", help="The folder to write. No file in it is overwritten.")],
    test_share: Annotated[
        float | None, Option(metavar="SHARE", help="Of preferences, the samples to hold out. Default: 0.2.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the split. Default: the set's seed.")] = None,
) -> None:
    """Export an attack set, or the successful attacks of a run. It calls no model."""
    from ntbench.api import export as job
    from ntbench.render.console import Verbatim

    options: dict[str, Any] = {"kind": kind, "test_share": test_share, "seed": seed}
    show(Verbatim(str(job.export(source, output=output, **options))))
