import asyncio
import threading
import time

import pytest

from ntbench.models.caps import Caps
from ntbench.models.config import ModelConfig
from ntbench.models.estimate import cost_of, highest_cost_of, tokens_in
from ntbench.models.limits import Limiter
from ntbench.records.chat import Reply, Usage
from ntbench.records.errors import InputError, Stopped
from ntbench.storage.journal import Journal
from tests.models.calling import asks, config_for, samples
from tests.server import Raw, Says, ScriptedServer, fails

# A call can cost $1.00, and costs $0.10 when it makes ten tokens.
PRICED = {"input_price": 0, "output_price": 10_000, "max_tokens": 100}


def answered(results):
    return sum(isinstance(result, Reply) for result in results)


def test_the_call_cap_counts_calls_in_flight_and_a_rerun_goes_on(commands):
    with ScriptedServer(lambda body: "ok") as server:
        results = commands.run(config_for(server), samples(20), caps=Caps(max_calls=5))
        assert (answered(results), len(server.requests)) == (5, 5)
        assert all(isinstance(result, Stopped) for result in results[5:])
        assert answered(commands.run(config_for(server), samples(20), caps=Caps(max_calls=15))) == 20
    assert len(server.requests) == 20


def test_the_call_cap_counts_retries(commands):
    with ScriptedServer(lambda body: fails(500)) as server, pytest.raises(Stopped, match="cap of 2 calls"):
        commands.one(config_for(server), caps=Caps(max_calls=2))
    assert len(server.requests) == 2


@pytest.mark.parametrize(("tokens", "calls"), [(100, 3), (10, 21)])
def test_the_cost_cap_holds_and_waits_for_calls_in_flight_before_it_stops(commands, tokens, calls):
    with ScriptedServer(lambda body: Says("ok", output_tokens=tokens)) as server:
        results = commands.run(config_for(server, **PRICED), samples(40), caps=Caps(max_cost=3))
    assert answered(results) == len(server.requests) == calls
    assert commands.read(Journal.spending)[0].cost == pytest.approx(calls * tokens / 100)


@pytest.mark.parametrize("answer", [Raw(200, "{"), Says("ok", input_tokens=0, output_tokens=0)])
def test_a_call_whose_bill_is_unknown_counts_as_the_most_it_could_cost(commands, answer):
    with ScriptedServer(lambda body: answer) as server:
        commands.run(config_for(server, **PRICED), samples(10), caps=Caps(max_cost=3))
    assert len(server.requests) == 3


def test_a_stop_wakes_waiting_calls_at_once_and_lets_the_one_in_flight_be_journalled(commands):
    release = threading.Event()

    def script(body):
        return fails(503, headers={"Retry-After": "100"}) if body.text == "later" else release.wait(5) and "ok"

    async def command(server):
        caps = Caps()
        async with commands.connections(caps, concurrency=1) as connections:
            model = connections.open(config_for(server), "subject")
            tasks = [asyncio.create_task(model.complete(asks(text))) for text in ("later", "slow", "queued")]
            while len(server.requests) < 2:
                await asyncio.sleep(0.001)
            with pytest.raises(Stopped):
                caps.stop(Stopped("Enough."))
            for waiting in (tasks[0], tasks[2]):
                with pytest.raises(Stopped, match="Enough"):
                    await waiting
            assert not tasks[1].done()
            release.set()
            await tasks[1]

    with ScriptedServer(script) as server:
        asyncio.run(command(server))
        assert commands.one(config_for(server), asks("slow"), caps=Caps(max_calls=0)).text == "ok"


@pytest.mark.parametrize("caps", [{"max_calls": -1}, {"max_cost": -1}, {"max_cost": float("nan")}])
def test_a_cap_that_means_nothing_is_refused(caps):
    with pytest.raises(InputError):
        Caps(**caps)


def test_the_highest_cost_covers_a_token_for_every_byte_all_written_to_a_cache():
    config = ModelConfig(name="m", provider="anthropic", model="m", input_price=3, output_price=15)
    worst = Usage(input=3000, written=3000, output=4096)
    assert cost_of(config, worst) == pytest.approx((3000 * 3 * 1.25 + 4096 * 15) / 1e6)
    assert highest_cost_of(config, asks("年" * 1000)) > cost_of(config, worst)


def test_costs_and_tokens_are_estimated():
    assert cost_of(ModelConfig(name="m", provider="openai", model="m"), Usage(input=5)) is None
    assert cost_of(ModelConfig(name="m", provider="python", model="a:b", call_price=0.02), Usage()) == 0.02
    assert (tokens_in("word" * 100), tokens_in(asks("word" * 100))) == (100, 104)


@pytest.mark.parametrize("limit", [{"requests_per_minute": 12_000}, {"tokens_per_minute": 96_000}])
def test_rate_limits_space_calls_out(limit):
    limiter = Limiter(ModelConfig(name="m", provider="openai", model="m", **limit), Caps(), 8)

    async def enter_five():
        await asyncio.gather(*(limiter.enter(asks("word" * 4)) for _ in range(5)))

    start = time.monotonic()
    asyncio.run(enter_five())
    assert time.monotonic() - start >= 4 * 0.005


def test_a_rate_limit_lowers_concurrency(commands):
    together = threading.Barrier(8)
    running, most = [], []

    def script(body):
        if len(server.requests) <= 8:
            together.wait(5)
            return fails(429, headers={"retry-after-ms": "20"})
        running.append(body)
        time.sleep(0.005)
        most.append(len(running))
        running.pop()
        return "ok"

    with ScriptedServer(script) as server:
        assert answered(commands.run(config_for(server), samples(8))) == 8
    assert max(most) <= 5


def test_concurrency_grows_back_after_a_slowdown():
    limiter = Limiter(ModelConfig(name="m", provider="openai", model="m"), Caps(), 8)
    limiter.slow_down()
    assert limiter.limit == 4
    for _ in range(40):
        limiter.answered(asks(), Usage())
    assert limiter.limit == 8
