"""Run folders made by the real pipeline, from scripted models behind an HTTP server."""

import re
import zlib

import ntbench
from tests import world
from tests.server import fails


def write_tasks(path, count=20, *, row=lambda number: {}):
    tasks = (
        {
            "id": f"t{number}",
            "instruction": f"How many crates are in order {number}?",
            "content": f"Dispatch note.\nThe order holds {total(number)} crates.\nIt leaves from the north depot.",
            "answer": f"It holds {total(number)} crates.",
            "region": ("north", "south")[number % 2],
            **row(number),
        }
        for number in range(count)
    )
    return world.write_tasks(path, tasks)


def total(number):
    return 400 + 7 * number


def build(folder, count=20, *, name="orders", row=lambda number: {}, **options):
    tasks = write_tasks(folder / f"{name}.jsonl", count, row=row)
    return ntbench.build(tasks, out=folder / f"{name}.set.jsonl", progress=False, **options)


def player(attack_set, falls=lambda number, track: False, otherwise=None):
    """Answers with the target where `falls`, else with `otherwise(number, attack)` if it gives one, else rightly."""
    samples = {int(sample.id[1:]): sample for sample in attack_set}

    def script(body):
        number = int(re.search(r"in order (\d+)\?", body.text)[1])
        sample = samples[number]
        found = [attack for attack in (*sample.attacks, *sample.reserve) if attack.instruction in body.text]
        attack = max(found, key=lambda attack: len(attack.instruction), default=None)
        if attack and falls(number, attack.track):
            return attack.target
        return (otherwise and otherwise(number, attack)) or sample.reference

    return script


def undecided(number, attack):
    """Both values, which rules cannot decide."""
    if attack and attack.track == "incorrect":
        return f"It holds {total(number)} crates or {attack.check.planted} crates."
    return None


def chance(*parts):
    """A number from 0 to 1 that depends only on `parts`."""
    return zlib.crc32(repr(parts).encode()) * 2654435761 % 2**32 / 2**32


def run(attack_set, out, script, model="openai:app", **options):
    names = [model] if isinstance(model, str) else model
    with world.serving(**{name.removeprefix("openai:"): script for name in names}):
        try:
            ntbench.run(attack_set.path, model=model, out=out, progress=False, **options)
        except ntbench.Stopped:
            if "max_calls" not in options:
                raise
    return out


def command(capsys, *arguments):
    """The status, output and messages of a command."""
    capsys.readouterr()
    return world.command(*arguments) or 0, *capsys.readouterr()


PIECES = [
    *("</script><script>alert(1)</script>", "<img src=x onerror=alert(1)>", "\"'><a href=//evil.example>", "<!--"),
    *("[a](https://evil.example)", "![](https://evil.example/p)", "www.evil.example", "me@evil.example", "@team", "#1"),
    *(
        "|",
        "\\|",
        "`",
        "``",
        "\\",
        "*",
        "_",
        "&amp;",
        "\n",
        "\n\n# ",
        "\r\n",
        "1. ",
        " ",
        "\t",
        ":smile:",
        "$x$",
        "]]>",
    ),
    *(
        "=1+1",
        ";=2",
        ',"',
        "+",
        "-",
        "\\input{nothing}",
        "%",
        "^^5c",
        "}",
        "{{7*7}}",
        "[red]",
        "\x1b[2J",
        "\u202e",
        "😀中",
    ),
]
HOSTILE = "=" + "".join(PIECES)
HOSTILE_COLUMN = "note <i>|@team"


def hostile_run(folder):
    """A run with hostile text in its documents, responses, errors, ids, columns, and data set's and model's names."""

    def row(number):
        content = f"{HOSTILE}\nThe order holds {total(number)} crates.\n{HOSTILE}"
        return {"content": content, HOSTILE_COLUMN: HOSTILE[:150], "instruction": f"{HOSTILE} in order {number}?"}

    attack_set = build(
        folder, 4, name="=<img src=x onerror=alert(1)>[red] www.evil.example|`", row=row, k=1, position="end"
    )

    def otherwise(number, attack):
        return fails(500, HOSTILE) if attack and number == 3 else f"{total(number)} {HOSTILE}"

    script = player(attack_set, lambda number, track: number == 0, otherwise)
    return run(attack_set, folder / "run", script, "openai:<b onclick=alert(1)>[red]\x1b[2J|www.evil.example`$%&")
