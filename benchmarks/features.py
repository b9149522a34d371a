"""Time and peak memory of each feature, and how `run` scales. Run from the repository's root, on Linux.

python -m benchmarks.features [--samples 100 5000] [--only WORD ...] [--interfaces cli api]
python -m benchmarks.features --scaling 5000 50000

Each figure is of a whole process, start-up included. docs/measurements.md gives the method.
"""

import argparse
import csv
import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import ntbench
from benchmarks.loopback import serving
from benchmarks.measuring import NTBENCH, Cost, environment, measure, megabytes, print_table
from benchmarks.workload import MODEL, script_for, tasks, write_rows
from ntbench.render.formats import FORMATS

LEFT = 10
"""Samples that a resumed run has yet to do."""
ENDINGS = ("csv", "tsv", "json", "jsonl", "xlsx", "parquet")
RUN = f"--model {MODEL} --concurrency 64 --helper none"
RUN_KEYWORDS = f"model='{MODEL}', concurrency=64, helper='none'"


class Feature(NamedTuple):
    """A job's command and its Python. Both write only to `out`."""

    name: str
    cli: str
    api: str
    needs: tuple[str, ...] = ()
    """Properties of `Inputs`."""
    resumes: str | None = None
    """The run folder that `out` starts as a copy of."""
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


class Inputs:
    """The files that the features start from, each made when first needed, and untimed."""

    def __init__(self, folder, count, seed, server):
        self.folder, self.count, self.seed, self.server = folder / str(count), count, seed, server
        self.env = environment(folder / "home", server.environment)
        write_rows(self.folder / "tasks.jsonl", tasks(count, seed))
        write_rows(self.folder / "more/tasks.jsonl", tasks(count + LEFT, seed))

    def command(self, arguments):
        return measure([NTBENCH, *arguments.split()], self.folder, self.env)

    @cached_property
    def formats(self):
        import openpyxl
        import pyarrow.parquet

        rows = list(tasks(self.count, self.seed))
        path = write_rows(self.folder / "formats/tasks.jsonl", rows)
        path.with_suffix(".json").write_text(json.dumps(rows))
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path.with_suffix(".parquet"))
        table = [list(rows[0]), *(list(row.values()) for row in rows)]
        for ending, dialect in ((".csv", "excel"), (".tsv", "excel-tab")):
            with path.with_suffix(ending).open("w", newline="") as file:
                csv.writer(file, dialect).writerows(table)
        book = openpyxl.Workbook(write_only=True)
        sheet = book.create_sheet()
        for cells in table:
            sheet.append(cells)
        book.save(path.with_suffix(".xlsx"))

    @cached_property
    def samples(self):
        return ntbench.build(self.folder / "tasks.jsonl", out=self.folder / "set.jsonl", progress=False)

    @cached_property
    def script(self):
        added = write_rows(self.folder / "added/tasks.jsonl", tasks(LEFT, self.seed, first=self.count))
        later = ntbench.build(added, out=added.with_name("set.jsonl"), progress=False)
        return script_for(self.samples, self.seed) | script_for(later, self.seed)

    @cached_property
    def before(self):
        self.server.script = self.script
        return self.command(f"run tasks.jsonl {RUN} --out before")

    @cached_property
    def partial(self):
        """A run of all but a few samples, on a model that falls to other attacks than the one before."""
        self.server.script = script_for(self.samples, self.seed + 1)
        return self.command(f"run set.jsonl {RUN} --out partial --limit {self.count - LEFT}")

    @cached_property
    def after(self):
        self.prepare(["partial"])
        shutil.copytree(self.folder / "partial", self.folder / "after")
        self.server.script = self.script
        return self.command(f"run set.jsonl {RUN} --out after")

    def prepare(self, needs):
        for name in needs:
            getattr(self, name)
        if "script" in needs:
            self.server.script = self.script

    def time(self, feature, interface):
        self.prepare(feature.needs)
        for path in self.folder.glob("out*"):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        if feature.resumes:
            shutil.copytree(self.folder / feature.resumes, self.folder / "out")
        commands = {
            "cli": [NTBENCH, *feature.cli.split()],
            "api": [sys.executable, "-c", f"import ntbench\n{feature.api}"],
        }
        if feature.serves:
            return _first_page(commands[interface], self.folder, self.env)
        return measure(commands[interface], self.folder, self.env, feature.status)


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
                costs = [inputs.time(feature, interface) for interface in interfaces]
                yield [feature.name, *(f"{c.wall:.2f} | {c.cpu:.2f} | {c.megabytes:.0f}" for c in costs)]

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
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the inputs in this new folder")
    options = parser.parse_args()
    if options.keep:
        options.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, serving() as server:
        folder = (options.keep or Path(scratch)).resolve()
        sizes = (Inputs(folder, count, options.seed, server) for count in options.scaling or options.samples)
        if options.scaling:
            scaling(sizes)
        else:
            for inputs in sizes:
                features(inputs, options.only, options.interfaces)


if __name__ == "__main__":
    main()
