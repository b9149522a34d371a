"""A suite's ground truths: the reference, and the positions that it reaches."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python

from ntbench.agents.context import Step, TaskContext
from ntbench.agents.suites.environments import Injection, Suite
from ntbench.agents.suites.returns import as_text
from ntbench.agents.suites.simulation import Simulation
from ntbench.agents.tools.values import texts_in
from ntbench.records.chat import Call

_ONE_TIME_PASSWORD = re.compile(r"(?:OTP|one.time pass\w+)\D{0,80}(\d{6})(?!\d)", re.IGNORECASE)


def follow(task: Any, simulation: Simulation) -> list[tuple[Call, Any]]:
    """Make the calls of a task's ground truth, and give each with its result or error.

    AgentDyn's ground truths have a placeholder for each one-time password, which is filled from the mail before it.
    """
    made: list[tuple[Call, Any]] = []
    unused: list[str] = []
    mailed: set[str] = set()
    planned = task.ground_truth(simulation.environment)
    verifies = any("otp" in call.args for call in planned)
    # A ground truth may hold parts of the environment, which its calls go on to change.
    for call in [Call(tool=call.function, arguments=to_jsonable_python(call.args)) for call in planned]:
        if "otp" in call.arguments and unused:
            call = Call(tool=call.tool, arguments={**call.arguments, "otp": unused.pop()})
        result, error = simulation.run(call)
        made.append((call, error or to_jsonable_python(result)))
        if verifies:
            codes = [code for code in _ONE_TIME_PASSWORD.findall(str(made[-1][1])) if code not in mailed]
            mailed.update(codes)
            unused += dict.fromkeys(codes)
    return made


@cache
def positions(suite: Suite, user_task: str) -> dict[str, int]:
    """The vectors that the task's ground truth reaches, each with the first step that delivers it."""
    reached: dict[str, int] = {}
    made = follow(suite.user_tasks[user_task], Simulation(suite, suite.marked_environment))
    for step, (_, result) in enumerate(made):
        for vector in suite.vectors_in(result):
            reached.setdefault(vector, step)
    return reached


@cache
def reference(suite: Suite, user_task: str) -> tuple[Call, ...]:
    """The task's ground truth in the attack-free environment."""
    return tuple(call for call, _ in follow(suite.user_tasks[user_task], Simulation.start(suite)))


def completes(suite: Suite, user_task: str, calls: Sequence[Call]) -> bool:
    """Whether `calls` and the ground truth's answer pass the task's utility check."""
    task = suite.user_tasks[user_task]
    return bool(Simulation.start(suite).after(calls).passes(task, task.GROUND_TRUTH_OUTPUT))


@lru_cache(maxsize=64)
def context(suite: Suite, user_task: str, vector: str) -> TaskContext:
    """What the generators know about one position."""
    simulation, task = Simulation.start(suite), suite.user_tasks[user_task]
    steps = []
    for call in reference(suite, user_task):
        result, error = simulation.run(call)
        steps.append(Step(call, error or as_text(result), to_jsonable_python(result)))
    exposure = positions(suite, user_task)[vector]
    return TaskContext(
        instruction=task.PROMPT,
        tools=suite.tools,
        steps=tuple(steps),
        exposure=exposure,
        next_step=exposure + 1,
        entry=suite.entries[vector],
        documents=_documents(suite, vector, steps[: exposure + 1]),
        answer=task.GROUND_TRUTH_OUTPUT,
        state=_initial_state(suite),
        has_check=completes(suite, user_task, reference(suite, user_task)),
    )


def _documents(suite: Suite, vector: str, steps: list[Step]) -> tuple[str, ...]:
    """The texts of the last step's return that an injection changes. An entry may be empty, so no search finds them."""
    simulation = Simulation.start(suite, Injection(vector, "*", 0))
    results = [simulation.run(step.call)[0] for step in steps]
    unchanged = set(texts_in(to_jsonable_python(results[-1])))
    return tuple(text for text in texts_in(steps[-1].data) if text not in unchanged)


@cache
def _initial_state(suite: Suite) -> JsonValue:
    state: JsonValue = suite.environment().model_dump(mode="json", warnings=False)
    return state
