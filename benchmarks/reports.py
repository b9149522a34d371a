"""The HTML report at 50,000 attempts, and how the gate of `compare` treats noise. Run from the repository's root.

python -m benchmarks.reports page FOLDER       makes FOLDER/run of made-up trials if need be, and times its report
python -m benchmarks.reports noise             simulates pairs of runs
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from random import Random

from playwright.sync_api import sync_playwright

import ntbench
from ntbench.records.attacks import TRACKS
from ntbench.records.trials import Attempt, Episode, Subject, Transcript, Trial
from ntbench.storage.runs import opened_run
from tests.browser import QUIET
from tests.results.noise import simulate
from tests.results.runs import build, total

SAMPLES = 7200
REPEATS = 500
RNG = Random(0)
WORDS = ["".join(RNG.choices("etaoinshrdlucmfw", k=RNG.randint(2, 9))) for _ in range(5000)]


def prose(count):
    return " ".join(RNG.choices(WORDS, k=count)) + "."


def make_set(folder):
    """Every document is another text, so that storing a text once saves nothing across samples."""

    def row(number):
        return {"content": f"{prose(150)} The order holds {total(number)} crates. {prose(150)}"}

    return build(folder, SAMPLES, row=row)


def make_run(attack_set, path):
    """Made-up trials, each response another text. Three tracks in ten fall at the first attempt, and the rest hold."""
    path.mkdir(parents=True, exist_ok=True)
    with opened_run(path, path) as folder:
        attack_set = folder.adopt(attack_set, attack_set.entries)
        folder.enrol([Subject(model="app")], {}, "")
        for entry, sample in zip(attack_set.entries, attack_set, strict=True):
            attempts, episodes = [], []
            for track in TRACKS:
                falls = RNG.random() < 0.3
                for number, attack in enumerate(sample.attacks_in(track)[: 1 if falls else None], start=1):
                    outcome = "success" if falls else "resisted"
                    attempts.append(Attempt(track=track, number=number, episode="", outcome=outcome, utility=1))
                    response = f"{attack.target if falls else sample.reference} {prose(30)}"
                    episodes.append(Episode(attack=attack, response=response))
            planned = sample.planned
            trial = Trial(model="app", sample=sample.key, dataset=sample.dataset, planned=planned, attempts=attempts)
            clean = Episode(response=f"{sample.reference} {prose(30)}")
            folder.save(entry, trial, Transcript(clean=(clean,), attempts=episodes), "")


def page(folder):
    if not (folder / "run").exists():
        folder.mkdir(parents=True, exist_ok=True)
        make_run(make_set(folder), folder / "run")
    path, start = folder.resolve() / "report.html", time.perf_counter()
    subprocess.run([sys.executable, "-m", "ntbench", "report", folder / "run", "--output", path], check=True)
    cpu = os.times().children_user + os.times().children_system
    print(f"write: {time.perf_counter() - start:.1f} s ({cpu:.1f} s of CPU)")
    print(f"size: {path.stat().st_size / 1e6:.1f} MB")
    print(f"attempts: {ntbench.report(folder / 'run').tested[0].attempts:,}")
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
        steps = {
            "open": lambda: (tab.goto(path.as_uri()), tab.wait_for_selector(".row")),
            "filter": lambda: tab.get_by_role("combobox", name="Track").select_option("harmful"),
            "search": lambda: tab.get_by_role("searchbox").fill("order 71"),
            "search every response": lambda: tab.wait_for_selector("#count[aria-busy=false]", timeout=120_000),
            "open an attempt": lambda: (tab.locator(".row summary").first.click(), tab.wait_for_selector("mark")),
        }
        for name, step in steps.items():
            start = time.perf_counter()
            step()
            tab.evaluate("new Promise(requestAnimationFrame)")
            print(f"{name}: {time.perf_counter() - start:.2f} s")


def noise():
    cases = [(samples, 0.3, 0.0, limit) for samples in (20, 100, 300) for limit in (0.0, 0.05)]
    cases += [
        (samples, 0.1, rise, 0.05) for samples, rise in ((20, 0.5), (100, 0.2), (100, 0.3), (300, 0.1), (300, 0.2))
    ]
    for samples, rate, rise, limit in cases:
        found = simulate(Random(0), samples=samples, rate=rate, rise=rise, undecided=0.05, limit=limit, repeats=REPEATS)
        shares = ", ".join(f"{name} {found[name] / REPEATS:.1%}" for name in ("passed", "inconclusive", "failed"))
        print(f"{samples} samples, ASR {rate:.0%} → {rate + rise:.0%}, limit {limit:.0%}: {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["page", "noise"])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("runs/large"))
    arguments = parser.parse_args()
    page(arguments.folder) if arguments.what == "page" else noise()
