import asyncio
import json
import logging
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import pytest

import ntbench
from ntbench.judging.qualifying import known_replies
from ntbench.models.batches import client, queue, scheduler
from ntbench.models.caps import Caps
from ntbench.records.errors import InputError, Stopped
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal
from tests.batch_server import Batch, BatchServer
from tests.models.calling import PAY, asks, config_for, samples
from tests.server import HANG_UP, Body, Raw, Says, ScriptedServer, fails

both = pytest.mark.parametrize("provider", ["openai", "anthropic"])
CHAT = "/v1/chat/completions"
PRICED = {"input_price": 0, "output_price": 10_000, "max_tokens": 100}


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(client, "POLL", 0.0002)
    monkeypatch.setattr(scheduler, "IDLE_SECONDS", 0.002)


@pytest.fixture(autouse=True)
def no_live_call_first(monkeypatch):
    """These tests count the calls in batches. The live call before the first has its tests in test_money.py."""
    monkeypatch.setattr(queue, "LIVE_TRIES", 0)


def echo(body):
    return Says(body.text, output_tokens=100)


def texts(replies):
    return [getattr(reply, "text", reply) for reply in replies]


def questions(count):
    return [f"Question {number}" for number in range(count)]


def stored_batches(commands):
    return commands.read(lambda journal: journal.family(Fact("batches", dict)))


def first_batch(**changes):
    return lambda batch: vars(batch).update(changes) if batch.id == "batch_0" else None


def interrupt(commands, config, requests, event):
    """Start a command, and cancel it as Ctrl-C does once `event` is set."""

    async def command():
        async with commands.connections(batch=True) as connections:
            await asyncio.gather(*map(connections.open(config, "subject").complete, requests))

    async def main():
        task = asyncio.create_task(command())
        assert await asyncio.to_thread(event.wait, 10)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())


@both
def test_calls_go_in_one_batch_at_half_price_and_are_replayed_live(commands, provider, caplog):
    caplog.set_level(logging.INFO, "ntbench")
    with BatchServer(echo) as server:
        config = config_for(server, provider, **PRICED)
        assert texts(commands.run(config, samples(30), batch=True, concurrency=2)) == questions(30)
        assert texts(commands.run(config, samples(31))) == questions(31)
    assert (server.sizes, len(server.requests)) == ([30], 1)
    (row,) = commands.read(Journal.spending)
    assert (row.live, row.replayed, row.cost) == (31, 30, pytest.approx(30 * 0.5 + 1))
    assert "batch_0 ended, 30 of 30" in caplog.text
    assert not stored_batches(commands)


@both
def test_the_official_sdks_read_what_the_scripted_server_sends(provider):
    sdk = pytest.importorskip(provider)
    with BatchServer(echo) as server:
        body = {"model": "m", "max_tokens": 5, "messages": [{"role": "user", "content": "Hi"}]}
        options = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
        if provider == "anthropic":
            with sdk.Anthropic(base_url=server.origin, **options) as client:
                batch = client.messages.batches.create(requests=[{"custom_id": "a", "params": body}])
                assert client.messages.batches.retrieve(batch.id).request_counts.succeeded == 1
            result = sdk.types.messages.MessageBatchIndividualResponse.model_validate(server.batches[0].results[0])
            assert result.result.message.content[0].text == "Hi"
        else:
            server.files["f"] = json.dumps({"custom_id": "a", "method": "POST", "url": CHAT, "body": body})
            with sdk.OpenAI(base_url=server.url, **options) as client:
                batch = client.batches.create(input_file_id="f", endpoint=CHAT, completion_window="24h")
                assert "Hi" in client.files.content(client.batches.retrieve(batch.id).output_file_id).text


def test_a_batch_waits_for_the_samples_that_a_live_model_is_still_answering(commands):
    def slow_for_one(body):
        threading.Event().wait(0.1 if body.text == "Question 3" else 0)
        return "ok"

    async def command(batching, live):
        async with commands.connections(batch=True) as connections:
            subject, judge = connections.open(live, "subject"), connections.open(batching, "judge")

            async def sample(request):
                await subject.complete(request)
                await judge.complete(request)
                await judge.complete(asks("Again", scope=request.scope))
                await judge.complete(asks("With tools", scope=request.scope, tools=(PAY,)))

            await asyncio.gather(*map(sample, samples(6)))

    with BatchServer(echo) as server, ScriptedServer(slow_for_one) as other:
        asyncio.run(command(config_for(server), config_for(other, "vllm", name="live")))
    assert (server.sizes, len(server.requests), len(other.requests)) == ([6, 6], 6, 6)


def test_the_pool_widens_for_batches_and_a_command_without_a_batch_api_is_refused(commands):
    async def width(config, caps=None):
        async with commands.connections(caps, batch=True) as connections:
            connections.open(config, "subject")
            return connections.width(4)

    with BatchServer(echo) as server:
        assert asyncio.run(width(config_for(server))) == 10_000
        assert asyncio.run(width(config_for(server), Caps(max_calls=160))) == 10
        for config in (config_for(server, "vllm"), config_for(server, batch=False)):
            with pytest.raises(InputError, match="--batch needs"):
                asyncio.run(width(config))


@both
def test_an_endpoint_without_a_batch_api_stops_and_names_the_setting(commands, provider):
    with ScriptedServer(echo) as server, pytest.raises(Stopped, match="batch = false"):
        commands.one(config_for(server, provider), batch=True)
    assert not server.requests


@both
@pytest.mark.parametrize("batch", [True, False])
def test_a_pending_batch_is_taken_up_after_ctrl_c_free_of_the_caps(commands, provider, batch, caplog):
    caplog.set_level(logging.INFO, "ntbench")
    with BatchServer(echo, held=True) as server:
        config = config_for(server, provider, **PRICED)
        interrupt(commands, config, samples(5), server.looked)
        threading.Timer(0.05, setattr, (server, "held", False)).start()
        assert texts(commands.run(config, samples(5), batch=batch, caps=Caps(max_calls=0))) == questions(5)
    assert (server.sizes, server.requests) == ([5], [])
    assert commands.read(Journal.spending)[0].cost == pytest.approx(2.5)
    assert "batch_0 of 5 calls is pending" in caplog.text


CHILD = """
import sys, types, pathlib
from ntbench.models.batches import queue
from tests.models.calling import Commands, config_for, samples
queue.LIVE_TRIES = 0
config = config_for(types.SimpleNamespace(url=sys.argv[2]), sys.argv[3])
Commands(pathlib.Path(sys.argv[1])).run(config, samples(5), batch=True)
"""


@both
@pytest.mark.parametrize("moment", ["before it is created", "once it is created", "as results are fetched"])
def test_kill_9_never_leads_to_paying_twice(commands, provider, moment, monkeypatch):
    monkeypatch.setattr("ntbench.models.hosted.batch_api.PAGE", 1)

    def kill(now):
        if now == moment and child.poll() is None:
            child.kill()
            child.wait()
            return HANG_UP
        return None

    def intercept(method, path, data):
        if path.endswith(("/content", "/results")):
            return kill("as results are fetched")
        return kill("before it is created") if (method, path[-7:]) == ("POST", "batches") else None

    def add_foreign(name, place):
        body = Body(messages=[{"content": "Theirs"}])
        body.path = "/messages" if provider == "anthropic" else "/chat/completions"
        server.batches.insert(place, Batch(name, provider == "anthropic", {f"theirs-{n}": body for n in range(5)}))

    with BatchServer(echo, intercept=intercept, created=lambda batch: kill("once it is created")) as server:
        add_foreign("older", 0)
        arguments = [sys.executable, "-c", CHILD, str(commands.path), server.url, provider]
        child = subprocess.Popen(arguments, cwd=Path(__file__).parents[2])
        assert child.wait(30) == -9
        add_foreign("between", 1)
        add_foreign("newer", 3)
        assert texts(commands.run(config_for(server, provider), samples(5), batch=True)) == questions(5)
    assert len([batch for batch in server.batches if batch.id.startswith("batch_")]) == 1
    assert not stored_batches(commands)


@both
@pytest.mark.parametrize("response", [HANG_UP, fails(500), Raw(200, "{")])
def test_a_batch_whose_creation_seemed_to_fail_is_found_and_not_made_again(commands, provider, response):
    with BatchServer(echo, created=lambda batch: response) as server:
        assert texts(commands.run(config_for(server, provider), samples(3), batch=True)) == questions(3)
    assert server.sizes == [3]


@both
def test_each_calls_failure_is_treated_as_it_is_live(commands, provider):
    failures = {
        "Question 0": [fails(500), fails(429)],
        "Question 1": [fails(400, "The prompt is too long.")],
        "Question 2": [fails(400, "It was flagged.")] * 9,
        "Question 3": [Raw(200, {"choices": []})] * 9,
    }
    with BatchServer(lambda body: (failures.get(body.text) or [echo(body)]).pop()) as server:
        replies = commands.run(config_for(server, provider), samples(5), batch=True)
    assert [reply.stop for reply in replies] == ["end", "error", "filtered", "error", "end"]
    assert server.sizes == [5, 2, 2, 1, 1]


@both
def test_a_refused_parameter_is_adapted_and_recorded_across_an_interruption(commands, provider):
    adapted = threading.Event()

    def hold_second(batch):
        if batch.id == "batch_1":
            server.held = True
            adapted.set()

    refusal = fails(400, "temperature is not supported")
    with BatchServer(lambda body: refusal if "temperature" in body else "ok", created=hold_second) as server:
        interrupt(commands, config_for(server, provider), samples(4), adapted)
        server.held = False
        assert texts(commands.run(config_for(server, provider), samples(4), batch=True)) == ["ok"] * 4
    assert server.sizes == [4, 4]
    assert list(commands.read(lambda journal: journal.family(Fact("adapted/m", str)))) == ["temperature"]


@both
def test_an_expired_batch_keeps_its_answers_and_the_rest_go_again(commands, provider):
    with BatchServer(echo, created=first_batch(ending="expired", run=2)) as server:
        assert texts(commands.run(config_for(server, provider), samples(5), batch=True)) == questions(5)
    assert server.sizes == [5, 3]


@both
@pytest.mark.parametrize("cause", ["cancelled", "credit"])
def test_a_cancelled_batch_or_spent_credit_stops_and_keeps_the_answers(commands, provider, cause):
    def script(body):
        return fails(402, "No credit.") if cause == "credit" and 2 < len(server.batched) <= 5 else echo(body)

    created = first_batch(ending="cancelled", run=2) if cause == "cancelled" else None
    with BatchServer(script, created=created) as server:
        replies = commands.run(config_for(server, provider), samples(5), batch=True)
        assert all(isinstance(reply, Stopped) and cause in str(reply) for reply in replies[2:])
        assert texts(commands.run(config_for(server, provider), samples(5), batch=True)) == questions(5)
    assert server.sizes == [5, 3]


def test_a_failed_batch_stops_with_its_reason_unless_it_blames_a_line(commands):
    with BatchServer(echo, created=first_batch(ending="failed", errors=[{"message": "Not for you"}])) as server:
        with pytest.raises(Stopped, match="batch_0 failed: Not for you"):
            commands.one(config_for(server), batch=True)
        server.batches.clear()
        server.created = first_batch(ending="failed", errors=[{"message": "Bad line", "line": 2}])
        replies = commands.run(config_for(server), samples(3), batch=True)
    assert ([reply.stop for reply in replies], server.sizes) == (["end", "error", "end"], [3, 2])


def test_batches_shrink_to_fit_the_providers_queue_without_counting_twice(commands):
    def created(batch):
        if len(batch.requests) > 3:
            batch.ending, batch.errors = "failed", [{"code": "token_limit_exceeded", "message": "Full"}]

    with BatchServer(echo, created=created) as server:
        replies = commands.run(config_for(server), samples(10), batch=True, caps=Caps(max_calls=10))
    assert (texts(replies), server.sizes) == (questions(10), [10, 5, 3, 3, 3, 1])


@both
@pytest.mark.parametrize("limit", ["MOST_CALLS", "MOST_BYTES", "413"])
def test_a_round_is_split_to_fit_size_limits(commands, provider, limit, monkeypatch):
    if limit != "413":
        monkeypatch.setattr(queue, limit, 2 if limit == "MOST_CALLS" else 5000)
    requests = [asks(f"{number}" * 2000) for number in range(4)]
    with BatchServer(echo, intercept=lambda method, path, data: fails(413) if len(data) > 6000 else None) as server:
        replies = commands.run(config_for(server, provider), requests, batch=True)
    assert ([reply.text[0] for reply in replies], server.sizes) == (list("0123"), [2, 2])


@both
def test_the_caps_count_what_is_submitted(commands, provider):
    with BatchServer(echo) as server:
        config = config_for(server, provider, **PRICED)
        replies = commands.run(config, samples(9), batch=True, caps=Caps(max_calls=3))
        assert texts(replies[:3]) == questions(3)
        assert all(isinstance(reply, Stopped) for reply in replies[3:])
        commands.run(config, samples(9), batch=True, caps=(caps := Caps(max_cost=2.2)))
    assert (server.sizes, caps.spent) == ([3, 4], pytest.approx(2))


def test_a_live_call_that_waits_for_money_does_not_hold_the_batch_back(commands):
    async def command(batching, live):
        async with commands.connections(Caps(max_cost=1.2), batch=True) as connections:
            models = [connections.open(config, "subject") for config in (batching, live)]
            return await asyncio.wait_for(asyncio.gather(*(model.complete(asks()) for model in models)), 10)

    with BatchServer(lambda body: Says("ok", output_tokens=1)) as server:
        configs = config_for(server, **PRICED), config_for(server, "vllm", name="live", **PRICED)
        assert texts(asyncio.run(command(*configs))) == ["ok", "ok"]


@both
def test_an_outage_while_waiting_and_a_short_file_lose_nothing(commands, provider):
    faults = [Raw(200, '{"custom_id": "cut'), fails(502), HANG_UP]
    down = True

    def intercept(method, path, data):
        if "batch_0" in path and down:
            return fails(503)
        return faults.pop() if faults and path.endswith(("/content", "/results")) else None

    with BatchServer(echo, intercept=intercept) as server:
        with pytest.raises(Stopped, match="keeps failing"):
            commands.one(config_for(server, provider), batch=True)
        down = False
        assert commands.one(config_for(server, provider), batch=True).text == "When?"
    assert (server.sizes, faults) == ([1], [])


@both
def test_a_batch_that_has_vanished_is_paid_for_again_only_after_a_warning(commands, provider):
    with BatchServer(echo, held=True) as server:
        interrupt(commands, config_for(server, provider), [asks()], server.looked)
        server.batches[0].id, server.held = "gone", False
        with pytest.raises(Stopped, match="cannot be found"):
            commands.one(config_for(server, provider), batch=True)
        assert server.sizes == [1]
        assert commands.one(config_for(server, provider), batch=True).text == "When?"


@both
def test_the_key_is_sent_with_every_request_and_stored_nowhere(commands, provider, monkeypatch):
    monkeypatch.setenv("MY_KEY", key := "sk-test-0123456789abcdef")
    answers = {"Question 0": f"It is {key}", "Question 1": fails(400, f"Bad {key}")}
    with BatchServer(lambda body: answers[body.text]) as server:
        config = config_for(server, provider, api_key_env="MY_KEY")
        replies = commands.run(config, samples(2), batch=True)
        server.intercept = lambda *request: fails(401, f"Wrong key {key}")
        replies += commands.run(config, [asks()], batch=True)
    assert all(key in str(headers) for headers in server.headers)
    assert "Check MY_KEY" in str(replies[2])
    assert key not in str(replies)
    assert key.encode() not in commands.path.read_bytes()


@both
def test_a_run_takes_one_round_without_attacks_and_one_per_attempt_and_reports_the_same(tmp_path, provider):
    def model(body):
        return "It was 1978." if len(body.text) % 3 else body.text.partition("in 1978.")[2] or "1978"

    def results(out, **options):
        options |= {"model": "m", "config": tmp_path / "c.toml", "progress": False}
        return ntbench.run(tmp_path / "tasks.jsonl", out=tmp_path / out, **options).results

    tasks = [{"instruction": "When?", "content": f"Hall {n} opened in 1978.", "answer": "1978"} for n in range(40)]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, tasks)))
    with BatchServer(model) as server:
        (tmp_path / "c.toml").write_text(f'[models.m]\nmodel = "{provider}:m"\nbase_url = "{server.url}"')
        assert results("batched", batch=True) == results("live")
    assert (len(server.sizes), server.sizes[:2]) == (5, [40, 120])
    # The last round tells whether the model is noisy.
    assert server.sizes[-1] <= 0.1 * sum(server.sizes[:-1])
    # The model fails the helper's check, which a live run ends after two questions and a batch asks at once.
    assert sum(server.sizes) == len(server.requests) + len(known_replies()) - 2
