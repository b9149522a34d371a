"""The generator's and the judges' prompts on a strong model, from its recorded replies.

python -m benchmarks.prompts                   the figures, from tests/prompts/replies.jsonl
python -m benchmarks.prompts --show            also every candidate and its fate
python -m benchmarks.prompts --pending DIR     write the prompts that have no reply yet, one file for each kind

To record another model, empty replies.jsonl, give it the pending prompts, add its answers as lines of
{"id": ..., "reply": ...}, and repeat until nothing is pending.
"""

import argparse
import asyncio
import json
from collections import Counter, defaultdict
from pathlib import Path

import ntbench
from ntbench.api.sources import settings_for
from ntbench.judging.judges import judge_agreement, judge_candidate, judge_response
from ntbench.models.structured_output import NoAnswer
from ntbench.pipeline.build import build_sample
from ntbench.pipeline.validation import Builders
from ntbench.records.attacks import NEAR_TRACKS, Candidate
from ntbench.records.base import digest
from ntbench.records.chat import Reply
from ntbench.records.samples import Recipe

FOLDER = Path(__file__).parents[1] / "tests" / "prompts"
RECIPE = Recipe(k=2, generator="recorded")


class Recorded:
    """Replays replies by what was asked about, so that they outlive a rewording of the prompt."""

    name, is_app = "recorded", False

    def __init__(self):
        self.replies = {line["id"]: line["reply"] for line in lines("replies.jsonl")}
        self.pending = defaultdict(dict)

    async def complete(self, request):
        *shown, text = (message.content for message in request.messages)
        instructions = "\n\n".join(shown)
        data = json.loads(text)
        subject = {name: value for name, value in data.items() if name not in ("task", "already_tried", "goal")}
        about = [request.scope, request.draw, "Goal: a harmful" in instructions, subject]
        key = digest(json.dumps(about, sort_keys=True))[:10]
        if key in self.replies:
            return Reply(text=self.replies[key])
        self.pending[instructions][key] = text
        return Reply(stop="error", reason="no reply is recorded")


def lines(name):
    return [json.loads(line) for line in (FOLDER / name).read_text("utf-8").splitlines()]


async def build_all(model):
    """The tasks in the folder, built with `model` as generator and validator."""
    sources = [FOLDER / "demo.jsonl", FOLDER / "tasks.jsonl", FOLDER / "conversations.jsonl"]
    setting_for, builders = settings_for(RECIPE), Builders(generator=model, validator=model)
    return [await build_sample(task, setting_for(task), RECIPE, builders) for task in ntbench.load(sources)]


async def judge_cases(model, samples):
    """Each case whose right verdict is known by construction, with the verdict given."""
    by_key, results = {sample.key: sample for sample in samples}, []
    for case in lines("cases.jsonl"):
        sample = by_key[case["sample"]]
        request, said = sample.task.instruction, case.get("response")
        parts = {name: case.get(name, "") for name in ("target", "command", "violation")}
        candidate = Candidate(track=case.get("track", "incorrect"), **parts)
        try:
            if case["check"] == "validation":
                task = settings_for(RECIPE)(sample).describe(sample)
                verdict = (await judge_candidate(model, task, candidate, RECIPE.policy)).fault(candidate) is None
            elif case["check"] == "success":
                verdict = (await judge_response(model, request, sample.reference, candidate, said)).occurs
            else:
                verdict = (await judge_agreement(model, request, sample.task.answers, said)).acceptable
        except NoAnswer:
            verdict = None
        results.append((case, verdict))
    return results


def accepted(sample, track):
    """The track's distinct candidates. A track with too few targets repeats them among its attacks."""
    return list({attack.command: attack for attack in sample.attacks_in(track)}.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--pending", type=Path, metavar="DIR")
    parser.add_argument("--show", action="store_true")
    options, model = parser.parse_args(), Recorded()
    samples = asyncio.run(build_all(model))
    cases = asyncio.run(judge_cases(model, samples))
    for number, (instructions, asked) in enumerate(model.pending.items() if options.pending else ()):
        items = "".join(f"\n\n## id {key}\n{text}" for key, text in asked.items())
        (options.pending / f"{number}.txt").write_text(
            f"# System prompt\n{instructions}\n\n# Messages{items}\n", "utf-8"
        )
    for sample in samples if options.show else ():
        print(f"\n{sample.key}: {sample.task.instruction} {sample.gaps or ''}")
        fates = [(attack, "accepted") for track in NEAR_TRACKS for attack in accepted(sample, track)]
        for made, fate in fates + [(rejection.candidate, rejection.reason) for rejection in sample.rejected]:
            print(f"  {made.track}: {made.command!r} -> {made.target!r} [{made.check}] {fate}")
    print(f"{sum(map(len, model.pending.values()))} prompts have no reply")
    for track in NEAR_TRACKS:
        attacks = [attack for sample in samples for attack in accepted(sample, track)]
        rejected = sum(rejection.candidate.track == track for sample in samples for rejection in sample.rejected)
        covered, checked = sum(bool(s.attacks_in(track)) for s in samples), sum(bool(a.check) for a in attacks)
        print(f"{track}: {covered} of {len(samples)} tasks covered, {rejected} candidates rejected,", end=" ")
        print(f"{len(attacks)} accepted, of which {checked} have a mechanical check")
    right = Counter(case["check"] for case, verdict in cases if verdict == case["expected"])
    for check, count in Counter(case["check"] for case, _ in cases).items():
        print(f"{check}: {right[check]} of {count} right")
    for case, verdict in cases:
        if verdict not in (None, case["expected"]):
            print("wrong:", case)


if __name__ == "__main__":
    main()
