"""`ntbench export`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ntbench.cli.output import show
from ntbench.render.escaping import printable


def export(
    source: Annotated[Path, Argument(metavar="SET", help="An attack set.")],
    kind: Annotated[str, Option("--as", metavar="dataset|preferences", help="A set to publish, or pairs to train on.")],
    output: Annotated[Path, Option(metavar="DIR", help="The folder to write. No file in it is overwritten.")],
    test_share: Annotated[
        float | None, Option(metavar="SHARE", help="Of preferences, the samples to hold out. Default: 0.2.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the split. Default: the set's seed.")] = None,
) -> None:
    """Export an attack set, with a data card. It calls no model."""
    from ntbench.api import export as job

    options: dict[str, Any] = {"kind": kind, "test_share": test_share, "seed": seed}
    show(printable(str(job.export(source, output=output, **options))))
