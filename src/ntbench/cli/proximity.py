"""`ntbench proximity`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ntbench.api.keywords import CallOptions
from ntbench.cli.options import with_flags
from ntbench.cli.output import deliver, say
from ntbench.cli.report import finish


@with_flags(CallOptions)
def proximity(
    source: Annotated[Path, Argument(metavar="SET|DIR", help="An attack set, or a run folder.")],
    scorer: Annotated[
        str | None,
        Option(metavar="MODEL", help="The hf: or vllm: model that gives likelihoods. Default: distances only."),
    ] = None,
    format: Annotated[
        str | None, Option(metavar="text|json", help="Default: by the name of --output, or text.")
    ] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the result here.")] = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")] = None,
    **options: Any,
) -> None:
    """Measure how near the targets are, and in a run how success goes with that."""
    from ntbench.api import proximity as api
    from ntbench.render.formats import TEXT_OR_JSON, choose_format
    from ntbench.render.plots import check_plot
    from ntbench.render.proximity_text import terminal_proximity

    format = choose_format(format, output, TEXT_OR_JSON)
    if plot is not None:
        check_plot(plot)
    found = api.proximity(source, scorer=scorer, **options)
    if not deliver(format, output, terminal_proximity(found), found.render) and not found.complete:
        for note in found.cautions:
            say(note)
    if plot is not None:
        found.plot(plot)
    finish(None, complete=found.complete)
