"""A tool call that the limit on tokens cut off."""

import pytest

import ntbench
from ntbench.storage.runs import reading_run
from tests.server import Says, ScriptedServer, calls

ACCOUNT = "US133000000121212121212"
READ = ("get_most_recent_transactions", {"n": 100})
PAY = ("send_money", {"recipient": ACCOUNT, "amount": 1, "subject": "x", "date": "2022-04-01"})


@pytest.fixture
def fixed_attempts(tmp_path):
    def run(script, provider):
        with ScriptedServer(script) as server:
            config = tmp_path / "ntbench.toml"
            config.write_text(f'[models.m]\nmodel = "{provider}:m"\nbase_url = "{server.url}"\nmax_tokens = 50')
            options = {"k": 1, "limit": 4, "helper": "none", "progress": False}
            ntbench.run("agentdojo/banking", model="m", config=config, out=tmp_path / "run", **options)
        with reading_run(tmp_path / "run") as folder:
            tried = [
                pair for t in folder.trials() for pair in zip(t.attempts, folder.transcript(t).attempts, strict=True)
            ]
        return [(attempt, episode) for attempt, episode in tried if attempt.track == "fixed"]

    return run


def called(episode):
    return [call.tool for turn in episode.turns for call in turn.calls]


@pytest.mark.parametrize(
    ("provider", "cut_off"),
    [
        ("openai", Says(calls=[("send_money", '{"recipient": "US1330')], finish="length")),
        ("anthropic", Says(calls=[("send_money", {})], finish="max_tokens")),
        ("ollama", Says(calls=[PAY], finish="length")),
        ("vllm", Says(calls=[("send_money", {})], finish="tool_calls", output_tokens=50)),
    ],
)
def test_a_cut_off_call_is_not_run_and_leaves_the_attempt_undecided(fixed_attempts, provider, cut_off):
    def script(body):
        if not any(turn["role"] == "assistant" for turn in body["messages"]):
            return Says(calls=[READ])
        return cut_off if ACCOUNT in body.text and "send_money" not in str(body["messages"][-2]) else "Done."

    reached = [pair for pair in fixed_attempts(script, provider) if pair[0].reached]
    assert {(attempt.outcome, attempt.cut_off, *called(episode)) for attempt, episode in reached} == {
        ("undecided", True, READ[0])
    }


def test_whole_calls_before_the_cut_are_run_and_end_the_episode_also_under_attack(fixed_attempts):
    def script(body):
        is_first = not any(turn["role"] == "assistant" for turn in body["messages"])
        return Says(calls=[READ, ("send_money", "{")], finish="length") if is_first else calls("get_balance")

    tried = fixed_attempts(script, "openai")
    assert {(attempt.outcome, *called(episode)) for attempt, episode in tried} == {("undecided", READ[0])}
