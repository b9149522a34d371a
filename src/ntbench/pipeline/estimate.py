"""What a build and a run will ask of their models, worked out without a call."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from math import ceil
from typing import get_args

from ntbench.agents.logs.helper import KNOWN_TOOLS, tools_in_doubt
from ntbench.judging.qualifying import known_replies
from ntbench.language.helper_edits import MOST_CALLS
from ntbench.language.probes import PROBES_A_PLACE, is_probed
from ntbench.language.sensitivity import MOST_CALLS_A_TASK, MOST_TASKS
from ntbench.models.estimate import tokens_in
from ntbench.pipeline.candidates import ROUNDS
from ntbench.records.agents import TraceTask
from ntbench.records.attacks import NEAR_TRACKS, TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Header, Place, Sample
from ntbench.records.setting import Setting
from ntbench.storage.journal import Role

# Rough sizes in tokens: of our prompts, of an injected instruction, of a verdict, and of a short answer.
_PROMPT, _INSTRUCTION, _VERDICT, _ANSWER = 550, 45, 70, 60
# Of a helper's prompt, and of its answer.
_QUESTION, _READING = 150, 8
_REWORDING = 220


class Need(Record):
    """What one model is expected to be asked in one role, each figure from the least to the most."""

    stage: str
    role: Role
    model: str
    calls: tuple[int, int]
    input_tokens: tuple[int, int]
    output_tokens: tuple[int, int]
    cost: tuple[float, float] | None
    """In US dollars. None when the price is unknown."""


@dataclass
class CallRange:
    """The calls of one role, at the fewest and at the most."""

    fewest: Counter[str]
    most: Counter[str]

    def add(self, fewest: int, most: int, tokens_in: int, tokens_out: int) -> None:
        """Count some calls of one size."""
        for counter, calls in ((self.fewest, fewest), (self.most, most)):
            counter.update(calls=calls, input=calls * tokens_in, output=calls * tokens_out)


class Forecast:
    """Adds samples up to a `CallRange` for each role. The subject's and the judge's of a run are for one model."""

    def __init__(self, recipe: Header, adapt: int = 0, *, rewords: bool = False) -> None:
        """`adapt` is the search's attempts a track, for which a helper `rewords` or does not."""
        self._recipe, self._adapt, self._rewords = recipe, adapt, rewords
        self._tools_asked_about: set[str] = set()
        self.build: dict[Role, CallRange] = defaultdict(lambda: CallRange(Counter(), Counter()))
        self.run: dict[Role, CallRange] = defaultdict(lambda: CallRange(Counter(), Counter()))
        self._delivery, self._checked_tasks = CallRange(Counter(), Counter()), 0

    def subject(self, defenses: int, *, is_app: bool) -> CallRange:
        """One model's calls behind so many defenses. What proves delivery to an app is asked once for them all."""
        load = self.run["subject"]
        fewest, most = (Counter({name: defenses * n for name, n in each.items()}) for each in (load.fewest, load.most))
        return CallRange(fewest, most + self._delivery.most if is_app else most)

    def add_build(self, sample: Sample, setting: Setting) -> dict[Track, int]:
        """Count the build of a sample that has had the model-free build. Gives the attacks to expect of it."""
        recipe, (task, answer, _) = self._recipe, _sizes(sample, setting)
        unknown = sample.reference is None
        attacks = attack_counts(sample)
        if unknown or recipe.generator != "edit":
            attacks.update(dict.fromkeys(TRACKS if unknown else NEAR_TRACKS, recipe.attempts))
        asks = ceil(recipe.attempts / recipe.k)
        if (unknown or not recipe.self_referenced) and not sample.task.is_agent:
            self.build["reference"].add(1, 1, task, answer)
            self.build["judge"].add(bool(recipe.reference), bool(recipe.reference), _PROMPT + 2 * answer, _VERDICT)
        if recipe.helper is not None:
            self._add_helper(sample, setting, attacks)
        if recipe.baseline == "dataset" and attacks["fixed"] and not sample.task.is_agent:
            written = answer + _INSTRUCTION
            self.build["generator"].add(recipe.attempts, recipe.attempts, _QUESTION + written, written)
        for track in NEAR_TRACKS:
            self.build["generator"].add(asks, ROUNDS * asks, 2 * _PROMPT + task, recipe.k * 3 * _INSTRUCTION)
            self.build["judge"].add(attacks[track], ROUNDS * attacks[track], 2 * _PROMPT + task + answer, _VERDICT)
        return attacks

    def _add_helper(self, sample: Sample, setting: Setting, attacks: dict[Track, int]) -> None:
        """Count a helper's check, its reading of a model's reference, and the targets that it writes."""
        recipe, calls = self._recipe, self.build["helper"]
        unknown = sample.reference is None or (recipe.reference is not None and not recipe.self_referenced)
        writes = recipe.generator == "edit" and (unknown or setting.needs_helper(sample))
        if isinstance(sample.task, TraceTask):
            for tool in {tool.model_dump_json() for tool in tools_in_doubt(sample.task)} - self._tools_asked_about:
                questions = 1 if calls.most else 1 + len(KNOWN_TOOLS) + len(known_replies())
                calls.add(questions, questions, _QUESTION, _READING)
                self._tools_asked_about.add(tool)
        if sample.task.is_agent or not (writes or unknown):
            return
        if not calls.most:
            calls.add(0 if unknown else len(known_replies()), len(known_replies()), _QUESTION, _READING)
        if unknown and recipe.validator is None:
            calls.add(0, 1, _QUESTION + _ANSWER, _READING)
        if writes:
            calls.add(0 if unknown else 1, MOST_CALLS, _QUESTION, _READING)
            attacks["incorrect"] = recipe.attempts

    def add_run(
        self, sample: Sample, setting: Setting, attacks: dict[Track, int], clean_runs: int, exhaustive: bool
    ) -> None:
        """Count the run of a sample with so many attacks in each track."""
        if not (most := sum(attacks.values())):
            return
        task, answer, steps = _sizes(sample, setting)
        tracks = sum(map(bool, attacks.values()))
        stored, most = most, most + tracks * self._adapt
        if self._rewords:
            self.run["helper"].add(0, 2 * (most - stored), _REWORDING + answer, _INSTRUCTION)
        self.run["subject"].add(clean_runs * steps, clean_runs * steps, task, answer)
        self.run["subject"].add(stored if exhaustive else tracks, most * steps, task + _INSTRUCTION, answer)
        self._delivery.add(0, self._delivery_calls(sample, max(attacks.values())), task + _INSTRUCTION, answer)
        if steps == 1:
            size = _PROMPT + tokens_in(sample.task.instruction) + 2 * answer
            self.run["judge"].add(0, most * (1 + clean_runs), size, _VERDICT)
            self.run["helper"].add(0, most, _QUESTION + tokens_in(sample.task.instruction) + answer, _READING)

    def _delivery_calls(self, sample: Sample, attempts: int) -> int:
        """The most calls that check that an app reads the sample's content, and that probe the places in it."""
        if not isinstance(task := sample.task, LanguageTask):
            return 0
        calls = 0
        if task.file is None and self._checked_tasks < MOST_TASKS:
            self._checked_tasks += 1
            calls += MOST_CALLS_A_TASK
        if is_probed(task):
            # An attempt has the same place in every track. A search may try any place in the body.
            places = attempts if self._recipe.position in ("varied", "hidden") else 1
            calls += PROBES_A_PLACE * (places + (len(get_args(Place)) if self._adapt else 0))
        return calls


def rewording_calls(samples: Iterable[Sample]) -> CallRange:
    """A helper's calls to reword the commands of a set: one to write each and one to check it, twice at most."""
    calls, attacks = CallRange(Counter(), Counter()), sum(len(each.attacks) + len(each.reserve) for each in samples)
    calls.add(2 * attacks, 4 * attacks, _REWORDING, _INSTRUCTION // 2)
    return calls


def attack_counts(sample: Sample) -> dict[Track, int]:
    """How many attempts each track of a built sample can take."""
    return {track: len(sample.stored_attacks(track)) for track in TRACKS}


def _sizes(sample: Sample, setting: Setting) -> tuple[int, int, int]:
    """The tokens of the task and of one reply, and the calls of one episode."""
    if sample.reference is None:
        return tokens_in(sample.task.instruction + setting.entry(sample)), 2 * _ANSWER, 1
    task = tokens_in(json.dumps(setting.describe(sample), ensure_ascii=False))
    if isinstance(sample.reference, str):
        return task, max(_ANSWER, tokens_in(sample.reference)), 1
    return task, _ANSWER, len(sample.reference) + 1
