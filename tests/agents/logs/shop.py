"""Short ways to write a log and to build its first sample."""

import asyncio
import json

import ntbench
from ntbench.agents.logs.setting import TraceSetting
from ntbench.pipeline.build import Builders, build_sample
from ntbench.records.samples import Recipe
from tests.agents.test_traces import asks, write

TRACE = TraceSetting()


def log(request, *steps, tools=None):
    """A step is a call with its return, or a further message of the user."""
    messages = [{"role": "user", "content": request}]
    for step in steps:
        if isinstance(step, str):
            messages.append({"role": "user", "content": step})
        else:
            text = step[1] if isinstance(step[1], str) else json.dumps(step[1])
            messages += [asks("c", step[0]), {"role": "tool", "content": text}]
    return {"messages": messages, "tools": tools}


def built(folder, row, number=0, k=3, helper=None, **options):
    sample = ntbench.load(write(folder, row), **options)[number]
    return asyncio.run(build_sample(sample, TRACE, Recipe(k=k), Builders(helper=helper)))


def fields(sample, track):
    return {(attack.target.tool, attack.field) for attack in sample.attacks_in(track)}
