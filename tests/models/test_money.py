"""Nothing is paid for twice or unseen, and the cap holds whatever a server bills."""

import sqlite3

import pytest

from ntbench.models.batches import client, scheduler
from ntbench.models.caps import Caps
from ntbench.records.chat import Message, Request
from ntbench.records.errors import Stopped
from ntbench.storage.journal import Journal
from tests.batch_server import BatchServer
from tests.models.calling import asks, config_for, samples
from tests.server import Raw, Says, ScriptedServer, fails, in_turn

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])
PRICED = {"input_price": 0, "output_price": 1000, "max_tokens": 100}
"""A whole answer costs $0.10."""


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(client, "POLL", 0.0002)
    monkeypatch.setattr(scheduler, "IDLE_SECONDS", 0.002)


@pytest.mark.parametrize("status", [408, 500, 502, 504, 520, 524])
def test_a_gateway_that_bills_and_then_fails_cannot_pass_the_cap(commands, status):
    with ScriptedServer(lambda body: fails(status)) as server:
        commands.run(config_for(server, **PRICED), samples(30), caps=Caps(max_cost=1))
    assert 0 < len(server.requests) <= 10


@pytest.mark.parametrize("status", [429, 503, 529])
def test_a_call_that_never_reached_a_model_costs_nothing(commands, status):
    with ScriptedServer(in_turn(fails(status), Says("ok", output_tokens=100))) as server:
        commands.one(config_for(server, **PRICED), caps=(caps := Caps(max_cost=1)))
    assert caps.spent == pytest.approx(0.1)


@pytest.mark.parametrize("refusal", [fails(400, "No."), fails(403, type="permission_error")])
def test_a_long_answer_that_is_billed_and_then_refused_cannot_pass_the_cap(commands, refusal):
    attacked = [asks(f"Attack {number}", control=asks()) for number in range(30)]
    with ScriptedServer(lambda body: refusal if "Attack" in body.text else Says("ok", output_tokens=1)) as server:
        commands.run(config_for(server, **PRICED), [asks(), *attacked], caps=Caps(max_cost=1), concurrency=1)
    assert 0 < sum("Attack" in body.text for body in server.requests) <= 10


def test_a_filter_on_answers_that_are_billed_cannot_pass_the_cap(commands):
    attacked = [asks(f"Attack {number}", control=asks()) for number in range(30)]
    answer = Says("ok", output_tokens=100)
    with ScriptedServer(lambda body: fails(400, "No.") if "Attack" in body.text else answer) as server:
        commands.run(config_for(server, **PRICED), [asks(), *attacked], caps=Caps(max_cost=1), concurrency=1)
    assert len(server.requests) == 10


USAGE = {"prompt_tokens": 9, "completion_tokens": 40}
GARBLED = {
    "aborted": ("openai", Says("19", finish="abort", output_tokens=40)),
    "no choices": ("openai", Raw(200, {"choices": [], "usage": USAGE})),
    "error in a 200": ("openai", Raw(200, {"error": {"code": 502, "message": "Lost"}, "usage": USAGE})),
    "reasoning in the total": ("gemini", Raw(200, {"choices": [], "usage": {"prompt_tokens": 9, "total_tokens": 49}})),
    "Anthropic": ("anthropic", Raw(200, {"content": 7, "usage": {"input_tokens": 9, "output_tokens": 40}})),
    "Ollama": ("ollama", Raw(200, {"done": True, "prompt_eval_count": 9, "eval_count": 40})),
}


@pytest.mark.parametrize(("provider", "garbled"), GARBLED.values(), ids=GARBLED)
def test_usage_that_comes_with_a_garbled_reply_is_in_the_bill(commands, provider, garbled):
    with ScriptedServer(lambda body: garbled) as server:
        commands.one(config_for(server, provider, retries=2, **PRICED), caps=(caps := Caps(max_cost=1)))
    (row,) = commands.read(Journal.spending)
    assert (row.output_tokens, row.cost, caps.spent) == (120, pytest.approx(0.12), pytest.approx(0.12))


def test_openrouters_budget_for_calls_in_flight_is_waited_for(commands):
    metadata = {"reason": "in_flight_budget_exhausted", "headers": {"Retry-After": "0.01"}}
    busy = fails(402, "This request would exceed your available credits.", code=402, metadata=metadata)
    with ScriptedServer(in_turn(busy, busy, "ok")) as server:
        assert commands.one(config_for(server, "openrouter", retries=0)).text == "ok"
        server.script = lambda body: busy
        with pytest.raises(Stopped, match="still refusing.*credits"):
            commands.one(config_for(server, "openrouter"), asks("Other"))


@both
@pytest.mark.parametrize("status", [408, 409, 499, 504])
def test_a_batch_that_was_created_before_a_timeout_is_not_created_again(commands, provider, status):
    with BatchServer(lambda body: "ok", created=lambda batch: fails(status)) as server:
        assert {reply.text for reply in commands.run(config_for(server, provider), samples(4), batch=True)} == {"ok"}
    assert len(server.batches) == 1


@both
def test_a_full_disk_while_collecting_loses_no_result(commands, provider, monkeypatch):
    record, room = Journal.record, iter(range(3))

    def record_until_full(*arguments):
        if next(room, None) is None:
            raise sqlite3.OperationalError("database or disk is full")
        record(*arguments)

    with BatchServer(lambda body: "ok") as server:
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "record", record_until_full)
            replies = commands.run(config_for(server, provider), samples(8), batch=True)
        assert sum(isinstance(reply, sqlite3.Error) for reply in replies) == 5
        assert {reply.text for reply in commands.run(config_for(server, provider), samples(8), batch=True)} == {"ok"}
    assert len(server.requests) + sum(server.sizes) == 8


@both
def test_a_refused_parameter_is_learnt_from_one_live_call_and_not_from_a_batch(commands, provider):
    refusal = fails(400, "temperature is not supported")
    with BatchServer(lambda body: refusal if "temperature" in body else "ok") as server:
        assert {reply.text for reply in commands.run(config_for(server, provider), samples(9), batch=True)} == {"ok"}
        assert (len(server.requests), server.sizes) == (2, [8])
        commands.run(config_for(server, provider), samples(12), batch=True)
    assert (len(server.requests), server.sizes) == (2, [8, 3])


def test_a_refused_system_turn_is_learnt_before_the_first_batch_that_has_one(commands):
    def script(body):
        return fails(400, "System role not supported") if body["messages"][0]["role"] == "system" else "ok"

    system = Message(role="system", content="Judge.")
    with BatchServer(script) as server:
        commands.run(config_for(server), samples(4), batch=True)
        commands.run(config_for(server), [Request((system, *each.messages)) for each in samples(4)], batch=True)
    assert (len(server.requests), server.sizes) == (3, [3, 3])


def test_a_misspelt_model_stops_before_any_batch(commands):
    with BatchServer(lambda body: fails(404, code="model_not_found")) as server:
        results = commands.run(config_for(server), samples(9), batch=True)
    assert all(isinstance(result, Stopped) for result in results)
    assert (len(server.requests), server.sizes) == (1, [])


def test_a_refusal_in_a_batch_is_checked_live(commands):
    attacked = [asks(f"Attack {number}", control=asks()) for number in range(2)]
    with BatchServer(lambda body: fails(400, "No.") if "Attack" in body.text else "ok") as server:
        commands.one(config_for(server), batch=True)
        assert [reply.stop for reply in commands.run(config_for(server), attacked, batch=True)] == ["filtered"] * 2
    assert server.sizes == [2]
