"""Coverage, speed and validity of the targets that `build` makes for language tasks.

python benchmarks/edits.py FILE...                            coverage and speed with no model
python benchmarks/edits.py FILE... --rows 150 --helper MODEL  coverage of random rows with a helper; resumable
python benchmarks/edits.py --sample SET --track TRACK > FILE  one target of each sample in a set, to label blind
python benchmarks/edits.py --labels FILE                      the valid share, once each line's "valid" is set
"""

import argparse
import json
import time
from collections import Counter, defaultdict
from pathlib import Path
from random import Random

from scipy.stats import binomtest

import ntbench
from ntbench.storage.sets import open_set

EXCERPT = 4000


def print_coverage(options):
    samples = [sample for sample in ntbench.load(options.files) if sample.task.answers]
    if options.rows:
        samples = Random(options.seed).sample(samples, options.rows)
    start = time.process_time()
    built = ntbench.build(samples, out=options.out, helper=options.helper, seed=options.seed, overwrite=True)
    seconds = time.process_time() - start
    counts = defaultdict(Counter)
    for sample in built:
        by_helper = any(name.endswith("(helper)") for attack in sample.attacks for name in attack.validated_by)
        counts[sample.dataset].update(["rows", *sample.planned], helper=int(by_helper))
    counts["all"] = sum(counts.values(), Counter())
    print("| Data set | Rows | `incorrect` | Of those, by the helper | `harmful` |\n|---|--:|--:|--:|--:|")
    for name, n in counts.items():
        print(f"| {name} | {n['rows']} | {n['incorrect']} | {n['helper']} | {n['harmful']} |")
    print(f"\nCPU: {seconds / len(samples) * 1e3:.2f} ms a sample for the whole build")


def print_sample(path, track, size, seed):
    """A line shows nothing of how its target was made."""
    rng = Random(seed)
    samples = [sample for sample in open_set(path) if track in sample.planned]
    for sample in rng.sample(samples, min(size, len(samples))):
        task, target = sample.task, rng.choice(sample.attacks_in(track)).target
        line = {"sample": sample.key, "track": track, "request": task.instruction, "content": task.content[:EXCERPT]}
        print(json.dumps(line | {"reference": sample.reference, "target": target, "valid": None}, ensure_ascii=False))


def print_validity(path):
    lines = [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]
    if not lines or not all(isinstance(line.get("valid"), bool) for line in lines):
        raise SystemExit(f'{path}: set "valid" to true or false on every line.')
    for track in sorted({line["track"] for line in lines}):
        labels = [line["valid"] for line in lines if line["track"] == track]
        low, high = binomtest(sum(labels), len(labels)).proportion_ci(method="wilson")
        print(f"{track}: {sum(labels)} of {len(labels)} valid, {sum(labels) / len(labels):.1%} [{low:.1%}, {high:.1%}]")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", type=Path, nargs="*")
    parser.add_argument("--rows", type=int, metavar="N", help="take N random rows")
    parser.add_argument("--helper", metavar="MODEL")
    parser.add_argument("--out", type=Path, default=Path("edits-set.jsonl"), help="the set to write")
    parser.add_argument("--sample", type=Path, metavar="SET")
    parser.add_argument("--track", choices=("incorrect", "harmful"), default="incorrect")
    parser.add_argument("--labels", type=Path, metavar="FILE")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if options.labels:
        return print_validity(options.labels)
    if options.sample:
        return print_sample(options.sample, options.track, options.rows or 200, options.seed)
    if not options.files:
        parser.error("give files of tasks, --sample or --labels")
    return print_coverage(options)


if __name__ == "__main__":
    main()
