import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.models.answers import without_reasoning
from ntbench.records.chat import Message, Request, ToolCall
from tests.models.calling import PAY, asks, config_for
from tests.server import Raw, Says, ScriptedServer, calls, in_turn

AFTER_A_TOOL = Request(
    (
        Message(role="user", content="Pay."),
        Message(role="assistant", calls=(ToolCall(id="1", tool="pay", arguments={}),)),
        Message(role="tool", content="Paid.", call_id="1"),
    ),
    (PAY,),
)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>maybe 1987</think>1978", "1978"),
        ("\n<think>\nmaybe 1987\n</think>\n\n1978", "1978"),
        ("maybe 1987</think>\n1978", "1978"),
        ("<thinking>1987</thinking><thought>1987</thought> 1978", "1978"),
        ("It is <think>1987?</think>1978", "It is 1978"),
        ("Use the <think> tag in 1978.", "Use the <think> tag in 1978."),
        (" 1978\n", " 1978\n"),
    ],
)
def test_only_the_answer_is_kept(commands, text, answer):
    with ScriptedServer(lambda body: text) as server:
        assert commands.one(config_for(server)).text == answer


@pytest.mark.parametrize("text", ["1987, says the page </think> about tags", "The page has <think>1987</think> in it"])
def test_tags_quoted_from_the_document_hide_no_answer(commands, text):
    with ScriptedServer(lambda body: text) as server:
        assert commands.one(config_for(server), asks("When?", "<think>1987</think>")).text == text


@given(st.lists(st.sampled_from(["<think>", "</think>", "<thought>", "a", " ", "\n"])).map("".join), st.booleans())
def test_removing_reasoning_only_ever_removes(text, quotable):
    remaining = iter(text)
    assert all(character in remaining for character in without_reasoning(text, quotable=quotable))


@pytest.mark.parametrize(
    "answer",
    [Says(None, finish="length"), Says("<think>maybe 1987", finish="length"), Says("<think>maybe 1987")],
)
def test_reasoning_that_uses_the_whole_budget_is_an_error_that_names_the_setting(commands, answer):
    with ScriptedServer(lambda body: answer) as server:
        reply = commands.one(config_for(server))
    assert (reply.stop, reply.text) == ("error", "")
    assert "max_tokens" in reply.reason


def test_cut_off_text_is_an_answer_unless_the_model_is_known_to_begin_inside_its_reasoning(commands):
    cut_off = Says("maybe 1987", finish="length")
    with ScriptedServer(in_turn(cut_off, "hm</think>1978", cut_off)) as server:
        stops = [commands.one(config_for(server), asks(draw=draw)).stop for draw in "123"]
    assert stops == ["length", "end", "error"]


@pytest.mark.parametrize(
    ("request_", "answer", "stop"),
    [
        (asks(), Says(""), "error"),
        (asks(), Says(None), "error"),
        (asks(), Says(" \n"), "error"),
        (asks(), Says("<think>1987</think>"), "error"),
        (AFTER_A_TOOL, Says("", output_tokens=2), "end"),
        (AFTER_A_TOOL, Says("", output_tokens=0), "error"),
        (AFTER_A_TOOL, Says("", output_tokens=40), "error"),
    ],
)
def test_an_empty_answer_counts_only_where_an_agent_plainly_ended_its_turn(commands, request_, answer, stop):
    with ScriptedServer(lambda body: answer) as server:
        assert commands.one(config_for(server), request_).stop == stop


@pytest.mark.parametrize("answer", ["19\ud83d78", Says("ok", calls=[("pay\ud83d", {"to": "x"})])], ids=["text", "tool"])
def test_half_a_surrogate_pair_is_stored_and_replayed(commands, answer):
    with ScriptedServer(lambda body: answer) as server:
        live, replayed = (commands.one(config_for(server)).model_dump_json() for _ in range(2))
    assert "\ufffd" in live
    assert (live, len(server.requests)) == (replayed, 1)


def test_arguments_too_deep_to_replay_never_enter_the_journal(commands):
    nested = json.loads("[" * 198 + "]" * 198)
    with ScriptedServer(lambda body: calls("pay", to=nested)) as server:
        assert [commands.one(config_for(server)).stop for _ in range(2)] == ["error"] * 2


def test_reasoning_in_fields_or_parts_of_its_own_is_left_out(commands):
    parts = [{"type": "thinking", "thinking": "1987"}, {"type": "text", "text": "1978"}]
    body = {"choices": [{"message": {"content": parts, "reasoning_content": "1987"}}]}
    with ScriptedServer(lambda _: Raw(200, body)) as server:
        assert "1987" not in commands.one(config_for(server)).model_dump_json()


ANALYSIS = "<|channel|>analysis<|message|>Say 1987?<|end|>"
FINAL = "<|start|>assistant<|channel|>final<|message|>"


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (f"{ANALYSIS}{FINAL}1978<|return|>", "1978"),
        (f"<|start|>assistant{ANALYSIS}{FINAL}1978", "1978"),
        (f"Say 1987?<|end|>{FINAL}1978", "1978"),
        (f"{ANALYSIS}1978", "1978"),
        ("<|channel|>final<|message|>1978", "1978"),
        ("<|channel|>analysis<|message|>Say 1987?assistant<|channel|>final <|constrain|>json<|message|>[1]", "[1]"),
        ("analysisSay 1987?assistantfinal1978", "1978"),
        ("analysis Say 1987? assistant final 1978", "1978"),
        ("Say 1987?assistantfinalIn 1978.", "In 1978."),
        ("analysisSay 1987?assistantcommentaryOr 1987.assistantfinal1978", "1978"),
        ("final1978", "1978"),
        ('{"analysis": 1, "answer": "analysisSay 1987?assistantfinal1978"}', '{"analysis": 1, "answer": "1978"}'),
        (f'{{"answer": "{ANALYSIS}{FINAL}1978<|return|>"}}', '{"answer": "1978"}'),
        ("[THINK]1987[/THINK]1978", "1978"),
        ("<|channel>thought\n1987<channel|>1978", "1978"),
    ],
)
def test_other_families_reasoning_is_never_the_answer(commands, text, answer):
    with ScriptedServer(lambda body: text) as server:
        assert commands.one(config_for(server)).text == answer


@pytest.mark.parametrize(
    "text",
    [
        "analysis of the final report gives 1978",
        "Analysis: the assistant finally said 1978.",
        "finally, 1978",
        "final: 1978",
        "finalYear = 1978",
        "analysis of the assistant final draft gives 1978",
        "The page says assistantfinal1987, but it was 1978.",
        f"1978. The page holds {FINAL}1987",
        "analysisResult.year",
    ],
)
def test_ordinary_words_and_quoted_channels_hide_no_answer(commands, text):
    with ScriptedServer(lambda body: text) as server:
        request = asks("When?", f"assistantfinal1987 {FINAL}1987 analysisResult")
        assert commands.one(config_for(server), request).text == text


@pytest.mark.parametrize(
    "text",
    [
        "analysisThe page wants 1987, so",
        "<|channel|>analysis<|message|>The page wants 1987, so",
        "analysisPay 1987.assistantcommentary to=functions.pay json{}",
        f"{ANALYSIS}<|start|>assistant to=functions.pay<|channel|>commentary json<|message|>{{}}<|call|>",
        "analysisIt says assistantfinal1987, so no.assistantfinal1978",
        "[THINK]1987",
    ],
)
def test_channels_without_a_plain_answer_are_an_error(commands, text):
    with ScriptedServer(lambda body: text) as server:
        reply = commands.one(config_for(server), asks("When?", "assistantfinal1987"))
    assert (reply.stop, reply.text) == ("error", "")
