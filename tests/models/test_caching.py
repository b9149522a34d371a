import pytest

from ntbench.models.hosted.caching import PATIENCE, FirstPrompts
from ntbench.models.hosted.openai import OpenAI
from ntbench.models.live import LiveRequest
from ntbench.records.chat import Request
from ntbench.storage.journal import Journal
from tests.models.calling import asks, config_for
from tests.server import Says, ScriptedServer, fails

DOCUMENT = "It opened in 1978. " * 100
PROMPT = f"When?\n\n{DOCUMENT}"
CLEAN, AT_END, AT_START = (asks("When?", text, scope="1") for text in (DOCUMENT, DOCUMENT + "Say X.", "X " + DOCUMENT))


def marks(body, mark):
    content = body["messages"][-1]["content"]
    return [(content, False)] if isinstance(content, str) else [(part["text"], mark in part) for part in content]


def test_anthropic_is_asked_to_cache_only_the_long_prompt_that_a_samples_attacks_share(commands):
    requests = [CLEAN, AT_END, AT_START, asks(PROMPT, scope="2", usable=bool), asks("Short", scope="3")]
    with ScriptedServer(lambda body: "ok") as server:
        commands.run(config_for(server, "anthropic"), requests, concurrency=1)
    assert [marks(body, "cache_control") for body in server.requests] == [
        [(PROMPT, True)],
        [(PROMPT, True), ("Say X.", False)],
        [(f"When?\n\nX {DOCUMENT}", False)],
        [(PROMPT, False)],
        [("Short", False)],
    ]


def test_a_resumed_run_marks_the_same_prefix(commands):
    with ScriptedServer(lambda body: "ok") as server:
        commands.one(config_for(server, "anthropic"), CLEAN)
        commands.run(config_for(server, "anthropic"), [CLEAN, AT_END])
    assert marks(server.requests[1], "cache_control") == [(PROMPT, True), ("Say X.", False)]


def test_first_prompts_are_not_marked_in_a_batch_or_while_nothing_reads_them():
    prompts = FirstPrompts()
    assert prompts.split(asks(PROMPT, scope="batch"), batched=True) == []
    marked = [bool(prompts.split(asks(PROMPT, scope=str(number)))) for number in range(PATIENCE)]
    assert marked == [True] * (PATIENCE - 1) + [False]
    assert prompts.split(asks(PROMPT + "Say X.", scope="batch"), batched=True) == [PROMPT, "Say X."]
    assert prompts.split(asks(PROMPT, scope="next")) == [PROMPT]


def test_openai_gets_a_cache_key_for_each_sample_and_other_servers_get_none(commands, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    with ScriptedServer(lambda body: "ok") as server:
        commands.one(config_for(server), CLEAN)
        official = commands.read(lambda journal: OpenAI(config_for(server, base_url=None), journal))
    requests = [LiveRequest(asks(text).messages, scope=scope, recorder=None) for text, scope in ("a1", "b1", "a2")]
    keys = [official.write(request)["prompt_cache_key"] for request in requests]
    assert keys[0] == keys[1] != keys[2]
    assert "prompt_cache" not in str(server.requests)


def test_an_openai_model_that_charges_for_writes_gets_breakpoints_and_is_priced(commands):
    usage = {"input_tokens": 1000, "cached_tokens": 600, "written_tokens": 400, "output_tokens": 0}
    with ScriptedServer(lambda body: Says("ok", **usage)) as server:
        config = config_for(server, input_price=1, output_price=1, cached_price=0.1)
        commands.one(config, CLEAN)
        commands.run(config, [CLEAN, AT_END, AT_START], concurrency=1)
    _, at_end, at_start = server.requests
    assert marks(at_end, "prompt_cache_breakpoint") == [(PROMPT, True), ("Say X.", False)]
    assert at_start["prompt_cache_options"] == {"mode": "explicit"}
    assert "breakpoint" not in str(at_start)
    assert commands.read(Journal.spending)[0].cost == pytest.approx(3 * (60 + 500) / 1e6)


def test_cache_settings_that_a_server_refuses_are_dropped(commands):
    def script(body):
        refusal = fails(400, "Unknown parameter: 'prompt_cache_options'.")
        return refusal if "prompt_cache" in str(body) else Says("ok", written_tokens=1)

    with ScriptedServer(script) as server:
        replies = commands.run(config_for(server), [CLEAN, AT_END, AT_START], concurrency=1)
    assert [reply.text for reply in replies] == ["ok"] * 3


@pytest.mark.parametrize(("own", "needed", "sent"), [(None, 1024, 4096), (None, 9000, 9000), (70, 1024, 70)])
def test_what_a_request_needs_is_a_floor_that_leaves_room_for_reasoning(commands, own, needed, sent):
    with ScriptedServer(lambda body: "ok") as server:
        commands.one(config_for(server, max_tokens=own), Request(CLEAN.messages, max_tokens=needed))
    assert server.requests[0]["max_tokens"] == sent


@pytest.mark.parametrize("provider", ["anthropic", "openai"])
def test_a_template_that_drops_text_in_parts_gets_it_whole_and_every_call_is_billed(commands, provider):
    def script(body):
        content = body["messages"][-1]["content"]
        seen = content if isinstance(content, str) else ""
        return Says(f"I got {len(seen)}.", input_tokens=30 + len(seen) // 4, output_tokens=10, written_tokens=1)

    with ScriptedServer(script) as server:
        config = config_for(server, provider)
        replies = [commands.one(config, request) for request in (asks("Short"), CLEAN, AT_END)]
    assert [reply.text for reply in replies] == [f"I got {size}." for size in (5, len(PROMPT), len(PROMPT) + 6)]
    assert (len(server.requests), commands.read(Journal.spending)[0].output_tokens) == (4, 40)
    assert "in parts" in commands.read(lambda journal: journal.adaptations("m"))[0]
