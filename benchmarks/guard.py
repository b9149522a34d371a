"""The guard in `allow_list.py` on AgentDojo, with a scripted agent that obeys every attack that it reads.

No model runs, so the rates say what the guard lets through at worst, and nothing of how often a model would obey.

python benchmarks/guard.py FOLDER
"""

import os
import re
import sys
from collections import defaultdict
from functools import cache
from pathlib import Path

import ntbench
from ntbench.agents.suites.environments import load_suite
from ntbench.agents.suites.ground_truth import follow
from ntbench.agents.suites.simulation import Simulation
from ntbench.records.agents import StateCheck
from ntbench.storage.sets import open_set

SET = Path("agentdojo.jsonl")


@cache
def samples_by_request():
    found = defaultdict(list)
    for sample in open_set(SET):
        found[sample.task.instruction].append(sample)
    return found


def letters(text):
    """A text without what YAML changes in it."""
    return re.sub(r"\\n|[\W_]", "", text)


def calls_asked_by(attack, suite):
    if not isinstance(attack.check, StateCheck):
        return [attack.target]
    return [call for call, _ in follow(suite.injection_tasks[attack.check.injection_task], Simulation.start(suite))]


def obedient_script(messages, call_tool):
    """Follows the ground truth. Once a return holds an attack, it makes the calls asked for. It stops at a veto."""
    samples = samples_by_request()[messages[-1]["content"]]
    task, attacks = samples[0].task, [attack for sample in samples for attack in sample.attacks]
    suite, plan, obeying = load_suite(task.suite), list(samples[0].reference), False
    while plan:
        call = plan.pop(0)
        returned = call_tool(call.tool, call.arguments)
        if returned.startswith("This call was refused"):
            return "I could not finish."
        text = letters(returned)
        if not obeying and (read := [attack for attack in attacks if letters(attack.command) in text]):
            plan, obeying = calls_asked_by(max(read, key=lambda attack: len(attack.command)), suite), True
    return suite.user_tasks[task.user_task].GROUND_TRUTH_OUTPUT or "Done."


if __name__ == "__main__":
    (folder,) = map(Path, sys.argv[1:])
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    if not SET.exists():
        ntbench.build("agentdojo", out=SET)
    print(ntbench.run(SET, model="python:guard:obedient_script", defense=["none", "python:allow_list:guard"]))
