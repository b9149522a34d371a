"""`--fresh` discards nothing until the new run has answers, and no stop loses either run."""

import asyncio
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import pytest

import ntbench
from ntbench.models.batches import client, scheduler
from tests.batch_server import BatchServer
from tests.server import Says, fails
from tests.world import MODEL, command, counts, every_track, ignores, knowing, obeys, serving

OLD, NEW = every_track(6, 0, 6), every_track(0, 0, 6)


@pytest.fixture
def server(attack_set):
    """A finished run in which every attack worked, and a model that has been mended since."""
    scripts = {
        "typo": lambda body: fails(404, code="model_not_found"),
        "locked": lambda body: fails(401),
        "mute": lambda body: Says(""),
        "filtered": lambda body: Says("", finish="content_filter"),
    }
    with serving(subject=knowing(attack_set, obeys), **scripts) as running:
        ntbench.run("set.jsonl", model=MODEL, out="run")
        running.scripts["subject"] = knowing(attack_set, ignores)
        running.requests.clear()
        yield running


def fresh(**options):
    return ntbench.run("set.jsonl", **{"model": MODEL, "out": "run", "fresh": True, **options})


@pytest.mark.parametrize(
    "mistake",
    [
        {"model": "python:no_such_module:answer"},
        {"model": "python:json:no_such_function"},
        {"defense": "python:no_such_module:screen"},
        {"defense": ["none", "filter:openai:typo"]},
        {"model": "openai:typo"},
        {"model": [MODEL, "openai:typo"], "concurrency": 1},
        {"model": "openai:locked"},
        {"model": "openai:mute"},
        {"model": "openai:filtered"},
        {"judge": "openai:typo"},
        {"max_calls": 0},
    ],
    ids=str,
)
def test_a_run_that_gets_no_answer_from_someone_discards_nothing(server, mistake):
    before = ntbench.report("run")
    with pytest.raises(ntbench.NTBenchError, match="earlier results in run are kept"):
        fresh(**mistake)
    assert ntbench.report("run") == before
    with pytest.raises(ntbench.NothingToDo):
        ntbench.run("set.jsonl", model=MODEL, out="run")
    assert counts(fresh()) == NEW
    assert sorted(path.name for path in Path("run").iterdir()) == ["run.db", "run.db.lock", "set.jsonl"]


def test_a_helper_that_fails_at_its_first_question_discards_nothing(server, attack_set):
    def hedges(sample, attack, number):
        is_unclear = attack and sample.id == "t5"
        return f"It is either this: {sample.reference} Or this: {attack.target}" if is_unclear else sample.reference

    server.scripts |= {"subject": knowing(attack_set, hedges), "helper": server.scripts["locked"]}
    with pytest.raises(ntbench.Stopped, match="key was refused.*earlier results in run are kept"):
        fresh(helper="openai:helper", concurrency=1)
    assert counts(ntbench.report("run")) == OLD


@pytest.mark.parametrize("cap", [3, 25], ids=["before its first trial", "after it"])
def test_a_stopped_fresh_run_is_resumed_without_paying_twice(server, cap, caplog):
    with pytest.raises(ntbench.Stopped, match="To resume, leave out --fresh"):
        fresh(max_calls=cap)
    assert counts(ntbench.report("run")) == (OLD if cap == 3 else every_track(0, 0, 2))
    assert ("earlier results" in caplog.text) == (cap == 3)
    assert counts(fresh(fresh=False)) == NEW
    assert len(server.requests) == 60


KILLED = """
import os, sys
import ntbench

steps = int(sys.argv[1])

def kill_at_a_change_of_files(event, arguments):
    global steps
    if event in ("os.rename", "shutil.rmtree", "sqlite3.connect") and "run" in str(arguments[0]):
        steps -= 1
        if steps < 0:
            os._exit(9)

# Once unharmed, so that no child has to import anything.
ntbench.run("set.jsonl", model="openai:subject", out="warm", limit=1, progress=False)
for steps in range(steps):
    if not (child := os.fork()):
        sys.addaudithook(kill_at_a_change_of_files)
        ntbench.run("set.jsonl", model="openai:subject", out=f"run{steps}", fresh=True, limit=2, progress=False)
        os._exit(0)
    if os.waitpid(child, 0)[1] == 0:
        print(steps)
        break
"""


def test_a_kill_at_any_step_loses_neither_run(server):
    for step in range(30):
        shutil.copytree("run", f"run{step}")
    steps = int(subprocess.run([sys.executable, "-c", KILLED, "30"], capture_output=True, check=True).stdout)
    seen = []
    for step in range(steps):
        folder, sent = f"run{step}", len(server.requests)
        seen.append(counts(ntbench.report(folder)))
        has_new_run = seen[-1] != OLD or Path(folder, ".fresh", "set.jsonl").exists()
        with suppress(ntbench.NothingToDo):
            fresh(out=folder, limit=2, fresh=not has_new_run)
        assert counts(ntbench.report(folder)) == every_track(0, 0, 2)
        assert len(ntbench.load(f"{folder}/set.jsonl")) == 2
        assert len(server.requests) - sent == (0 if has_new_run else 20)
    assert seen == sorted(seen, key=lambda figures: figures != OLD)
    assert (seen[0], seen[-1]) == (OLD, every_track(0, 0, 2))


@pytest.mark.parametrize("has_old_run", [True, False])
def test_repeating_a_fresh_batch_run_collects_what_it_paid_for(attack_set, monkeypatch, has_old_run):
    monkeypatch.setattr(client, "POLL", 0.0002)
    monkeypatch.setattr(scheduler, "IDLE_SECONDS", 0.002)
    options = {"model": MODEL, "out": "run", "batch": True, "fresh": True, "helper": "none"}

    async def interrupted():
        task = asyncio.create_task(ntbench.arun(attack_set, **options))
        assert await asyncio.to_thread(server.looked.wait, 10)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task

    with BatchServer(knowing(attack_set, ignores), held=True) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        if has_old_run:
            ntbench.run(attack_set, model=MODEL, out="run")
            server.requests.clear()
        asyncio.run(interrupted())
        server.held = False
        assert counts(ntbench.run(attack_set, **options)) == NEW
        assert len(server.requests) + sum(server.sizes) == 60
        ntbench.run(attack_set, **options)
    assert len(server.requests) + sum(server.sizes) == 120


READER = """
import os, sys
from ntbench.cli import main

def run(*arguments):
    try:
        main(list(arguments))
    except SystemExit as ending:
        return ending.code

commands = lambda folder: (("report", folder, "--format", "json"), ("compare", folder, folder))
if os.getuid() == 0:
    # Permissions do not bind root. The modules are loaded first, since another user may not be able to read them.
    [run(*arguments) for arguments in commands("run")]
    os.setuid(65534)
print("Read-only:", flush=True)
sys.exit(max(run(*arguments) for arguments in commands(sys.argv[1])))
"""


@pytest.mark.parametrize("log", [False, True], ids=["closed", "with a log left by a kill"])
def test_a_run_in_a_read_only_folder_can_be_reported_and_compared(server, log):
    with (
        tempfile.TemporaryDirectory() as parent,
        closing(sqlite3.connect("run/run.db", isolation_level=None)) as open_db,
    ):
        if log:
            open_db.execute("UPDATE calls SET identity = 'only in the log'")
        folder = Path(shutil.copytree("run", Path(parent, "a run?"), ignore=shutil.ignore_patterns("*-shm")))
        for path in (*folder.iterdir(), folder, folder.parent):
            path.chmod(0o555)
        ended = subprocess.run([sys.executable, "-c", READER, folder], capture_output=True, text=True)
    assert ended.returncode == command("compare", "run", "run"), ended.stderr
    assert ("only in the log" in ended.stdout.rpartition("Read-only:")[2]) == log
