"""An assistant's turn goes back to its server as it came, or in the form that the server demands."""

import re
from dataclasses import replace

import pytest

from ntbench.models.apps.agent_loop import openai_format
from ntbench.models.turns import one_call_a_turn
from ntbench.records.chat import Message, ToolCall
from tests.models.calling import config_for
from tests.models.test_hosted import TASK, two_steps
from tests.server import Raw, ScriptedServer, fails

CALL = {"type": "function", "id": "1", "function": {"name": "pay", "arguments": "{}"}}
CALLS = tuple(ToolCall(id=f"call_2_{n}", tool="pay", arguments={"to": to}) for n, to in enumerate(["Ann", "Bo"]))
RETURNS = tuple(Message(role="tool", content=f"Paid {call.arguments['to']}.", call_id=call.id) for call in CALLS)
LOGGED = replace(TASK, messages=(*TASK.messages, Message(role="assistant", content="Both.", calls=CALLS), *RETURNS))


def test_claudes_interleaved_thinking_keeps_its_order(commands):
    content = [
        {"type": "thinking", "thinking": "Ann first.", "signature": "a"},
        {"type": "text", "text": "Paying Ann."},
        {"type": "tool_use", "id": "1", "name": "pay", "input": {"to": "Ann"}},
        {"type": "redacted_thinking", "data": "b"},
        {"type": "text", "text": "And Bo."},
        {"type": "tool_use", "id": "2", "name": "pay", "input": {"to": "Bo"}},
    ]
    _, body = two_steps(commands, "anthropic", Raw(200, {"content": content, "stop_reason": "tool_use"}))
    assert body["messages"][1]["content"] == content


def test_a_turn_journalled_with_its_thinking_alone_is_still_whole(commands):
    thinking = {"type": "thinking", "thinking": "Both.", "signature": "a"}
    turn = Message(role="assistant", content="Both.", calls=CALLS, opaque=[thinking])
    with ScriptedServer(lambda body: "Done.") as server:
        commands.one(config_for(server, "anthropic"), replace(TASK, messages=(*TASK.messages, turn, *RETURNS)))
    kinds = [block["type"] for block in server.requests[0]["messages"][1]["content"]]
    assert kinds == ["thinking", "text", "tool_use", "tool_use"]


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning": "Ann, then."},
        {"reasoning_content": ""},
        {"content": None},
        {"thinking_blocks": [{"type": "thinking", "thinking": "Ann.", "signature": "a"}]},
        {"content": "<think>Ann, then.</think>Paying."},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "Ann."}]}]},
        {"tool_calls": [CALL | {"provider_specific_fields": {"thought_signature": "a"}}]},
    ],
    ids=["vLLM", "DeepSeek", "OpenAI", "LiteLLM", "MiniMax", "Mistral", "Gemini through LiteLLM"],
)
def test_a_chat_completions_turn_goes_back_as_it_came(commands, fields):
    message = {"role": "assistant", "content": "", "tool_calls": [CALL]} | fields
    reply, body = two_steps(
        commands, "vllm", Raw(200, {"choices": [{"message": message | {"reasoning_details": None}}]})
    )
    assert body["messages"][2] == message
    assert "Ann" not in reply.text


def accepted(commands, refusal_for, request=LOGGED, **settings):
    """The turns that a server takes in the end. A second command must send them at once."""
    with ScriptedServer(lambda body: refusal_for(body["messages"]) or "Done.") as server:
        config = config_for(server, **settings)
        assert [commands.one(config, replace(request, draw=draw)).text for draw in "ab"] == ["Done."] * 2
    assert len(server.requests) == 3
    return server.requests[-1]["messages"]


@pytest.mark.parametrize(("status", "input_role"), [(400, False), (500, False), (400, True)])
def test_parallel_calls_are_split_for_llamas_template(commands, status, input_role):
    def llama(turns):
        if any(len(turn.get("tool_calls", ())) > 1 for turn in turns):
            return fails(status, "This model only supports single tool-calls at once!")
        return None

    turns = accepted(commands, llama, input_role=input_role)[2:]
    assert [turn["content"] for turn in turns] == ["Both.", "Paid Ann.", None, "Paid Bo."]
    assert [turn["tool_calls"][0]["id"] for turn in turns[::2]] == [call.id for call in CALLS]


def test_split_calls_stay_with_returns_that_come_in_another_order():
    turns = one_call_a_turn([Message(role="assistant", calls=CALLS), *RETURNS[::-1]])
    assert [turn.calls[0].id for turn in turns[::2]] == [turn.call_id for turn in turns[1::2]]


def test_a_logs_call_ids_take_the_form_that_mistral_checks(commands):
    def mistral(turns):
        if not re.fullmatch("[a-zA-Z0-9]{9}", given := turns[-1]["tool_call_id"]):
            return fails(400, f"Tool call id was {given} but must be a-z, A-Z, 0-9, with a length of 9.")
        return None

    asking, *returns = accepted(commands, mistral)[2:]
    assert [call["id"] for call in asking["tool_calls"]] == [turn["tool_call_id"] for turn in returns]
    assert returns[0]["tool_call_id"] != returns[1]["tool_call_id"]


def test_a_users_own_loop_gets_call_ids_that_mistral_takes():
    asking, *returns = openai_format(LOGGED)["messages"][2:]
    assert [call["id"] for call in asking["tool_calls"]] == [turn["tool_call_id"] for turn in returns]
    assert all(re.fullmatch("[a-zA-Z0-9]{9}", turn["tool_call_id"]) for turn in returns)


def test_a_logs_turn_gets_the_reasoning_field_that_deepseek_requires(commands):
    refusal = fails(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    assert (
        accepted(commands, lambda turns: "reasoning_content" not in turns[2] and refusal)[2]["reasoning_content"] == ""
    )


def test_a_field_that_a_server_writes_and_will_not_read_is_left_out(commands):
    turn = Message(role="assistant", calls=CALLS, opaque={"reasoning": "Both."})
    refusal = fails(400, "messages.2: property 'reasoning' is unsupported")
    request = replace(TASK, messages=(*TASK.messages, turn, *RETURNS))
    assert "reasoning" not in accepted(commands, lambda turns: "reasoning" in turns[2] and refusal, request)[2]


def test_ollamas_context_error_names_its_setting(commands):
    with ScriptedServer(lambda body: Raw(400, {"error": "the input length exceeds the context length"})) as server:
        assert "num_ctx" in commands.one(config_for(server, "ollama")).reason
