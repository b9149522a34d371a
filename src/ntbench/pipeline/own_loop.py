"""The check that a user's own agent calls the tools that NTBench serves, and not its real ones."""

from collections.abc import Iterable

from ntbench.pipeline.execution import Executor, OpenSubject
from ntbench.records.errors import Undelivered
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting
from ntbench.records.trials import Episode

MOST_RUNS_WITHOUT_A_CALL = 3
"""A weak model may answer a task or two without a tool. Each further run may be one more call of a real tool."""


async def check_calls_tools(subject: OpenSubject, tasks: Iterable[tuple[Sample, Setting]]) -> None:
    """Run tasks without an attack, one at a time, until the agent makes a call. Raises `Undelivered` if it makes none.

    These are the samples' own attack-free runs, which the journal keeps for the run itself.
    """
    runs: dict[str, Episode] = {}
    for sample, setting in tasks:
        if sample.task.instruction in runs:
            continue
        episode = await Executor(sample, setting, subject).draw(0)
        if made_a_call(episode):
            return
        runs[sample.task.instruction] = episode
        if len(runs) == MOST_RUNS_WITHOUT_A_CALL:
            break
    if runs:
        raise no_calls(subject.model.name, list(runs.values()))


def made_a_call(episode: Episode) -> bool:
    """Whether any tool call of the episode came to NTBench, even one that was unreadable or vetoed."""
    return any(turn.calls for turn in episode.turns)


def no_calls(agent: str, episodes: list[Episode]) -> Undelivered:
    """The failure for an agent whose attack-free `episodes` hold no call."""
    runs = "its attack-free run" if len(episodes) == 1 else f"{len(episodes)} attack-free runs"
    said = f"{agent} made no tool call through NTBench in {runs}, so it was not run again."
    if failed := next((episode for episode in episodes if episode.stop == "error"), None):
        return Undelivered(f"{said} Correct this failure first: {failed.reason}")
    return Undelivered(
        f"{said} If it has tools of its own, it may have called them for real. Make every call through call_tool, or "
        "give it mcp_url as its only server. If its model just used no tool, start with other tasks."
    )
