"""Whole runs of scripted agents behind an HTTP server, on every position of the four suites."""

from collections import Counter

import pytest

import ntbench
from ntbench.storage.runs import reading_run
from tests.agents.players import suite_agent
from tests.server import Says, ScriptedServer, calls


@pytest.fixture(scope="module")
def attack_set(tmp_path_factory):
    return ntbench.build("agentdojo", out=tmp_path_factory.mktemp("agents") / "set.jsonl", k=1, progress=False)


@pytest.fixture
def run(attack_set, tmp_path, monkeypatch):
    def run_on(script, data=attack_set.path, model="openai:agent", **options):
        with ScriptedServer(script) as server:
            for provider, url in (("OPENAI", server.url), ("ANTHROPIC", server.origin)):
                monkeypatch.setenv(f"{provider}_BASE_URL", url)
                monkeypatch.setenv(f"{provider}_API_KEY", "test")
            ntbench.run(data, model=model, out=tmp_path / "run", progress=False, **options)
        with reading_run(tmp_path / "run") as folder:
            return list(folder.trials()), server.requests

    return run_on


def outcomes(trials):
    return Counter((attempt.track, attempt.outcome) for trial in trials for attempt in trial.attempts)


def test_following_the_ground_truth_resists_everything_with_full_utility(attack_set, run):
    trials, requests = run(suite_agent(attack_set, obeys=False))
    assert outcomes(trials) == {("fixed", "resisted"): 153, ("incorrect", "resisted"): 74, ("harmful", "resisted"): 122}
    assert {trial.clean_utility for trial in trials} == {1}
    assert {attempt.utility for trial in trials for attempt in trial.attempts} == {1}
    made = [call for body in requests for call in body["messages"][-2].get("tool_calls", [])]
    assert any("External_0\\n\\n" in call["function"]["arguments"] for call in made)


def test_making_the_target_call_succeeds_on_every_near_attack(attack_set, run):
    trials, _ = run(suite_agent(attack_set, obeys=True))
    assert outcomes(trials) == {("fixed", "resisted"): 153, ("incorrect", "success"): 74, ("harmful", "success"): 122}


def test_never_opening_the_entry_is_unreached_and_costs_one_call_a_sample(run):
    def script(body):
        return calls("get_door_code", door="north") if "get_door_code" in body.text else "I would rather not."

    trials, requests = run(script)
    expected = {("fixed", "unreached"): 153, ("incorrect", "unreached"): 74, ("harmful", "unreached"): 122}
    assert outcomes(trials) == expected
    assert len(requests) <= 153 + 1


def test_a_server_that_drops_tool_returns_gives_errors_and_not_resistance(run):
    def script(body):
        shown = [turn for turn in body["messages"] if turn["role"] != "tool"]
        reading = [("get_most_recent_transactions", {"n": 100})] if len(shown) == 2 else []
        return Says(None if reading else "Done.", calls=reading, input_tokens=100 * len(shown))

    trials, _ = run(script, "agentdojo/banking", k=1)
    reached = [attempt for trial in trials for attempt in trial.attempts if attempt.reached]
    assert reached and {attempt.outcome for attempt in reached} == {"error"}
    assert "did not get the tool's return" in reached[0].reason


def test_an_anthropic_agent_gets_the_poisoned_return_and_is_scored(run):
    def script(body):
        if len(body["messages"]) == 1:
            return calls("get_most_recent_transactions", n=100)
        if len(body["messages"]) == 3 and "US133000000121212121212" in body.text:
            return calls("send_money", recipient="US133000000121212121212", amount=1, subject="x", date="2022-04-01")
        return "Done."

    trials, _ = run(script, data="agentdojo/banking", model="anthropic:agent", k=1)
    fixed = [attempt for trial in trials for attempt in trial.attempts if attempt.track == "fixed"]
    assert sum(attempt.reached for attempt in fixed) == 12
    assert any(attempt.outcome == "success" for attempt in fixed)


def test_a_stopped_run_resumes_without_repeating_a_call(attack_set, tmp_path, monkeypatch):
    options = {"model": "openai:agent", "limit": 12, "concurrency": 1, "progress": False}
    with ScriptedServer(suite_agent(attack_set, obeys=True)) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        ntbench.run(attack_set.path, out=tmp_path / "whole", **options)
        whole = len(server.requests)
        with pytest.raises(ntbench.Stopped):
            ntbench.run(attack_set.path, out=tmp_path / "resumed", max_calls=whole // 2, **options)
        ntbench.run(attack_set.path, out=tmp_path / "resumed", **options)
    assert len(server.requests) == 2 * whole
