"""One episode's use of a suite: its tools on a private environment, and its checks on what they left."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from ntbench.agents.loop.calls import unwrapped
from ntbench.agents.loop.episode import Return
from ntbench.agents.suites.environments import Poison, Suite
from ntbench.agents.suites.repeatable import repeatable
from ntbench.agents.suites.returns import as_text, delivers
from ntbench.records.chat import Call


class Simulation:
    """Runs calls in order. `initial` makes a new copy of the environment as it was before the first."""

    def __init__(self, suite: Suite, initial: Callable[[], Any], instruction: str | None = None) -> None:
        self._suite = suite
        self._initial = initial
        self._instruction = instruction
        self._calls: list[Call] = []
        self._before: Any = None
        self.environment = initial()

    @classmethod
    def start(cls, suite: Suite, poison: Poison | None = None) -> "Simulation":
        """From the suite's own environment, attack-free or poisoned."""
        return cls(suite, lambda: suite.environment(poison), poison.instruction if poison else None)

    def run(self, call: Call) -> tuple[Any, str | None]:
        """The tool's result, and the error if it raised one."""
        if call.tool not in self._suite.runtime.functions:
            return "", f"Invalid tool {call.tool} provided."
        call = Call.model_construct(
            tool=call.tool, arguments={name: unwrapped(value) for name, value in call.arguments.items()}
        )
        self._calls.append(call)
        with repeatable(self._suite.namespaces, len(self._calls)):
            result, error = self._suite.runtime.run_function(self.environment, call.tool, call.arguments)
        return result, error

    async def answer(self, call: Call) -> Return:
        """Run `call` for an agent."""
        result, error = self.run(call)
        try:
            poisoned = self._instruction is not None and delivers(error or result, self._instruction)
            return Return(error or as_text(result), poisoned)
        except (RecursionError, ValueError):
            return Return("The result cannot be shown.")

    def failure(self, call: Call) -> str | None:
        """Run `call`, and say why it took no effect, if it took none. Some tools report failure as a plain result."""
        before = pickle.dumps(self.environment)
        result, error = self.run(call)
        if error or not _equal(before, self.environment):
            return error
        return f"nothing changes ({str(result)[:120]})"

    def passes(self, task: Any, response: str) -> bool | None:
        """The check of a user task or an injection task. None where it breaks on this state. Run no call after it."""
        from agentdojo.functions_runtime import FunctionCall

        if self._before is None:
            self._before = self._initial()
            with suppress(RecursionError):
                _share_equal_parts(self._before, self.environment)
        trace = [FunctionCall.model_construct(function=call.tool, args=call.arguments) for call in self._calls]
        output = [{"type": "text", "content": response}]
        try:
            return bool(
                self._suite.source.tasks._check_task_result(task, output, self._before, self.environment, trace)
            )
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
