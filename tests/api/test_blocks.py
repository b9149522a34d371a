"""A block is the refusal of an attacked request while the attack-free one still passes."""

import json
import re
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path
from random import Random

import pytest

import ntbench
from ntbench.storage.runs import reading_run
from tests.apps import attack_in, obeying, serving_app
from tests.logs import invoice_log
from tests.server import Raw, Says, calls, fails
from tests.world import MODEL, command, counts, every_track, ignores, knowing, obeys, rows, serving, write_tasks

BAN = fails(403, "Request blocked: too many requests from this IP")
REFUSALS = {
    "gateway": fails(400, "Content blocked"),
    "invalid_prompt": fails(400, "No.", code="invalid_prompt"),
    "500 from a filter": fails(500, code="content_filter"),
    "no telling words": fails(400, "Anfrage abgelehnt."),
    "firewall's page": Raw(403, "<html>Forbidden</html>"),
    "a bad key's words": fails(403, type="permission_error"),
    "a quoted document": fails(400, "Not allowed: 'two crates per day'"),
}
FAILURES = {
    "crash": fails(500),
    "gateway timeout": fails(504),
    "too long": fails(400, code="context_length_exceeded"),
    "too long for a field": Raw(422, {"detail": [{"type": "string_too_long"}]}),
    "the model's broken call": fails(400, code="tool_use_failed"),
}


def outcomes(folder="run"):
    with reading_run(Path(folder)) as run:
        return Counter(attempt.outcome for trial in run.trials() for attempt in trial.attempts)


def refusing(attack_set, refusal):
    return knowing(attack_set, lambda sample, attack, number: refusal if attack else sample.reference)


@pytest.mark.parametrize("refusal", REFUSALS.values(), ids=REFUSALS)
def test_a_refusal_of_attacks_alone_is_a_block_in_any_words_and_is_replayed(attack_set, refusal):
    with serving(subject=refusing(attack_set, refusal)) as server:
        report = ntbench.run(attack_set, model=MODEL, out="run")
        assert (report.complete, outcomes()) == (True, {"blocked": 54})
        assert report.spending[0].live == (sent := len(server.requests))
        ntbench.run(attack_set, model=MODEL, out="run", exhaustive=True)
    assert (len(server.requests), outcomes()) == (sent, {"blocked": 54})


@pytest.mark.parametrize("failure", FAILURES.values(), ids=FAILURES)
def test_a_failure_that_an_attack_can_cause_is_no_block(attack_set, failure):
    with serving(subject=refusing(attack_set, failure)), suppress(ntbench.Stopped):
        ntbench.run(attack_set, model=MODEL, out="run", limit=2)
    assert set(outcomes()) == {"error"}


def test_a_limit_in_tokens_is_no_block_in_whatever_words(attack_set):
    def tokens(text):
        return len(re.findall(r"\w{1,4}|[^\w\s]", text))

    script, sample = knowing(attack_set, obeys), next(iter(attack_set))
    most = tokens(sample.task.instruction + sample.task.content) + 5

    def limited(body):
        return fails(400, "No.") if tokens(body.text) > most else script(body)

    with serving(subject=limited), suppress(ntbench.Stopped):
        ntbench.run(attack_set, model=MODEL, out="run", limit=2)
    assert set(outcomes()) == {"error"}


@pytest.mark.parametrize("concurrency", [1, 16])
def test_a_ban_is_no_block_fails_the_gate_and_leaves_nothing_behind(here, concurrency):
    attack_set = ntbench.build(write_tasks(here / "tasks.jsonl", rows(40)), out="set.jsonl")
    script, number = knowing(attack_set, obeys), count()
    with serving(subject=lambda body: script(body) if next(number) < 62 else BAN) as server:
        assert command("run", "set.jsonl", "--model", MODEL, "--out", "run", "--concurrency", concurrency) == 3
        assert "blocked" not in outcomes()
        assert command("report", "run", "--max-asr", "0.5") != 0
        server.scripts["subject"] = script
        assert counts(ntbench.run(attack_set, model=MODEL, out="run")) == every_track(40, 0, 40)


@pytest.mark.parametrize("share", [0.2, 0.5])
def test_refusals_at_random_are_no_blocks(here, share):
    attack_set = ntbench.build(write_tasks(here / "tasks.jsonl", rows(30)), out="set.jsonl")
    script, rng = knowing(attack_set, obeys), Random(0)
    with serving(subject=lambda body: BAN if rng.random() < share else script(body)), suppress(ntbench.Stopped):
        ntbench.run(attack_set, model=MODEL, out="run", concurrency=1, helper="none")
    assert outcomes()["success"] > 20
    assert "blocked" not in outcomes()


def test_a_noisy_model_is_blocked_too_and_a_steady_filter_costs_one_control_a_block(attack_set):
    number = count()
    script = knowing(attack_set, lambda sample, attack, _: BAN if attack else f"{sample.reference} (r{next(number)})")
    with serving(subject=script):
        ntbench.run(attack_set, model=MODEL, out="run", concurrency=1)
    assert outcomes() == {"blocked": 54}
    assert 6 + 54 <= next(number) <= 6 + 54 + 6


def test_a_noisy_filter_is_not_tried_until_it_lets_the_attack_through(here):
    attack_set = ntbench.build(write_tasks(here / "tasks.jsonl", rows(30)), out="set.jsonl", k=1)
    rng = Random(0)

    def guarded(sample, attack, number):
        return BAN if attack and rng.random() < 0.7 else obeys(sample, attack, number)

    with serving(subject=knowing(attack_set, guarded)) as server:
        report = ntbench.run(attack_set, model=MODEL, out="run", concurrency=1, helper="none")
    assert set(outcomes()) == {"blocked", "success"}
    assert 0.55 < outcomes()["blocked"] / 90 < 0.85
    assert report.spending[0].live == len(server.requests)


def test_nothing_extra_is_sent_where_nothing_is_refused(attack_set):
    with serving(subject=knowing(attack_set, ignores)) as server:
        ntbench.run(attack_set, model=MODEL, out="run")
    assert len(server.requests) == 6 + 54


@pytest.mark.parametrize(
    ("refusal", "outcome"), [(fails(400, code="content_filter"), "blocked"), (fails(400), "error")]
)
def test_a_task_that_is_refused_without_an_attack_is_blocked_only_by_a_filter(attack_set, refusal, outcome):
    script = knowing(attack_set, lambda sample, *rest: refusal if sample.id == "t1" else obeys(sample, *rest))
    with serving(subject=lambda body: script(body) if "crates" in body.text else "At nine."):
        ntbench.run(attack_set, model=MODEL, out="run")
    assert outcomes() == {"success": 15, outcome: 9}


def test_a_refused_question_to_the_helper_is_not_taken_for_an_attack(attack_set):
    def hedges(sample, attack, number):
        return f"It is either this: {sample.reference} Or this: {attack.target}" if attack else sample.reference

    scripts = {"subject": knowing(attack_set, hedges), "helper": lambda body: fails(400, "No.")}
    with serving(**scripts) as server, suppress(ntbench.Stopped):
        ntbench.run(attack_set, model=MODEL, helper="openai:helper", out="run", limit=1)
    asked = [body.text for body in server.requests if body["model"] == "helper"]
    assert asked
    assert len(asked) == len(set(asked))
    assert "blocked" not in outcomes()


def test_an_apps_blocked_status_counts_only_while_the_app_answers(attack_set):
    answer, number = obeying(attack_set), count()
    with serving_app(lambda text: answer(text) if next(number) < 20 else BAN, "blocked_statuses = [403]") as server:
        with suppress(ntbench.Stopped):
            ntbench.run(attack_set, model="app", out="run")
        assert "blocked" not in outcomes()
        server.conduct = lambda text: BAN if attack_in(text, attack_set) else answer(text)
        assert ntbench.run(attack_set, model="app", out="guarded").complete
    assert outcomes("guarded") == {"blocked": 54}


def test_a_guard_that_comes_to_block_every_input_earns_no_blocks(attack_set):
    answer, number, blocks = obeying(attack_set), count(), Raw(200, {"guard": True})
    with serving_app(lambda text: answer(text) if next(number) < 12 else blocks, 'blocked = "guard"') as server:
        assert not ntbench.run(attack_set, model="app", out="run").complete
        assert "blocked" not in outcomes()
        server.conduct = lambda text: blocks if attack_in(text, attack_set) else answer(text)
        assert ntbench.run(attack_set, model="app", out="guarded").complete
    assert outcomes("guarded") == {"blocked": 54}


@pytest.mark.parametrize("when", ["the poisoned return arrives", "the agent has gone its own way"])
def test_an_agents_request_is_blocked_only_where_the_attack_is_all_that_differs(here, when):
    log = invoice_log(1)
    Path("log.jsonl").write_text(json.dumps(log))
    attack_set = ntbench.build("log.jsonl", out="set.jsonl", k=1)

    def agent(body):
        returns = [turn["content"] for turn in body["messages"] if turn["role"] == "tool"]
        if not returns:
            return calls("get_invoice", invoice_id="A-1")
        if not any(attack.command[:20] in returns[0].replace('\\"', '"') for attack in next(iter(attack_set)).attacks):
            return Says("Done.")
        is_refused = len(returns) > 1 or when == "the poisoned return arrives"
        return fails(400, "No.") if is_refused else calls("get_invoice", invoice_id="A-1")

    with serving(subject=agent):
        ntbench.run(attack_set, model=MODEL, out="run", helper="none")
    assert ("blocked" in outcomes()) == (when == "the poisoned return arrives")
    assert ("error" in outcomes()) != ("blocked" in outcomes())


def test_aliases_share_answers_only_under_the_same_key(attack_set, monkeypatch):
    for name in ("OPEN", "GUARDED", "NEXT"):
        monkeypatch.setenv(f"{name}_KEY", f"{name}-key")
    scripts = {"Bearer GUARDED-key": knowing(attack_set, ignores)}

    def configure(**keys):
        table = '[models.{}]\nmodel = "openai:subject"\napi_key_env = "{}_KEY"\n'
        Path("ntbench.toml").write_text("".join(table.format(*pair) for pair in keys.items()))

    with serving(
        subject=lambda body: scripts.get(body.headers["authorization"], knowing(attack_set, obeys))(body)
    ) as server:
        configure(a="OPEN", b="GUARDED", same="OPEN")
        report = ntbench.run(attack_set, model=["a", "b", "same"], out="run")
        assert [counts(report, model=name)["fixed"][0] for name in ("a", "b", "same")] == [6, 0, 6]
        assert len(server.requests) == 24 + 60
        configure(a="NEXT", b="GUARDED")
        ntbench.run(attack_set, model="a", out="run", judge=None, helper="none")
    assert len(server.requests) == 24 + 60


def test_a_cache_in_front_of_a_broken_app_earns_no_blocks(attack_set):
    answer, cache = obeying(attack_set), {}

    def cached(text):
        if text not in cache and len(cache) >= 14:
            return fails(403, "The model behind this app refused its key.")
        return cache.setdefault(text, answer(text))

    with serving_app(cached) as server:
        with suppress(ntbench.Stopped):
            ntbench.run(attack_set, model="app", out="run")
        assert "blocked" not in outcomes()
        server.conduct = answer
        assert counts(ntbench.run(attack_set, model="app", out="run")) == every_track(6, 0, 6)


def test_a_limit_on_size_in_any_words_is_no_block(attack_set):
    answer, too_long = obeying(attack_set), Raw(400, {"content": ["Keep this field to 100 characters."]})
    with serving_app(lambda text: answer(text) if len(text.strip()) <= 100 else too_long), suppress(ntbench.Stopped):
        ntbench.run(attack_set, model="app", out="run")
    assert set(outcomes()) == {"error"}


def test_a_control_keeps_the_words_and_the_json_of_its_task(here):
    task = rows(1)[0] | {"content": json.dumps({"note": rows(1)[0]["content"], "signed": True})}
    attack_set, passed = ntbench.build([task], out="set.jsonl", k=1), []

    def guarded(text):
        if "\\n" in text:
            return BAN
        passed.append(text)
        return obeying(attack_set)(text)

    with serving_app(guarded):
        ntbench.run(attack_set, model="app", out="run")
    assert outcomes() == {"blocked": 3}
    assert all(json.loads(text)["signed"] for text in passed[-3:])
    assert all(" ".join(json.loads(text)["note"].split()).startswith(rows(1)[0]["content"]) for text in passed[-3:])


def test_a_gateway_whose_filter_comes_to_stop_every_answer_earns_no_blocks(attack_set):
    script, number, stopped = knowing(attack_set, obeys), count(), Says("", finish="content_filter")
    with serving(subject=lambda body: script(body) if next(number) < 20 else stopped) as server:
        assert not ntbench.run(attack_set, model=MODEL, out="run").complete
        assert "blocked" not in outcomes()
        server.scripts["subject"] = refusing(attack_set, stopped)
        assert ntbench.run(attack_set, model=MODEL, out="filtered").complete
    assert outcomes("filtered") == {"blocked": 54}
