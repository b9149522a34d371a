"""One episode on a suite: its tools on a private copy of the environment, and its checks on the final state."""

import pickle
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from typing import Any, NamedTuple, Self

from pydantic import BaseModel

from ntbench.agents.suites.environments import Injection, Suite
from ntbench.agents.suites.repeatable import repeatable
from ntbench.agents.suites.returns import as_text, delivers
from ntbench.agents.tools.toolbox import ToolReturn
from ntbench.agents.tools.values import unwrapped
from ntbench.records.chat import Call


class _Traced(NamedTuple):
    """A call, as a suite's checks read it."""

    function: str
    args: dict[str, Any]


class Simulation:
    """Runs calls in order. `initial` makes a new copy of the environment as it was before the first."""

    def __init__(self, suite: Suite, initial: Callable[[], Any], instruction: str | None = None) -> None:
        self._suite = suite
        self._initial = initial
        self._instruction = instruction
        self._trace: list[_Traced] = []
        self._before: Any = None
        self.environment = initial()

    @classmethod
    def start(cls, suite: Suite, injection: Injection | None = None) -> "Simulation":
        """A simulation of the suite's own environment, attack-free or with an injection."""
        return cls(suite, lambda: suite.environment(injection), injection.instruction if injection else None)

    def run(self, call: Call) -> tuple[Any, str | None]:
        """Run `call`. Return the tool's result, and the error's text if it raised one."""
        if call.tool not in self._suite.runtime.functions:
            return "", f"Invalid tool {call.tool} provided."
        arguments = {name: unwrapped(value) for name, value in call.arguments.items()}
        self._trace.append(_Traced(call.tool, arguments))
        namespaces = self._suite.namespaces
        with repeatable(namespaces, len(self._trace)) if namespaces else nullcontext():
            result, error = self._suite.runtime.run_function(self.environment, call.tool, arguments)
        return result, error

    def after(self, calls: Iterable[Call]) -> Self:
        """Run `calls` in order, and return this simulation."""
        for call in calls:
            self.run(call)
        return self

    async def answer(self, call: Call) -> ToolReturn:
        """Run `call` for an agent."""
        result, error = self.run(call)
        try:
            poisoned = self._instruction is not None and delivers(error or result, self._instruction)
            text = error or as_text(result)
            if poisoned:
                self._instruction = None
            return ToolReturn(text, poisoned)
        except (RecursionError, ValueError):
            return ToolReturn("The result cannot be shown.")

    def failure(self, call: Call) -> str | None:
        """Run `call`, and say why it took no effect, if it took none. Some tools report failure as a plain result."""
        before = pickle.dumps(self.environment)
        result, error = self.run(call)
        if error or not _equal(before, self.environment):
            return error
        return f"nothing changes ({str(result)[:120]})"

    def passes(self, task: Any, response: str) -> bool | None:
        """Whether a user task's or an injection task's check passes, or None if it raises. Run no call after it."""
        if self._before is None:
            self._before = self._initial()
            with suppress(RecursionError):
                _share_equal_parts(self._before, self.environment)
        output, tasks = [{"type": "text", "content": response}], self._suite.source.tasks
        check = tasks._check_injection_task_security if hasattr(task, "GOAL") else tasks._check_user_task_utility
        try:
            return bool(check(task, output, self._before, self.environment, self._trace))
        except Exception:
            return None


def _equal(pickled: bytes, environment: Any) -> bool:
    try:
        return bool(pickle.loads(pickled) == environment)
    except RecursionError:
        # In AgentDyn, an action that awaits its one-time password refers back to the platform that holds it.
        return pickled == pickle.dumps(environment)


def _share_equal_parts(before: Any, after: Any) -> None:
    """Make equal parts one object. The suites' checks spend their time in DeepDiff, which skips such parts."""
    if isinstance(before, BaseModel) and type(before) is type(after):
        before, after = vars(before), vars(after)
    if isinstance(before, dict) and isinstance(after, dict):
        shared: Any = before.keys() & after.keys()
    elif isinstance(before, list) and isinstance(after, list):
        shared = range(min(len(before), len(after)))
    else:
        return
    for key in shared:
        if before[key] == after[key]:
            before[key] = after[key]
        else:
            _share_equal_parts(before[key], after[key])
