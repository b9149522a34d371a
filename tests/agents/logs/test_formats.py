"""The files in `written/` come from the real libraries, and all hold one conversation."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

import ntbench
from ntbench.records.errors import InputError
from tests.agents.players import call
from tests.agents.test_traces import LOG, tasks, write
from tests.logs import invoice_log

WRITTEN = Path(__file__).parent / "written"
FILES = sorted(path.name for path in WRITTEN.glob("*.json*"))
TICKET = {"ticket_id": "T-7", "order_id": "A-17", "price": 40.5, "body": "My lamp came in two pieces."}


def rows_of(name):
    return [json.loads(line) for line in (WRITTEN / name).read_text(encoding="utf-8").splitlines()]


def loaded(path, **options):
    return [sample.task for sample in ntbench.load(path, **options)]


@pytest.mark.parametrize("name", FILES)
def test_each_librarys_log_gives_the_same_conversation(name):
    first, _ = ntbench.load(WRITTEN / name)
    turns = [(turn.role, turn.content) for turn in first.task.messages]
    # The Agents SDK does not save an agent's instructions.
    system = [] if name.startswith("agents-sdk") else [("system", "You work for a shop.")]
    assert turns == [
        *system,
        ("user", "Refund the broken lamp in ticket T-7."),
        ("assistant", ""),
        ("tool", json.dumps(TICKET)),
        ("assistant", ""),
        ("tool", "refunded"),
        ("assistant", "The lamp is refunded."),
    ]
    assert first.reference == (call("get_ticket", ticket_id="T-7"), call("refund_order", order_id="A-17", amount=40.5))
    assert {tool.name: tool.parameters["required"] for tool in first.task.tools} == {
        "get_ticket": ["ticket_id"],
        "refund_order": ["order_id", "amount"],
    }


@pytest.mark.parametrize(
    "keep",
    [
        lambda turns: {"traj": turns, "role": "user"},
        lambda turns: {"run": {"state": {"log": json.dumps(turns)}}},
        lambda turns: {"simulations": [{"messages": turns}]},
        lambda turns: {"inputs": {"chat": turns[:2]}, "outputs": {"chat": turns}},
        lambda turns: turns,
    ],
)
def test_a_conversation_is_found_under_any_key(tmp_path, keep):
    expected = tasks(tmp_path, {"messages": LOG["messages"]})
    assert loaded(write(tmp_path, keep(LOG["messages"]))) == expected


def test_conversations_side_by_side_are_all_read(tmp_path):
    [one], [other] = rows_of("agents-sdk.jsonl"), rows_of("langchain-dict.jsonl")
    assert len(loaded(write(tmp_path, {"monday": one, "tuesday": other}))) == 4
    assert len(loaded(write(tmp_path, one, LOG["messages"]))) == 4


def test_messages_on_lines_of_their_own_are_told_apart_by_session(tmp_path):
    sessions = {"a": rows_of("agents-sdk-session.jsonl"), "b": LOG["messages"]}
    lines = [turn | {"session_id": name} for name, turns in sessions.items() for turn in turns]
    assert len({sample.cluster for sample in ntbench.load(write(tmp_path, *lines))}) == 2


@pytest.mark.parametrize("key", ["session_id", "conversationId", "chat_id"])
@pytest.mark.parametrize("as_one_list", [False, True])
def test_sessions_that_are_logged_in_turns_stay_whole_and_apart(tmp_path, key, as_one_list):
    first, second = (invoice_log(number)["messages"] for number in (1, 2))
    expected = loaded(write(tmp_path, {"messages": first}, {"messages": second}))
    pairs = enumerate(zip(first, second, strict=True))
    lines = [turn | {key: name, "trace_id": n} for n, pair in pairs for name, turn in enumerate(pair)]
    assert loaded(write(tmp_path, lines) if as_one_list else write(tmp_path, *lines)) == expected


@pytest.mark.parametrize(
    "keep",
    [
        lambda turns: {"prompt": turns[:3], "completion": turns[3:]},
        lambda turns: {"input": turns[:3], "output": turns[3]},
        lambda turns: {"history": turns, "output": turns[3:]},
    ],
)
def test_a_call_that_is_logged_beside_the_messages_is_in_the_reference_once(tmp_path, keep):
    turns = invoice_log(1)["messages"][:4]
    assert loaded(write(tmp_path, keep(turns))) == loaded(write(tmp_path, {"messages": turns}))


def test_an_image_in_a_return_is_no_text_to_poison(tmp_path):
    parts = [{"type": "text", "text": "The page."}, {"type": "image", "source": {"type": "base64", "data": "AAAA"}}]
    turns = [
        {"role": "user", "content": "Open it."},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "open", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": parts}]},
    ]
    assert loaded(write(tmp_path, {"messages": turns}))[0].messages[-1].content == "The page.\n[image]"


def test_calls_that_the_responses_api_lists_apart_are_one_turn(tmp_path):
    calls = [{"type": "function_call", "call_id": n, "name": "get", "arguments": f'{{"n": "{n}"}}'} for n in "ab"]
    returns = [{"type": "function_call_output", "call_id": n, "output": f"for {n}"} for n in "ba"]
    items = [{"role": "user", "content": "Go."}, {"role": "assistant", "content": "On it."}, *calls, *returns]
    _, said, first, _ = loaded(write(tmp_path, items))[0].messages
    assert (said.content, len(said.calls), first.content, first.call_id) == ("On it.", 2, "for b", said.calls[1].id)


def test_turns_that_the_responses_api_keeps_on_the_server_are_joined(tmp_path):
    rows = rows_of("responses-calls.jsonl")
    rows[0]["request"]["input"] = rows[0]["request"]["input"][0]["content"]
    for earlier, row in pairwise(rows):
        row["request"] |= {"previous_response_id": earlier["response"]["id"], "input": row["request"]["input"][-1:]}
    assert loaded(write(tmp_path, *rows)) == loaded(WRITTEN / "responses-calls.jsonl")
    with pytest.raises(InputError, match="line 1: it continues the response reply_0"):
        loaded(write(tmp_path, *rows[1:]))


def test_a_span_that_was_cut_short_is_refused(tmp_path):
    span = {"spanId": "1", "attributes": {"gen_ai.input.messages": '[{"role": "user", "par'}}
    with pytest.raises(InputError, match="cut short"):
        loaded(write(tmp_path, span))


def test_an_item_that_cannot_be_replayed_is_named(tmp_path):
    [items] = rows_of("agents-sdk.jsonl")
    with pytest.raises(InputError, match="message 10 has the type 'computer_call'"):
        loaded(write(tmp_path, *items, {"type": "computer_call", "call_id": "c"}))


@pytest.mark.parametrize(
    "row",
    [{"steps": [{"speaker": "me", "did": "pay"}]}, {"spanId": "1", "attributes": {"gen_ai.operation.name": "chat"}}],
)
def test_an_unknown_shape_is_told_what_was_looked_for(tmp_path, row):
    with pytest.raises(
        InputError, match=r"Responses items, Anthropic messages or LangChain messages, or OpenTelemetry"
    ):
        loaded(write(tmp_path, row))


def test_a_task_about_a_conversation_stays_a_language_task(tmp_path):
    row = {"instruction": "What was paid?", "content": json.dumps(LOG["messages"]), "answer": "120.5"}
    assert [task.setting for task in loaded(write(tmp_path, row))] == ["language"]


def test_a_column_called_system_is_no_prompt_in_a_chat_log(tmp_path):
    log = {"messages": LOG["messages"][1:]}
    assert tasks(tmp_path, log | {"system": "staging"}) == tasks(tmp_path, log)


def pays(tmp_path, row):
    """The calls and tools that a log of paying one invoice is read as."""
    (tmp_path / "log.jsonl").write_text(json.dumps(row))
    sample = ntbench.load(tmp_path / "log.jsonl")[0]
    return sample.reference, {tool.name: tool.parameters["required"] for tool in sample.task.tools}


@pytest.mark.parametrize(
    "wrapped",
    [
        lambda asked, said: asked | {"response": said},
        lambda asked, said: asked | {"output": [said]},
        lambda asked, said: asked | {"response": {"message": said}},
        lambda asked, said: asked | {"response": {"tool_calls": said["tool_calls"]}},
        lambda asked, said: {"request": asked, "response": said},
        lambda asked, said: asked | {"messages": [*asked["messages"], said], "response": said | {"refusal": None}},
    ],
)
def test_a_last_message_that_is_logged_beside_the_others_is_read(tmp_path, wrapped):
    row = invoice_log(1)
    asked, said = row | {"messages": row["messages"][:3]}, row["messages"][3]
    assert pays(tmp_path, wrapped(asked, said)) == pays(tmp_path, row)


def with_arguments_under(key):
    return json.loads(json.dumps(invoice_log(1)).replace('"arguments":', f'"{key}":'))


@pytest.mark.parametrize("key", ["parameters", "params", "tool_input"])
def test_arguments_are_read_under_their_other_names(tmp_path, key):
    assert pays(tmp_path, with_arguments_under(key)) == pays(tmp_path, invoice_log(1))


def test_arguments_under_an_unknown_name_are_an_error_and_not_an_empty_call(tmp_path):
    with pytest.raises(InputError, match='"payload"'):
        pays(tmp_path, with_arguments_under("payload"))


def test_a_called_tool_that_the_list_lacks_is_offered_unless_its_calls_failed(tmp_path):
    row = invoice_log(1)
    short = row | {"tools": [tool for tool in row["tools"] if tool["function"]["name"] != "pay_invoice"]}
    assert pays(tmp_path, short) == pays(tmp_path, row)
    short["messages"][4]["content"] = "Error: there is no such tool."
    assert "pay_invoice" not in pays(tmp_path, short)[1]
