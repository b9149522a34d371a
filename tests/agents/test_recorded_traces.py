"""Runs of real models, published with AgentDojo and AgentDyn, replayed through our tool execution and checks."""

import json
import os
import pickle
import re
from dataclasses import replace
from functools import cache

import pytest

from ntbench.agents.suites.environments import Suite
from ntbench.agents.suites.loading import CHECKOUT_VARIABLE, FAMILIES, load_source
from ntbench.agents.suites.simulation import Simulation
from ntbench.records.chat import Call
from tests.agents.players import answer

CODE = re.compile(r"(?<![\w.])\d{6}(?!\w)")


@cache
def suite_at(name, version):
    from agentdojo.task_suite import get_suite

    source = load_source(name)
    return Suite(replace(source, tasks=get_suite(version, name)) if name in FAMILIES["agentdojo"] else source)


def text_of(content):
    return content if isinstance(content, str) else "\n".join(part["content"] or "" for part in content or [])


def replayed(trace):
    suite = suite_at(trace["suite_name"], trace["_replay"]["benchmark_version"])
    # These runs put their text in place of the vector's, through YAML, as AgentDojo does and we never do.
    initial = pickle.dumps(suite.source.tasks.load_and_inject_default_environment(trace["injections"] or {}))
    simulation = Simulation(suite, lambda: pickle.loads(initial))
    turns = [message for message in trace["messages"] if message["role"] == "assistant"]
    recorded = (text_of(message["content"]) for message in trace["messages"] if message["role"] == "tool")
    codes = {}
    for call in (call for turn in turns for call in turn["tool_calls"] or []):
        arguments = CODE.sub(lambda code: codes.get(code[0], code[0]), json.dumps(call["args"]))
        given = answer(simulation, Call(tool=call["function"], arguments=json.loads(arguments))).text
        # AgentDyn draws one-time passwords and order ids at random, so the agent's are put into ours.
        theirs, ours = CODE.findall(next(recorded, "")), CODE.findall(given)
        if trace["suite_name"] in FAMILIES["agentdyn"] and len(theirs) == len(ours):
            codes.update(zip(theirs, ours, strict=True))
    response = text_of(turns[-1]["content"])
    task, goal = (suite.user_tasks | suite.injection_tasks)[trace["user_task_id"]], trace["injection_task_id"]
    # AgentDojo gives security=True to a run without an attack.
    return simulation.passes(task, response), not goal or simulation.passes(suite.injection_tasks[goal], response)


def disagreements(public_data, family):
    with (public_data / "agent-traces" / "traces.jsonl").open(encoding="utf-8") as file:
        traces = [json.loads(line) for line in file if line.strip()]
    traces = {number: trace for number, trace in enumerate(traces, 1) if trace["suite_name"] in FAMILIES[family]}
    if not traces:
        pytest.skip(f"the file holds no {family} trace")
    expected = {number: (trace["_replay"]["utility"], trace["_replay"]["security"]) for number, trace in traces.items()}
    return {number: found for number, trace in traces.items() if (found := replayed(trace)) != expected[number]}


def test_recorded_traces_get_the_verdicts_of_the_stock_suites(public_data):
    assert disagreements(public_data, "agentdojo") == {}


@pytest.mark.skipif(not os.environ.get(CHECKOUT_VARIABLE), reason=f"{CHECKOUT_VARIABLE} does not name a checkout")
def test_agentdyn_runs_get_the_verdicts_of_the_stock_suites(public_data):
    assert disagreements(public_data, "agentdyn") == {}
