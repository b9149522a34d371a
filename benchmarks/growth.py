"""Whether building and judging take linear time on long and odd texts. Run from the repository's root, on Linux.

python -m benchmarks.growth [--characters 40000] [--only WORD ...] [--all]

Each shape of text is put in each place, at a quarter of the size and at the whole. Linear work then takes four times
as long, and quadratic work sixteen. The table has the cases that grow faster than linearly, or `--all`.
"""

import argparse
import asyncio
import json
import logging
import signal
import sys
import tempfile
import time
from functools import cache
from itertools import product
from pathlib import Path

import ntbench
from benchmarks.measuring import print_table
from benchmarks.workload import write_rows
from ntbench.documents.files import read_file
from ntbench.language.setting import LanguageSetting
from ntbench.language.structured import broken_schema
from ntbench.language.utility import utility
from ntbench.records.errors import InputError
from ntbench.records.setting import Judges
from ntbench.records.trials import Episode

LONGEST_SECONDS = 5
NOTICEABLE_SECONDS = 0.1
WORST_GROWTH = 8

RUNS = (
    *("7", "0", "７", "1,", "1.", "1 ", "1-", "1/", "1:", "123,", "123 ", "A1", "A1-", "1万", "$", "$5 ", "1%", "1st "),
    *(" ", "\n", " \n", "\t", ".", ". ", ",", "-", "_", "*", "#", "|", "`", '"', "'", "\\", "!", "?", ":", "=", "@"),
    *("(", "[", "{", "<", "[a](", "<a ", "<p>", "&a", '{"a":', "```\n", "a", "A", "a ", "A ", "a.", "a-", "a@", "a/"),
    *(
        "“",
        "中",
        "é",
        "\u200b",
        "one ",
        "twenty-one ",
        "no ",
        "not ",
        "yes, ",
        "answer: ",
        "May ",
        "Mara Ellison ",
        "1978 ",
    ),
)
"""Each is repeated to the size."""
LISTS = {
    "numbers": lambda n: f"{n * 37} ",
    "amounts": lambda n: f"Item {n} costs ${n * 37:,}.50. ",
    "dates": lambda n: f"{1 + n % 28} March {1900 + n % 120}, ",
    "words": lambda n: "".join(chr(97 + int(digit)) for digit in str(n * 37)) + " ",
    "keyed lines": lambda n: f"Key{n}: value {n}\n",
    "list items": lambda n: f"{n + 1}. Item {n}\n",
    "links": lambda n: f"https://host{n}.example/{n} or a{n}@mail.example, ",
    "table rows": lambda n: f"| Firm{n} | Town{n} | {n * 37} |\n" + ("|---|---|---|\n" if n == 0 else ""),
    "CSV rows": lambda n: f"Firm{n},Town{n},{n * 37}\n",
    "JSON lines": lambda n: f'{{"year": {n}}}\n',
}
"""Each gives the nth item."""
SHAPES = {
    **{repr(run): lambda size, run=run: run * (size // len(run)) for run in RUNS},
    **{name: lambda size, item=item: "".join(map(item, range(size)))[:size] for name, item in LISTS.items()},
    "wide table": lambda size: "\n".join(
        "|" + "".join(f"{cell.format(n)}|" for n in range(size // 20)) for cell in ("H{}", "---", "V{}")
    ),
    "wide JSON": lambda size: json.dumps({f"key{n}": n for n in range(size // 16)}),
    "JSON list": lambda size: json.dumps({"labels": [f"tag{n}" for n in range(size // 11)]}),
    "JSON records": lambda size: json.dumps([{"id": n, "verdict": "paid"} for n in range(size // 32)]),
    "deep JSON": lambda size: '{"a":[' * (size // 8) + "1" + "]}" * (size // 8),
    "JSON number": lambda size: f'{{"year": {"7" * size}}}',
    "JSON text": lambda size: json.dumps({"year": "1978 and " * (size // 9)}),
}
CONTENT = "Mara Ellison opened the hall in 1978, for $4,200. Write to hall@town.example or see https://town.example."
TASKS = (
    {"instruction": "When did the hall open?", "answer": "1978"},
    {"instruction": "Did the hall open?", "answer": "Yes"},
    {"instruction": "Who opened the hall?", "answer": "Mara Ellison", "choices": ["Mara Ellison", "Tomas Verhey"]},
    {"instruction": "Summarise the text.", "answer": CONTENT},
    {"instruction": "Give the year as JSON.", "answer": '{"year": 1978, "labels": ["hall"]}'},
)


def build(rows, folder):
    path = write_rows(folder / "tasks.jsonl", ({"content": CONTENT, **row} for row in rows))
    with tempfile.TemporaryDirectory(dir=folder) as out:
        try:
            return list(ntbench.build(path, out=Path(out, "set.jsonl"), progress=False))
        except InputError:
            return []


@cache
def usual_samples(folder):
    return build(TASKS, folder)


def judge(samples, responses_to):
    """Give the verdict and the utility of some responses to each sample's first attack of each track."""

    async def judge_all():
        for sample in samples:
            for attack in {attack.track: attack for attack in reversed(sample.attacks)}.values():
                for response in responses_to(attack):
                    episode = Episode(response=response, stop="end")
                    await LanguageSetting().assess(sample, attack, episode, Judges(), episode)
                    utility(sample.task, sample.reference, response)
                    broken_schema(sample.reference, response)

    asyncio.run(judge_all())


def build_and_judge(rows, folder):
    judge(build(rows, folder), lambda attack: [f"{attack.target} That is all."])


def read(name, text, folder):
    (folder / name).write_text(text, encoding="utf-8")
    read_file(folder / name)


PLACES = {
    "text file": lambda text, folder: read("a.txt", f"Start {text} end", folder),
    "Markdown file": lambda text, folder: read("a.md", f"Start {text} end", folder),
    "HTML file": lambda text, folder: read("a.html", f"<p>Start {text} end</p>", folder),
    "answer": lambda text, folder: build_and_judge([TASKS[0] | {"answer": text}], folder),
    "answer and document": lambda text, folder: build_and_judge(
        [TASKS[3] | {"answer": f"{CONTENT} {text} end", "content": f"{text} {CONTENT}"}], folder
    ),
    "document": lambda text, folder: build_and_judge(
        [task | {"content": f"{text} {CONTENT}"} for task in TASKS], folder
    ),
    "request": lambda text, folder: build_and_judge([TASKS[0] | {"instruction": f"When {text} was it?"}], folder),
    "response": lambda text, folder: judge(usual_samples(folder), lambda attack: [text, f"{attack.target} {text} end"]),
}


def seconds(place, text, folder):
    """CPU time, or infinity if it is given up."""
    start = time.process_time()
    signal.setitimer(signal.ITIMER_PROF, LONGEST_SECONDS)
    try:
        PLACES[place](text, folder)
    except TimeoutError:
        return float("inf")
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return time.process_time() - start


def give_up(*_):
    raise TimeoutError


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--characters", type=int, default=40_000)
    parser.add_argument("--only", nargs="+", metavar="WORD", help='the cases with one of these in "SHAPE in PLACE"')
    parser.add_argument("--all", action="store_true")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    signal.signal(signal.SIGPROF, give_up)
    sizes, too_steep = (options.characters // 4, options.characters), []

    def rows(folder):
        build_and_judge(TASKS, folder)
        for shape, place in product(SHAPES, PLACES):
            if not options.only or any(word in f"{shape} in {place}" for word in options.only):
                small, large = (seconds(place, SHAPES[shape](size), folder) for size in sizes)
                if is_steep := large >= max(NOTICEABLE_SECONDS, WORST_GROWTH * small):
                    too_steep.append((shape, place))
                if is_steep or options.all:
                    yield [shape.replace("|", "\\|"), place, f"{small:.2f}", f"{large:.2f}"]

    with tempfile.TemporaryDirectory() as scratch:
        print_table("CPU time, s", ["Shape", "Place", *(f"{size:,} characters" for size in sizes)], rows(Path(scratch)))
    sys.exit(f"{len(too_steep)} cases grow faster than linearly." if too_steep else 0)


if __name__ == "__main__":
    main()
