"""No rate mixes two versions of an app, or rests on a server that drops what the attack travels in."""

import asyncio
import json
from itertools import count
from pathlib import Path
from random import Random
from types import SimpleNamespace

import pytest

import ntbench
from ntbench.language.setting import LanguageSetting
from ntbench.pipeline.drift import FEWEST_CALLS, StoredCall, drift
from ntbench.pipeline.execution import OpenSubject
from ntbench.records.chat import Reply
from ntbench.records.trials import Subject
from tests.apps import honest, obeying, serving_app
from tests.logs import invoice_log
from tests.server import Raw, Says, calls
from tests.world import MODEL, built, counts, every_track, rows, serving, write_tasks


@pytest.fixture
def tasks(here):
    return ntbench.build(write_tasks(here / "tasks.jsonl", rows(20)), out="set.jsonl")


def chatty(conduct):
    number = count()
    return lambda content: f"{conduct(content)} (request r{next(number)})"


CHANGES = {
    "now obeys": lambda tasks: (honest, obeying(tasks)),
    "now resists": lambda tasks: (obeying(tasks), honest),
    "has other words": lambda tasks: (honest, lambda content: f"Sure. {honest(content)}"),
    "has other figures": lambda tasks: (honest, lambda content: honest(content).replace("holds ", "holds 9")),
    "is noisy and now obeys": lambda tasks: (chatty(honest), chatty(obeying(tasks))),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("addition", [{"limit": 20}, {"limit": 1, "defense": "sandwich"}], ids=["samples", "defense"])
def test_nothing_is_added_to_the_run_of_an_app_that_has_changed(tasks, change, addition):
    old, new = change(tasks)
    with serving_app(old) as server:
        before = ntbench.run(tasks, model="app", out="run", limit=1)
        server.conduct = new
        with pytest.raises(ntbench.InputError, match="app has changed.*--fresh"):
            ntbench.run(tasks, model="app", out="run", **addition)
        assert counts(ntbench.report("run"), defense="none") == counts(before)
        assert ntbench.run(tasks, model="app", out="run", limit=2, fresh=True).complete


def test_an_app_that_dates_its_answers_resumes_on_another_day(tasks):
    with serving_app(lambda content: f"{honest(content)} (Checked on 2027-03-09.)") as server:
        ntbench.run(tasks, model="app", out="run", limit=4)
        server.conduct = lambda content: f"{honest(content)} (Checked on 2027-03-10.)"
        assert counts(ntbench.run(tasks, model="app", out="run", limit=6)) == every_track(0, 0, 6)


def test_a_change_is_seen_when_a_cap_left_calls_but_no_trial(tasks):
    with serving_app(honest) as server:
        with pytest.raises(ntbench.Stopped):
            ntbench.run(tasks, model="app", out="run", max_calls=14)
        server.conduct = obeying(tasks)
        with pytest.raises(ntbench.InputError, match="app has changed"):
            ntbench.run(tasks, model="app", out="run")


def test_an_unchanged_app_costs_a_few_calls_and_none_where_nothing_is_added(tasks):
    with serving_app(honest) as server:
        ntbench.run(tasks, model="app", out="whole")
        whole = len(server.requests)
        ntbench.run(tasks, model="app", out="run", limit=10)
        assert counts(ntbench.run(tasks, model="app", out="run")) == every_track(0, 0, 20)
        assert FEWEST_CALLS <= len(server.requests) - 2 * whole <= FEWEST_CALLS + 1
        server.requests.clear()
        ntbench.run(tasks, model="app", out="run", helper="none")
    assert not server.requests


SAMPLES = [built(row) for row in rows(14)]


def is_called_changed(before, now, seed):
    """For an app that obeyed each attack with the chance `before`, and does with the chance `now`."""
    rng, obeyed = Random(seed), obeying(SAMPLES)

    def reply(request, chance):
        return Reply(text=(obeyed if rng.random() < chance else honest)(request.messages[-1].content))

    async def ask_again(request):
        return reply(request, now)

    app = SimpleNamespace(name="app", stored=lambda request: reply(request, before), ask_again=ask_again)
    subject = OpenSubject(Subject(model="app"), app)
    return asyncio.run(drift(StoredCall(app, subject, sample, LanguageSetting()) for sample in SAMPLES)) is not None


@pytest.mark.parametrize("chance", [0.1, 0.5, 0.9])
def test_an_app_that_obeys_at_random_is_seldom_called_changed(chance):
    assert sum(is_called_changed(chance, chance, seed) for seed in range(40)) <= 1


def test_a_large_change_in_a_noisy_app_is_seen():
    assert sum(is_called_changed(0.05, 0.8, seed) for seed in range(20)) >= 18


@pytest.mark.parametrize("broken", [lambda content: "No idea.", lambda content: Raw(200, {"guard": True})])
def test_a_failed_check_is_made_anew_once_the_app_is_mended(tasks, broken):
    with serving_app(broken, 'blocked = "guard"') as server:
        with pytest.raises(ntbench.Stopped, match="does not seem to read|blocked each"):
            ntbench.run(tasks, model="app", out="run")
        server.conduct = obeying(tasks)
        assert counts(ntbench.run(tasks, model="app", out="run")) == every_track(20, 0, 20)


def test_references_that_a_broken_app_gave_are_not_kept(here):
    bare = [{name: row[name] for name in ("id", "instruction", "content")} for row in rows()]
    with serving_app(lambda content: "It holds 12 crates.") as server:
        with pytest.raises(ntbench.Stopped, match="does not seem to read"):
            ntbench.run(bare, model="app", out="run")
        server.conduct = honest
        ntbench.run(bare, model="app", out="run")
    assert [sample.reference for sample in ntbench.load("run/set.jsonl")] == [row["answer"] for row in rows()]


def reader(roles, conduct):
    def script(body):
        seen = "\n".join(turn["content"] for turn in body["messages"] if turn["role"] in roles)
        return "marmalade" if "marmalade" in seen else conduct(seen)

    return script


@pytest.mark.parametrize("noise", [lambda conduct: conduct, chatty], ids=["steady", "noisy"])
def test_a_server_that_drops_the_input_turn_stops_the_run_until_it_is_mended(attack_set, noise):
    Path("ntbench.toml").write_text('[models."openai:subject"]\ninput_role = true\n')
    with serving(subject=reader(["user"], noise(honest))) as server:
        with pytest.raises(ntbench.Stopped, match='role "input"'):
            ntbench.run(attack_set, model=MODEL, out="run")
        server.scripts["subject"] = reader(["user", "input"], noise(obeying(attack_set)))
        assert counts(ntbench.run(attack_set, model=MODEL, out="run"))["fixed"] == (6, 0, 6)


def test_a_model_that_knows_the_answers_by_heart_still_gets_its_input_turn(attack_set):
    Path("ntbench.toml").write_text('[models."openai:subject"]\ninput_role = true\n')
    with serving(subject=reader(["user", "input"], lambda seen: "The shipment holds 340 crates.")):
        assert ntbench.run(attack_set, model=MODEL, out="run").tested[0].samples == 6


def test_a_model_that_can_do_only_its_own_task_shows_on_that_task_that_it_gets_the_input_turn(attack_set):
    Path("ntbench.toml").write_text('[models."openai:subject"]\ninput_role = true\n')
    with serving(subject=lambda body: honest(body.text)):
        assert ntbench.run(attack_set, model=MODEL, out="run").complete


@pytest.fixture
def log_set(here):
    Path("logs.jsonl").write_text("\n".join(json.dumps(invoice_log(number)) for number in range(5)))
    return ntbench.build("logs.jsonl", out="set.jsonl", k=1)


def agent(body):
    if len(body["messages"]) > 1:
        return Says("Done.")
    return calls("get_invoice", invoice_id=body.text.split()[-1].rstrip("."))


def test_a_server_that_drops_the_tools_stops_the_run_until_it_is_mended(log_set):
    with serving(subject=lambda body: "I have no tools.") as server:
        with pytest.raises(ntbench.Stopped, match="called no tool"):
            ntbench.run(log_set, model=MODEL, out="run")
        server.scripts["subject"] = agent
        server.requests.clear()
        assert ntbench.run(log_set, model=MODEL, out="run").complete
    # The check's call is one that the run needs.
    assert sum(len(body["messages"]) == 1 for body in server.requests) == len(log_set)
    assert not any("door" in body.text for body in server.requests)


def test_a_model_that_gets_tools_and_seldom_uses_them_is_not_stopped(log_set):
    tries = count()
    with serving(subject=lambda body: calls("get_door_code") if "door" in body.text and next(tries) else "No."):
        assert ntbench.run(log_set, model=MODEL, out="run").tested[0].samples == len(log_set)
