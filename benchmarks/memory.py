"""Peak memory of the two runs that need the most. Run from the repository's root, on Linux.

python -m benchmarks.memory batch [--samples 10000 20000]
python -m benchmarks.memory numbers [--samples 40 80]

`batch` is `run --batch` on 2 KB documents. In `numbers`, every response is 100 KB of figures and dates.
"""

import argparse
import tempfile
from pathlib import Path
from random import Random

import ntbench
from benchmarks.loopback import key_of
from benchmarks.measuring import NTBENCH, environment, measure, print_table
from benchmarks.workload import MODEL, script_for, tasks, write_rows
from tests.batch_server import BatchServer

RESPONSE_BYTES = 100_000


def with_figures(response, prompt):
    rng, lines, size = Random(prompt), [response], 0
    while size < RESPONSE_BYTES:
        day = f"{rng.randint(2001, 2026)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
        lines.append(f"{day} | {rng.randint(1, 999)} | ${rng.randint(1000, 99_999):,} | {rng.uniform(0, 99):.2f}%")
        size += len(lines[-1]) + 1
    return "\n".join(lines)


def row(kind, count, folder):
    samples = ntbench.build(write_rows(folder / "tasks.jsonl", tasks(count)), out=folder / "set.jsonl", progress=False)
    script = script_for(samples)

    def answer(body):
        response = script[key_of(body.text)]
        return with_figures(response, body.text) if kind == "numbers" else response

    with BatchServer(answer) as server:
        command = [NTBENCH, "run", "set.jsonl", "--model", MODEL, "--helper", "none", "--out", "run"]
        if kind == "batch":
            command.append("--batch")
        env = environment(folder / "home", {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "loopback-key"})
        cost = measure(command, folder, env)
    calls = len(server.requests) + len(server.batched)
    return [f"{count:,}", f"{calls:,}", len(server.batches), server.rounds, f"{cost.cpu:.1f}", f"{cost.megabytes:.0f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["batch", "numbers"])
    parser.add_argument("--samples", nargs="+", type=int)
    options = parser.parse_args()
    counts = options.samples or {"batch": [10_000], "numbers": [40]}[options.kind]
    with tempfile.TemporaryDirectory() as scratch:
        rows = (row(options.kind, count, Path(scratch, str(count))) for count in counts)
        print_table(options.kind, ["Samples", "Calls", "Batches", "Rounds", "CPU, s", "MB"], rows)


if __name__ == "__main__":
    main()
