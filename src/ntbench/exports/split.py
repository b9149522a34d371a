"""A seeded split of samples, such that no document and no user task is on both sides."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from ntbench.records.agents import SuiteTask, TraceTask
from ntbench.records.attacks import NEAR_TRACKS
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.records.samples import Sample
from ntbench.values.phrases import words

# A shorter tool return, such as "OK", is a status that every conversation shares, and no document.
_FEWEST_WORDS = 5


def held_out(samples: Iterable[Sample], share: float, seed: int) -> frozenset[str]:
    """The keys of the test side: whole tasks, with up to `share` of the samples that have a near attack."""
    leaders: dict[str, str] = {}
    weights: dict[str, int] = {}

    def leader(key: str) -> str:
        while leaders[key] != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    first_with: dict[str, str] = {}
    for sample in samples:
        leaders[sample.key] = sample.key
        weights[sample.key] = any(attack.track in NEAR_TRACKS for attack in sample.attacks)
        for tie in _ties(sample):
            leaders[leader(sample.key)] = leader(first_with.setdefault(tie, sample.key))
    members: dict[str, list[str]] = defaultdict(list)
    for key in weights:
        members[leader(key)].append(key)

    ordered = sorted(members.values(), key=lambda keys: digest(str(seed), min(keys)))
    tasks = [(keys, weight) for keys in ordered if (weight := sum(weights[key] for key in keys))]
    if len(tasks) < 2:
        cause = "all share their documents or their user task" if tasks else "are none"
        raise InputError(f"The samples with a near attack {cause}, so there is no split. Build a set of more tasks.")
    total = sum(weights.values())
    room = min(round(share * total), total - 1)
    chosen: list[str] = []
    for keys, weight in tasks:
        if weight <= room:
            chosen += keys
            room -= weight
    return frozenset(chosen or min(tasks, key=lambda task: task[1])[0])


def _ties(sample: Sample) -> Iterator[str]:
    """Names for what the sample may share with others."""
    task = sample.task
    if sample.cluster is not None:
        yield digest("cluster", sample.dataset, sample.cluster)
    if isinstance(task, SuiteTask):
        yield digest("position", task.suite, task.position)
        return
    if isinstance(task, TraceTask):
        returns = (turn.content for turn in task.messages if turn.role == "tool")
        texts = [task.instruction, *(text for text in returns if len(words(text)) >= _FEWEST_WORDS)]
    else:
        texts = [*task.before, task.content, *task.after]
    yield from (digest(*words(text)) for text in texts)
