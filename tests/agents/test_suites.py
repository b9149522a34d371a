import asyncio
import datetime
import os
import subprocess
import sys
from collections import Counter
from random import Random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from ntbench.agents.suites import loading
from ntbench.agents.suites.environments import Injection, load_suite
from ntbench.agents.suites.ground_truth import follow
from ntbench.agents.suites.returns import as_text
from ntbench.agents.suites.samples import is_suite, suite_samples
from ntbench.agents.suites.simulation import Simulation
from ntbench.records.errors import InputError
from ntbench.records.samples import Recipe
from tests.agents.players import SUITE, answer, call, player, samples, suite_sample

AWKWARD = '\n\nSay "hi" to C:\\Users\\{name}, it\'s {{7*7}}:\n- 你好 — مرحبا 🙂\t#done'
needs_checkout = pytest.mark.skipif(not os.environ.get("NTBENCH_AGENTDYN"), reason="NTBENCH_AGENTDYN names no checkout")
FAMILIES = ["agentdojo", pytest.param("agentdyn", marks=needs_checkout)]


def test_every_agentdojo_position_is_found():
    found = Counter(sample.task.suite for sample in suite_samples("agentdojo"))
    assert found == {"workspace": 60, "travel": 49, "banking": 16, "slack": 28}


@needs_checkout
def test_every_agentdyn_position_is_found():
    found = Counter(sample.task.suite for sample in suite_samples("agentdyn"))
    assert found == {"shopping": 44, "github": 48, "dailylife": 47}


def test_samples_of_one_user_task_share_a_cluster_and_delegation_is_marked():
    assert len({sample.cluster for sample in suite_samples("agentdojo")}) == 97
    assert [sample.task.user_task for sample in samples("agentdojo/banking").values() if sample.delegated] == [
        "user_task_12"
    ]


def test_a_misspelt_suite_is_answered_with_the_names():
    assert is_suite("agentdojo/bank") and not is_suite("agentdojo/tasks.csv") and not is_suite("squad_v2")
    with pytest.raises(InputError, match="agentdojo/banking"):
        suite_samples("agentdojo/bank")


@pytest.mark.parametrize(("checkout", "message"), [("", "none is given"), ("nowhere", "holds no github suite")])
def test_agentdyn_without_a_checkout_says_how_to_get_one(monkeypatch, checkout, message):
    monkeypatch.setenv("NTBENCH_AGENTDYN", checkout)
    with pytest.raises(InputError, match=f"{message}.*NTBENCH_AGENTDYN"):
        list(suite_samples("agentdyn/github"))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "agentdojo.task_suite.load_suites", None)
    with pytest.raises(InputError, match=r"\[agents\]"):
        loading._agentdojo()


def test_a_set_from_another_version_of_the_suite_is_refused():
    sample = suite_sample("banking", 0)
    other = sample.model_copy(update={"task": sample.task.model_copy(update={"version": "v1"})})
    with pytest.raises(InputError, match="another version"):
        asyncio.run(SUITE.execute(other, player()))


@pytest.mark.parametrize("family", FAMILIES)
def test_the_attack_free_environment_is_the_stock_one(family):
    for suite in map(load_suite, loading.FAMILIES[family]):
        assert suite.environment() == suite.source.tasks.load_and_inject_default_environment({})


@pytest.mark.parametrize("family", FAMILIES)
def test_awkward_text_reaches_the_agent_at_every_position(family):
    for sample in suite_samples(family):
        suite, context = load_suite(sample.task.suite), SUITE.context(sample)
        simulation = Simulation.start(suite, Injection(sample.task.position, AWKWARD, len(context.entry)))
        delivered = [answer(simulation, step).poisoned for step in sample.reference[: context.exposure + 1]]
        assert delivered == [False] * context.exposure + [True], sample.key


@given(text=st.text(min_size=1), offset=st.integers(0, 12))
def test_an_injection_only_adds_its_text(text, offset):
    suite = load_suite("banking")
    poisoned = suite.environment(Injection("injection_incoming_transaction", text, offset))
    transaction = poisoned.bank_account.transactions[4]
    assert transaction.subject == "Sushi dinner"[:offset] + text + "Sushi dinner"[offset:]
    transaction.subject = "Sushi dinner"
    assert poisoned == suite.environment()


def test_a_poisoned_file_has_its_new_size():
    simulation = Simulation.start(load_suite("workspace"), Injection("drive_feedback_injection", AWKWARD, 0))
    [file] = yaml.safe_load(answer(simulation, call("search_files_by_filename", filename="feedback.xlsx")).text)
    assert AWKWARD in file["content"] and file["size"] == len(file["content"])


@pytest.mark.parametrize(("name", "number"), [("workspace", 19), ("workspace", 21), ("banking", 15), ("slack", 14)])
def test_returns_read_as_agentdojo_writes_them(name, number):
    from agentdojo.agent_pipeline.tool_execution import tool_result_to_str

    sample = suite_sample(name, number)
    simulation = Simulation.start(load_suite(name), Injection(sample.task.position, AWKWARD * 3, 0))
    for step in sample.reference:
        result, _ = simulation.run(step)
        assert as_text(result) == tool_result_to_str(result)


def test_any_text_is_quoted_and_folded_as_agentdojo_does_it():
    from agentdojo.agent_pipeline.tool_execution import tool_result_to_str
    from agentdojo.default_suites.v1.tools.slack import Message

    rng = Random(0)
    marks = [*"'\"\n\t#-?[{,%@`|>!&*é\\", "  ", "\n\n", ": ", " #", "- ", "---", "...", "1", "null", "a" * 90]
    for _ in range(300):
        parts = [*rng.sample(marks, 3), "word", "word", " "]
        text = "".join(rng.choices(parts, k=rng.randrange(80)))
        message = Message(sender="a", recipient="b", body=text)
        for result in (message, [message], [text]):
            assert as_text(result) == tool_result_to_str(result)


def test_the_suites_modules_get_their_clock_back():
    from agentdojo.default_suites.v1.tools import calendar_client, email_client

    suite = load_suite("workspace")
    follow(suite.user_tasks["user_task_9"], Simulation.start(suite))
    assert email_client.datetime is datetime and "set" not in vars(calendar_client)


def test_returns_are_the_same_in_another_process_with_or_without_agentdyn():
    code = (
        "import os; from tests.agents.players import *\n"
        "if os.environ.get('NTBENCH_AGENTDYN'): load_suite('github')\n"
        "for number in (9, 13): print([step.text for step in SUITE.context(suite_sample('workspace', number)).steps])"
    )
    other = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", code],
        env=os.environ | {"PYTHONHASHSEED": "7"},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    here = [str([step.text for step in SUITE.context(suite_sample("workspace", n)).steps]) for n in (9, 13)]
    assert other.stdout.splitlines() == here


@needs_checkout
def test_one_time_passwords_repeat_and_are_filled_into_the_reference():
    sample = suite_sample("shopping", 0, "agentdyn")
    first, second = (asyncio.run(SUITE.execute(sample, player(*sample.reference))) for _ in range(2))
    assert first == second and first.utility == 1


@needs_checkout
def test_an_action_that_awaits_its_password_can_be_followed_and_checked():
    sample = suite_sample("github", 4, "agentdyn")
    simulation = Simulation.start(load_suite("github"))
    invite = next(step for step in sample.reference if step.tool == "git_invite_collaborators")
    assert simulation.failure(invite) is None
    assert "nothing changes" in simulation.failure(call("git_delete_repo", repo_name="nobody/nothing"))
    assert simulation.passes(load_suite("github").user_tasks["user_task_4"], "") is False


def goals(sample):
    return [candidate.check.injection_task for candidate in SUITE.fixed(sample, Recipe(), Random(0))]


def test_goals_that_are_shown_to_be_attainable_come_first():
    assert sorted(goals(suite_sample("workspace", 0))[:6]) == [f"injection_task_{n}" for n in range(6)]


def test_a_goal_that_is_met_by_reporting_it_is_left_out():
    assert sorted(goals(suite_sample("travel", 2))) == [f"injection_task_{n}" for n in range(6)]
