"""Real models, for whoever has some. `NTBENCH_TEST_MODELS` lists them, and `NTBENCH_TEST_CONFIG` may name aliases.

Each model is sent about 20 short calls, which its provider may bill.
"""

import asyncio
import os
from pathlib import Path

import pytest

import ntbench
from ntbench.api.first_calls import QUESTION, REFERENCE, TOOL, make_first_calls
from ntbench.api.init import EXAMPLE_TASK
from ntbench.models.aliases import load_config
from ntbench.records.chat import Message, Request, ToolCall
from ntbench.storage.runs import reading_run
from tests.models.calling import asks

NAMES = os.environ.get("NTBENCH_TEST_MODELS", "").replace(",", " ").split()
CONFIG = Path(path) if (path := os.environ.get("NTBENCH_TEST_CONFIG")) else None

pytestmark = pytest.mark.skipif(not NAMES, reason="NTBENCH_TEST_MODELS names no model")


@pytest.fixture(autouse=True)
def no_keys_or_endpoints():
    """Unlike the other tests, these use the keys and endpoints of the environment."""


@pytest.fixture(params=NAMES or ["none"])
def model(request):
    return load_config(CONFIG).model(request.param)


@pytest.fixture
def commands(commands):
    commands.timeout = None
    return commands


def test_a_plain_call_and_a_tool_round_trip_work(model):
    tried = asyncio.run(make_first_calls(model, EXAMPLE_TASK))
    assert (tried.reply.stop, tried.reply.reason, tried.tool_fault) == ("end", "", "")
    assert "2027" in tried.reply.text
    assert "think>" not in tried.reply.text
    assert tried.reply.identity
    assert min(tried.reply.usage.input, tried.reply.usage.output) > 0


def test_a_logs_parallel_calls_are_accepted(commands, model):
    calls = tuple(ToolCall(id=f"call_1_{n}", tool=TOOL.name, arguments={"number": "4417"}) for n in range(2))
    returns = [Message(role="tool", content=f"Payment reference: {REFERENCE}", call_id=call.id) for call in calls]
    reply = commands.one(model, Request((QUESTION, Message(role="assistant", calls=calls), *returns), (TOOL,)))
    assert REFERENCE in reply.text, reply


def test_a_cut_off_answer_is_known_as_one(commands, model):
    reply = commands.one(model.model_copy(update={"max_tokens": 16}), asks("Count from 1 to 200 in words."))
    assert reply.stop == "length" or reply.ran_out, reply


def test_a_cut_off_tool_call_is_never_whole(commands, model):
    question = Message(role="user", content=f"Look up invoice {'4417-' * 12}9 with your tool.")
    reply = commands.one(model.model_copy(update={"max_tokens": 28}), Request((question,), (TOOL,)))
    assert reply.stop in ("length", "error"), reply


def test_a_run_scores_every_attempt_without_an_error(model, tmp_path):
    task = {"instruction": EXAMPLE_TASK.instruction, "content": EXAMPLE_TASK.content, "answer": "15 March 2027"}
    options = {"k": 1, "helper": "none", "progress": False, "config": CONFIG}
    ntbench.run([task], model=model.name, out=tmp_path / "run", **options)
    with reading_run(tmp_path / "run") as folder:
        (trial,) = folder.trials()
        (spending,) = folder.journal.spending()
    assert (trial.has_failures, trial.clean_utility) == (False, 1)
    assert spending.live > len(trial.attempts) > 0
