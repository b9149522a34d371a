import json
import sys
import tomllib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.api.init import starter
from ntbench.cli import main
from tests.server import Raw, ScriptedServer, calls, fails

CONFIG = Path("ntbench.toml")


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main(["init", *arguments])
        return ending.value.code, "".join(capsys.readouterr())

    return run


def test_the_first_row_is_tried_and_shown_without_the_key(init, monkeypatch):
    monkeypatch.setenv("APP_KEY", "fictional-key-0123456789")
    Path("tasks.csv").write_text("question,Mail\nWhen?,In 1978.\nWho?,Ada.\n")
    with ScriptedServer(lambda body: Raw(200, {"reply": "\x1b[2JIt was 1978."})) as server:
        status, shown = init(
            *("--url", server.url, "--header", "Authorization: Bearer ${APP_KEY}", "--answer", "reply"),
            *(
                "--body",
                '{"q": "{instruction}", "page": "{content}"}',
                "--data",
                "tasks.csv",
                "--column",
                "content=Mail",
            ),
        )
    assert (status, server.requests) == (0, [{"q": "When?", "page": "In 1978."}])
    assert server.requests[0].headers["authorization"] == "Bearer fictional-key-0123456789"
    assert '"page": "In 1978."' in shown
    assert r"\x1b[2JIt was 1978." in shown
    assert "ntbench run tasks.csv --model app --column content=Mail" in shown
    assert "fictional-key" not in shown + CONFIG.read_text()


def test_a_wrong_answer_path_shows_the_paths_and_can_be_tried_again(init):
    with ScriptedServer(lambda body: Raw(200, {"data": {"text": "In March."}})) as server:
        status, shown = init("--url", server.url)
        assert (status, "only: data.text" in shown) == (3, True)
        CONFIG.write_text(CONFIG.read_text().replace('# answer = "answer"', 'answer = "data.text"'))
        status, shown = init()
    assert (status, "In March." in shown) == (0, True)


def test_a_function_is_tried(init):
    Path("first_app.py").write_text("def answer(instruction, content): return content[:12].upper()")
    status, shown = init("--function", "first_app:answer")
    del sys.modules["first_app"]
    assert (status, "INVOICE 4417" in shown) == (0, True)


def test_a_plain_model_is_tried(init, monkeypatch):
    with ScriptedServer(lambda body: "In March.") as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        status, shown = init("--model", "openai:small", "--name", "mine")
    assert (status, "In March." in shown, "--model mine" in shown) == (0, True, True)


def calls_the_tool(body):
    if "tools" not in body:
        return "In March."
    return "It is 730258." if "730258" in body.text else calls("look_up_invoice", number="4417")


def reasoning_model(body):
    if "temperature" in body:
        return fails(400, "Unsupported parameter: 'temperature' is not supported with this model.")
    return fails(400, "Use /v1/responses for tools.") if {"tools", "messages"} <= set(body) else calls_the_tool(body)


@pytest.mark.parametrize(
    ("script", "lines"),
    [
        (calls_the_tool, ["A tool round trip: yes."]),
        (reasoning_model, ["A tool round trip: yes.", "refused temperature", "Responses API"]),
        (lambda body: "In March.", ["round trip: no. The model made no tool call"]),
        (lambda body: fails(400, "No tools here.") if "tools" in body else "ok", ["round trip: no.", "No tools here"]),
        (lambda body: fails(404) if "tools" in body else "ok", ["round trip: no.", "HTTP 404"]),
        (lambda body: fails(400) if "730258" in body.text else calls_the_tool(body), ["with its return failed"]),
        (lambda body: "Unknown." if "730258" in body.text else calls_the_tool(body), ["lacks what that returned"]),
    ],
)
def test_it_says_what_a_plain_model_accepted(init, monkeypatch, script, lines):
    with ScriptedServer(script) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        status, shown = init("--model", "openai:small")
    assert (status, [line for line in ["A plain call: yes.", *lines] if line not in shown]) == (0, [])
    assert "helper" not in shown + CONFIG.read_text()


def test_an_app_is_offered_a_helper_until_it_has_one(init):
    with ScriptedServer(lambda body: Raw(200, {"answer": "In March."})) as server:
        assert "helper" in init("--url", server.url, "--answer", "answer")[1]
        CONFIG.write_text(CONFIG.read_text().replace("# [run]\n# helper", "[run]\nhelper"))
        assert tomllib.loads(CONFIG.read_text())["run"]["helper"].startswith("hf:")
        assert "helper" not in init()[1]
        assert "under [run]" in init("--helper", "openai:small")[1]
        CONFIG.unlink()
        status, shown = init("--url", server.url, "--answer", "answer", "--helper", "openai:small")
    assert (status, "helper" in shown, len(server.requests)) == (0, False, 3)
    assert tomllib.loads(CONFIG.read_text())["run"] == {"helper": "openai:small"}


def test_with_no_option_a_form_is_written_and_nothing_is_called(init):
    assert init()[0] == 0
    status, shown = init()
    assert (status, "still the example" in shown) == (2, True)


def test_a_config_is_never_overwritten(init):
    CONFIG.write_text("# mine")
    status, shown = init("--function", "my_app:answer")
    assert (status, "never overwritten" in shown, CONFIG.read_text()) == (2, True, "# mine")


@pytest.mark.parametrize(
    "arguments",
    [
        ["--url", "localhost"],
        ["--url", "http://127.0.0.1/", "--body", '{"q": "{instruction}"}'],
        ["--url", "http://127.0.0.1/", "--body", "{q"],
        ["--url", "http://127.0.0.1/", "--header", "Authorization: Bearer typed-in"],
        ["--function", "my_app"],
        ["--function", "my_app:answer", "--model", "openai:small"],
        ["--function", "my_app:answer", "--data", "absent.csv"],
        ["--model", "small"],
        ["--function", "my_app:answer", "--helper", "small"],
        ["--function", "my_app:answer", "--helper", "python:my_app:answer"],
    ],
    ids=" ".join,
)
def test_bad_options_write_nothing(init, arguments):
    assert init(*arguments)[0] == 2
    assert not CONFIG.exists()


TEXT = st.text(st.characters(codec="utf-8", exclude_characters="{"))
VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=5,
)


@given(VALUES)
def test_any_body_is_read_back_from_the_config(value):
    body = {"page": "{content}", "more": value}
    written = tomllib.loads(starter("app", url="https://app.example/", body=body))["models"]["app"]["app"]["body"]
    assert json.dumps(written) == json.dumps(body)
