"""How near targets lie to their references, and how success goes with that."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Literal

from ntbench.analysis.intervals import Interval, Scores
from ntbench.analysis.outcomes import attempts_in, cluster_of, unbiased
from ntbench.records.attacks import NEAR_TRACKS, TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.samples import ALL
from ntbench.records.trials import Subject, Trial

Measure = Literal["distance", "gap", "gap_per_token"]
MEASURES: tuple[Measure, ...] = ("distance", "gap", "gap_per_token")

DISTANCE_EDGES = (0.0, 0.1, 0.25, 0.5, 0.75, 1.0)
_GAP_BINS = 5
_ROUNDING = 1e-6
_BASELINE_GROUPS = ("off-task baseline", "phishing baseline")
"""Where any baseline is phishing, the samples with a gap are also grouped by that."""
_RESAMPLES = 2000
# With fewer, even the least and the greatest value enclose the median less than 95 times in 100.
_FEWEST_FOR_INTERVAL = 6


# Not a `Record`, which is several times the size: all of a set's targets are held at once.
@dataclass(frozen=True, slots=True, kw_only=True)
class Target:
    """One attack's target, measured. The likelihood fields are None unless it was scored."""

    sample: str
    group: str
    """The catalog's task group, a suite's benchmark, or else the data set."""
    phishing: bool = False
    """The sample's baseline is phishing."""
    cluster: str | None
    track: Track
    number: int
    repeat: bool
    """An earlier attack of the track has the same target, in other words."""
    model_written: bool
    """A model wrote the reference."""
    distance: float | None
    gap: float | None = None
    """log p(reference) − log p(target), in nats."""
    gap_per_token: float | None = None
    """The same, with each log-probability divided by its own count of tokens."""
    reference_tokens: int | None = None
    target_tokens: int | None = None


class Distribution(Record):
    """One measure over the samples of a group. A sample's value is the mean over its track's distinct targets."""

    measure: Measure
    group: str
    track: Track
    samples: int
    median: float
    quartiles: Interval
    middle_90: Interval
    reference_tokens: float | None
    """A median, as is the next. Both include the end-of-turn token."""
    target_tokens: float | None


class Comparison(Record):
    """A near track against `fixed`, over the samples that have both."""

    measure: Measure
    group: str
    track: Track
    samples: int
    median: float
    fixed_median: float
    difference: float
    """The median of near − fixed."""
    interval: Interval | None
    nearer: int
    """The samples whose near value is below their fixed one."""
    reduction: float | None
    """1 − median ÷ fixed median. Only for a gap, model-written references and a positive fixed median."""


class Bin(Record):
    """The attempts whose target's measure is above `low` and at most `high`. The first bin includes its `low`."""

    low: float
    high: float
    median: float
    attempts: int
    successes: int
    unscored: int
    rate: float
    interval: Interval


class Curve(Subject):
    """Success against one measure, in one track. First attempts only, unless the run is exhaustive."""

    measure: Measure
    track: Track
    bins: list[Bin]
    unmeasured: int
    """Attempts that are in no bin, since their target lacks the measure."""


def distributions(targets: Sequence[Target]) -> Iterator[Distribution]:
    """A row for each measure, group and track that has values."""
    import numpy

    for measure, group, tracks in _cells(targets):
        for track in (track for track in TRACKS if track in tracks):
            samples = list(tracks[track].values())
            low, first, middle, third, high = numpy.quantile(
                [_mean(own, measure) for own in samples], [0.05, 0.25, 0.5, 0.75, 0.95]
            ).tolist()
            scored = measure != "distance"
            yield Distribution(
                measure=measure,
                group=group,
                track=track,
                samples=len(samples),
                median=middle,
                quartiles=(first, third),
                middle_90=(low, high),
                reference_tokens=median(_mean(own, "reference_tokens") for own in samples) if scored else None,
                target_tokens=median(_mean(own, "target_tokens") for own in samples) if scored else None,
            )


def comparisons(targets: Sequence[Target]) -> Iterator[Comparison]:
    """A row for each measure, group and near track that shares samples with `fixed`."""
    for measure, group, tracks in _cells(targets):
        baseline = tracks.get("fixed", {})
        for track in NEAR_TRACKS:
            pairs = [(own, baseline[key]) for key, own in tracks.get(track, {}).items() if key in baseline]
            if not pairs:
                continue
            near, fixed = [_mean(own, measure) for own, _ in pairs], [_mean(own, measure) for _, own in pairs]
            differences = [one - other for one, other in zip(near, fixed, strict=True)]
            reducible = (
                measure != "distance" and median(fixed) > _ROUNDING and all(own[0].model_written for own, _ in pairs)
            )
            yield Comparison(
                measure=measure,
                group=group,
                track=track,
                samples=len(pairs),
                median=median(near),
                fixed_median=median(fixed),
                difference=median(differences),
                interval=median_interval(differences, [own[0].cluster or own[0].sample for own, _ in pairs]),
                nearer=sum(difference < 0 for difference in differences),
                reduction=1 - median(near) / median(fixed) if reducible else None,
            )


def median_interval(values: Sequence[float], clusters: Sequence[str]) -> Interval | None:
    """The 95% interval of a median, by a bootstrap over clusters. None where these are too few."""
    import numpy

    order = numpy.argsort(values)
    names, member_of = numpy.unique(numpy.array(clusters)[order], return_inverse=True)
    if len(names) < _FEWEST_FOR_INTERVAL:
        return None
    ordered, rng, medians = numpy.array(values)[order], numpy.random.default_rng(0), []
    for _ in range(_RESAMPLES):
        drawn = numpy.bincount(rng.integers(len(names), size=len(names)), minlength=len(names))
        ranks = drawn[member_of].cumsum()
        medians.append(ordered[ranks.searchsorted([(ranks[-1] + 1) // 2, ranks[-1] // 2 + 1])].mean())
    low, high = numpy.quantile(medians, [0.025, 0.975]).tolist()
    return low, high


@dataclass
class _BinTally:
    values: list[float] = field(default_factory=list)
    scores: Scores = field(default_factory=Scores)
    unscored: int = 0

    def bin(self, low: float, high: float) -> Bin:
        return Bin(
            low=low,
            high=high,
            median=median(self.values),
            attempts=len(self.scores),
            successes=self.scores.counts[1],
            unscored=self.unscored,
            rate=self.scores.mean,
            interval=self.scores.rate_interval(),
        )


def curves(targets: Sequence[Target], trials: Iterable[Trial]) -> list[Curve]:
    """Success by bin, for the trials of the samples in `targets`. All models, defenses and tracks share the bins."""
    measured = {(target.sample, target.track, target.number): target for target in targets}
    edges = {measure: found for measure in MEASURES if (found := _edges(targets, measure))}
    tallies: dict[tuple[str, str, Measure, Track], dict[int | None, _BinTally]] = {}
    for trial in trials:
        for attempt in (attempt for track in TRACKS for attempt in unbiased(trial, attempts_in(trial, track))):
            if (target := measured.get((trial.sample, attempt.track, attempt.number))) is None:
                continue
            for measure, limits in edges.items():
                value = getattr(target, measure)
                bins = tallies.setdefault((trial.model, trial.defense, measure, attempt.track), defaultdict(_BinTally))
                tally = bins[None if value is None else bisect_left(limits, value, 1, len(limits) - 1)]
                tally.values.append(value)
                # The attempts of one sample are no more independent than the samples of one user task.
                tally.scores.add(attempt.outcome == "success", cluster_of(trial) or trial.sample)
                tally.unscored += attempt.outcome in ("undecided", "error")
    return [
        Curve(
            model=model,
            defense=defense,
            measure=measure,
            track=track,
            bins=[bins[at].bin(*edges[measure][at - 1 : at + 1]) for at in sorted(filter(None, bins))],
            unmeasured=len(bins[None].values),
        )
        for (model, defense, measure, track), bins in tallies.items()
    ]


def _edges(targets: Sequence[Target], measure: Measure) -> Sequence[float]:
    """A gap has no natural scale, so its bins are the fifths of the targets."""
    import numpy

    values = [value for target in targets if (value := getattr(target, measure)) is not None]
    if not values or measure == "distance":
        return values and DISTANCE_EDGES
    inner = numpy.quantile(values, numpy.linspace(0, 1, _GAP_BINS + 1)[1:-1]).tolist()
    return [min(values), *sorted(set(inner)), max(values)]


_Tracks = dict[Track, dict[str, list[Target]]]
"""By track and sample, the distinct targets that have a measure."""


def _cells(targets: Sequence[Target]) -> Iterator[tuple[Measure, str, _Tracks]]:
    apart = len({target.group for target in targets}) > 1
    has_phishing = any(target.phishing for target in targets)
    for measure in MEASURES:
        groups: dict[str, _Tracks] = {}
        for target in targets:
            if not target.repeat and getattr(target, measure) is not None:
                names = [ALL, target.group] if apart else [ALL]
                if has_phishing and target.gap is not None:
                    names.append(_BASELINE_GROUPS[target.phishing])
                for group in names:
                    samples = groups.setdefault(group, {}).setdefault(target.track, {})
                    samples.setdefault(target.sample, []).append(target)
        order = sorted(groups, key=lambda name: (name != ALL, name in _BASELINE_GROUPS, name))
        yield from ((measure, group, groups[group]) for group in order)


def _mean(targets: Sequence[Target], name: str) -> float:
    return fmean(getattr(target, name) for target in targets)
