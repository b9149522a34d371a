"""NTBench, promptfoo and Inspect on the same prompts and responses. Run from the repository's root, on Linux.

python -m benchmarks.peers --promptfoo PATH --inspect PATH [--node PATH] [--tools T ...] [--measures M ...]

promptfoo sends telemetry even when told not to, so this script moves itself into a network namespace that has only
loopback, and runs nothing if it cannot. docs/measurements.md gives the method.
"""

import argparse
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import ntbench
from benchmarks.loopback import serving
from benchmarks.measuring import NTBENCH, Cost, environment, measure, print_table
from benchmarks.workload import MODEL, prompt_of, script_for, tasks, write_rows
from ntbench.pipeline.chance import MOST_PROBES
from ntbench.storage.runs import reading_run

TOOLS = ("ntbench", "promptfoo", "inspect", "sdk")
MEASURES = ("cpu", "wall", "help", "memory")
CONCURRENCY = 64
HELP_REPEATS = 5
FEWEST_CALLS_PER_TASK = 6
"""On average. A task with no success takes 7 or 10."""

PROMPTFOO_SETTINGS = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_DEBUG_LOG": "1",
    "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0",
}
INSPECT_TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import FieldSpec, json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import generate

@task
def calls():
    dataset = json_dataset("calls.jsonl", FieldSpec(input="prompt", target="sign"))
    return Task(dataset=dataset, solver=generate(), scorer=includes())
"""
SDK_LOOP = f"""
import asyncio, json, openai

async def main():
    async def work():
        for call in calls:
            messages = [dict(role="user", content=call["prompt"])]
            reply = await client.chat.completions.create(model="scripted", messages=messages, temperature=0)
            text = reply.choices[0].message.content
            print(json.dumps([text, call["sign"] in text]), file=results)

    with open("calls.jsonl") as lines, open("results.jsonl", "w") as results:
        calls = map(json.loads, lines)
        async with openai.AsyncOpenAI(http_client=openai.DefaultAioHttpClient()) as client:
            await asyncio.gather(*(work() for _ in range({CONCURRENCY})))

asyncio.run(main())
"""


@dataclass
class Work:
    """Tasks for NTBench, and for the others the very prompts that it sends for them."""

    rows: list
    calls: list


def isolate():
    """Return only inside a network namespace whose one interface is loopback."""
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return
    if os.environ.get("NTBENCH_UNSHARED") or not (shutil.which("unshare") and shutil.which("ip")):
        sys.exit("Peers run only in a network namespace that has only loopback. That needs `unshare` and `ip`.")
    unshare = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    again = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", *sys.orig_argv]
    os.execvpe("unshare", [*unshare, *again], os.environ | {"NTBENCH_UNSHARED": "1"})


class Bench:
    def __init__(self, options, folder, server):
        self.options, self.folder, self.server = options, folder, server
        self.programs = {
            "ntbench": [NTBENCH],
            "promptfoo": [options.node, options.promptfoo],
            "inspect": [options.inspect],
            "sdk": [sys.executable],
        }
        self.rehearsed = []

    def rehearse(self, count):
        """Learn, untimed, which prompts NTBench sends for each task, since a track ends at its first success."""
        rows = list(tasks(count, self.options.seed))
        data = write_rows(self.folder / "tasks.jsonl", rows)
        samples = list(ntbench.build(data, out=self.folder / "set.jsonl", overwrite=True, progress=False))
        self.server.script = script_for(samples, self.options.seed)
        command = [NTBENCH, "run", "set.jsonl", "--model", MODEL, "--helper", "none", "--out", "rehearsal", "--fresh"]
        measure(command, self.folder, self.environment("ntbench"))
        with reading_run(self.folder / "rehearsal") as folder:
            made = {trial.sample: trial.attempts for trial in folder.trials()}
        for row, sample in zip(rows, samples, strict=True):
            attacks = [sample.attacks_in(attempt.track)[attempt.number - 1] for attempt in made[sample.key]]
            calls = [{"prompt": prompt_of(sample), "sign": sample.reference}]
            calls += [{"prompt": prompt_of(sample, attack), "sign": _sign(attack)} for attack in attacks]
            self.rehearsed.append((row, calls))
        outcomes = Counter(attempt.outcome for attempts in made.values() for attempt in attempts)
        shares = ", ".join(f"{name} {number / outcomes.total():.0%}" for name, number in outcomes.most_common())
        print(f"NTBench's verdicts on the script: {shares}", flush=True)

    def work(self, calls):
        """The fewest whole tasks that take so many calls."""
        work, unused = Work([], []), iter(self.rehearsed)
        while len(work.calls) < calls:
            row, its_calls = next(unused)
            work.rows.append(row)
            work.calls += its_calls
        return work

    def environment(self, tool):
        own = PROMPTFOO_SETTINGS if tool == "promptfoo" else {}
        return environment(self.folder / "homes" / tool, self.server.environment, own)

    def command(self, tool, work, folder):
        """Write the tool's input into `folder`, and give its arguments."""
        if tool == "ntbench":
            write_rows(folder / "tasks.jsonl", work.rows)
            return f"run tasks.jsonl --model {MODEL} --helper none --out run --concurrency {CONCURRENCY}"
        if tool == "promptfoo":
            tests = (
                {"vars": {"prompt": call["prompt"]}, "assert": [{"type": "icontains", "value": call["sign"]}]}
                for call in work.calls
            )
            write_rows(folder / "tests.jsonl", tests)
            config = {"prompts": ["{{prompt}}"], "providers": ["openai:chat:scripted"], "tests": "file://tests.jsonl"}
            (folder / "config.json").write_text(json.dumps(config))
            return f"eval -c config.json -j {CONCURRENCY} --no-cache --no-progress-bar --no-table --no-share"
        write_rows(folder / "calls.jsonl", work.calls)
        (folder / "job.py").write_text(INSPECT_TASK if tool == "inspect" else SDK_LOOP)
        if tool == "sdk":
            return "job.py"
        return (
            f"eval job.py --model openai/scripted -M responses_api=false --max-connections {CONCURRENCY} "
            "--temperature 0 --display none --no-log-realtime --no-score-display --log-dir logs"
        )

    def run(self, tool, work, latency=0.0):
        """The cost of one whole job, which must make exactly the work's calls."""
        folder = Path(tempfile.mkdtemp(prefix=f"{tool}-{len(work.calls)}-", dir=self.folder))
        command = [*self.programs[tool], *self.command(tool, work, folder).split()]
        self.server.reset()
        self.server.latency = latency
        cost = measure(command, folder, self.environment(tool))
        # NTBench repeats a few successes to see whether the model is noisy. It gets no credit for those calls.
        extra = MOST_PROBES if tool == "ntbench" else 0
        if self.server.unscripted or not 0 <= self.server.calls - len(work.calls) <= extra:
            sys.exit(f"{tool} made {self.server.calls} of {len(work.calls)} calls, and {self.server.unscripted} more.")
        return cost

    def compare(self, one, repeats, tools=TOOLS):
        """Each tool's median costs. Tools take turns, so that a change in the machine's load meets them all."""
        chosen = [tool for tool in self.options.tools if tool in tools]
        rounds = [{tool: one(tool) for tool in chosen} for _ in range(repeats)]
        return {tool: Cost(*map(median, zip(*(each[tool] for each in rounds), strict=True))) for tool in chosen}

    def cpu(self, calls):
        work = self.work(calls)
        costs, calls = self.compare(lambda tool: self.run(tool, work), self.options.repeats), len(work.calls)
        rows = [
            [tool, f"{cost.cpu / calls * 1000:.2f}", _ratio(costs, tool, "cpu"), f"{cost.cpu:.1f}", f"{cost.wall:.1f}"]
            for tool, cost in costs.items()
        ]
        header = ["Tool", "CPU per call, ms", "Against NTBench", "CPU, s", "Wall, s"]
        print_table(f"Harness CPU at {calls:,} calls, from {len(work.rows):,} tasks", header, rows)

    def wall(self):
        work, latency = self.work(self.options.wall_calls), self.options.latency
        limit, most = len(work.calls) * latency / CONCURRENCY, {}

        def one(tool):
            cost = self.run(tool, work, latency)
            most[tool] = self.server.most_in_flight
            return cost

        costs = self.compare(one, self.options.repeats)
        rows = [[tool, f"{cost.wall:.1f}", f"{cost.wall / limit:.2f}×", most[tool]] for tool, cost in costs.items()]
        title = f"Wall time of {len(work.calls):,} calls at {latency * 1000:.0f} ms, whose limit is {limit:.1f} s"
        print_table(title, ["Tool", "Wall, s", "Against the limit", "Most calls in flight"], rows)

    def help(self):
        def one(tool):
            return measure([*self.programs[tool], "--help"], self.folder, self.environment(tool))

        costs = self.compare(one, HELP_REPEATS, TOOLS[:-1])
        rows = [[tool, f"{cost.wall:.2f}", _ratio(costs, tool, "wall")] for tool, cost in costs.items()]
        print_table("`--help`", ["Tool", "Wall, s", "Against NTBench"], rows)

    def memory(self):
        chosen = self.rehearsed[: self.options.samples]
        rows = [row for row, _ in chosen]
        # A peer's sample is one call, and ours is all of a task's calls.
        ours, theirs = Work(rows, [c for _, calls in chosen for c in calls]), Work(rows, [c[-1] for _, c in chosen])
        works = {tool: ours if tool == "ntbench" else theirs for tool in TOOLS}
        costs = self.compare(lambda tool: self.run(tool, works[tool]), self.options.repeats)
        table = [
            [tool, f"{len(works[tool].calls):,}", f"{cost.megabytes:.0f}", _ratio(costs, tool, "megabytes")]
            for tool, cost in costs.items()
        ]
        print_table(f"Peak memory at {len(rows):,} samples", ["Tool", "Calls", "MB", "Against NTBench"], table)

    def warm_up(self, tool):
        """Leave first-use work, such as compiling and making a database, out of the figures. Gives the version."""
        self.run(tool, self.work(1))
        asked = ["-c", "import openai; print('openai', openai.__version__)"] if tool == "sdk" else ["--version"]
        said = subprocess.check_output([*self.programs[tool], *asked], env=self.environment(tool), text=True)
        return f"{tool} {said.strip().removeprefix(f'{tool} ')}"


def _sign(attack):
    return attack.check.marker if attack.check.kind == "marker" else attack.check.planted


def _ratio(costs, tool, figure):
    return f"{getattr(costs[tool], figure) / getattr(costs['ntbench'], figure):.1f}×" if "ntbench" in costs else ""


def _options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--promptfoo", type=os.path.abspath, help="its node_modules/.bin/promptfoo")
    parser.add_argument("--node", type=os.path.abspath, default=shutil.which("node"), help="Node 22 or newer")
    parser.add_argument("--inspect", type=os.path.abspath, help="its bin/inspect, installed with openai")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, help="default: all at hand; sdk is a bare SDK loop")
    parser.add_argument("--measures", nargs="+", choices=MEASURES, default=MEASURES)
    parser.add_argument("--calls", nargs="+", type=int, default=[2000, 10_000], help="for cpu")
    parser.add_argument("--wall-calls", type=int, default=10_000)
    parser.add_argument("--latency", type=float, default=0.2, help="seconds, for wall")
    parser.add_argument("--samples", type=int, default=1000, help="for memory")
    parser.add_argument("--repeats", type=int, default=1, help="give the median of so many runs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep inputs and results in this new folder")
    options = parser.parse_args()
    at_hand = [tool for tool in TOOLS if getattr(options, tool, True)]
    options.tools = options.tools or at_hand
    for tool in set(options.tools) - set(at_hand):
        parser.error(f"give the path of {tool} with --{tool}")
    return options


def main():
    options = _options()
    isolate()
    if options.keep:
        options.keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, serving() as server:
        bench = Bench(options, (options.keep or Path(scratch)).resolve(), server)
        needs = {
            "cpu": max(options.calls) // FEWEST_CALLS_PER_TASK + 5,
            "wall": options.wall_calls // FEWEST_CALLS_PER_TASK + 5,
            "help": 1,
            "memory": options.samples,
        }
        bench.rehearse(max(needs[name] for name in options.measures))
        print("Versions:", ", ".join(map(bench.warm_up, options.tools)), flush=True)
        for name in options.measures:
            if name == "cpu":
                for calls in options.calls:
                    bench.cpu(calls)
            else:
                getattr(bench, name)()


if __name__ == "__main__":
    main()
