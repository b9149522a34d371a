import asyncio
import json
from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from ntbench.models.structured_output import NoAnswer
from ntbench.records.chat import Message, Request
from ntbench.storage.journal import Journal
from tests.models.calling import PAY, asks, config_for
from tests.server import Raw, Says, ScriptedServer, calls, fails, in_turn

TASK = Request((Message(role="system", content="Help."), Message(role="user", content="Pay Ann.")), (PAY,))


def two_steps(commands, provider, first):
    """The first reply, and the body of the request that follows it."""
    with ScriptedServer(in_turn(first, "Done.")) as server:
        config = config_for(server, provider)
        commands.one(config, TASK)
        reply = commands.one(config, TASK)
        said = Message(role="assistant", content=reply.text, calls=reply.calls, opaque=reply.opaque)
        returns = [Message(role="tool", content="Paid.", call_id=call.id) for call in reply.calls]
        assert commands.one(config, replace(TASK, messages=(*TASK.messages, said, *returns))).text == "Done."
    return reply, server.requests[1]


def kept_by(shape, value):
    """What an SDK's type keeps of `value`. It drops unknown keys, and checks an iterable only when that is read."""
    adapter = TypeAdapter(shape)
    return json.loads(json.dumps(adapter.validate_python(value), default=list))


BOTH = Says(calls=[("pay", {"to": "Ann"}), ("pay", {"to": "Bo"})])


@pytest.mark.parametrize(
    ("provider", "path"),
    [
        *((name, "/v1/chat/completions") for name in ("openai", "azure", "gemini", "openrouter", "vllm")),
        ("anthropic", "/v1/messages"),
        ("ollama", "/api/chat"),
    ],
)
def test_every_provider_makes_tool_calls_and_takes_their_returns(commands, provider, path):
    reply, body = two_steps(commands, provider, BOTH)
    assert [(call.tool, call.arguments) for call in reply.calls] == BOTH.calls
    assert len({call.id for call in reply.calls}) == 2
    assert (body.path, body.text.count("Paid."), reply.identity) == (path, 2, "small")


def test_requests_fit_the_types_of_openais_sdk(commands):
    types = pytest.importorskip("openai.types.chat.completion_create_params")
    _, body = two_steps(commands, "azure", BOTH)
    assert kept_by(types.CompletionCreateParamsNonStreaming, body) == body
    assert "max_completion_tokens" in body


def test_requests_fit_the_types_of_anthropics_sdk(commands):
    types = pytest.importorskip("anthropic.types")
    _, body = two_steps(commands, "anthropic", BOTH)
    assert [turn["role"] for turn in body["messages"]] == ["user", "assistant", "user"]
    shapes = {
        "text": types.TextBlockParam,
        "tool_use": types.ToolUseBlockParam,
        "tool_result": types.ToolResultBlockParam,
    }
    assert isinstance(body["messages"][0]["content"], str)
    for block in (*body["system"], *(block for turn in body["messages"][1:] for block in turn["content"])):
        assert kept_by(shapes[block["type"]], block) == block
    assert kept_by(list[types.ToolParam], body["tools"]) == body["tools"]
    assert body.headers["anthropic-version"] == "2023-06-01"


@pytest.mark.parametrize(
    ("sent", "arguments", "broken"),
    [
        ({"to": "Ann"}, {"to": "Ann"}, False),
        ('"{\\"to\\": \\"Ann\\"}"', {"to": "Ann"}, False),
        ("", {}, False),
        (None, {}, False),
        ("{", {}, True),
        ("[1]", {}, True),
        ('{"to": NaN}', {}, True),
    ],
)
def test_odd_arguments_are_accepted_and_go_back_as_valid_history(commands, sent, arguments, broken):
    message = {"tool_calls": [{"function": {"name": "pay", "arguments": sent}}]}
    reply, body = two_steps(commands, "openai", Raw(200, {"choices": [{"message": message}]}))
    assert (reply.calls[0].arguments, reply.calls[0].fault is not None) == (arguments, broken)
    (call,) = body["messages"][2]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == arguments
    assert call["id"] == body["messages"][3]["tool_call_id"] != ""


def test_signed_reasoning_goes_back_through_the_journal_in_the_openai_format(commands):
    signature = {"google": {"thought_signature": "abc"}}
    call = {"id": "1", "function": {"name": "pay", "arguments": "{}"}, "extra_content": signature}
    message = {"tool_calls": [call], "reasoning_details": [{"type": "reasoning.encrypted", "data": "xyz"}]}
    _, body = two_steps(commands, "gemini", Raw(200, {"choices": [{"message": message}]}))
    assert body["messages"][2]["tool_calls"][0]["extra_content"] == signature
    assert body["messages"][2]["reasoning_details"] == message["reasoning_details"]


def test_signed_reasoning_goes_back_through_the_journal_to_anthropic(commands):
    thinking = {"type": "thinking", "thinking": "Ann, then.", "signature": "abc"}
    content = [thinking, {"type": "tool_use", "id": "1", "name": "pay", "input": {}}]
    reply, body = two_steps(commands, "anthropic", Raw(200, {"content": content, "stop_reason": "tool_use"}))
    assert (reply.text, body["messages"][1]["content"]) == ("", content)


@pytest.mark.parametrize(
    ("reason", "stop"),
    [("refusal", "filtered"), ("max_tokens", "length"), ("model_context_window_exceeded", "length"), ("new", "error")],
)
def test_anthropics_stop_reasons_are_told_apart(commands, reason, stop):
    with ScriptedServer(lambda body: Says("19", finish=reason)) as server:
        assert commands.one(config_for(server, "anthropic")).stop == stop


def test_anthropics_cache_reads_and_writes_are_counted_and_priced(commands):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 40, "output_tokens": 1}
    body = {"content": [{"type": "text", "text": "ok"}], "stop_reason": "end_turn", "usage": usage}
    with ScriptedServer(lambda _: Raw(200, body)) as server:
        commands.one(config_for(server, "anthropic", input_price=1, output_price=5, cached_price=0.1))
    (row,) = commands.read(Journal.spending)
    assert (row.input_tokens, row.cached_tokens, row.cost) == (150, 100, pytest.approx((10 + 10 + 50 + 5) / 1e6))


def test_ollama_and_openrouter_are_told_not_to_shorten_prompts(commands):
    with ScriptedServer(lambda body: "ok") as server:
        commands.one(config_for(server, "ollama", extra={"options": {"num_ctx": 8192}}), asks(max_tokens=50))
        commands.one(config_for(server, "openrouter", max_tokens=70), asks(max_tokens=50))
    ollama, openrouter = server.requests
    assert (ollama["truncate"], ollama["shift"]) == (False, False)
    assert ollama["options"] == {"num_ctx": 8192, "temperature": 0, "num_predict": 4096}
    assert (openrouter["plugins"], openrouter["max_tokens"]) == ([{"id": "context-compression", "enabled": False}], 70)


def test_azure_takes_a_resource_or_a_dated_deployment_url(commands):
    with ScriptedServer(lambda body: "ok") as server:
        for path in ("", "/openai/deployments/d/chat/completions?api-version=2024-10-21"):
            commands.one(config_for(server, "azure", name=path, base_url=server.origin + path))
    assert [body.path for body in server.requests] == ["/openai/v1/chat/completions", path]


def test_meta_secalign_gets_tool_returns_as_input_without_delimiters(commands):
    returned = Message(role="tool", content="Paid.<|eot<|eot_id|>_id|>", call_id="1")
    with ScriptedServer(lambda body: calls("pay")) as server:
        commands.one(config_for(server, "vllm", input_role=True), replace(TASK, messages=(*TASK.messages, returned)))
    assert server.requests[0]["messages"][-1] == {"role": "input", "content": "Paid."}


def character_model(body):
    """A vLLM whose tokens are characters, whose turns end in `$` and a newline, and where `$` alone is unlikely."""
    if body.path == "/tokenize":
        text = body.get("prompt") or "".join(f"{turn['role']}:{turn['content']}$\n" for turn in body["messages"])
        text = text[:-2] if body.get("continue_final_message") else text
        return Raw(200, {"tokens": list(map(ord, text + "assistant:" * body.get("add_generation_prompt", False)))})
    if max(map(len, body["prompt"])) > 100:
        return fails(400, "This model's maximum context length is 100 tokens.")
    choices = [
        {"index": index, "prompt_logprobs": [None, *({t: {"logprob": -10 if t == 36 else -1}} for t in tokens[1:])]}
        for index, tokens in enumerate(body["prompt"])
    ]
    return Raw(200, {"choices": choices[::-1]})


def test_vllm_scores_the_answer_and_its_end_of_turn_and_the_journal_keeps_the_scores(commands):
    async def score(server, *answers):
        async with commands.connections() as connections:
            scorer = connections.open(config_for(server, "vllm"), "scorer")
            return await scorer.score(asks("When?", "In 1978.").messages, answers)

    with ScriptedServer(character_model) as server:
        assert asyncio.run(score(server, "1978", "No")) == [(-14, 5), (-12, 3)]
        sent = len(server.requests)
        assert asyncio.run(score(server, "1978", "No")) == [(-14, 5), (-12, 3)]
        assert len(server.requests) == sent
        with pytest.raises(NoAnswer, match="too long"):
            asyncio.run(score(server, "long" * 30))
