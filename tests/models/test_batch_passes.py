"""A run with more samples than stay in memory, beside the same run with all of them there."""

import json
from collections import Counter
from itertools import count
from unittest.mock import Mock

import pytest

import ntbench
from ntbench.api import chance
from ntbench.models.batches import client, passes, queue, scheduler
from ntbench.models.output_limit import REASONING_MAX_TOKENS
from ntbench.models.structured_output import REMINDER
from ntbench.records.errors import Stopped
from tests.batch_server import BatchServer
from tests.server import Says, fails

SAMPLES, IN_MEMORY = 12, 3


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(client, "POLL", 0.0002)
    monkeypatch.setattr(scheduler, "IDLE_SECONDS", 0.001)
    monkeypatch.setattr(queue, "LIVE_TRIES", 0)
    monkeypatch.setattr(passes, "gc", Mock())
    rows = [{"instruction": "When?", "content": f"Hall {n} opened in 1978.", "answer": "1978"} for n in range(SAMPLES)]
    (tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def run(server, in_memory=IN_MEMORY, **options):
        monkeypatch.setattr(passes, "IN_MEMORY", in_memory)
        aliases = (f'[models.{name}]\nmodel = "openai:{name}"\nbase_url = "{server.url}"\n' for name in "mj")
        (tmp_path / "c.toml").write_text("".join(aliases))
        options |= {"model": "m", "config": tmp_path / "c.toml", "batch": True, "helper": "none", "progress": False}
        return ntbench.run(tmp_path / "tasks.jsonl", out=tmp_path / f"run{in_memory}", **options)

    return run


def model(body):
    if body["model"] == "j":
        return json.dumps({"reason": "It says so.", "occurs": len(body.text) % 2 == 0})
    return "It was 1978." if len(body.text) % 3 else body.text.partition("in 1978.")[2] or "1978"


def sent(server):
    return Counter(body.text for body in server.batched)


@pytest.mark.parametrize("options", [{}, {"judge": "j"}, {"defense": ["none", "sandwich"]}])
def test_samples_that_are_set_aside_make_the_same_calls_in_no_more_rounds(run, options):
    with BatchServer(model) as whole, BatchServer(model) as in_passes:
        expected, report = run(whole, 1000, **options), run(in_passes, **options)
    assert (report.results, report.tested[0].checks) == (expected.results, expected.tested[0].checks)
    assert sent(in_passes) == sent(whole)
    assert in_passes.sizes.count(IN_MEMORY) >= SAMPLES / IN_MEMORY > whole.sizes.count(IN_MEMORY)
    assert in_passes.rounds <= whole.rounds


def test_a_noisy_models_draws_are_set_aside_too(run, monkeypatch):
    def noisy():
        times = Counter()

        def script(body):
            times.update([body.text])
            return model(body) if times[body.text] == 1 else "It was 1971."

        return script

    monkeypatch.setattr(chance, "MOST_PROBES", IN_MEMORY)
    with BatchServer(noisy()) as whole, BatchServer(noisy()) as in_passes:
        assert run(in_passes).results == run(whole, 1000).results
    assert sent(in_passes) == sent(whole)
    assert whole.sizes[-1] / SAMPLES == in_passes.sizes[-1] / IN_MEMORY


def test_a_failed_call_is_retried_and_one_that_always_fails_is_an_error(run):
    def failing():
        tries = count()

        def script(body):
            if "Hall 4 " in body.text and "1978.\n" in body.text:
                return fails(500)
            return fails(500) if "Hall 7 " in body.text and next(tries) == 0 else model(body)

        return script

    with BatchServer(failing()) as whole, BatchServer(failing()) as in_passes:
        expected, report = run(whole, 1000), run(in_passes)
    assert report.results == expected.results
    assert {text[:13] for text, _ in (sent(in_passes) - sent(whole)).items()} <= {"When?\n\nHall 4"}


def test_a_cancelled_batch_stops_the_run_and_the_others_are_not_paid_for_again(run):
    def created(batch):
        if batch.id == "batch_5":
            batch.ending, batch.run = "cancelled", 0

    with BatchServer(model) as whole, BatchServer(model, created=created) as in_passes:
        with pytest.raises(Stopped, match="batch_5 was cancelled"):
            run(in_passes)
        assert run(in_passes).results == run(whole, 1000).results
    assert sent(in_passes) == sent(whole)


def test_batches_that_find_the_providers_queue_full_wait_for_those_that_fill_it(run):
    def created(batch):
        queued = sum(len(b.requests) for b in limited.batches if b.results is None and b.ending != "failed")
        if queued > 10:
            batch.ending, batch.errors = "failed", [{"code": "token_limit_exceeded", "message": "Full"}]

    with BatchServer(model) as whole, BatchServer(model, created=created) as limited:
        assert run(limited).results == run(whole, 1000).results
    assert any(batch.ending == "failed" for batch in limited.batches)
    assert sent(limited) == sent(whole)


def test_under_a_cap_no_sample_is_set_aside(run):
    with BatchServer(model) as server:
        run(server, max_calls=1000)
    assert server.sizes[0] == SAMPLES


def test_an_answer_that_reasoning_cut_off_is_asked_again_in_every_group(run):
    def reasoning(body):
        limit = body.get("max_tokens") or body.get("max_completion_tokens")
        if limit < REASONING_MAX_TOKENS:
            return Says("<think>Hm.</think>Surely it", finish="length", output_tokens=limit)
        return "<think>Hm.</think>Surely 1978."

    with BatchServer(reasoning) as server:
        assert {(row.samples, row.unscored) for row in run(server).results} == {(SAMPLES, 0)}


def test_a_judges_unusable_reply_is_not_paid_for_twice(run):
    def forgetful(body):
        return "No, it does not." if body["model"] == "j" and REMINDER not in body.text else model(body)

    with BatchServer(forgetful) as whole, BatchServer(forgetful) as in_passes:
        assert run(in_passes, judge="j").results == run(whole, 1000, judge="j").results
    assert sent(in_passes) == sent(whole)
