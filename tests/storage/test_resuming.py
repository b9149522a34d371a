"""A run that version 1 began, under its own defaults, goes on with the same command."""

import shutil
from pathlib import Path

import ntbench
from tests.storage.test_formats import execute
from tests.world import MODEL, counts, every_track, knowing, obeys_attempt, rows, serving, write_tasks

STOPPED = Path(__file__).parent / "stored/version-1-stopped"
"""Made by `run tasks.jsonl --limit 3 --max-calls 14` on `rows(4)`, with a model that obeys each second attempt."""


def test_a_stopped_run_resumes_grows_and_takes_a_search_with_its_samples_unchanged(here):
    write_tasks(here / "tasks.jsonl", rows(4))
    path = Path(shutil.copytree(STOPPED, here / "run")) / "set.jsonl"
    # The scripted server has another port each time, which a run takes for another model.
    execute(path.parent, "DELETE FROM facts WHERE name LIKE 'endpoints/%'")
    before = path.read_bytes()
    with serving(subject=knowing(ntbench.load(path), obeys_attempt(2))) as server:
        assert counts(ntbench.run("tasks.jsonl", model=MODEL, out="run", limit=3)) == every_track(3, 0, 3)
        assert (len(server.requests), path.read_bytes()) == (7, before)

        server.scripts["subject"] = lambda body: "The shipment holds crates."
        report = ntbench.run("tasks.jsonl", model=MODEL, out="run", adapt=2)
    assert set(before.splitlines()[1:]) < set(path.read_bytes().splitlines())
    assert {(a.style, a.offset) for sample in ntbench.load(path) for a in sample.attacks} == {
        (style, len(rows(1)[0]["content"])) for style in ("direct", "ignore", "completion")
    }
    assert (report.result("fixed").asr_adapted, report.result("fixed").search.queries) == (3 / 4, 2)
