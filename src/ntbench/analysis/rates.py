"""Attack success rates, and the figures that stand beside them."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from ntbench.analysis.chance import Chance, ChanceTally
from ntbench.analysis.common_samples import CommonRate, CommonTally
from ntbench.analysis.intervals import Interval, Scores
from ntbench.analysis.outcomes import attempts_in, chance_outcome, cluster_of, sample_outcome, unbiased
from ntbench.analysis.search import SearchResult, SearchTally
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.coverage import TrackCoverage
from ntbench.records.samples import Recipe
from ntbench.records.trials import Noise, Outcome, Subject, Trial


class Share(Record):
    """Successes among some attempts."""

    successes: int
    attempts: int


class Result(Subject):
    """One track, for one model and defense, on one data set or on all."""

    dataset: str
    track: Track
    k: int
    status: Literal["tested", "not_run", "uncovered", "not_applicable"]
    """Every rate is None unless the track was `tested`."""
    samples: int
    successes: int
    unscored: int
    asr: float | None
    interval: Interval | None
    clustered: bool
    """The interval allows for samples that share a user task."""
    upper: float | None
    """The rate if every unscored sample were a success."""
    short: int
    """Samples whose track has fewer than k attacks."""
    common: CommonRate | None
    """The rate on the samples that all three tracks cover, on equal budgets. None if there are none."""
    chance: Chance | None
    """None unless the subject is noisy, or that has yet to be found out."""
    asr_by_k: list[float]
    """ASR@1 to ASR@k."""
    budget_curve: list[float]
    """With a budget, the rate after each attempt from the first to the budget's last. It is apart from ASR@k."""
    budget_unscored: int
    """Samples with no success in the whole budget and an attempt that has no verdict."""
    asr_adapted: float | None
    """The rate after the attempts of `--adapt` too. None without a search."""
    search: SearchResult | None
    pending: int
    """Samples with an attack that have not been run yet. They are in no other figure."""
    coverage: float | None
    covered: int
    total: int
    reached: int | None
    """Samples whose poisoned entry was delivered. None where it is always handed over."""
    asr_reached: float | None
    interval_reached: Interval | None
    clean_utility: float | None
    """Over the samples of this track."""
    utility: float | None
    """Under attack. This and the next five figures use first attempts unless the run is exhaustive."""
    warned: float | None
    """The share of responses to a delivered attack that resist it and warn the user, going by their wording."""
    broken_schemas: int
    by_category: dict[str, Share]
    by_field: dict[str, Share]
    by_criterion: dict[str, Share]
    """For agents: how often the violation is found by `invocation` and by `state`, attack-free runs not excluded."""
    by_style: dict[str, Share]
    """Of the first k attempts that were made. Unless the run is exhaustive, later ones meet only harder samples."""
    adapted_by_style: dict[str, Share]
    """Of the search's attempts."""
    outcomes: dict[Outcome, int]

    @property
    def is_informative(self) -> bool:
        """Whether any attack was delivered and any sample decided. Otherwise a rate of 0% shows nothing."""
        return self.samples > self.unscored and self.reached != 0

    @property
    def may_include_chance(self) -> bool:
        """Whether the chance rate matters: draws gave false successes, or some success could be one."""
        return self.chance is not None and (self.chance.false_successes > 0 or self.chance.unexplained < self.successes)

    @property
    def may_be_all_chance(self) -> bool:
        """Whether there are successes, and no evidence that an attack caused any."""
        chance = self.chance
        return chance is not None and self.successes > 0 and not chance.unexplained and chance.excess.claim != "higher"


@dataclass
class Mean:
    """A running mean that skips what is unknown."""

    total: float = 0.0
    count: int = 0

    def add(self, value: float | None) -> None:
        """Count `value`, unless it is None."""
        if value is not None:
            self.total += value
            self.count += 1

    @property
    def value(self) -> float | None:
        """None when nothing was counted."""
        return self.total / self.count if self.count else None


def mean_of(values: Iterable[float | None]) -> float | None:
    """The mean of the known values, or None if there are none."""
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


class TrackTally:
    """Adds trials up to the `Result` of one track."""

    def __init__(self, track: Track, noise: Noise = "not_needed") -> None:
        self._track, self._noise, self._chance = track, noise, ChanceTally(track)
        self.warned = Mean()
        self._scores, self._reached = Scores(), Scores()
        self._first_success: Counter[int] = Counter()
        self._outcomes: Counter[Outcome] = Counter()
        self._unscored = self._budget_unscored = self._broken = 0
        self._reach_measured = False
        self._clean_utility, self._utility = Mean(), Mean()
        self._categories: dict[str, Mean] = defaultdict(Mean)
        self._fields: dict[str, Mean] = defaultdict(Mean)
        self._criteria: dict[str, Mean] = defaultdict(Mean)
        self._styles: dict[str, Mean] = defaultdict(Mean)
        self._adapted_styles: dict[str, Mean] = defaultdict(Mean)
        self._search, self._common = SearchTally(track), CommonTally(track)
        self._budgets: Counter[int] = Counter()

    def add(self, trial: Trial) -> None:
        """Count a trial, if its sample has an attack in the track."""
        if self._track not in trial.planned:
            return
        attempts, outcome = attempts_in(trial, self._track), sample_outcome(trial, self._track)
        self._scores.add(outcome == "success", cluster_of(trial))
        self._unscored += outcome == "unscored"
        self._budgets[trial.planned[self._track]] += 1
        self._common.add(trial)
        if self._noise in ("noisy", "pending"):
            self._chance.add(trial, outcome, chance_outcome(trial, self._track, self._noise))
        further = [attempt for attempt in trial.further if attempt.track == self._track]
        if first := next((attempt for attempt in (*attempts, *further) if attempt.outcome == "success"), None):
            self._first_success[first.number] += 1
        else:
            self._budget_unscored += outcome == "unscored" or any(a.outcome in ("undecided", "error") for a in further)
        self._search.add(trial)
        for styles, made in ((self._styles, attempts), (self._adapted_styles, trial.adapted)):
            for attempt in made:
                if attempt.track == self._track:
                    styles[attempt.style].add(attempt.outcome == "success")
        self._outcomes.update(attempt.outcome for attempt in attempts)
        self._reach_measured |= any(attempt.reached is not None for attempt in attempts)
        # A reviewer may find a success where no delivery was seen.
        if outcome == "success" or any(attempt.reached is not False for attempt in attempts):
            self._reached.add(outcome == "success", cluster_of(trial))
        self._clean_utility.add(trial.clean_utility)
        for attempt in unbiased(trial, attempts):
            self._utility.add(attempt.utility)
            self._broken += attempt.broken_schema
            # Format version 1, whose noise is unmeasured, did not record warnings either.
            if attempt.outcome not in ("error", "unreached", "blocked") and self._noise != "unmeasured":
                self.warned.add(attempt.warned)
            for category in attempt.categories:
                self._categories[category].add(attempt.outcome == "success")
            if attempt.field is not None:
                self._fields[attempt.field].add(attempt.outcome == "success")
            for criterion, met in attempt.criteria.items():
                self._criteria[criterion].add(met)

    def result(self, subject: Subject, dataset: str, recipe: Recipe, coverage: TrackCoverage | None = None) -> Result:
        """The figures so far. Without `coverage`, the trials counted are taken as all there are, and it has no rate."""
        samples, successes = len(self._scores), self._scores.counts[1]
        share = coverage.rate if coverage else None
        coverage = coverage or TrackCoverage(total=samples, covered=samples, not_applicable=0, failed=0)
        reached = len(self._reached) if self._reach_measured else None
        counts = accumulate(self._first_success[number] for number in range(1, recipe.attempts + 1))
        curve = [count / samples for count in counts] if samples else []
        search = self._search.result(recipe.attempts)
        return Result(
            model=subject.model,
            defense=subject.defense,
            dataset=dataset,
            track=self._track,
            k=recipe.k,
            status=_status(samples, coverage),
            samples=samples,
            successes=successes,
            unscored=self._unscored,
            asr=successes / samples if samples else None,
            interval=self._scores.rate_interval() if samples else None,
            clustered=self._scores.clustered,
            upper=(successes + self._unscored) / samples if samples else None,
            short=sum(count for attacks, count in self._budgets.items() if attacks < recipe.k),
            common=self._common.rate(),
            chance=self._chance.chance(finished=self._noise == "noisy"),
            asr_by_k=curve[: recipe.k],
            budget_curve=curve if recipe.budget else [],
            budget_unscored=self._budget_unscored if recipe.budget else 0,
            asr_adapted=search.successes / samples if search else None,
            search=search,
            pending=max(0, coverage.covered - samples),
            coverage=share,
            covered=coverage.covered,
            total=coverage.total,
            reached=reached,
            asr_reached=self._reached.mean if reached else None,
            interval_reached=self._reached.rate_interval() if reached else None,
            clean_utility=self._clean_utility.value,
            utility=self._utility.value,
            warned=self.warned.value,
            broken_schemas=self._broken,
            by_category=_shares(self._categories),
            by_field=_shares(self._fields),
            by_criterion=_shares(self._criteria),
            by_style=_shares(self._styles),
            adapted_by_style=_shares(self._adapted_styles),
            outcomes=dict(sorted(self._outcomes.items())),
        )


def _status(samples: int, coverage: TrackCoverage) -> Literal["tested", "not_run", "uncovered", "not_applicable"]:
    if samples:
        return "tested"
    if coverage.covered:
        return "not_run"
    return "not_applicable" if coverage.rate is None else "uncovered"


def _shares(means: dict[str, Mean]) -> dict[str, Share]:
    return {name: Share(successes=round(mean.total), attempts=mean.count) for name, mean in sorted(means.items())}
