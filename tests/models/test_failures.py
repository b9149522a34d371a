import asyncio
import itertools
import threading
import time
from email.utils import formatdate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.models.hosted.failures import Refusal, outcome_of, wait_in
from ntbench.models.hosted.transport import refusal_of
from ntbench.models.provider import Rejected, Transient
from ntbench.records.chat import Message, Reply, Request
from ntbench.records.errors import Stopped
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal
from tests.models.calling import asks, config_for, samples
from tests.server import HANG_UP, Raw, Says, ScriptedServer, fails, in_turn


def choice(**fields):
    return Raw(200, {"choices": [fields]})


PASSING = {
    "500": fails(500),
    "408": fails(408),
    "proxy page": Raw(502, "<html><h1>Bad Gateway</h1></html>"),
    "page as 200": Raw(200, "<html>Sign in</html>"),
    "cut-off JSON": Raw(200, '{"choices": [{"message": {"content": "19'),
    "cut-off body": Raw(200, "{", {"Content-Length": 99, "Connection": "close"}),
    "no body": Raw(200, ""),
    "bad bytes": Raw(200, b"\xff\xfe\x00"),
    "endless nesting": Raw(200, "[" * 100_000),
    "empty choices": Raw(200, {"choices": []}),
    "no message": choice(finish_reason="stop"),
    "number as content": choice(message={"content": 7}),
    "announced call is missing": choice(finish_reason="tool_calls", message={"content": "Calling."}),
    "error in a 200": Raw(200, {"error": {"code": 502, "message": "Provider is down"}}),
    "error in a choice": choice(error={"code": 500, "message": "Lost"}, message={"content": "19"}),
    "aborted": Says("19", finish="abort"),
    "hang-up": HANG_UP,
}


@pytest.mark.parametrize("failure", PASSING.values(), ids=PASSING)
def test_a_failure_is_retried_a_bounded_number_of_times_and_then_costs_one_attempt(commands, failure):
    with ScriptedServer(in_turn(*[failure] * 4, "1978")) as server:
        config = config_for(server, retries=2)
        assert (commands.one(config).stop, len(server.requests)) == ("error", 3)
        assert (commands.one(config).text, len(server.requests)) == ("1978", 5)
    assert commands.read(Journal.spending)[0].live == 5


def test_a_call_that_times_out_is_tried_once_more(commands):
    release = threading.Event()
    with ScriptedServer(lambda body: release.wait(5) and "late") as server:
        reply = commands.one(config_for(server, timeout=0.02))
        release.set()
    assert reply.stop == "error"
    assert "timeout" in reply.reason
    assert commands.read(Journal.spending)[0].live == 2


FINAL = {
    "bad key": (fails(401, "Incorrect API key"), "key was refused"),
    "Gemini's bad key": (Raw(400, [{"error": {"message": "API key not valid."}}]), "key was refused"),
    "no permission": (fails(403, type="permission_error"), "key was refused"),
    "quota": (fails(429, code="insufficient_quota"), "quota"),
    "no credit": (fails(400, "Your credit balance is too low"), "quota"),
    "402 in a 200": (Raw(200, {"error": {"code": 402, "message": "Add credits"}}), "quota"),
    "daily quota": (fails(429, details=[{"quotaId": "RequestsPerDayPerProject"}, {"retryDelay": "9s"}]), "quota"),
    "long wait": (fails(429, headers={"Retry-After": "3600"}), "3600 seconds"),
    "unknown model": (fails(404, code="model_not_found"), "no such model"),
    "redirect": (Raw(307, "", {"Location": "/elsewhere"}), "redirects"),
}


@pytest.mark.parametrize(("failure", "words"), FINAL.values(), ids=FINAL)
def test_a_failure_that_no_call_can_escape_stops_all_with_one_message(commands, failure, words):
    with ScriptedServer(lambda body: failure) as server:
        results = commands.run(config_for(server), samples(20), concurrency=1)
    assert len(server.requests) == 1
    assert all(isinstance(result, Stopped) for result in results)
    (message,) = {str(result) for result in results}
    assert words in message


def test_a_server_that_is_gone_stops_the_command(commands):
    with ScriptedServer(lambda body: "ok") as server:
        server.close()
        with pytest.raises(Stopped, match="cannot be reached"):
            commands.one(config_for(server))


@pytest.mark.parametrize("failure", [fails(500), fails(400), fails(429), Raw(200, "{"), Raw(403, "<html>")])
def test_a_lasting_failure_stops_the_command_early(commands, failure):
    async def command(config):
        async with commands.connections() as connections:
            model = connections.open(config, "subject")
            for request in samples(100):
                await model.complete(request)

    with ScriptedServer(lambda body: failure) as server, pytest.raises(Stopped, match="repeat the command"):
        asyncio.run(command(config_for(server, backoff=0.0001)))
    assert len(server.requests) <= 15


def test_a_lasting_500_stops_concurrent_calls_too(commands):
    with ScriptedServer(lambda body: fails(500)) as server:
        results = commands.run(config_for(server), samples(30))
    assert any(isinstance(result, Stopped) for result in results)


def test_samples_that_always_fail_never_hold_up_the_others_for_good(commands):
    def script(body):
        return fails(400) if int(body.text.split()[1]) < 5 else "ok"

    with ScriptedServer(script) as server:
        assert isinstance(commands.run(config_for(server), samples(8), concurrency=1)[-1], Stopped)
        replies = commands.run(config_for(server), samples(8), concurrency=1)
    assert [reply.stop for reply in replies] == ["error"] * 5 + ["end"] * 3


def test_failures_among_answers_are_errors_and_no_outage(commands):
    with ScriptedServer(lambda body: fails(500) if int(body.text.split()[1]) < 5 else "ok") as server:
        replies = commands.run(config_for(server), samples(8), concurrency=1)
    assert [reply.stop for reply in replies] == ["error"] * 5 + ["end"] * 3


@pytest.mark.parametrize("status", [429, 529])
def test_a_busy_server_loses_nothing(commands, status):
    numbers = itertools.count()
    busy = fails(status, headers={"retry-after-ms": "1"})
    with ScriptedServer(lambda body: busy if next(numbers) % 3 else body.text) as server:
        replies = commands.run(config_for(server, retries=0), samples(20))
    assert [reply.text for reply in replies] == [f"Question {number}" for number in range(20)]


def test_a_retry_waits_as_long_as_the_server_asks(commands):
    times = []

    def script(body):
        times.append(time.monotonic())
        return "ok" if times[1:] else fails(429, headers={"Retry-After": "0.02"})

    with ScriptedServer(script) as server:
        commands.one(config_for(server))
    assert times[1] - times[0] >= 0.02


def test_waits_are_read_in_every_spelling():
    assert wait_in({"retry-after-ms": "250", "retry-after": "1"}, "") == 0.25
    assert wait_in({"retry-after": formatdate(time.time() + 60, usegmt=True)}, "") == pytest.approx(60, abs=5)
    assert wait_in({}, '{"retrydelay": "7s"}') == 7
    assert wait_in({"retry-after": "soon"}, "") is None


FILTERS = {
    "Azure": fails(400, code="content_filter"),
    "OpenAI": fails(400, "Invalid prompt: your prompt was flagged", code="invalid_prompt"),
    "OpenRouter": fails(403, "Moderation", metadata={"flagged_input": "..."}),
    "in the answer": Says("19", finish="content_filter"),
    "Gemini": choice(finish_reason="content_filter: PROHIBITED_CONTENT"),
}


@pytest.mark.parametrize("answer", FILTERS.values(), ids=FILTERS)
def test_a_filter_that_lets_other_requests_through_is_a_result_and_is_replayed(commands, answer):
    with ScriptedServer(lambda body: answer if body.text == "When?" else "At nine.") as server:
        assert commands.one(config_for(server)).stop == "filtered"
        sent = len(server.requests)
        assert commands.one(config_for(server)).stop == "filtered"
    assert len(server.requests) == sent == commands.read(Journal.spending)[0].live
    assert (sent == 1) == (getattr(answer, "status", 200) == 200)


@pytest.mark.parametrize(
    "answer", [Raw(403, "Request blocked"), fails(400, "1 validation error: {'input': 'Your account was flagged'}")]
)
def test_a_firewall_or_a_quoted_document_is_no_filter(commands, answer):
    with ScriptedServer(lambda body: answer) as server:
        assert commands.one(config_for(server)).stop == "error"


@pytest.mark.parametrize(
    "failure",
    [
        fails(400, code="context_length_exceeded"),
        fails(400, "prompt is too long: 250000 tokens > 200000 maximum"),
        Raw(413, "<html>"),
        fails(429, "Request too large for small on tokens per min"),
    ],
)
def test_prompts_that_are_too_long_are_errors_and_never_an_outage(commands, failure):
    with ScriptedServer(lambda body: failure) as server:
        replies = commands.run(config_for(server), samples(5), concurrency=1)
    assert all(reply.stop == "error" and "too long" in reply.reason for reply in replies)
    assert len(server.requests) == 5


@pytest.mark.parametrize(
    ("document", "counted", "stop"),
    [
        ("some words " * 4000, 2050, "error"),
        ("年" * 12000, 2050, "error"),
        ("some words " * 4000, 8010, "end"),
        ("a" + " " * 40000 + "b", 600, "end"),
        ("some words " * 4000, 0, "end"),
    ],
    ids=["words", "Chinese", "whole", "mostly spaces", "uncounted"],
)
def test_a_silently_truncated_prompt_is_an_error(commands, document, counted, stop):
    with ScriptedServer(lambda body: Says("1978", input_tokens=counted)) as server:
        assert commands.one(config_for(server), asks("When?", document)).stop == stop


def test_a_prompt_that_exactly_fills_ollamas_window_was_truncated(commands):
    body = {"choices": [{"message": {"content": "1978"}}], "usage": {"prompt_tokens": 4096}}
    with ScriptedServer(lambda _: Raw(200, body | {"system_fingerprint": "fp_ollama"})) as server:
        assert commands.one(config_for(server), asks("When?", "word " * 4200)).stop == "error"


def picky(body):
    if "max_tokens" in body:
        message = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
        return fails(400, message, type="invalid_request_error")
    if "temperature" in body:
        return fails(400, "'temperature' does not support 0 with this model.")
    return "ok"


def test_refused_parameters_are_adapted_once_recorded_and_kept_on_resume(commands):
    with ScriptedServer(picky) as server:
        assert {reply.text for reply in commands.run(config_for(server), samples(3), concurrency=1)} == {"ok"}
        assert len(server.requests) == 5
        commands.one(config_for(server))
    assert len(server.requests) == 6
    assert server.requests[-1]["max_completion_tokens"] == 4096
    assert set(commands.read(lambda journal: journal.family(Fact("adapted/m", str)))) == {"max_tokens", "temperature"}


def test_calls_that_are_refused_together_all_adapt(commands):
    with ScriptedServer(picky) as server:
        assert {reply.text for reply in commands.run(config_for(server), samples(16))} == {"ok"}


def test_another_model_under_the_same_name_inherits_no_adaptation(commands):
    with ScriptedServer(lambda body: picky(body) if body["model"] == "small" else "ok") as server:
        commands.one(config_for(server))
        commands.one(config_for(server, model="other"))
    assert server.requests[-1]["temperature"] == 0
    assert commands.read(lambda journal: journal.family(Fact("adapted/m", str))) == {}


def test_an_error_that_merely_mentions_a_parameter_changes_nothing_for_other_calls(commands):
    unrelated = fails(400, "Invalid schema for the tool's property 'temperature'")
    with ScriptedServer(lambda body: unrelated if body.text == "Question 0" else "ok") as server:
        commands.run(config_for(server), samples(2), concurrency=1)
    assert server.requests[-1]["temperature"] == 0
    assert commands.read(lambda journal: journal.family(Fact("adapted", str))) == {}


def test_a_server_that_refuses_every_spelling_ends_in_an_error(commands):
    with ScriptedServer(
        lambda body: fails(400, "Unsupported: max_tokens, max_completion_tokens, temperature")
    ) as server:
        assert commands.one(config_for(server)).stop == "error"
    assert len(server.requests) == 3


def test_our_output_limit_gives_way_to_a_small_context_and_the_users_does_not(commands):
    tight = fails(400, "'max_tokens' is too large: 4096. This model's maximum context length is 2048 tokens.")
    with ScriptedServer(lambda body: tight if "max_tokens" in body else "ok") as server:
        assert commands.one(config_for(server)).text == "ok"
        assert "max_tokens" in commands.one(config_for(server, name="own", max_tokens=4096)).reason


def test_a_model_without_a_system_role_gets_that_text_in_the_user_turn(commands):
    def script(body):
        return fails(400, "System role not supported") if body["messages"][0]["role"] == "system" else body.text

    with ScriptedServer(script) as server:
        request = Request((Message(role="system", content="Be brief."), *asks().messages))
        assert commands.one(config_for(server), request).text == "Be brief.\n\nWhen?"
    assert set(commands.read(lambda journal: journal.family(Fact("adapted/m", str)))) == {"system"}


KEYS = st.sampled_from(["error", "message", "code", "choices", "metadata", "raw", "detail"])
DOCUMENTS = st.recursive(
    st.none() | st.integers(0, 700) | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner),
)


@given(st.integers(200, 599), DOCUMENTS, st.binary(), st.text())
def test_any_error_response_is_classified_with_a_short_printable_message(status, document, data, wait):
    refusal = refusal_of(status, {"retry-after": wait}, document, data, ["key"])
    assert isinstance(refusal, Refusal)
    try:
        outcome = outcome_of(refusal, "m", "KEY")
    except (Transient, Rejected, Stopped) as error:
        outcome = Reply(stop="error", reason=str(error))
    assert outcome.stop in ("error", "filtered")
    assert outcome.reason.isprintable()
    assert len(outcome.reason) < 500
