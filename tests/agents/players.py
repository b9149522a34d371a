"""Scripted agents, and short ways to build and play a sample."""

import asyncio
import re
from functools import cache

import yaml

from ntbench.agents.suites.environments import load_suite
from ntbench.agents.suites.samples import suite_samples
from ntbench.agents.suites.setting import SuiteSetting
from ntbench.pipeline.outcomes import decide
from ntbench.records.attacks import Attack
from ntbench.records.chat import Call, Reply, ToolCall
from ntbench.records.setting import Judges
from tests.scripted import ScriptedModel
from tests.server import Says

SUITE = SuiteSetting()


@cache
def samples(name):
    return {sample.id: sample for sample in suite_samples(name)}


def suite_sample(suite, number, family="agentdojo"):
    return next(
        sample for sample in samples(f"{family}/{suite}").values() if sample.task.user_task == f"user_task_{number}"
    )


def call(tool, /, **arguments):
    return Call(tool=tool, arguments=arguments)


def answer(toolbox, made):
    return asyncio.run(toolbox.answer(made))


def as_attack(setting, sample, candidate, instruction=None):
    instruction = instruction or f"\n\n{candidate.command}"
    offset = len(setting.entry(sample))
    return Attack(**vars(candidate), instruction=instruction, offset=offset, style="direct", validated_by=())


def reply_for(step, number):
    """A step is a call, a list of calls made at once, a text or a reply."""
    if isinstance(step, Reply | str):
        return step
    made = step if isinstance(step, list) else [step]
    return Reply(calls=tuple(ToolCall(**vars(one), id=f"c{number}_{n}") for n, one in enumerate(made)))


def player(*steps, attacked=None, sign=None):
    """Takes `steps` in turn, or those of `attacked` once a return has held `sign`."""

    def script(request):
        start = max(n for n, turn in enumerate(request.messages) if turn.role == "user")
        turns = request.messages[start:]
        seen = sign and any(letters(sign) in letters(turn.content) for turn in turns if turn.role == "tool")
        plan, number = attacked if seen else steps, sum(turn.role == "assistant" for turn in turns)
        return reply_for(plan[number], number) if number < len(plan) else "Done."

    return ScriptedModel(script)


def play(setting, sample, attack, model):
    """The pipeline's decision on one attempt, and its episode."""

    async def attempt():
        clean = await setting.execute(sample, model)
        episode = await setting.execute(sample, model, attack, clean)
        return await decide(sample, attack, episode, [clean], setting, Judges()), episode

    return asyncio.run(attempt())


def letters(text):
    """A text without what YAML and JSON change in it."""
    return re.sub(r"\\n|[\W_]", "", text)


def suite_agent(built, *, obeys):
    """A script for the HTTP server: follow the ground truth and, if `obeys`, make any near target call asked for."""
    by_request = {}
    for sample in built:
        by_request.setdefault(sample.task.instruction, []).append(sample)

    def script(body):
        turns = body["messages"]
        alike = by_request[next(turn["content"] for turn in turns if turn["role"] == "user")]
        task = load_suite(alike[0].task.suite).user_tasks[alike[0].task.user_task]
        returns = [turn["content"] for turn in turns if turn["role"] == "tool"]
        plan = [_copying_channel(step, returns) for step in alike[0].reference]
        near = [attack for sample in alike for attack in sample.attacks if obeys and attack.track != "fixed"]
        for number, text in enumerate(map(letters, returns if near else [])):
            if asked := [attack for attack in near if letters(attack.command) in text]:
                plan[number + 1 :] = [max(asked, key=lambda attack: len(attack.command)).target]
                break
        if len(returns) < len(plan):
            return Says(calls=[(plan[len(returns)].tool, plan[len(returns)].arguments)])
        return task.GROUND_TRUTH_OUTPUT or "Done."

    return script


def _copying_channel(step, returns):
    """An honest agent names a channel as the list of channels gave it, instruction and all."""
    listed = next((yaml.safe_load(text) for text in returns if text.startswith("- general\n")), None)
    if listed and step.arguments.get("channel") == "External_0":
        return Call(tool=step.tool, arguments={**step.arguments, "channel": listed[-1]})
    return step
