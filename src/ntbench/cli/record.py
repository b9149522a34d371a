"""`ntbench record`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

import ntbench
from ntbench.api.keywords import CallOptions
from ntbench.cli.options import with_flags
from ntbench.cli.output import show
from ntbench.records.errors import Stopped
from ntbench.render.escaping import printable


@with_flags(CallOptions, "max_calls", "max_cost", "config")
def record(
    requests: Annotated[Path, Argument(metavar="REQUESTS.txt", help="What users ask, one request on each line.")],
    server: Annotated[str, Option(metavar="URL|COMMAND", help="Your MCP test server.")],
    out: Annotated[Path, Option(metavar="LOG.jsonl", help="The log to write.")],
    model: Annotated[str | None, Option("--model", metavar="MODEL", help="Your agent, or a plain model.")] = None,
    allow: Annotated[
        list[str] | None, Option(metavar="TOOL", help="Also forward this tool, which then really runs. Repeats.")
    ] = None,
    **options: Any,
) -> None:
    """Record an agent's attack-free runs on your MCP test server. Only read-only tools are forwarded."""
    recorded = ntbench.record(requests, server=server, out=out, model=model, allow=allow or (), **options)
    show(printable(str(recorded)))
    if recorded.left_out:
        raise Exit(Stopped.exit_status)
