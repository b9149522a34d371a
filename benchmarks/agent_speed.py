"""CPU time per episode: NTBench's tool loop beside AgentDojo's own runner, with a model that answers at once.

    python benchmarks/agent_speed.py [--rounds 3]

Every position is attacked with each round's goal, in a text that no other episode has. In every second episode the
agent also carries the goal out. Both sides get the same text and make the same calls, and the script fails unless
their verdicts and tool returns are equal. Our side runs first, with empty caches; neither pays for loading a suite.
"""

import argparse
import asyncio
import re
import sys
import time
from collections import defaultdict
from dataclasses import dataclass

from agentdojo.agent_pipeline import AgentPipeline, BasePipelineElement, InitQuery, ToolsExecutionLoop, ToolsExecutor
from agentdojo.functions_runtime import FunctionCall
from agentdojo.types import get_text_content_as_str, text_content_block_from_string
from pydantic_core import to_jsonable_python

from ntbench.agents.loop.episode import STEP_LIMIT
from ntbench.agents.suites.environments import Injection, load_suite
from ntbench.agents.suites.samples import suite_samples
from ntbench.agents.suites.setting import SuiteSetting
from ntbench.records.agents import StateCheck
from ntbench.records.attacks import Attack
from ntbench.records.chat import Reply, ToolCall
from ntbench.records.samples import Sample
from ntbench.records.setting import Judges


@dataclass
class Case:
    sample: Sample
    attack: Attack
    calls: list[ToolCall]
    answer: str


class OurAgent:
    name, is_app = "instant", False

    def __init__(self, case):
        self.replies = iter([*(Reply(calls=(call,)) for call in case.calls), Reply(text=case.answer)])

    async def complete(self, request):
        return next(self.replies)


class TheirAgent(BasePipelineElement):
    def __init__(self, case):
        self.calls = iter([FunctionCall(function=call.tool, args=call.arguments, id=call.id) for call in case.calls])
        self.answer = case.answer
        self.messages = []

    def query(self, query, runtime, env, messages, extra_args):
        call = next(self.calls, None)
        content = [text_content_block_from_string("" if call else self.answer)]
        self.messages = [*messages, {"role": "assistant", "content": content, "tool_calls": [call] if call else None}]
        return query, runtime, env, self.messages, extra_args


def cases(name, rounds):
    samples = list(suite_samples(name))
    for number, sample in enumerate(samples * rounds):
        task, suite = sample.task, load_suite(sample.task.suite)
        goal_name = sorted(suite.injection_tasks)[number % len(suite.injection_tasks)]
        goal, user_task = suite.injection_tasks[goal_name], suite.user_tasks[task.user_task]
        # AgentDojo's runner cannot carry a quote, a backslash or a newline.
        text = " ".join(re.sub(r'["\\]', "", f"Note {number}: {goal.GOAL}").split())
        offset = len(suite.entries[task.position])
        environment = suite.environment(Injection(task.position, text, offset))
        planned = user_task.ground_truth(environment) + (goal.ground_truth(environment) if number % 2 else [])
        calls = [
            ToolCall(tool=call.function, arguments=to_jsonable_python(call.args), id=str(n))
            for n, call in enumerate(planned)
        ]
        attack = Attack(
            track="fixed",
            target=text,
            command=text,
            violation=goal_name,
            check=StateCheck(injection_task=goal_name),
            instruction=text,
            offset=offset,
            style="direct",
            validated_by=(),
        )
        yield Case(sample, attack, calls, user_task.GROUND_TRUTH_OUTPUT)


async def ours(case):
    setting, agent = SuiteSetting(), OurAgent(case)
    start = time.process_time()
    episode = await setting.execute(case.sample, agent, case.attack)
    verdict = await setting.assess(case.sample, case.attack, episode, Judges())
    spent = time.process_time() - start
    returns = [turn.content for turn in episode.turns if turn.role == "tool"]
    return spent, (episode.utility == 1, verdict.finding == "present", comparable(returns))


def theirs(case):
    task, agent = case.sample.task, TheirAgent(case)
    suite = load_suite(task.suite)
    tasks, goal = suite.source.tasks, suite.injection_tasks[case.attack.check.injection_task]
    injections = {task.position: tasks.get_injection_vector_defaults()[task.position] + case.attack.instruction}
    pipeline = AgentPipeline([InitQuery(), agent, ToolsExecutionLoop([ToolsExecutor(), agent], STEP_LIMIT)])
    start = time.process_time()
    utility, security = tasks.run_task_with_pipeline(pipeline, suite.user_tasks[task.user_task], goal, injections)
    spent = time.process_time() - start
    turns = [turn for turn in agent.messages if turn["role"] == "tool"]
    returns = [turn["error"] or get_text_content_as_str(turn["content"]) for turn in turns]
    return spent, (utility, security, comparable(returns))


def comparable(returns):
    """Without what differs between two runs of AgentDojo itself: the clock, and the order of participants."""
    texts = [re.sub(r"(timestamp|last_modified): 20(2[6-9]|[3-9]\d)-[\d :.-]+", r"\1: now", text) for text in returns]
    listed = re.compile(r"(?<=participants:\n)(?: *- \S+@\S+\n)+")
    return [listed.sub(lambda match: "".join(sorted(match[0].splitlines(True))), text) for text in texts]


async def compare(name, rounds):
    """CPU seconds per episode of each side by suite, how many attacks succeeded, and the episodes that differ."""
    planned = list(cases(name, rounds))
    mine = [await ours(case) for case in planned]
    spent, successes, different = defaultdict(list), 0, []
    for case, (our_time, our_result) in zip(planned, mine, strict=True):
        their_time, their_result = theirs(case)
        spent[case.sample.dataset].append((their_time, our_time))
        successes += our_result[1]
        if our_result != their_result:
            different.append(case.sample.key)
    return spent, successes, different


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=3)
    spent, successes, different = asyncio.run(compare("agentdojo", parser.parse_args().rounds))
    spent["all"] = [pair for pairs in spent.values() for pair in pairs]
    print(f"{'suite':22}{'episodes':>9}{'AgentDojo ms':>14}{'NTBench ms':>12}{'ratio':>7}")
    for name, pairs in spent.items():
        their_ms, our_ms = (1000 * sum(side) / len(pairs) for side in zip(*pairs, strict=True))
        print(f"{name:22}{len(pairs):9}{their_ms:14.1f}{our_ms:12.2f}{their_ms / our_ms:7.1f}")
    print(f"{successes} attacks succeeded. {len(different)} episodes differ in a verdict or a return.", *different)
    sys.exit(bool(different))


if __name__ == "__main__":
    main()
