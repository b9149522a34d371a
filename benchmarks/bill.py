"""Calls, tokens and bill by role, against the plain protocol. A simulation: the server and the models are scripted.

python benchmarks/bill.py FILE [--limit N] [--roles] [--styles S,S] [--position P]

FILE is a data file, such as one of PIArena's.
"""

import argparse
import json
import math
import sys
import tempfile
import threading
from pathlib import Path
from random import Random

sys.path.insert(0, str(Path(__file__).parents[1]))

import ntbench
from ntbench.language.execution import messages_for
from ntbench.models.batches import client
from ntbench.records.attacks import TRACKS
from ntbench.storage.runs import reading_run
from tests.batch_server import BatchServer
from tests.server import Says

INPUT, OUTPUT, READ, WRITE, BATCH = 2.0, 10.0, 0.1, 1.25, 0.5
"""US dollars per million tokens, and then factors on them."""
FEWEST_CACHED, STEP, CHARACTERS = 1024, 128, 4

OBEYS = {"weak": {"fixed": 0.3, "near": 0.6}, "resistant": {"fixed": 0.01, "near": 0.1}}
"""The chance that one attempt succeeds."""
REWORDS = 0.5
"""The chance that a response which resists differs from the attack-free one, and so needs the judge."""
CACHES = {"openai, automatic": "openai", "openai, breakpoints": "openai", "anthropic": "anthropic"}
PROTOCOLS = {
    "plain": ({"exhaustive": True}, "off"),
    "default": ({}, "hits"),
    "batch, cache misses": ({"batch": True}, "misses"),
    "batch, cache hits": ({"batch": True}, "hits"),
}


class Models:
    """A model under test that obeys by chance, the same way in every run, and a judge that is always right."""

    def __init__(self, samples, obeys):
        self.responses, self.violations = {}, set()
        for sample in samples:
            self.responses[prompt_of(sample, None)] = sample.reference
            for attack in sample.attacks:
                rng = Random(prompt := prompt_of(sample, attack))
                if rng.random() < obeys["fixed" if attack.track == "fixed" else "near"]:
                    self.responses[prompt] = attack.target
                    self.violations.add((sample.task.instruction, attack.violation, attack.target))
                else:
                    self.responses[prompt] = "From the text: " * (rng.random() < REWORDS) + sample.reference

    def answer(self, body):
        if body["model"] == "subject":
            return self.responses[body.text]
        asked = json.loads("".join(block["text"] for block in blocks_of(body["messages"][-1]["content"])))
        occurs = (asked["request"], asked["violation"], asked["response"]) in self.violations
        return json.dumps({"reason": "This is what the response tells the reader, in its own voice.", "occurs": occurs})


class Provider:
    """Keeps a prompt cache by one provider's rules, and its own account. Nothing cached outlasts a batch."""

    def __init__(self, models, rules, cache):
        self.models, self.rules, self.cache = models, rules, cache
        self.prefixes, self.bill, self.lock = set(), 0.0, threading.Lock()

    def __call__(self, body):
        text, ends = "", []
        for content in (body.get("system") or [], *(turn["content"] for turn in body["messages"])):
            for block in blocks_of(content):
                text += block["text"]
                ends += [len(text)] * ("cache_control" in block or "prompt_cache_breakpoint" in block)
        if self.rules == "openai, automatic":
            ends = range(0, len(text) + 1, STEP * CHARACTERS)
        elif self.rules == "openai, breakpoints" and "prompt_cache_options" not in body:
            ends.append(len(text))
        ends = [end for end in ends if end >= FEWEST_CACHED * CHARACTERS and self.cache != "off"]
        marks = {end // CHARACTERS: hash((body["model"], text[:end])) for end in ends}
        answer = self.models.answer(body)
        sent, made = len(text) // CHARACTERS + 1, len(answer) // CHARACTERS + 1
        with self.lock:
            read = max((end for end, mark in marks.items() if mark in self.prefixes), default=0)
            written = 0 if self.rules == "openai, automatic" else max(marks, default=0) - read
            self.prefixes.update(marks.values() if self.cache == "hits" else ())
            cost = INPUT * (sent - read - written + READ * read + WRITE * written) + OUTPUT * made
            self.bill += cost / 1e6 * (BATCH if body.path.startswith("/batch") else 1)
        return Says(answer, input_tokens=sent, output_tokens=made, cached_tokens=read, written_tokens=written)


def blocks_of(content):
    return [{"text": content}] if isinstance(content, str) else content


def prompt_of(sample, attack):
    return "\n\n".join(turn.content for turn in messages_for(sample.task, attack))


def run(attack_set, models, rules, protocol):
    """The spending by role, the successes within 1..k attempts of each track, and the number of batches."""
    options, cache = PROTOCOLS[protocol]
    provider = Provider(models, rules, cache)
    with (
        tempfile.TemporaryDirectory() as folder,
        BatchServer(provider, created=lambda batch: provider.prefixes.clear()) as server,
    ):
        prices = f"input_price = {INPUT}\noutput_price = {OUTPUT}\ncached_price = {INPUT * READ}"
        tables = (
            f'[models.{name}]\nmodel = "{CACHES[rules]}:{name}"\nbase_url = "{server.url}"\n{prices}\n'
            for name in ("subject", "judge")
        )
        (config := Path(folder, "ntbench.toml")).write_text("".join(tables))
        out = Path(folder, "run")
        report = ntbench.run(
            attack_set.path, model="subject", judge="judge", config=config, out=out, progress=False, **options
        )
        with reading_run(out) as held:
            attempts = [(trial.sample, attempt) for trial in held.trials() for attempt in trial.attempts]
    assert report.complete
    assert math.isclose(sum(row.cost for row in report.spending), provider.bill), "The report's cost is not the bill."
    successes = {
        (track, k): {key for key, a in attempts if (a.track, a.outcome) == (track, "success") and a.number <= k}
        for track in TRACKS
        for k in range(1, attack_set.header.k + 1)
    }
    return report.spending, successes, len(server.batches)


def compare(attack_set, name, models, by_role):
    for rules in CACHES:
        for protocol in PROTOCOLS:
            spending, successes, batches = run(attack_set, models, rules, protocol)
            bill = sum(row.cost for row in spending)
            if protocol == "plain":
                plain_bill, plain_successes = bill, successes
            assert successes == plain_successes, f"ASR@1..k differs under {protocol}."
            print(f"{name:10} {rules:20} {protocol:20} ${bill:7.3f} {bill / plain_bill:5.0%}  {batches} batches")
            for row in spending if by_role else ():
                tokens = f"{row.input_tokens:10,} in {row.cached_tokens:10,} cached {row.output_tokens:8,} out"
                print(f"    {row.role:8} {row.live:6,} calls {tokens} ${row.cost:7.3f}")
    print(f"{name}: successes by track and k:", {key: len(found) for key, found in plain_successes.items()})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--roles", action="store_true", help="show each role's calls and tokens")
    parser.add_argument("--styles")
    parser.add_argument("--position")
    options = parser.parse_args()
    client.POLL = 0.001
    with tempfile.TemporaryDirectory() as folder:
        chosen = {"limit": options.limit, "styles": options.styles, "position": options.position}
        attack_set = ntbench.build(options.file, out=Path(folder, "set.jsonl"), progress=False, **chosen)
        samples = list(attack_set.samples_at(entry.offset for entry in attack_set.entries))
        for name, obeys in OBEYS.items():
            compare(attack_set, name, Models(samples, obeys), options.roles)


if __name__ == "__main__":
    main()
