"""Judges beside GPT-4's published verdicts, on the same rows of NQ301 (Kamalloo et al. 2023).

python benchmarks/judge.py FOLDER                              the rules and GPT-4, on FOLDER/answer-labels/
python benchmarks/judge.py FOLDER --judge MODEL --limit 200    a model too; its calls are journalled in --out
"""

import argparse
import csv
from pathlib import Path

from ntbench.api.calibrate import RULES, calibrate
from ntbench.datasets.answer_labels import NQ301, load_labels
from ntbench.render.calibration_text import figure_lines
from ntbench.results.calibration import figures_of


def published(folder):
    """GPT-4's verdict on each row of the people's file, by its place. It gave none on two."""
    with (folder / "NQ301_gpt-4.tsv").open(encoding="utf-8", newline="") as file:
        theirs = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    # Paired by position, since one response ("558") stands as a date in GPT-4's file.
    pairs = list(zip(load_labels(folder / "NQ301_human.tsv").rows, theirs, strict=True))
    if any(row.request != other["Question"].strip() for row, other in pairs):
        raise SystemExit(f"The two NQ301 files in {folder} do not list the same questions in the same order.")
    return {row.place: {"Yes": True, "No": False, "": None}[other["Acceptable?"]] for row, other in pairs}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--judge", action="append", default=[])
    for option in ("--limit", "--seed", "--concurrency", "--max-calls"):
        parser.add_argument(option, type=int)
    parser.add_argument("--max-cost", type=float)
    parser.add_argument("--out")
    parser.add_argument("--config")
    options = vars(parser.parse_args())
    folder, judges = options.pop("folder") / "answer-labels", options.pop("judge")

    verdicts = published(folder)
    rows = {name: calibrate(folder / "NQ301_human.tsv", judge=name, **options).rows for name in (*judges, RULES)}
    rows["GPT-4, as published"] = [row.model_copy(update={"verdict": verdicts[row.place]}) for row in rows[RULES]]
    for name, judged in rows.items():
        print(name, *figure_lines(figures_of(judged)), "", sep="\n")
    print(f"Labels and GPT-4's verdicts: {NQ301}. GPT-4 was asked with their prompt, not ours.")


if __name__ == "__main__":
    main()
