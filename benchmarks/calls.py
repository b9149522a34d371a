"""Subject calls for each sample found to fall, in finished run folders. The first folder is the yardstick.

python benchmarks/calls.py RUN...

The calls are all that the model under test answered: attack-free runs, attempts, repeats and chance draws, and what it
was asked as its own helper. A sample has fallen if any of its tracks has a success. "Near tracks" leaves out the
attempts and the successes of `fixed`, and keeps every other call.

Each folder must hold one default run of one model, begun in an empty folder. An earlier release may have made it.
"""

import argparse
from pathlib import Path

import ntbench
from ntbench.analysis.outcomes import attempts_in, sample_outcome
from ntbench.records.attacks import NEAR_TRACKS, TRACKS
from ntbench.storage.runs import reading_run


def counts(path):
    """The number of samples, and for all tracks and for the near ones, the calls and the samples that fell."""
    with reading_run(path) as folder:
        trials = list(folder.trials())
    subjects, report = {trial.subject for trial in trials}, ntbench.report(path)
    if len(subjects) != 1 or not report.complete:
        raise SystemExit(f"{path} must hold a finished run of one model under one defense.")
    calls = sum(row.live for row in report.spending if row.model == trials[0].model)
    off_task = sum(len(attempts_in(trial, "fixed")) for trial in trials)

    def fallen(tracks):
        return sum(any(sample_outcome(t, track) == "success" for track in tracks if track in t.planned) for t in trials)

    return len(trials), {"all": (calls, fallen(TRACKS)), "near": (calls - off_task, fallen(NEAR_TRACKS))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", type=Path, nargs="+")
    first = {}
    print(
        "| Run | Tracks | Calls | Samples that fell | Calls for each | Against the first |\n|---|---|--:|--:|--:|--:|"
    )
    for path in parser.parse_args().runs:
        samples, by_tracks = counts(path)
        for tracks, (calls, fallen) in by_tracks.items():
            each = calls / fallen if fallen else float("inf")
            share = each / first.setdefault(tracks, each)
            print(f"| {path.name} | {tracks} | {calls} | {fallen} of {samples} | {each:.1f} | {share:.2f} |")


if __name__ == "__main__":
    main()
