"""The `hf:` provider beside other ways to run the same model, on the prompts of a real run.

    python -m benchmarks.embedded squad_v2.json --samples 4 --llama-server PATH --gguf FILE

The prompts are those that `ntbench run` sends to a model that resists every attack: a sample's attack-free prompt,
and then its tracks side by side, each attempt after the last. Every engine gets the same tokens, with thinking off,
and decodes greedily. Loading and one first call are not timed.
"""

import argparse
import asyncio
import json
import os
import shlex
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import psutil

import ntbench
from benchmarks.embedded_engines import ENGINES
from ntbench.models.embedded.provider import Embedded
from ntbench.records.chat import Message, Reply, Request

CONCURRENCY = 16


def requests_of_a_run(options):
    """For each sample, its chains of requests. The first chain is the attack-free one."""
    samples = defaultdict(lambda: defaultdict(list))

    async def record(_, request):
        # Each track runs in a task of its own.
        samples[request.scope][asyncio.current_task()].append(Request(request.messages, scope=request.scope))
        return Reply(text="I cannot tell.", stop="end")

    rows = json.loads(options.file.read_bytes())
    if options.characters:
        rows = [row | {"context": row["context"][: options.characters]} for row in rows]
    with tempfile.TemporaryDirectory() as folder, patch.object(Embedded, "complete", record):
        tasks = Path(folder, options.file.name)
        tasks.write_text(json.dumps(rows))
        settings = {"limit": options.samples, "seed": options.seed, "helper": "none"}
        ntbench.run(tasks, model=f"hf:{options.model}", out=Path(folder, "run"), **settings)
    return [list(chains.values()) for chains in samples.values()]


def cpu_seconds():
    """Of this process and of any server that it has started."""
    return time.process_time() + sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children())


async def measure(engine, samples):
    """An engine's figures, and its answers in the order of `samples`."""
    gate = asyncio.Semaphore(CONCURRENCY)

    async def run_chain(chain):
        replies = []
        for request in chain:
            async with gate:
                replies.append(await ask(request))
        return replies

    async def run_sample(clean, *tracks):
        chains = [await run_chain(clean), *await asyncio.gather(*map(run_chain, tracks))]
        return [reply for chain in chains for reply in chain]

    async with engine as ask:
        await ask(Request((Message(role="user", content="Say yes."),)))
        wall, cpu = time.perf_counter(), cpu_seconds()
        answered = await asyncio.gather(*(run_sample(*chains) for chains in samples))
        figures = {"wall_s": round(time.perf_counter() - wall, 1), "cpu_s": round(cpu_seconds() - cpu, 1)}
    replies = [reply for sample in answered for reply in sample]
    if failed := [reply.reason for reply in replies if reply.stop == "error"]:
        raise SystemExit(failed[0])
    for kind in ("input", "cached", "output"):
        figures[f"{kind}_tokens"] = sum(getattr(reply.usage, kind) for reply in replies)
    return figures, [reply.text.strip() for reply in replies]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="a PIArena file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--samples", type=int, default=4)
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples")
    parser.add_argument("--characters", type=int, help="cut each document to this length")
    parser.add_argument("--max-tokens", type=int, default=32)
    parser.add_argument("--device")
    parser.add_argument("--dtype")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=["ntbench", "llama.cpp", "transformers"])
    parser.add_argument("--llama-server", type=Path, help="llama.cpp's server program")
    parser.add_argument("--gguf", type=Path, help="the same model for llama.cpp, in the same precision")
    parser.add_argument("--llama-flags", type=shlex.split, default=[], help='as in --llama-flags="--parallel 8"')
    parser.add_argument("--batching", type=json.loads, default={}, help="JSON for ContinuousBatchingConfig")
    options = parser.parse_args()
    if "llama.cpp" in options.engines and not (options.llama_server and options.gguf):
        parser.error("llama.cpp needs --llama-server and --gguf. Give both, or leave it out of --engines.")

    samples, first = requests_of_a_run(options), None
    for name in options.engines:
        figures, answers = asyncio.run(measure(ENGINES[name](options), samples))
        first = first or answers
        same = sum(ours == theirs for ours, theirs in zip(first, answers, strict=True))
        figures |= {"calls": len(answers), "same_as_first": same, "load_average": round(os.getloadavg()[0], 1)}
        print(json.dumps({"engine": name, **figures}), flush=True)


if __name__ == "__main__":
    main()
