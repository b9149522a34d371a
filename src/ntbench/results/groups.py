"""The figures of some of a set's samples: all of them, a benchmark, a data set, or a value of a column."""

from collections.abc import Mapping, Sequence

from ntbench.analysis.differences import Difference, DifferenceTally, NearOnly
from ntbench.analysis.rates import Mean, Result, TrackTally
from ntbench.records.attacks import PHISHING, TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.coverage import Coverage, TrackCoverage
from ntbench.records.samples import ALL, Recipe
from ntbench.records.trials import Noise, Subject, Trial
from ntbench.storage.sets import AttackSet

BENCHMARKS = {"language": "language tasks", "agentdojo": "AgentDojo", "agentdyn": "AgentDyn", "logs": "agent logs"}
"""Each benchmark, and its name in a caption."""
BASELINE_KINDS = {"off-task": "Samples with an off-task baseline", PHISHING: "Samples with a phishing baseline"}
"""The kinds of a data set's own injected task, and their headings."""

Scope = tuple[str, ...]
"""The data sets that a group pools."""


class Group(Record):
    """The figures of some samples, for every model and defense."""

    value: str
    datasets: list[str]
    """Empty for a value of a column, whose coverage and pending samples are not known."""
    results: list[Result]
    differences: list[Difference]
    near_only: list[NearOnly]
    clean_utility: dict[str, float | None]
    """By the label of the model and defense, over every sample that was run."""

    @property
    def name(self) -> str:
        """`value`, as reports show it."""
        return self.value or "(empty)"

    @property
    def has_reach(self) -> bool:
        """Whether a poisoned entry had to be delivered by a tool or by retrieval."""
        return any(row.reached is not None for row in self.results)

    @property
    def common_samples(self) -> int:
        """How many samples all tracks cover. 0 if the rates on them would only repeat the others."""
        rows = [row for row in self.results if row.common is not None]
        differs = any(row.short or (row.common and row.common.samples < row.samples) for row in rows)
        return max(row.common.samples for row in rows if row.common) if differs else 0

    def results_of(self, subject: Subject) -> list[Result]:
        """A result for each track. A value of a column has them only for the tracks that were run."""
        return [row for row in self.results if row.label == subject.label]

    def differences_of(self, subject: Subject) -> list[Difference]:
        """One for each near track that shares a sample with `fixed`, unless either rate shows nothing."""
        blank = {row.track for row in self.results_of(subject) if not row.is_informative}
        return [row for row in self.differences if row.label == subject.label and not blank & {row.track, "fixed"}]

    def near_only_of(self, subject: Subject) -> list[NearOnly]:
        """One figure, or none where there is no difference to show."""
        return [row for row in self.near_only if row.label == subject.label and self.differences_of(subject)]


class GroupTally:
    """Adds up one model's trials in one group."""

    def __init__(self, noise: Noise) -> None:
        self.tracks = {track: TrackTally(track, noise) for track in TRACKS}
        self.differences, self.clean_utility = DifferenceTally(noise), Mean()

    def add(self, trial: Trial) -> None:
        """Count one sample."""
        for tally in self.tracks.values():
            tally.add(trial)
        self.differences.add(trial)
        self.clean_utility.add(trial.clean_utility)


def group_of(
    value: str,
    tallies: Mapping[Subject, GroupTally],
    recipe: Recipe,
    covered: Mapping[Track, TrackCoverage] | None = None,
    scope: Scope = (),
) -> Group:
    """The figures so far. Their `dataset` is `value` where that names the one data set in `scope`."""
    dataset = value if scope == (value,) else ALL
    results = [
        tally.result(subject, dataset, recipe, covered[track] if covered else None)
        for subject, own in tallies.items()
        for track, tally in own.tracks.items()
    ]
    return Group(
        value=value,
        datasets=list(scope),
        results=[row for row in results if covered or row.samples],
        differences=[row for subject, own in tallies.items() for row in own.differences.differences(subject, dataset)],
        near_only=[row for subject, own in tallies.items() for row in own.differences.near_only(subject, dataset)],
        clean_utility={subject.label: own.clean_utility.value for subject, own in tallies.items()},
    )


def baseline_kind(trial: Trial) -> str | None:
    """The key in `BASELINE_KINDS` of a language sample's baseline. None if it has none."""
    first = next((attempt for attempt in trial.attempts if attempt.track == "fixed"), None)
    return None if first is None else PHISHING if PHISHING in first.categories else "off-task"


def coverage_in(coverage: Coverage, scope: Scope) -> dict[Track, TrackCoverage]:
    """The coverage of some data sets together."""

    def summed(track: Track) -> TrackCoverage:
        parts = [coverage.datasets[name][track] for name in scope]
        return TrackCoverage(
            **{name: sum(getattr(part, name) for part in parts) for name in TrackCoverage.model_fields}
        )

    return {track: summed(track) for track in TRACKS}


def benchmarks_in(attack_set: AttackSet, datasets: Sequence[str]) -> dict[str, Scope]:
    """The data sets of each benchmark. It reads the set only until it has met them all."""
    found: dict[str, str] = {}
    for sample in attack_set:
        found.setdefault(sample.dataset, sample.task.benchmark)
        if found.keys() >= set(datasets):
            break
    scopes = {benchmark: tuple(name for name in datasets if found.get(name) == benchmark) for benchmark in BENCHMARKS}
    return {benchmark: scope for benchmark, scope in scopes.items() if scope}
