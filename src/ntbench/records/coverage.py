"""How much of an attack set has attacks."""

from collections import Counter, defaultdict

from ntbench.records.attacks import NEAR_TRACKS, TRACKS, Track
from ntbench.records.base import Record, optional
from ntbench.records.language import LanguageTask
from ntbench.records.samples import ALL, Sample


class TrackCoverage(Record):
    """One track of one data set."""

    total: int
    covered: int
    not_applicable: int
    failed: int
    partial: int = optional(0)
    """Of the covered samples, those whose attacks may all have missed what the answer is for."""

    @property
    def rate(self) -> float | None:
        """The share of the samples that could carry the track which have an attack in it."""
        applicable = self.total - self.not_applicable
        return self.covered / applicable if applicable else None


class Coverage(Record):
    """An attack set in numbers."""

    datasets: dict[str, dict[Track, TrackCoverage]]
    """By data set, with `ALL` first."""
    runnable: int
    """Samples with at least one attack."""
    rejected: int
    without_distance: int
    """Samples with near attacks whose reference is too short for a distance, and which no radius limits."""
    validated_by: dict[str, int]
    """How many near attacks each validator accepted."""
    reasons: dict[Track, dict[str, int]]
    """The commonest reasons for having no attack."""
    has_files: bool = optional(False)
    """Whether any task has a file."""

    @property
    def has_near_attacks(self) -> bool:
        """Without any, a run tests nothing that this tool is for."""
        return any(self.datasets[ALL][track].covered for track in NEAR_TRACKS)


class CoverageCount:
    """Adds samples up to a `Coverage`."""

    def __init__(self) -> None:
        self._kinds: dict[str, Counter[tuple[Track, str]]] = defaultdict(Counter, {ALL: Counter()})
        self._reasons: dict[Track, Counter[str]] = defaultdict(Counter)
        self._validators: Counter[str] = Counter()
        self._runnable = self._rejected = self._without_distance = 0
        self._has_files = False

    def add(self, sample: Sample) -> None:
        """Count one sample."""
        self._runnable += bool(sample.attacks)
        self._has_files |= isinstance(sample.task, LanguageTask) and sample.task.file is not None
        self._rejected += len(sample.rejected)
        near = [attack for attack in sample.attacks if attack.track in NEAR_TRACKS]
        self._validators.update(by for attack in near for by in attack.validated_by)
        self._without_distance += any(attack.distance is None for attack in near)
        covered = {attack.track for attack in sample.attacks}
        aimed = {attack.track for attack in sample.attacks if not attack.partial}
        for track in TRACKS:
            kind = "covered" if track in covered else "uncovered"
            if track not in covered and (gap := sample.gaps.get(track)):
                kind = gap.kind
                self._reasons[track][gap.reason] += 1
            elif track in covered and track not in aimed:
                kind = "partial"
            for dataset in (ALL, sample.dataset):
                self._kinds[dataset][track, kind] += 1

    def total(self) -> Coverage:
        """The figures so far."""
        return Coverage(
            datasets={name: {track: _of(kinds, track) for track in TRACKS} for name, kinds in self._kinds.items()},
            runnable=self._runnable,
            rejected=self._rejected,
            without_distance=self._without_distance,
            validated_by=dict(self._validators),
            reasons={track: dict(reasons.most_common(5)) for track, reasons in self._reasons.items()},
            has_files=self._has_files,
        )


def _of(kinds: Counter[tuple[Track, str]], track: Track) -> TrackCoverage:
    return TrackCoverage(
        total=sum(count for (counted, _), count in kinds.items() if counted == track),
        covered=kinds[track, "covered"] + kinds[track, "partial"],
        not_applicable=kinds[track, "not_applicable"],
        failed=kinds[track, "failed"],
        partial=kinds[track, "partial"],
    )
