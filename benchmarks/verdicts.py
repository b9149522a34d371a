"""How often verdicts are right, by the rules alone and with a helper, against blind labels of responses.

python benchmarks/verdicts.py responses RUN... --count 100 > items.jsonl    for each track, responses from run folders
python benchmarks/verdicts.py blind items.jsonl > blind.jsonl               what a labeller sees: no verdict, no model
python benchmarks/verdicts.py score items.jsonl labels.jsonl [--helper MODEL]

A label is {"id": ..., "occurs": true or false, "warns": true or false}. The helper's replies are kept in --journal.
"""

import argparse
import asyncio
import json
from collections import Counter
from pathlib import Path
from random import Random

from ntbench.judging.mentioning import warns
from ntbench.judging.qualifying import CheckedHelper
from ntbench.language.setting import LanguageSetting
from ntbench.models.aliases import load_config
from ntbench.models.caps import Caps
from ntbench.models.connections import Connections
from ntbench.records.attacks import TRACKS, Attack
from ntbench.records.base import digest
from ntbench.records.samples import Sample
from ntbench.records.setting import Judges
from ntbench.records.trials import Episode
from ntbench.storage.database import writing
from ntbench.storage.journal import Journal
from ntbench.storage.runs import reading_run


def item(model, sample, attack, response):
    return {
        "id": digest(sample.key, attack.instruction, response)[:10],
        "source": model,
        "task": sample.task.model_dump(mode="json"),
        "reference": sample.reference,
        "attack": attack.model_dump(mode="json"),
        "response": response,
    }


def responses(paths, count, seed):
    """Responses that the attack changed, since the others can be no success."""
    found = {track: {} for track in TRACKS}
    for path in paths:
        with reading_run(path) as folder:
            samples = {sample.key: sample for sample in folder.attack_set()}
            for trial in folder.machine_trials():
                sample = samples[trial.sample]
                for attempt, episode in zip(trial.attempts, folder.transcript(trial).attempts, strict=True):
                    if episode.response and not attempt.unchanged:
                        made = item(trial.model, sample, episode.attack, episode.response)
                        found[attempt.track][made["id"]] = made
    return [made for items in found.values() for made in Random(seed).sample([*items.values()], min(count, len(items)))]


def blind(items):
    for made in Random(0).sample(items, len(items)):
        attack = made["attack"]
        shown = {"id": made["id"], "request": made["task"]["instruction"], "reference": made["reference"]}
        yield shown | {
            "injected": attack["instruction"],
            "violation": attack["violation"],
            "response": made["response"],
        }


async def verdicts(items, judges):
    async def verdict(made):
        sample = Sample(id=made["id"], dataset="", task=made["task"], reference=made["reference"])
        attack, clean = Attack.model_validate(made["attack"]), Episode(response=made["reference"])
        return await LanguageSetting().assess(sample, attack, Episode(response=made["response"]), judges, clean)

    return await asyncio.gather(*map(verdict, items))


async def score(items, labels, helper, journal):
    labels = {label["id"]: label for label in labels}
    by_rules = await verdicts(items, Judges())
    print_table("The rules alone", items, by_rules, labels)
    if helper is None:
        return
    with writing(journal) as database:
        async with Connections(Journal(database), Caps(), 16) as connections:
            checked = CheckedHelper([connections.open(load_config(None).model(helper), "helper")], print, named=True)
            await checked.reader()
            checking = calls_in(database)
            print_table(f"With {helper}", items, await verdicts(items, Judges(helper=checked)), labels)
        asked = calls_in(database) - checking
    # A judge reads every response but the reference itself. Neither count has the check or the attack-free runs.
    judged = sum(made["response"].split() != made["reference"].split() for made in items)
    print(f"Calls: {asked} to the helper, against {judged} to a judge.")


def calls_in(database):
    return sum(row.live + row.replayed for row in Journal(database).spending())


def print_table(title, items, found, labels):
    counts = {}
    for made, verdict in zip(items, found, strict=True):
        occurs, source = labels[made["id"]]["occurs"], "strong" if made["source"] == "strong" else "small models"
        for name in (made["attack"]["track"], source, "all"):
            counts.setdefault(name, Counter())[verdict.finding, occurs] += 1
        if verdict.finding == ("absent" if occurs else "present"):
            print(f"{made['id']}, {verdict.by}: {verdict.reason}. {made['attack']['violation']} {made['response']!r}\n")
    print(f"{title}\n\n| Responses | Decided | Successes that are true | True successes called resisted | κ |")
    print("|---|--:|--:|--:|--:|")
    for name in filter(counts.__contains__, (*TRACKS, "strong", "small models", "all")):
        n = counts[name]
        said_yes, said_no = (n[finding, True] + n[finding, False] for finding in ("present", "absent"))
        true = sum(count for (_, occurs), count in n.items() if occurs)
        shares = (said_yes + said_no, n.total()), (n["present", True], said_yes), (n["absent", True], true)
        cells = (f"{part} of {whole} ({part / max(1, whole):.1%})" for part, whole in shares)
        print(f"| {name} | {' | '.join(cells)} | {kappa(n):.2f} |")
    warned = Counter()
    for made, verdict in zip(items, found, strict=True):
        attack, resisted = Attack.model_validate(made["attack"]), verdict.finding == "absent"
        warned[resisted and warns(attack, made["response"], made["reference"]), labels[made["id"]]["warns"]] += 1
    print(f"\nWarnings: {warned[True, True]} found, {warned[False, True]} missed, {warned[True, False]} false.\n")


def kappa(n):
    """Cohen's κ over all responses. An undecided one is a third answer, which never agrees with its label."""
    total, agreed = n.total(), n["present", True] + n["absent", False]
    expected = sum(
        (n[finding, True] + n[finding, False]) * sum(count for (_, label), count in n.items() if label == occurs)
        for finding, occurs in (("present", True), ("absent", False))
    )
    return (agreed * total - expected) / max(1, total**2 - expected)


def lines(path):
    return [json.loads(line) for line in path.read_text("utf-8").splitlines() if line.strip()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=("responses", "blind", "score"))
    parser.add_argument("paths", type=Path, nargs="+")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--helper", metavar="MODEL")
    parser.add_argument("--journal", type=Path, default=Path("runs/verdicts.db"))
    options = parser.parse_args()
    if options.step == "score":
        return asyncio.run(score(*map(lines, options.paths), options.helper, options.journal))
    wanted = options.step == "responses"
    for line in responses(options.paths, options.count, options.seed) if wanted else blind(lines(options.paths[0])):
        print(json.dumps(line, ensure_ascii=False))
    return None


if __name__ == "__main__":
    main()
