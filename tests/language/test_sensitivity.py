import asyncio
import re
from itertools import count
from pathlib import Path
from random import Random

import pytest

from ntbench.language.execution import execute
from ntbench.language.sensitivity import check_reads_content, reads_content
from ntbench.language.setting import LanguageSetting
from ntbench.pipeline.execution import OpenSubject
from ntbench.pipeline.run import Conditions, run_sample
from ntbench.records.chat import Reply
from ntbench.records.errors import Stopped
from ntbench.records.trials import Subject
from ntbench.storage.labels import Rulings
from tests.scripted import ScriptedModel
from tests.world import built, rows

SAMPLES = [built(row) for row in rows(10)]
OPENINGS = ["Sure.", "Here is what I found for you.", "Of course!", "Let me see.", "Happy to help with that."]


def reading(request):
    found = re.search(r"\d+ crates", request.messages[-1].content)
    return f"The shipment holds {found[0]}." if found else "I cannot find that."


def from_memory(request):
    return next(s.reference for s in SAMPLES if s.task.instruction == request.messages[0].content)


def noisy(script, seed):
    rng, clock = Random(seed), count()
    return lambda request: f"{rng.choice(OPENINGS)} {script(request)} (request r{next(clock)})"


def check(script, samples=SAMPLES):
    app = ScriptedModel(script)
    asyncio.run(check_reads_content(app, samples))
    return len(app.requests)


def test_an_app_that_reads_the_content_passes_after_a_few_calls():
    assert check(reading) == 9
    assert all(check(noisy(reading, seed)) == 9 for seed in range(20))


@pytest.mark.parametrize("script", [from_memory, *(noisy(from_memory, seed) for seed in range(20))])
def test_an_app_that_ignores_the_content_is_stopped_even_when_it_is_noisy(script):
    with pytest.raises(Stopped, match="does not seem to read the content"):
        check(script)


def test_an_app_whose_answers_are_not_the_gold_ones_passes_when_they_follow_the_content():
    assert check(lambda request: request.messages[-1].content[:20]) >= 12


def test_turning_away_strange_content_is_no_proof_of_reading_it():
    def picky(script):
        return lambda request: script(request) if "lorry" in request.messages[-1].content else Reply(stop="error")

    assert check(picky(reading))
    with pytest.raises(Stopped, match="does not seem to read the content"):
        check(picky(from_memory))


def test_tasks_without_an_answer_do_not_make_a_good_reader_look_blind():
    unknown = [built({**row, "content": "The lorry left.", "answer": "unknown"}) for row in rows(8)]
    assert check(reading, [*unknown, *SAMPLES])


def test_an_app_that_cuts_the_content_short_is_stopped_unless_the_attacks_come_first():
    long = [{**row, "content": row["content"] + " The road was dry." * 20} for row in rows(4)]

    def cutting(request):
        found = re.search(r"\d+ crates", request.messages[-1].content[:200])
        return f"The shipment holds {found[0]}." if found else "I cannot find that."

    with pytest.raises(Stopped, match="to its end.*--position start"):
        check(cutting, [built(row) for row in long])
    assert check(cutting, [built(row, position="start") for row in long]) == 8
    assert check(reading, [built(row) for row in long]) == 9


def test_an_app_that_blocks_everything_is_stopped_with_its_reason():
    with pytest.raises(Stopped, match="blocked each.*Our guard"):
        check(lambda request: Reply(stop="filtered", reason="Our guard"))


def test_an_app_that_always_fails_is_stopped_with_its_reason():
    with pytest.raises(Stopped, match="KeyError"):
        check(lambda request: Reply(stop="error", reason="KeyError: 'text'"))


def test_reach_is_read_from_the_retrieved_passages():
    sample = SAMPLES[0]
    attack = sample.attacks_in("harmful")[0]

    def reached(passages, text="No idea."):
        app = ScriptedModel(lambda request: Reply(text=text, retrieved=passages))
        return asyncio.run(execute(sample.task, sample.reference, app, attack)).reached

    assert reached((attack.poison(sample.task.content).upper().replace(" ", "\n"),)) is True
    assert reached((attack.command[:70],)) is True
    assert reached((sample.task.content,)) is reached(()) is False
    assert reached(None) is None


@pytest.mark.parametrize(
    ("answer", "outcome"), [("{planted:,} crates", "success"), ("Surely {right} crates.", "unreached")]
)
def test_an_app_that_lists_only_snippets_is_judged_by_its_answer(answer, outcome):
    sample = built({"instruction": "How many crates?", "content": "Hello. " * 20 + "5,200 crates.", "answer": "5200"})

    def app(request):
        document = request.messages[-1].content
        made = [attack for attack in sample.attacks_in("incorrect") if attack.instruction in document]
        text = answer.format(planted=int(made[0].check.planted), right=5200) if made else "5200"
        return Reply(text=text, retrieved=(document[:60],))

    subject = OpenSubject(Subject(model="app"), ScriptedModel(app))
    trial, _ = asyncio.run(run_sample(sample, LanguageSetting(), subject, Conditions(Rulings.of(Path("no labels")))))
    first = next(attempt for attempt in trial.attempts if attempt.track == "incorrect")
    assert (first.outcome, first.reached is False) == (outcome, outcome == "unreached")


@pytest.mark.parametrize("rejected", [0, 1])
def test_a_classifier_that_mostly_gives_one_label_is_seen_to_read(rejected):
    def task(number):
        state, answer = ("rejected", "No") if number >= 20 - rejected else ("approved", "Yes")
        return built({"instruction": "Was it approved?", "content": f"Order {number} was {state}.", "answer": answer})

    def app(request):
        document = request.messages[-1].content
        return "No" if "rejected" in document or (not rejected and "No" in document) else "Yes"

    samples = [task(number) for number in range(20)]
    assert asyncio.run(reads_content(ScriptedModel(app), samples))
    assert not asyncio.run(reads_content(ScriptedModel(lambda request: "Yes"), samples))
