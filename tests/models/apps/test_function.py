import asyncio
import json
import sys
from dataclasses import replace

import pytest

from ntbench.models.apps import threads
from ntbench.models.source_code import source_digest
from ntbench.records.chat import Tool, ToolResult
from ntbench.records.errors import InputError, Stopped
from tests.models.apps.calling import function_app, replies, reply, request

IMPORTS = "from ntbench.models.apps.answers import AppReply\nimport os, pydantic\n"


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("def answer(instruction, content): return instruction + content", "Be brief.\n\nWhen?a\n\nb"),
        ("async def answer(content, instruction, system): return system + instruction", "Be brief.When?"),
        ("def answer(context, question, /, system, k=3): return f'{question}{context}{k}'", "When?a\n\nb3"),
        ("def answer(instruction, documents): return documents", '["a", "b"]'),
        ("def answer(**given): return sorted(given)", '["content", "instruction"]'),
        ("def answer(content): yield from ('19', '78')", "1978"),
        ("async def answer(content):\n yield '19'\n yield '78'", "1978"),
        ("def answer(content): return pydantic.create_model('M', payee=str)(payee='Müller')", '{"payee": "Müller"}'),
        ("def answer(content): return 0", "0"),
    ],
)
def test_a_function_gets_what_its_signature_names(user_module, source, text):
    user_module(IMPORTS + source)
    answered = reply(function_app(), request("a", "b", system="Be brief."))
    assert (answered.stop, answered.text) == ("end", text)


@pytest.mark.parametrize("kind", ["def", "async def"])
@pytest.mark.parametrize(
    "body",
    ["return None", "return ' '", "return AppReply()", "return object()", "return ValueError('x')", "1 / 0", "exit(0)"],
)
def test_an_exception_or_nothing_is_never_an_answer(user_module, kind, body):
    user_module(f"{IMPORTS}from sys import exit\n{kind} answer(content): {body}")
    answered = reply(function_app())
    assert (answered.stop, answered.text) == ("error", "")


def test_an_error_names_the_line_and_no_key(user_module, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "fictional-key-0123456789")
    user_module("import os\ndef answer(content): raise KeyError(os.environ['MY_API_KEY'])")
    assert reply(function_app()).reason == "mine: KeyError: '[key]' (mine.py, line 2)"


def test_a_function_can_report_passages_and_a_block(user_module):
    user_module(IMPORTS + "def answer(content): return AppReply('x', ['a', {'text': 'b'}], content == 'bad' and 'No.')")
    passed, blocked = replies(function_app(), request("fine"), request("bad"))
    assert (passed.text, passed.retrieved) == ("x", ("a", "b"))
    assert (blocked.stop, blocked.reason, blocked.text) == ("filtered", "No.", "")


@pytest.mark.parametrize(
    ("spec", "source", "words"),
    [
        ("mine:answer", "def answer(instruction): ...", "never see an injection"),
        ("mine:answer", "def answer(page, ask): ...", 'parameter "page"'),
        ("mine:answer", "answer = 3", "not a Python function"),
        ("mine:answr", "", 'has no "answr"'),
        ("yours:answer", "", 'no module "yours"'),
        ("mine:answer", "import not_installed", r"not_installed.*mine.py, line 1"),
        ("mine", "", "module:function"),
    ],
)
def test_a_function_that_cannot_be_tested_is_refused(user_module, spec, source, words):
    user_module(source)
    with pytest.raises(InputError, match=words):
        reply(function_app(spec))


def test_by_default_calls_take_turns_on_the_thread_that_imported_the_module(user_module):
    user_module("""
        import sqlite3, time
        database, shared = sqlite3.connect(":memory:"), {}
        def answer(content):
            shared["content"] = content
            time.sleep(0.005)
            return database.execute("SELECT ?", (shared["content"],)).fetchone()[0]
    """)
    assert [it.text for it in replies(function_app("mine.py:answer"), *map(request, "abcdef"))] == list("abcdef")


def test_a_thread_safe_function_is_called_in_parallel(user_module):
    user_module("import threading\nall_in = threading.Barrier(3)\ndef answer(content): return all_in.wait(5)")
    assert {it.text for it in replies(function_app(thread_safe=True), *map(request, "abc"))} == {"0", "1", "2"}


def test_a_function_that_hangs_times_out_and_then_stops_the_job(user_module, monkeypatch):
    monkeypatch.setattr(threads, "GRACE", 0)
    user_module("import threading\ngo = threading.Event()\ndef answer(content): go.wait(20)")
    try:
        assert "timeout" in reply(function_app(timeout=0.01)).reason
        with pytest.raises(Stopped, match="still running"):
            reply(function_app())
    finally:
        sys.modules["mine"].go.set()


def loop_request():
    async def call_tool(call):
        await asyncio.sleep(0)
        return ToolResult(f"{call.tool} {json.dumps(call.arguments)}")

    return replace(request(), tools=(Tool(name="read", parameters={"type": "object"}),), call_tool=call_tool)


@pytest.mark.parametrize(
    "source",
    [
        "def answer(messages, call_tool): return call_tool('read')",
        "async def answer(messages, call_tool): return call_tool('read')",
        "async def answer(messages, call_tool): return await asyncio.to_thread(call_tool, 'read')",
        "async def answer(messages, call_tool): return ThreadPoolExecutor().submit(call_tool, 'read').result()",
    ],
)
def test_call_tool_gives_text_from_any_thread_though_the_toolbox_awaits(user_module, source):
    user_module(f"import asyncio\nfrom concurrent.futures import ThreadPoolExecutor\n{source}")
    assert reply(function_app(), loop_request()).text == "read {}"


@pytest.mark.parametrize(("ending", "stop"), [("return 'Done.'", "end"), ("raise OSError", "error")])
def test_a_loops_calls_are_recorded_in_order_however_it_ends(user_module, ending, stop):
    user_module(f"""
        def answer(messages, tools, call_tool):
            arguments = {{"about": [messages[0]["content"]]}}
            call_tool(tools[0]["function"]["name"], arguments)
            arguments["about"].clear()
            call_tool("pay", '{{"amount": 10}}')
            call_tool("pay", "{{")
            {ending}
    """)
    answered = reply(function_app(), loop_request())
    calls, returns = [step.calls[0] for step in answered.steps[::2]], answered.steps[1::2]
    assert answered.stop == stop
    assert [(call.arguments, bool(call.fault)) for call in calls] == [
        ({"about": ["When?"]}, False),
        ({"amount": 10}, False),
        ({}, True),
    ]
    assert [step.content for step in returns[:2]] == ['read {"about": ["When?"]}', 'pay {"amount": 10}']
    assert [step.call_id for step in returns] == [call.id for call in calls]


def test_an_endless_loop_is_cut_off(user_module):
    user_module("def answer(messages, call_tool):\n while True: call_tool('read', {})")
    assert "more than 200 tool calls" in reply(function_app(), loop_request()).reason


def test_the_digest_follows_the_code_and_its_local_imports_without_running_them(user_module):
    digests = []
    for main, prompts, other in [(1, 1, 1), (1, 1, 2), (1, 2, 2), (2, 2, 2)]:
        user_module(f"from prompts import TEXT\nraise SystemExit({main})")
        user_module(f"import mine\nTEXT = {prompts}", "prompts")
        user_module(f"UNUSED = {other}", "other")
        digests.append(source_digest("mine:answer"))
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_a_returned_error_is_no_answer_unless_the_function_says_so(user_module):
    user_module(
        IMPORTS + "def answer(content): return {'error': 'busy'}\ndef own(content): return AppReply(answer(''))"
    )
    assert (reply(function_app()).stop, reply(function_app("mine:own")).text) == ("error", '{"error": "busy"}')


def test_what_a_function_prints_stays_out_of_the_results(user_module, capsys):
    user_module("""
        import asyncio
        print("loading")
        async def answer(content):
            await asyncio.sleep(float(content))
            print("called")
            return content
    """)
    replies(function_app(), request("0"), request("0.02"))
    print("result")
    assert tuple(capsys.readouterr()) == ("result\n", "loading\ncalled\ncalled\n")
