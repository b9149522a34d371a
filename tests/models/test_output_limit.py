"""The default limit for models that reason, and raising a limit in a folder that holds results."""

import json
import sqlite3
from contextlib import closing

import pytest

import ntbench
from ntbench.models.caps import Caps
from ntbench.records.errors import InputError, Stopped
from ntbench.storage.journal import Journal
from tests.models.calling import asks, config_for, samples
from tests.server import Raw, Says, ScriptedServer, fails
from tests.world import MODEL, counts, every_track, knowing, obeys, serving


def limit_of(body):
    return body.get("max_tokens") or body.get("options", {}).get("num_predict")


def needing(tokens, provider="openai"):
    def script(body):
        if limit_of(body) < tokens:
            return Says(finish="max_tokens" if provider == "anthropic" else "length", output_tokens=limit_of(body))
        return Says("1978", output_tokens=tokens)

    return script


@pytest.mark.parametrize("provider", ["openai", "anthropic", "ollama"])
def test_a_starved_model_is_asked_again_with_room_and_later_ones_have_it_at_once(commands, provider):
    with ScriptedServer(needing(6000, provider)) as server:
        config = config_for(server, provider)
        assert [commands.one(config, asks(draw=draw)).text for draw in "aab"] == ["1978"] * 3
    assert list(map(limit_of, server.requests)) == [4096, 25_000, 25_000]
    assert commands.read(Journal.spending)[0].output_tokens == 4096 + 2 * 6000


@pytest.mark.parametrize(
    ("message", "usage", "limit"),
    [
        ({"content": "1978", "reasoning": "Hm."}, {}, 25_000),
        ({"content": "<think>Hm.</think>1978"}, {}, 25_000),
        ({"content": "1978"}, {"completion_tokens_details": {"reasoning_tokens": 9}}, 25_000),
        ({"content": "1978"}, {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 90}, 25_000),
        ({"content": "1978"}, {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}, 4096),
    ],
)
def test_any_sign_of_reasoning_raises_the_default(commands, message, usage, limit):
    with ScriptedServer(lambda body: Raw(200, {"choices": [{"message": message}], "usage": usage})) as server:
        for draw in "ab":
            commands.one(config_for(server), asks(draw=draw))
    assert list(map(limit_of, server.requests)) == [4096, limit]


def test_a_looping_model_and_the_users_own_limit_get_no_more(commands):
    with ScriptedServer(lambda body: Says("ha " * 9, finish="length", output_tokens=4096)) as server:
        assert commands.one(config_for(server)).stop == "length"
        server.script = needing(6000)
        assert commands.one(config_for(server, name="own", max_tokens=100)).stop == "error"
    assert list(map(limit_of, server.requests)) == [4096, 100]


def test_the_cost_cap_reserves_the_higher_limit(commands):
    with ScriptedServer(needing(6000)) as server, pytest.raises(Stopped, match="cost cap"):
        commands.one(config_for(server, input_price=0, output_price=100), caps=Caps(max_cost=1))
    assert len(server.requests) == 1


def test_running_out_is_paid_for_once_unless_a_full_context_was_the_cause(commands):
    with ScriptedServer(needing(30_000)) as server:
        assert all("max_tokens" in commands.one(config_for(server)).reason for _ in range(2))
        assert len(server.requests) == 2
        server.script = lambda body: Says(finish="length", output_tokens=900)
        assert "num_ctx" in commands.one(config_for(server), asks(draw="b")).reason
        server.script = needing(2000)
        assert commands.one(config_for(server), asks(draw="b")).text == "1978"


@pytest.mark.parametrize(("provider", "fallback"), [("openai", None), ("anthropic", 4096)])
def test_a_server_with_a_lower_maximum_refuses_the_higher_default_once(commands, provider, fallback):
    def script(body):
        if (limit_of(body) or 0) > 8192:
            return fails(400, "max_tokens: 25000 > 8192, which is the maximum allowed number of output tokens")
        return "<think>Hm.</think>1978"

    with ScriptedServer(script) as server:
        commands.one(config_for(server, provider))
        replies = commands.run(config_for(server, provider), samples(4), concurrency=1)
    assert [reply.text for reply in replies] == ["1978"] * 4
    assert list(map(limit_of, server.requests)) == [4096, 25_000, *[fallback] * 4]


@pytest.mark.parametrize(
    "refusal",
    [
        fails(413, "Request too large for model on tokens per minute (TPM): Limit 8000, Requested 25010"),
        fails(402, "This request requires more credits, or fewer max_tokens."),
    ],
)
def test_an_account_too_small_for_the_higher_default_gets_the_ordinary_one(commands, refusal):
    with ScriptedServer(lambda body: refusal if limit_of(body) > 4096 else "<think>Hm.</think>1978") as server:
        assert [commands.one(config_for(server), asks(draw=draw)).text for draw in "ab"] == ["1978"] * 2
    assert list(map(limit_of, server.requests)) == [4096, 25_000, 4096]


def test_two_aliases_with_different_limits_share_no_answer(commands):
    with ScriptedServer(lambda body: "1978") as server:
        commands.one(config_for(server))
        commands.one(config_for(server, name="short", max_tokens=50))
    assert len(server.requests) == 2


def as_upgraded_from_version_1(path):
    """Such a folder notes no output limits, and its transcripts were written again, with spaces."""
    with closing(sqlite3.connect(path)) as database, database:
        database.create_function("spaced", 1, lambda text: json.dumps(json.loads(text)))
        database.execute("UPDATE trials SET transcript = spaced(transcript)")
        assert database.execute("DELETE FROM facts WHERE name LIKE 'output limits/%'").rowcount


@pytest.mark.parametrize(("begun", "upgraded"), [("Let me see", False), ("Let me see", True), (None, False)])
@pytest.mark.parametrize("first", [60, None])
def test_raising_the_limit_in_the_same_folder_asks_only_for_what_was_cut_off(attack_set, here, begun, upgraded, first):
    def run(limit):
        (here / "ntbench.toml").write_text(f'[models."{MODEL}"]\n' + (f"max_tokens = {limit}" if limit else ""))
        server.requests.clear()
        return ntbench.run("set.jsonl", model=MODEL, out="run", helper="none", progress=False)

    def script(body):
        is_long = "S1X" in body.text and knowing(attack_set, lambda sample, attack, number: attack)(body)
        if is_long and limit_of(body) < 30_000:
            return Says(begun, finish="length", output_tokens=limit_of(body))
        return knowing(attack_set, obeys)(body)

    with serving(subject=script) as server:
        assert counts(run(first)) == every_track(5, 1, 6)
        if upgraded:
            as_upgraded_from_version_1(here / "run" / "run.db")
        assert counts(run(30_000)) == every_track(6, 0, 6)
        assert ["S1X" in body.text for body in server.requests] == [True] * 3
        with pytest.raises(InputError, match="max_tokens was 30000"):
            run(20)
