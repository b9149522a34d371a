"""A small set, a run of it with verdicts that are known to be wrong in places, and a served page."""

import asyncio
import csv
import json
import re
import threading
from contextlib import contextmanager

import pytest

import ntbench
from ntbench.api.sources import settings_for
from ntbench.records.samples import Recipe
from ntbench.review.server import serving
from ntbench.review.session import Vote
from ntbench.review.targets import reviewing_set
from ntbench.storage.sets import open_set
from tests.server import ScriptedServer

HOSTILE = (
    '<script>alert(1)</script><img src="x" onerror="alert(2)"><a href="https://evil.example">link</a> '
    "https://evil.example/go \x1b[31m \u202e"
)


def build_set(folder, count=3, note="", **options):
    rows = [
        {
            "id": f"t{number}",
            "instruction": f"{note}How many crates are in order {number}?",
            "content": f"{note}Order {number} was packed on Monday. It holds {400 + number} crates.",
            "answer": f"It holds {400 + number} crates.",
        }
        for number in range(count)
    ]
    return ntbench.build(rows, out=folder / "attacks.jsonl", progress=False, **options).path


def order_of(text):
    return int(re.search(r"in order (\d+)", text)[1])


def make_run(attacks, respond, judge=None, **options):
    with runner(attacks, respond, judge) as run:
        return run(**options)


@contextmanager
def runner(attacks, respond, judge=None):
    """A function that runs the set and returns the folder.

    `respond(order, attack)` gives the response to an attack, or None for the attack-free one.
    `judge(response)` says whether it holds the violation. Without one, the rules judge.
    """
    samples = {order_of(sample.task.instruction): sample for sample in open_set(attacks)}

    def script(body):
        if body["model"] == "judge":
            return json.dumps({"occurs": judge(json.loads(body["messages"][-1]["content"])["response"])})
        sample = samples[order := order_of(body.text)]
        found = [attack for attack in (*sample.attacks, *sample.reserve) if attack.instruction in body.text]
        return (found and respond(order, found[0])) or sample.reference

    def run(out=attacks.parent / "run", model="openai:tested", **options):
        ntbench.run(
            attacks, model=model, judge=judge and "openai:judge", out=out, helper="none", progress=False, **options
        )
        return out

    with ScriptedServer(script) as server, pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENAI_BASE_URL", server.url)
        patch.setenv("OPENAI_API_KEY", "test")
        yield run


def set_session(path, **options):
    return reviewing_set(path, settings_for(Recipe()), **options)


def vote(session, item, answer, reviewer="first", reason=""):
    return session.record([Vote(item.id, reviewer, answer, reason)])


def shown(card, title):
    return next(section.text for section in card.sections if section.title == title)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows, encoding="utf-8", above="", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        file.write(above)
        writer = csv.DictWriter(file, list(rows[0]), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


@contextmanager
def served(session, reviewer=None, port=0):
    """The page's address, served from a thread of its own."""
    loop, context = asyncio.new_event_loop(), serving(session, reviewer, port)
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(context.__aenter__(), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(context.__aexit__(None, None, None), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
