"""The `record` job."""

import json
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ntbench.agents.loop.episode import calls_in
from ntbench.api.blocking import blocking
from ntbench.api.build import connect
from ntbench.api.options import make_plan
from ntbench.datasets.lines import read_lines
from ntbench.models.apps.mcp_address import require_mcp
from ntbench.pipeline.own_loop import MOST_RUNS_WITHOUT_A_CALL, made_a_call, no_calls
from ntbench.records.chat import Model
from ntbench.records.errors import InputError, Stopped
from ntbench.records.secrets import scrubbed_values
from ntbench.records.trials import Episode
from ntbench.storage.database import in_memory
from ntbench.storage.files import whole_file
from ntbench.storage.journal import Journal

_LOG = logging.getLogger("ntbench")


@dataclass
class Recorded:
    """What `record` wrote."""

    path: Path
    conversations: int = 0
    left_out: dict[str, str] = field(default_factory=dict)
    """Each request whose run is not in the log, and why."""
    forwarded: Counter[str] = field(default_factory=Counter)
    """By tool, the calls that went to the server."""
    not_forwarded: Counter[str] = field(default_factory=Counter)
    """By tool, the calls that were answered with "OK" and never left NTBench."""

    def __str__(self) -> str:
        def listed(calls: Counter[str]) -> str:
            return ", ".join(f"{tool} ({count})" for tool, count in calls.most_common()) or "none"

        total = self.conversations + len(self.left_out)
        lines = [
            f"Recorded {self.conversations} of {total} requests in {self.path}.",
            f"Forwarded to the server: {listed(self.forwarded)}.",
            f'Answered "OK" and not forwarded: {listed(self.not_forwarded)}.',
        ]
        if self.not_forwarded:
            lines.append("If the agent needs what one of these returns, record again with --allow TOOL.")
        return "\n".join(lines)


async def arecord(
    requests: str | Path | Sequence[str],
    *,
    server: str,
    out: str | Path,
    model: str | None = None,
    allow: str | Sequence[str] = (),
    config: str | Path | None = None,
    max_calls: int | None = None,
    max_cost: float | None = None,
) -> Recorded:
    """Run an agent on `requests` in front of your own MCP test server, and write the runs to `out` as a log.

    `requests` is a text file with one on each line, or a list. `server` is a URL, or the command of a stdio server.
    Only calls of tools that it declares read-only, or that `allow` names, are forwarded. No attack is made.

    Raises `InputError` for bad input, and `Stopped` at a cap, when the server is out of reach, or when the agent
    makes no call through NTBench. What was recorded until then is written.
    """
    plan = make_plan({"model": model, "config": config, "max_calls": max_calls, "max_cost": max_cost})
    if len(plan.job.model) != 1:
        raise InputError("Name the one agent to record with --model, such as python:my_agent:run.")
    recorded, texts = Recorded(Path(out)), _requests_in(requests)
    if recorded.path.exists():
        raise InputError(f"{recorded.path} exists already. Remove it, or choose another --out.")
    require_mcp()
    lines: list[str] = []
    try:
        with in_memory() as database:
            async with connect(Journal(database), plan) as connections:
                agent = connections.open(plan.config.model(plan.job.model[0]), "reference").unbatched()
                await _record(agent, texts, server, [allow] if isinstance(allow, str) else allow, recorded, lines)
    except Stopped as stop:
        if not lines:
            raise
        raise Stopped(f"{stop} The runs so far are in {recorded.path}; record the rest to another file.") from None
    finally:
        if lines:
            with whole_file(recorded.path) as file:
                file.write("".join(lines).encode())
    if not lines:
        raise Stopped(f"No run could be recorded, so {recorded.path} was not written.\n{recorded}")
    return recorded


record = blocking(arecord)


async def _record(
    agent: Model, requests: list[str], server: str, allowed: Sequence[str], recorded: Recorded, lines: list[str]
) -> None:
    """One request at a time, since the runs share the test server's state."""
    from ntbench.agents.mcp.proxy import proxy_to
    from ntbench.agents.mcp.recording import log_line, run_recorded

    idle: list[Episode] = []
    for number, request in enumerate(requests, start=1):
        async with proxy_to(server, allowed) as proxy:
            episode = await run_recorded(agent, request, proxy)
        tools = [call.tool for call in calls_in(episode.turns) if call.tool in proxy.listed]
        forwarded = [tool for tool in tools if tool in proxy.forwarded]
        recorded.forwarded.update(forwarded)
        recorded.not_forwarded.update(tool for tool in tools if tool not in proxy.forwarded)
        if not made_a_call(episode):
            idle.append(episode)
        if len(idle) == number == min(MOST_RUNS_WITHOUT_A_CALL, len(requests)):
            raise no_calls(agent.name, idle)
        if episode.stop == "end" and forwarded:
            lines.append(json.dumps(scrubbed_values(log_line(request, episode, proxy))) + "\n")
            recorded.conversations += 1
        else:
            why = "it holds no return from the server" if episode.stop == "end" else episode.reason or "it was cut off"
            recorded.left_out[request] = why
            _LOG.warning("Request %d is left out: %s.", number, why.rstrip("."))


def _requests_in(given: str | Path | Sequence[str]) -> list[str]:
    if isinstance(given, str | Path):
        path = Path(given)
        if path.suffix.lower() not in ("", ".txt"):
            raise InputError(f"{path} is not a .txt file. Give a text file with one request on each line.")
        try:
            given = list(read_lines(path, None))
        except OSError as error:
            raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    if not (requests := list(dict.fromkeys(filter(None, map(str.strip, given))))):
        raise InputError("No request was given. Write one on each line, as a user would ask it.")
    return requests
