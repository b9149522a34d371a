import asyncio
from collections import Counter, defaultdict

import pytest

from ntbench.models import replicas
from ntbench.models.aliases import Config, load_config
from ntbench.models.hosted.keys import key_for
from ntbench.models.provider import Unreachable
from ntbench.records.chat import Reply
from ntbench.records.errors import InputError, Stopped
from tests.models.calling import asks, config_for, samples
from tests.server import HANG_UP, Raw, ScriptedServer, fails


class Member:
    def __init__(self, name, turns=1):
        self.name, self.turns, self.down = name, turns, False

    async def complete(self, request):
        for _ in range(self.turns):
            await asyncio.sleep(0)
        if self.down:
            raise Unreachable("It is gone.")
        return Reply(text=self.name)


def homes_of(members, count=60, width=6):
    """For each sample of four calls, the replicas that answered it."""
    model, homes, queue = replicas.Replicas("m", {m.name: m for m in members}), defaultdict(set), iter(samples(count))

    async def work():
        for request in queue:
            await model.complete(request)
            homes[request.scope] |= {reply.text for reply in await asyncio.gather(*map(model.complete, [request] * 3))}

    async def main():
        await asyncio.gather(*(work() for _ in range(width)))

    asyncio.run(main())
    assert all(len(home) == 1 for home in homes.values())
    return Counter(name for (name,) in homes.values())


def test_samples_stick_to_a_replica_and_are_spread_evenly():
    assert homes_of([Member("a"), Member("b"), Member("c")]) == {"a": 20, "b": 20, "c": 20}
    assert homes_of([Member("a"), Member("b")], width=1) == {"a": 30, "b": 30}


def test_a_slow_replica_gets_fewer_samples():
    homes = homes_of([Member("slow", turns=40), Member("quick")])
    assert homes["quick"] > 3 * homes["slow"] > 0


def test_a_replica_that_failed_rests_and_is_then_tried_again(monkeypatch):
    members = {"a": Member("a"), "b": Member("b")}
    model, now = replicas.Replicas("m", members), [100.0]
    monkeypatch.setattr(replicas, "monotonic", lambda: now[0])

    def answerer(scope):
        return asyncio.run(model.complete(asks(scope=scope))).text

    members["a"].down = True
    with pytest.raises(Unreachable) as failure:
        answerer("1")
    members["a"].down = False
    assert (failure.value.others, answerer("1"), answerer("2")) == (1, "b", "b")
    now[0] += replicas.COOLDOWN
    assert (answerer("1"), answerer("3")) == ("b", "a")


def over(*servers, **settings):
    return config_for(servers[0], base_url=[server.url for server in servers], **settings)


@pytest.mark.parametrize("failure", [HANG_UP, fails(503), None])
def test_an_endpoint_that_goes_away_loses_nothing(commands, failure):
    with ScriptedServer(lambda body: "ok") as good, ScriptedServer(lambda body: failure) as bad:
        if failure is None:
            bad.close()
        replies = commands.run(over(bad, good, retries=0), samples(40))
    assert ([reply.text for reply in replies], len(good.requests)) == (["ok"] * 40, 40)


def test_the_command_stops_when_every_endpoint_is_gone(commands):
    with ScriptedServer(str) as one, ScriptedServer(str) as other:
        pass
    with pytest.raises(Stopped, match="cannot be reached"):
        commands.one(over(one, other))


def test_a_request_that_fails_everywhere_is_one_error(commands):
    def script(body):
        return fails(500) if body.text == "Question 0" else "ok"

    with ScriptedServer(script) as one, ScriptedServer(script) as other:
        replies = commands.run(over(one, other), samples(10))
    assert [reply.stop for reply in replies] == ["error", *["end"] * 9]


def test_an_endpoint_with_another_model_is_noticed_and_its_reply_is_not_kept(commands):
    odd = Raw(200, {"model": "large", "choices": [{"message": {"content": "odd"}}]})
    with ScriptedServer(lambda body: "ok") as good, ScriptedServer(lambda body: odd) as other:
        commands.one(over(good))
        with pytest.raises(Stopped, match=f"different models: {other.url} answers as 'large'"):
            commands.one(over(other, good), asks("Next?"))
        assert commands.one(over(good), asks("Next?")).text == "ok"


def test_replicas_may_come_and_go_but_the_server_may_not_be_swapped(commands):
    with ScriptedServer(lambda body: "ok") as one, ScriptedServer(lambda body: "ok") as other:
        configs = [config_for(one), over(other, one), over(other)]
        assert all((c.fingerprint, c.shown) == (configs[0].fingerprint, configs[0].shown) for c in configs)
        commands.run(configs[0], samples(2))
        with pytest.raises(InputError, match=f"base_url was {one.url} and is now {other.url}"):
            commands.run(configs[2], samples(2))
        commands.run(configs[1], samples(4))
        commands.run(configs[2], samples(4))
    assert (len(one.requests), len(other.requests)) == (3, 1)


def test_two_names_on_different_servers_share_no_reply(commands):
    with ScriptedServer(lambda body: "staging") as one, ScriptedServer(lambda body: "production") as other:
        assert commands.one(config_for(one, name="a")).text == "staging"
        assert commands.one(config_for(other, name="b")).text == "production"


def test_endpoints_are_listed_in_the_config_or_the_environment(tmp_path, monkeypatch):
    (path := tmp_path / "c.toml").write_text('[models."vllm:m"]\nbase_url = ["http://a.test", "http://b.test/v1/"]')
    monkeypatch.setenv("VLLM_BASE_URL", "http://a.test, http://b.test,http://a.test/v1,")
    both = ("http://a.test/v1", "http://b.test/v1")
    assert load_config(path).model("vllm:m").endpoints == Config().model("vllm:m").endpoints == both


def test_the_usual_key_does_not_follow_the_providers_own_endpoint_to_a_replica(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    with ScriptedServer(str) as server:
        config = config_for(server, base_url=["https://api.openai.com/v1", server.url])
    assert [key_for(config, url) for url in config.endpoints] == ["sk-test-0123456789", ""]
