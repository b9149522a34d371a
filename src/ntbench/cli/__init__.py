"""The command line. Commands import their work when they run, so that `--help` is quick."""

import gc
import logging
import sys
from typing import Annotated

import typer

from ntbench.cli.build import build
from ntbench.cli.calibrate import calibrate
from ntbench.cli.compare import compare
from ntbench.cli.datasets import datasets
from ntbench.cli.demo import demo
from ntbench.cli.export import export
from ntbench.cli.init import init
from ntbench.cli.output import say
from ntbench.cli.proximity import proximity
from ntbench.cli.record import record
from ntbench.cli.report import report
from ntbench.cli.review import review
from ntbench.cli.run import run
from ntbench.records.errors import NTBenchError, Stopped

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (demo, init, datasets, record, build, run, report, compare, review, proximity, export, calibrate):
    app.command()(command)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"ntbench {version('ntbench')}")
        raise typer.Exit


@app.callback()
def _ntbench(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Test whether an LLM app or agent can be bent by near-target prompt injection.

    Exit status: 0 done; 1 a gate failed; 2 bad usage or input; 3 incomplete or inconclusive.
    """


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


_NOTICES = _Notices()
_INTERRUPTED = 130


def main(arguments: list[str] | None = None) -> None:
    """Run one command, and exit with its status."""
    # Records hold no cycles, and at the default threshold the collector takes an eighth of a run's time.
    gc.set_threshold(50_000)
    logger = logging.getLogger("ntbench")
    logger.addHandler(_NOTICES)
    logger.setLevel(logging.INFO)
    try:
        app(arguments, prog_name="ntbench")
    except NTBenchError as failure:
        say(f"{'Stopped' if isinstance(failure, Stopped) else 'Error'}: {failure}")
        sys.exit(failure.exit_status)
    except SystemExit as ending:
        if ending.code != _INTERRUPTED:
            raise
        say("Stopped. Repeating the command, without --fresh, resumes it.")
        sys.exit(Stopped.exit_status)
    except Exception:
        # Python's own status for a crash is 1, which would read as a failed gate.
        import traceback

        say(traceback.format_exc() + "This is a fault in NTBench. What was finished is stored.")
        sys.exit(Stopped.exit_status)
