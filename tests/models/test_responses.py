"""The Responses API, and switching to it."""

from dataclasses import replace

import pytest

from ntbench.records.chat import Message, Usage
from ntbench.records.errors import Stopped
from tests.batch_server import BatchServer
from tests.models.calling import PAY, asks, config_for, samples
from tests.models.test_hosted import TASK, kept_by
from tests.server import Raw, Says, ScriptedServer, calls, fails, in_turn

NO_TOOLS = fails(
    400,
    "Function tools with reasoning_effort are not supported for small in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    param="reasoning_effort",
)
NO_CHAT = fails(404, "This model is only supported in v1/responses and not in v1/chat/completions.")
NO_CHAT_AT_AZURE = fails(400, "The chatCompletion operation does not work with the specified model.")
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "abc"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "pay", "arguments": '{"to": "Ann"}'}


def said(text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {
        "type": "message",
        "id": "m",
        "role": "assistant",
        "status": "completed",
        "phase": phase,
        "content": content,
    }


def responds(*output, **details):
    return Raw(200, {"status": "completed", "error": None, "output": list(output), **details})


def tools_in_responses_only(script):
    return lambda body: NO_TOOLS if "messages" in body and "tools" in body else script(body)


def after(reply):
    turn = Message(role="assistant", content=reply.text, calls=reply.calls, opaque=reply.opaque)
    return replace(TASK, messages=(*TASK.messages, turn, Message(role="tool", content="Paid.", call_id="c1")))


def chosen(server, **settings):
    return config_for(server, base_url=f"{server.url}/responses", **settings)


@pytest.mark.parametrize("provider", ["openai", "azure"])
def test_refused_tools_move_to_responses_for_good_and_the_turn_goes_back_as_it_came(commands, provider):
    first = [REASONING, said("Paying.", "commentary"), CALL]
    with ScriptedServer(tools_in_responses_only(in_turn(responds(*first), "Done."))) as server:
        config = config_for(server, provider, extra={"reasoning_effort": "low", "seed": 1})
        reply = commands.one(config, TASK)
        assert commands.one(config, after(reply)).text == "Done."
        commands.one(config)
    assert (reply.text, reply.calls[0].arguments, reply.reasoned) == ("Paying.", {"to": "Ann"}, True)
    assert [body.path.rpartition("/")[2] for body in server.requests] == [
        "completions",
        "responses",
        "responses",
        "completions",
    ]
    body = server.requests[2]
    assert body["input"][2:] == [*first, {"type": "function_call_output", "call_id": "c1", "output": "Paid."}]
    assert (body["store"], body["reasoning"], body["tools"][0]["strict"]) == (False, {"effort": "low"}, False)
    assert "Responses API" in commands.read(lambda journal: journal.adaptations("m"))[0]


def test_requests_fit_the_types_of_openais_sdk(commands):
    types = pytest.importorskip("openai.types.responses")
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": {}}}
    extra = {"reasoning_effort": "low", "verbosity": "low", "response_format": schema, "seed": 1}
    with ScriptedServer(in_turn(responds(REASONING, CALL), "Done.")) as server:
        config = chosen(server, extra=extra | {"tool_choice": {"type": "function", "function": {"name": "pay"}}})
        commands.one(config, after(commands.one(config, TASK)))
    body = dict(server.requests[1])
    shapes = {
        "message": types.EasyInputMessageParam,
        "reasoning": types.ResponseReasoningItemParam,
        "function_call": types.ResponseFunctionToolCallParam,
        "function_call_output": types.response_input_item_param.FunctionCallOutput,
    }
    for item in body.pop("input"):
        assert kept_by(shapes[item["type"]], item) == item
    tools = body.pop("tools")
    assert kept_by(list[types.FunctionToolParam], tools) == tools
    assert kept_by(types.response_create_params.ResponseCreateParamsNonStreaming, body) == body


def test_calls_in_flight_together_all_switch(commands):
    with ScriptedServer(tools_in_responses_only(lambda body: calls("pay"))) as server:
        replies = commands.run(config_for(server), [replace(request, tools=(PAY,)) for request in samples(20)])
    assert [len(reply.calls) for reply in replies] == [1] * 20


@pytest.mark.parametrize("refusal", [NO_CHAT, NO_CHAT_AT_AZURE])
def test_a_model_without_chat_completions_is_asked_in_responses(commands, refusal):
    answer = Says("1978", input_tokens=30, output_tokens=7, cached_tokens=20)
    with ScriptedServer(lambda body: refusal if "messages" in body else answer) as server:
        reply = commands.one(config_for(server))
    assert (reply.text, reply.usage) == ("1978", Usage(input=30, output=7, cached=20))


def test_a_gateway_without_the_responses_api_is_named_as_the_cause(commands):
    with (
        ScriptedServer(tools_in_responses_only(lambda body: fails(404))) as server,
        pytest.raises(Stopped, match="pass /responses on"),
    ):
        commands.one(config_for(server), TASK)


def test_parallel_calls_that_came_in_responses_can_be_split(commands):
    def llama(body):
        kinds = [item["type"] for item in body["input"]]
        if "function_call" not in kinds:
            return responds(CALL, CALL | {"call_id": "c2"})
        return fails(500, "This model only supports single tool-calls at once!") if kinds[2] == kinds[3] else "Done."

    with ScriptedServer(llama) as server:
        request = after(commands.one(chosen(server), TASK))
        second = Message(role="tool", content="Paid.", call_id="c2")
        assert commands.one(chosen(server), replace(request, messages=(*request.messages, second))).text == "Done."
    assert [item["call_id"] for item in server.requests[-1]["input"][2:]] == ["c1", "c1", "c2", "c2"]


def test_a_dated_azure_deployment_switches_to_its_resources_address(commands):
    with ScriptedServer(tools_in_responses_only(lambda body: "ok")) as server:
        url = f"{server.origin}/openai/deployments/d?api-version=2024-10-21"
        commands.one(config_for(server, "azure", base_url=url), TASK)
    assert (server.requests[1].path, server.requests[1]["model"]) == ("/openai/v1/responses", "d")


def test_a_batch_goes_to_responses_too(commands):
    with BatchServer(lambda body: "1978" if "input" in body else NO_CHAT) as server:
        replies = commands.run(chosen(server), samples(3), batch=True)
    assert [reply.text for reply in replies] == ["1978"] * 3
    assert server.sizes


def test_what_a_model_refuses_in_responses_is_left_out(commands):
    def script(body):
        if "temperature" in body:
            return fails(400, "Unsupported parameter: 'temperature' is not supported with this model.")
        refusal = fails(400, "Encrypted content is not supported with this model.", param="include")
        return refusal if "include" in body else "ok"

    with ScriptedServer(script) as server:
        assert commands.one(chosen(server), TASK).text == "ok"


def test_reasoning_that_cannot_be_found_again_and_broken_arguments_do_not_go_back(commands):
    first = responds(REASONING | {"encrypted_content": None}, CALL | {"arguments": "{", "status": None})
    with ScriptedServer(in_turn(first, "Done.")) as server:
        commands.one(chosen(server), after(commands.one(chosen(server), TASK)))
    assert server.requests[1]["input"][2] == {
        "type": "function_call",
        "call_id": "c1",
        "name": "pay",
        "arguments": "{}",
    }


@pytest.mark.parametrize(
    ("response", "stop", "text"),
    [
        (responds(said("Maybe 1987.", "commentary"), said("1978", "final_answer")), "end", "1978"),
        (responds({"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}), "end", "No."),
        (Says("19", finish="max_output_tokens"), "length", "19"),
        (Says("19", output_tokens=4096), "length", "19"),
        (responds(CALL | {"status": "incomplete"}), "length", ""),
        (Says("19", finish="content_filter"), "filtered", ""),
        (Says(None, finish="max_output_tokens"), "error", ""),
        (responds(said("19", None), status="in_progress"), "error", ""),
        (responds(status="failed", error={"code": "server_error", "message": "Sorry."}), "error", ""),
    ],
)
def test_the_ways_in_which_a_response_ends_are_told_apart(commands, response, stop, text):
    with ScriptedServer(lambda body: response) as server:
        reply = commands.one(chosen(server, retries=0), asks())
    assert (reply.stop, reply.text) == (stop, text)
