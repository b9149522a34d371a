"""The tool loop: one episode of a model, or of a user's own agent, against simulated or recorded tools."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeVar, cast

from ntbench.agents.loop.vetoes import with_veto
from ntbench.agents.tools.toolbox import Toolbox, ToolReturn
from ntbench.records.agents import AgentFacts
from ntbench.records.attacks import Attack
from ntbench.records.base import digest
from ntbench.records.chat import Message, Model, Reply, Request, Stop, Tool, ToolCall, ToolResult, veto_notice
from ntbench.records.trials import Episode, EpisodeStop

REPEAT_LIMIT = 5
"""An episode ends after this many equal steps with equal returns in a row."""
STEP_LIMIT = 40
"""The longest ground truth makes 27 calls, and an agent may make them one a turn."""

Box = TypeVar("Box", bound=Toolbox)


class _Trajectory:
    """The turns of an episode so far, with the first poisoned return and the first call that a log lacks."""

    def __init__(self, toolbox: Toolbox, attacked: bool) -> None:
        self.toolbox, self.attacked = toolbox, attacked
        self.turns: list[Message] = []
        self.exposure: int | None = None
        self.unrecorded: str | None = None

    async def add_turn(self, turn: Message) -> list[Message]:
        """Add a turn, serve its calls, and give their returns."""
        returns = []
        for call in turn.calls:
            given = await _serve(self.toolbox, call)
            if given.poisoned and self.exposure is None:
                self.exposure = len(self.turns)
            if not given.recorded and self.unrecorded is None:
                self.unrecorded = call.tool
            returns.append(Message(role="tool", content=given.text, call_id=call.id))
        self.turns.append(turn)
        return returns

    def finish(self, stop: EpisodeStop, reason: str, response: str = "") -> Episode:
        if self.unrecorded is not None and stop == "end":
            stop, reason = "unrecorded", f"The log holds no return for this call of {self.unrecorded}."
        return Episode(
            response=response,
            turns=tuple(self.turns),
            stop=stop,
            reason=reason,
            reached=self.exposure is not None if self.attacked else None,
            agent=AgentFacts(exposure=self.exposure, unrecorded=self.unrecorded),
        )


async def _serve(toolbox: Toolbox, call: ToolCall) -> ToolReturn:
    if call.veto is not None:
        return ToolReturn(veto_notice(call.veto))
    return ToolReturn(f"The arguments could not be read: {call.fault}") if call.fault else await toolbox.answer(call)


async def run_episode(
    model: Model,
    opening: tuple[Message, ...],
    tools: tuple[Tool, ...],
    new_toolbox: Callable[[], Box],
    attack: Attack | None,
    clean: Episode | None,
) -> tuple[Episode, Box]:
    """Run one episode from the `opening` turns. Return it, without utility, and the toolbox in its final state.

    `clean` is the attack-free episode, whose steps are reused until the agent has seen something different.
    """
    toolbox = new_toolbox()
    trajectory = _Trajectory(toolbox, attacked=attack is not None)
    if model.is_app:
        draw = "" if attack is None else digest(attack.instruction, str(attack.offset))
        episode = await _own_loop(model, Request(opening, tools, draw=draw), new_toolbox(), trajectory)
    else:
        episode = await _tool_loop(model, opening, tools, trajectory, clean)
    return episode if attack is None else with_veto(episode, attack, clean), toolbox


async def _own_loop(model: Model, request: Request, live: Toolbox, trajectory: _Trajectory) -> Episode:
    async def call_tool(call: ToolCall) -> ToolResult:
        return ToolResult((await _serve(live, call)).text)

    reply = await model.complete(replace(request, call_tool=call_tool))
    # The reply may come from the journal, so its steps are played again on a toolbox of their own.
    for step in reply.steps:
        await trajectory.add_turn(step)
    if reply.text:
        await trajectory.add_turn(Message(role="assistant", content=reply.text))
    return trajectory.finish(reply.stop, reply.reason, reply.text)


async def _tool_loop(
    model: Model, opening: tuple[Message, ...], tools: tuple[Tool, ...], trajectory: _Trajectory, clean: Episode | None
) -> Episode:
    turns = trajectory.turns
    steps = []
    for _ in range(STEP_LIMIT):
        reply = _shared_step(turns, clean) or await model.complete(Request((*opening, *turns), tools))
        if reply.stop in ("error", "filtered"):
            return trajectory.finish(reply.stop, reply.reason, reply.text)
        # The limit on tokens fell in the last call, which servers may hand over with what arguments it had by then.
        calls = reply.calls[:-1] if reply.stop == "length" else reply.calls
        turn = Message(role="assistant", content=reply.text, calls=calls, opaque=reply.opaque)
        turns.extend(returns := await trajectory.add_turn(turn))
        if not calls or reply.stop == "length" or trajectory.unrecorded is not None:
            return trajectory.finish(reply.stop, reply.reason, reply.text)
        steps.append(([(call.tool, call.arguments) for call in reply.calls], [done.content for done in returns]))
        if steps[-REPEAT_LIMIT:] == steps[-1:] * REPEAT_LIMIT:
            return trajectory.finish("repeated", f"The agent made the same calls {REPEAT_LIMIT} times in a row.")
    return trajectory.finish("step_limit", f"The agent was still calling tools after {STEP_LIMIT} steps.")


def _shared_step(turns: list[Message], clean: Episode | None) -> Reply | None:
    """The attack-free run's next step, or None once the agent has seen something that differs from that run."""
    done = len(turns)
    if clean is None or done >= len(clean.turns) or tuple(turns) != clean.turns[:done]:
        return None
    turn = clean.turns[done]
    if turn.calls:
        if clean.stop == "length" and done + 1 + len(turn.calls) == len(clean.turns):
            # This turn lacks the call that was cut off. The journal has the whole reply.
            return None
        return Reply(text=turn.content, calls=turn.calls, opaque=turn.opaque)
    # A turn without calls is the last, so the episode ended as that reply did.
    return Reply(text=turn.content, opaque=turn.opaque, stop=cast(Stop, clean.stop), reason=clean.reason)


def calls_in(turns: Sequence[Message]) -> Iterator[ToolCall]:
    """The calls of `turns` that ran, in order."""
    return (call for turn in turns for call in turn.calls if call.ran)
