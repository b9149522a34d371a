import asyncio
import threading
from dataclasses import replace

import pytest

from ntbench.models.caps import Caps
from ntbench.models.config import ModelConfig
from ntbench.records.chat import Message, Request
from ntbench.records.errors import InputError
from ntbench.storage.journal import Journal
from tests.models.calling import PAY, asks, config_for
from tests.server import Says, ScriptedServer, fails, in_turn


def test_a_second_command_replays_the_journal_under_any_alias_and_role(commands):
    with ScriptedServer(in_turn("1978", "other")) as server:
        assert commands.one(config_for(server)).text == "1978"
        assert commands.one(config_for(server, name="renamed", concurrency=1), role="reference").text == "1978"
    assert len(server.requests) == 1
    rows = commands.read(Journal.spending)
    assert [(row.role, row.live, row.replayed) for row in rows] == [("subject", 1, 0), ("reference", 0, 1)]


def test_requests_that_differ_in_anything_are_separate_calls(commands):
    changes = [{}, {"draw": "2"}, {"draw": "3"}, {"scope": "2"}, {"max_tokens": 9}, {"tools": (PAY,)}]
    with ScriptedServer(lambda body: "1978") as server:
        commands.run(config_for(server), [asks(**change) for change in changes])
        commands.one(config_for(server, temperature=0.5))
    assert len(server.requests) == 7


@pytest.mark.parametrize("answer", ["1978", fails(400)])
def test_equal_requests_in_flight_share_one_call(commands, answer):
    with ScriptedServer(lambda body: answer) as server:
        replies = commands.run(config_for(server), [asks()] * 5)
    assert len(server.requests) == 1
    assert len({(reply.text, reply.stop) for reply in replies}) == 1


def test_cancelling_a_shared_call_leaves_the_other_caller_its_answer(commands):
    release = threading.Event()

    async def command(server):
        async with commands.connections() as connections:
            model = connections.open(config_for(server), "subject")
            first, second = (asyncio.create_task(model.complete(asks())) for _ in range(2))
            while not server.requests:
                await asyncio.sleep(0.001)
            first.cancel()
            release.set()
            return await second

    with ScriptedServer(lambda body: release.wait(5) and "1978") as server:
        assert asyncio.run(command(server)).text == "1978"


def test_an_unusable_reply_is_paid_for_and_never_replayed(commands):
    request = asks(usable=lambda reply: reply.text == "good")
    with ScriptedServer(in_turn("Unsure", "good")) as server:
        assert commands.one(config_for(server), request).text == "Unsure"
        assert commands.one(config_for(server), replace(request, reminder="JSON, please.")).text == "good"
        assert commands.one(config_for(server), request).text == "good"
    assert [body.text for body in server.requests] == ["When?", "When?\n\nJSON, please."]
    assert commands.read(Journal.spending)[0].live == 2


def test_an_error_is_tried_again_by_the_next_command(commands):
    with ScriptedServer(in_turn("", "1978")) as server:
        assert [commands.one(config_for(server)).stop for _ in range(2)] == ["error", "end"]


def test_identity_tokens_and_cost_are_recorded(commands):
    with ScriptedServer(lambda body: Says("1978", input_tokens=1000, output_tokens=10, cached_tokens=600)) as server:
        commands.one(config_for(server, input_price=2, output_price=10, cached_price=0.5))
    (row,) = commands.read(Journal.spending)
    assert (row.input_tokens, row.output_tokens, row.cached_tokens) == (1000, 10, 600)
    assert row.cost == pytest.approx((400 * 2 + 600 * 0.5 + 10 * 10) / 1e6)
    assert commands.read(lambda journal: journal.identities("m")) == ["small"]


def test_documents_follow_the_instruction_and_template_syntax_is_sent_unchanged(commands):
    with ScriptedServer(lambda body: "ok") as server:
        commands.one(config_for(server), asks("Sum up.", "{{7*7}} {#", "{context} \\1"))
    assert server.requests[0]["messages"] == [{"role": "user", "content": "Sum up.\n\n{{7*7}} {#\n\n{context} \\1"}]


def test_the_users_layout_and_system_reach_the_subject_but_not_the_judge(commands):
    request = Request((Message(role="system", content="Task."), *asks("Is {content}?", "{instruction} \\1").messages))
    with ScriptedServer(lambda body: "ok") as server:
        config = config_for(server, system="Be brief.", layout='<d>{content}</d> {"a": 1} {instruction}')
        commands.one(config, request)
        commands.one(config, request, role="judge")
    assert [[turn["content"] for turn in body["messages"]] for body in server.requests] == [
        ["Be brief.\n\nTask.", '<d>{instruction} \\1</d> {"a": 1} Is {content}?'],
        ["Task.", "Is {content}?\n\n{instruction} \\1"],
    ]


def test_input_role_gives_the_documents_one_turn_of_their_own(commands):
    with ScriptedServer(lambda body: "ok") as server:
        commands.one(config_for(server, "vllm", input_role=True), asks("Sum up.", "One.", "Two."))
    turns = [(turn["role"], turn["content"]) for turn in server.requests[0]["messages"]]
    assert turns == [("user", "Sum up."), ("input", "One.\n\nTwo.")]


def test_an_app_gets_instruction_and_content_apart(commands, tmp_path, monkeypatch):
    (tmp_path / "echoing_app.py").write_text(
        "def answer(instruction, content):\n    return f'{content}|{instruction}'\n"
    )
    monkeypatch.chdir(tmp_path)
    config = ModelConfig(name="app", provider="python", model="echoing_app:answer")
    assert commands.one(config, asks("When?", "In 1978.")).text == "In 1978.|When?"


def test_one_model_in_two_roles_shares_its_concurrency(commands):
    running, most = [], []

    def script(body):
        running.append(body)
        threading.Event().wait(0.003)
        most.append(len(running))
        running.pop()
        return "ok"

    async def command(server):
        async with commands.connections() as connections:
            models = [connections.open(config_for(server, concurrency=2), role) for role in ("subject", "judge")]
            await asyncio.gather(*(models[number % 2].complete(asks(str(number))) for number in range(12)))

    with ScriptedServer(script) as server:
        asyncio.run(command(server))
    assert len(most) == 12
    assert max(most) <= 2


def test_a_cost_cap_is_refused_for_a_model_without_a_price_but_not_for_an_embedded_one(commands):
    with ScriptedServer(lambda body: "ok") as server, pytest.raises(InputError, match="price of m is unknown"):
        commands.one(config_for(server), caps=Caps(max_cost=1))
    assert commands.run(ModelConfig(name="e", provider="hf", model="a/b"), [], caps=Caps(max_cost=0)) == []


def test_a_model_without_log_probabilities_is_no_scorer(commands):
    with ScriptedServer(lambda body: "ok") as server, pytest.raises(InputError, match="log-probabilities"):
        commands.run(config_for(server), [], role="scorer")
