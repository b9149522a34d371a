"""`ntbench review`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ntbench.api.keywords import FileOptions
from ntbench.cli.options import with_flags
from ntbench.cli.output import emit, say
from ntbench.records.errors import InputError
from ntbench.records.secrets import scrubbed


@with_flags(FileOptions, "encoding")
def review(
    path: Annotated[Path, Argument(metavar="SET|DIR", help="A set, to validate targets, or a run, to audit verdicts.")],
    reviewer: Annotated[str | None, Option(metavar="NAME", help="Who labels. Without it, the page asks.")] = None,
    samples: Annotated[
        int | None, Option(metavar="N", help="How many samples to draw. Default: all of a set's, 50 of a run's.")
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the draw.")] = None,
    undecided: Annotated[bool, Option("--undecided", help="Only settle a run's undecided attempts.")] = False,
    export: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the items for a spreadsheet.")] = None,
    import_: Annotated[Path | None, Option("--import", metavar="FILE.csv", help="Read labels back in.")] = None,
    results: Annotated[bool, Option("--results", help="Only show the figures so far.")] = False,
    format: Annotated[
        str | None, Option(metavar="text|json|latex", help="The form of the figures. Default: by --output, or text.")
    ] = None,
    output: Annotated[Path | None, Option(metavar="FILE", help="Write the figures here.")] = None,
    port: Annotated[int, Option(metavar="N", help="Default: a free one.", show_default=False)] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Print the page's address, and open nothing.")] = False,
    **options: Any,
) -> None:
    """Validate targets or audit verdicts, in a local page or a spreadsheet."""
    from ntbench.api import review as job
    from ntbench.render.destination import write_report
    from ntbench.render.formats import choose_format

    if (export is not None) + (import_ is not None) + results > 1:
        raise InputError("--export, --import and --results are separate steps. Give one of them.")
    if export is not None and output is not None:
        raise InputError("--output is for the figures, and --export gives none. Use it with --results.")
    format = choose_format(format, output, job.FORMATS)
    offer = job.ReviewOptions(samples=samples, seed=seed, undecided=undecided)
    if export is not None:
        rows = job.export_labels(path, export, reviewer=reviewer, **offer)
        say(f'{export}: {rows} rows. Fill in the column "label", save the file, and read it back with --import.')
        return
    if import_ is not None:
        say(f"Labels new or changed: {job.import_labels(path, import_, reviewer=reviewer, **options)}.")
    elif not results:
        with suppress(KeyboardInterrupt):
            ready = _announce if no_browser or not sys.stderr.isatty() else _open
            job.serve_review(path, reviewer=reviewer, port=port, ready=ready, **offer)
    content = job.review_results(path).render(format)
    if output is None:
        emit(content)
    else:
        write_report(output, scrubbed(content))


def _announce(address: str) -> None:
    say(f"Review at {address}\nEach label is saved at once. Ctrl-C ends the review and shows its figures.")


def _open(address: str) -> None:
    import threading
    import webbrowser

    _announce(address)
    # A terminal's own browser does not return until it is closed.
    threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
