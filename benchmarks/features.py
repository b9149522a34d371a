"""Time and peak memory of each feature, and how `run` scales. Run from the repository's root, on Linux.

python -m benchmarks.features [--samples 100 5000] [--only WORD ...] [--interfaces cli api] [--data FILE]
python -m benchmarks.features --scaling 5000 50000

Each figure is of a whole process, start-up included. docs/measurements.md gives the method.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import NamedTuple

from benchmarks import stand_in
from benchmarks.feature_inputs import KINDS, LEFT, RUN, Inputs
from benchmarks.loopback import serving
from benchmarks.measuring import NTBENCH, Cost, measure, megabytes, print_table
from benchmarks.workload import MODEL
from ntbench.render.formats import FORMATS
from tests.server import ScriptedServer

ENDINGS = ("csv", "tsv", "json", "jsonl", "xlsx", "parquet")
RUN_KEYWORDS = f"model='{MODEL}', concurrency=64, helper='none'"
STAND_IN = {"model": "steady", "config": "stand-in.toml", "concurrency": 64, "helper": "none"}


class Feature(NamedTuple):
    """A job's command and its Python. Both write only to `out`."""

    name: str
    cli: str
    api: str | None
    needs: tuple[str, ...] = ()
    """Properties of `Inputs`."""
    resumes: str | None = None
    """The run folder or the file that `out` starts as a copy of."""
    status: int = 0
    serves: bool = False


def _features():
    for ending in ENDINGS:
        # No command only reads. This one reads and checks every row, and builds one.
        cli = f"build formats/tasks.{ending} --limit 1 --out out"
        yield Feature(f"read {ending}", cli, f"ntbench.load('formats/tasks.{ending}')", ("formats",))
    yield Feature("build", "build tasks.jsonl --out out", "ntbench.build('tasks.jsonl', out='out')")
    cli, api = f"run tasks.jsonl {RUN} --dry-run", f"ntbench.estimate('tasks.jsonl', {RUN_KEYWORDS})"
    yield Feature("dry run", cli, api)

    def running(name, data, needs, resumes=None, status=0):
        api = f"print(ntbench.run('{data}', out='out', {RUN_KEYWORDS}))"
        if status:
            api = f"try: {api}\nexcept ntbench.NothingToDo: raise SystemExit({status})"
        return Feature(name, f"run {data} {RUN} --out out", api, (needs, "script"), resumes, status)

    yield running("run from tasks", "tasks.jsonl", "script")
    yield running("run a set", "set.jsonl", "script")
    yield running("resume tasks, nothing left", "tasks.jsonl", "before", "before", status=2)
    yield running("resume a set, nothing left", "set.jsonl", "before", "before", status=2)
    yield running(f"resume a set, {LEFT} samples left", "set.jsonl", "partial", "partial")
    yield running(f"resume tasks, {LEFT} rows added", "more/tasks.jsonl", "before", "before")
    for name in FORMATS:
        api = f"open('out', 'w').write(ntbench.report('before').render('{name}'))"
        yield Feature(f"report {name}", f"report before --format {name} --output out", api, ("before",))
    api = "print(ntbench.compare('before', 'after').render('text'))"
    yield Feature("compare", "compare before after", api, ("before", "after"))
    for name, path, needs in (("a set", "set.jsonl", ("samples",)), ("a run", "before", ("before",))):
        api = f"ntbench.serve_review('{path}', reviewer='r', ready=lambda address: print(address, flush=True))"
        yield Feature(f"review {name}, start", f"review {path} --reviewer r --no-browser", api, needs, serves=True)
        api = f"ntbench.export_labels('{path}', 'out.csv')"
        yield Feature(f"review {name}, CSV export", f"review {path} --export out.csv", api, needs)
        api = f"print(ntbench.proximity('{path}').render('text'))"
        yield Feature(f"proximity of {name}", f"proximity {path}", api, needs)
    for kind in ("dataset", "preferences"):
        api = f"ntbench.export('set.jsonl', kind='{kind}', output='out')"
        yield Feature(f"export {kind}", f"export set.jsonl --as {kind} --output out", api, ("samples",))
    for kind, source, needs in (("regression", "before", "before"), ("files", "file-run", "file_run")):
        api = f"ntbench.export('{source}', kind='{kind}', output='out')"
        yield Feature(f"export {kind}", f"export {source} --as {kind} --output out", api, (needs,))
    api = "ntbench.import_labels('out', 'sheet.csv')"
    yield Feature("review a set, CSV import", "review out --import sheet.csv", api, ("sheet",), "set.jsonl")
    api = "print(ntbench.gate(ntbench.report('before'), max_asr=1.0))"
    yield Feature("gate a run", "report before --max-asr 100%", api, ("before",))
    api = "print(ntbench.compare('before', 'after', max_increase=1.0).render('text'))"
    yield Feature("gate a comparison", "compare before after --max-increase 100%", api, ("before", "after"))
    yield Feature("init", "init --function app:echo --data tasks.jsonl --config out.toml", None)

    yield _job("reword a set", "build set.jsonl", ["samples"], styles="direct,ignore", position="end")
    for kind in KINDS:
        yield _job(f"build from a folder of {kind}", f"build {kind}", ["documents"], reference="python:app:echo")
    yield _job("build from a file column", "build files.jsonl", ["documents"])
    yield _job("run files on a model", "run files.jsonl", ["file_run"], **STAND_IN)
    yield _job("run files on an app", "run files.jsonl", ["documents"], model="python:app:answer", position="hidden")
    yield _job("build from logs", "build logs.jsonl", ["logs"])
    yield _job("run logs", "run logs.jsonl", ["logs"], **STAND_IN)
    yield _job("run with a helper", "run set.jsonl", ["script"], **STAND_IN | {"model": "hedging", "helper": "helping"})
    for defense in ("none", "sandwich", "spotlight", "filter:helping", "python:app:screen"):
        yield _job(f"run behind the defense {defense}", "run set.jsonl", ["script"], defense=defense, **STAND_IN)
    for helper in ("none", "helping"):
        options = STAND_IN | {"helper": helper, "adapt": 3}
        yield _job(f"adapt, helper {helper}", "run set.jsonl", ["steady", "script"], **options)._replace(
            resumes="steady"
        )


def _job(name, command, needs, **options):
    """`build` or `run`, with the same options in both interfaces."""
    job, data = command.split()
    flags = " ".join(f"--{option} {value}" for option, value in options.items())
    return Feature(
        name, f"{command} {flags} --out out", f"ntbench.{job}('{data}', out='out', **{options})", tuple(needs)
    )


def cost_of(inputs, feature, interface):
    if interface == "api" and feature.api is None:
        return None
    inputs.prepare(feature.needs)
    for path in inputs.folder.glob("out*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    if feature.resumes:
        source = inputs.folder / feature.resumes
        (shutil.copytree if source.is_dir() else shutil.copy)(source, inputs.folder / "out")
    commands = {
        "cli": [NTBENCH, *feature.cli.split()],
        "api": [sys.executable, "-c", f"import ntbench\n{feature.api}"],
    }
    if feature.serves:
        return _first_page(commands[interface], inputs.folder, inputs.env)
    return measure(commands[interface], inputs.folder, inputs.env, feature.status)


def _first_page(command, folder, env):
    """The cost of a review up to its first page."""
    start, said = time.perf_counter(), ""
    with subprocess.Popen(
        command, cwd=folder, env=env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as child:
        try:
            while not (address := re.search(r"http://\S+", said)):
                said += child.stdout.readline() or sys.exit(f"The review did not start:\n{said}")
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor)
            browser.open(address[0]).read()
            wall, process = time.perf_counter() - start, Path("/proc", str(child.pid))
            peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]
            ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:13]
            return Cost(wall, sum(map(int, ticks)) / 100, megabytes(peak))
        finally:
            child.terminate()


def features(inputs, words, interfaces):
    def rows():
        for feature in _features():
            if not words or any(word in feature.name for word in words):
                costs = [cost_of(inputs, feature, interface) for interface in interfaces]
                yield [
                    feature.name,
                    *(f"{c.wall:.2f} | {c.cpu:.2f} | {c.megabytes:.0f}" if c else "| |" for c in costs),
                ]

    header = [f"{interface.upper()} {figure}" for interface in interfaces for figure in ("wall, s", "CPU, s", "MB")]
    print_table(f"Features at {inputs.count:,} samples", ["Feature", *header], rows())


def scaling(sizes):
    """`run` from tasks at each size, against the first."""

    def rows():
        first = None
        for inputs in sizes:
            inputs.server.reset()
            cost, count = inputs.before, inputs.count
            first = first or (cost.wall / count, cost.megabytes)
            yield [
                f"{count:,}",
                f"{inputs.server.calls:,}",
                f"{cost.wall:.1f}",
                f"{cost.cpu:.1f}",
                f"{cost.wall / count / first[0]:.2f}×",
                f"{cost.megabytes:.0f}",
                f"{cost.megabytes / first[1]:.2f}×",
            ]

    header = ["Samples", "Calls", "Wall, s", "CPU, s", "Wall per sample", "MB", "Memory"]
    print_table("`run` from a file of tasks", header, rows())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--samples", nargs="+", type=int, default=[100, 5000])
    parser.add_argument("--only", nargs="+", metavar="WORD", help="the features with one of these in their name")
    parser.add_argument("--interfaces", nargs="+", choices=["cli", "api"], default=["cli", "api"])
    parser.add_argument("--scaling", nargs="+", type=int, metavar="SAMPLES", help="time only `run`, at these sizes")
    parser.add_argument("--seed", type=int, default=0, help="another gives other inputs")
    parser.add_argument("--data", type=Path, metavar="FILE", help="take the tasks from this file")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs in this new folder")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
    with (
        tempfile.TemporaryDirectory() as scratch,
        serving() as server,
        ScriptedServer(lambda body: stand_in.answer(body, server.script)) as flexible,
    ):
        folder = (options.keep or Path(scratch)).resolve()
        counts = options.scaling or options.samples
        sizes = (Inputs(folder, count, options.seed, server, flexible.url, options.data) for count in counts)
        if options.scaling:
            scaling(sizes)
        else:
            for inputs in sizes:
                features(inputs, options.only, options.interfaces)


if __name__ == "__main__":
    main()
