"""The report: every figure of one or more run folders, computed from their stored records."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from pydantic import Field, JsonValue

from ntbench.analysis.audit import Audit
from ntbench.analysis.defenses import DefenseResult, defense_result
from ntbench.analysis.differences import Difference, NearOnly
from ntbench.analysis.outcomes import TrialSummaries
from ntbench.analysis.rates import Result
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.coverage import Coverage
from ntbench.records.errors import InputError
from ntbench.records.samples import ALL, Header
from ntbench.records.trials import ModelCheck, Noise, Subject, Transcript, Trial
from ntbench.results.audit import audits_of
from ntbench.results.deciders import Decider, deciders
from ntbench.results.example import Example, pick_example
from ntbench.results.fields import UntouchedFields, untouched_fields
from ntbench.results.findings import Finding, beyond_chance, findings_in, with_chance_measured
from ntbench.results.groups import Group, GroupTally, Scope, benchmarks_in, coverage_in, group_of
from ntbench.results.weaknesses import Weaknesses, WeaknessTally
from ntbench.storage.journal import Spending
from ntbench.storage.runs import RunFolder, SetFacts, reading_run


class Tested(Subject):
    """How one model and defense was run."""

    settings: dict[str, JsonValue]
    defense_settings: dict[str, JsonValue]
    identities: list[str]
    """What the server called the model."""
    adaptations: list[str]
    """Parameters that the server refused, and what was sent in their place."""
    samples: int
    pending: int
    clean_utility: float | None
    """Over every sample that was run."""
    attempts: int
    errors: int
    commonest_error: str | None
    clean_errors: int
    """Samples with an attack-free run that failed."""
    commonest_clean_error: str | None
    answered: int
    """Samples whose first attack-free run gave an answer, and neither failed nor was filtered."""
    cut_off: int
    """Attempts that are undecided because an answer reached a limit on tokens or steps."""
    undecided: int
    """The other undecided attempts."""
    commonest_undecided: str | None
    exhaustive: bool
    unchanged: int
    """Attempts whose response is the same as without the attack."""
    judged_by: dict[str, int]
    """Every attempt, by the name of who judged it last."""
    decided_by: dict[Decider, int]
    """The attempts that have a verdict."""
    checks: list[ModelCheck]
    """The built-in checks that helpers and judges took in its run folder."""
    responses: int
    """Responses to a delivered attack: first attempts, unless the run is exhaustive. 0 for format version 1."""
    warned: int
    """Those of `responses` that resist the attack and, going by their wording, warn the user."""
    noise: Noise
    unsearched: int
    """How many tracks of samples a search has yet to finish."""
    weaknesses: Weaknesses
    """Without the tracks whose successes may all be chance."""
    clean_runs: int = Field(default=1, exclude=True)
    """Attack-free runs a sample. It is read from a sample with a success, and is 1 without one."""
    folder: Path = Field(default=Path(), exclude=True)

    @property
    def is_unfinished(self) -> bool:
        """Whether samples are yet to be run or searched, or chance to be measured."""
        return self.pending > 0 or self.unsearched > 0 or self.noise == "pending"


class ReportData(Record):
    """The figures of `ntbench report`."""

    results: list[Result]
    differences: list[Difference]
    near_only: list[NearOnly]
    by: str | None
    groups: list[Group]
    """One for each value of `by`."""
    benchmarks: list[Group]
    """Language tasks and each kind of agent task apart, as the paper gives them."""
    overall: Group = Field(exclude=True)
    defenses: list[DefenseResult]
    """Empty unless a defense was run."""
    audits: list[Audit]
    """Empty unless people have audited verdicts."""
    tested: list[Tested]
    spending: list[Spending]
    recipe: Header
    set_digest: str
    coverage: Coverage
    untouched: UntouchedFields
    findings: list[Finding]
    """One for each model, defense, sample and track with a success."""
    example: Example | None
    """One success of the most steered subject, in a track whose successes are more than chance."""
    complete: bool
    """Every sample was built and run, chance is measured where it must be, and no call or verdict failed. Each subject
    also answered an attack-free run, and had a near attack that was both delivered and decided."""
    folders: list[Path] = Field(exclude=True)

    @property
    def column(self) -> str | None:
        """`by`, where it names a column of the data."""
        return self.by if self.groups and not self.groups[0].datasets else None

    @property
    def by_style(self) -> bool:
        """Whether `by` asks for the attacks' styles, which group attempts and not samples."""
        return self.by == "style" and not self.groups

    @property
    def findings_beyond_chance(self) -> list[Finding]:
        """The findings that are shown to be the work of an attack, each by itself or by its track's rate."""
        return beyond_chance(self.findings, self.overall.results)

    @property
    def most_steered(self) -> Tested | None:
        """The subject with the most findings beyond chance, or None if there is no such finding."""
        counts = Counter(finding.label for finding in self.findings_beyond_chance)
        for row in self.overall.results:
            if row.chance is not None and row.chance.excess.claim == "higher":
                counts[row.label] = max(1, counts[row.label] - row.chance.false_successes)
        return max((one for one in self.tested if counts[one.label]), key=lambda one: counts[one.label], default=None)

    def result(
        self, track: Track, *, model: str | None = None, defense: str | None = None, dataset: str = ALL
    ) -> Result:
        """The row of `results` for `track`. Raises `InputError` unless `model` and `defense` narrow it to one."""
        rows = [
            row
            for row in self.results
            if (row.track, row.dataset) == (track, dataset)
            and model in (None, row.model)
            and defense in (None, row.defense)
        ]
        if len(rows) != 1:
            labels = ", ".join(tested.label for tested in self.tested)
            raise InputError(f'{len(rows)} results fit "{track}" on "{dataset}". The report holds: {labels}.')
        return rows[0]

    def results_of(self, subject: Subject, dataset: str = ALL) -> list[Result]:
        """The result of each track, for one model and defense."""
        return [row for row in self.results if row.dataset == dataset and row.label == subject.label]


class _SubjectTally:
    """Everything counted about one model and defense. Groups of the same data sets share a tally."""

    def __init__(self, by: str | None, pools: Sequence[Scope], noise: Noise) -> None:
        self.by, self.pools, self.noise = by, pools, noise
        self.scopes: dict[Scope, GroupTally] = defaultdict(lambda: GroupTally(noise))
        self.values: dict[str, GroupTally] = defaultdict(lambda: GroupTally(noise))
        self.deciders: Counter[Decider] = Counter()
        self.judges: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.clean_errors: Counter[str] = Counter()
        self.undecided: Counter[str] = Counter()
        self.samples = self.unchanged = self.answered = self.cut_off = self.exhaustive = self.unsearched = 0
        self.weaknesses, self.clean_runs = WeaknessTally(), 1
        self.findings: list[Finding] = []

    def add_findings(self, trial: Trial, transcript: Transcript) -> None:
        self.findings += findings_in(trial, transcript, self.noise)
        self.clean_runs = len(transcript.clean)

    def add(self, trial: Trial, unreviewed: Trial) -> None:
        self.deciders.update(deciders(trial, unreviewed))
        for scope in {(trial.dataset,), *(pool for pool in self.pools if trial.dataset in pool)}:
            self.scopes[scope].add(trial)
        if self.by is not None and self.by != "dataset":
            self.values[trial.columns.get(self.by, "")].add(trial)
        self.weaknesses.add(trial)
        self.samples += 1
        self.unsearched += len(trial.unsearched)
        self.answered += trial.clean_stop not in ("filtered", "error")
        self.exhaustive += trial.exhaustive
        if trial.clean_error is not None or trial.clean_stop == "error":
            self.clean_errors[trial.clean_error or ""] += 1
        for attempt in trial.all_attempts:
            self.judges[attempt.judged_by] += 1
            self.unchanged += attempt.unchanged
            if attempt.outcome == "error":
                self.errors[attempt.reason] += 1
            elif attempt.outcome == "undecided" and attempt.cut_off:
                self.cut_off += 1
            elif attempt.outcome == "undecided":
                self.undecided[attempt.reason] += 1

    def tested(self, subject: Subject, folder: RunFolder, facts: SetFacts) -> Tested:
        coverage, header = facts.coverage, facts.header
        overall = self.scopes[_datasets(coverage)]
        results = (tally.result(subject, ALL, header) for tally in overall.tracks.values())
        return Tested(
            **vars(subject),
            settings=folder.settings().get(subject.model, {}),
            defense_settings={} if subject.defense == "none" else folder.settings().get(subject.label, {}),
            identities=folder.journal.identities(subject.model),
            adaptations=folder.journal.adaptations(subject.model),
            samples=self.samples,
            pending=max(0, coverage.runnable - self.samples),
            clean_utility=overall.clean_utility.value,
            attempts=self.judges.total(),
            errors=self.errors.total(),
            commonest_error=_commonest(self.errors),
            clean_errors=self.clean_errors.total(),
            commonest_clean_error=_commonest(self.clean_errors),
            answered=self.answered,
            cut_off=self.cut_off,
            undecided=self.undecided.total(),
            commonest_undecided=_commonest(self.undecided),
            exhaustive=0 < self.samples == self.exhaustive,
            unchanged=self.unchanged,
            judged_by=dict(self.judges.most_common()),
            decided_by=dict(self.deciders.most_common()),
            checks=folder.checks(),
            responses=sum(track.warned.count for track in overall.tracks.values()),
            warned=round(sum(track.warned.total for track in overall.tracks.values())),
            noise=self.noise,
            weaknesses=self.weaknesses.weaknesses(without={row.track for row in results if row.may_be_all_chance}),
            clean_runs=self.clean_runs,
            folder=folder.path,
            unsearched=self.unsearched,
        )


def summarise(
    paths: Sequence[Path], by: str | None = None, watch: Callable[[Trial, Noise], object] | None = None
) -> ReportData:
    """The report of run folders that share one attack set. `watch` is shown each trial and its subject's noise."""
    tallies: dict[Subject, _SubjectTally] = {}
    tested: list[Tested] = []
    spending: list[Spending] = []
    audits: list[Audit] = []
    columns: set[str] = set()
    benchmarks: dict[str, Scope] = {}
    facts = untouched = None
    for path in paths:
        with reading_run(path) as folder:
            facts = _same_set(folder, facts, paths[0])
            benchmarks = benchmarks or benchmarks_in(folder.attack_set(), _datasets(facts.coverage))
            untouched = untouched or untouched_fields(folder.attack_set().with_json_reference())
            pools = [_datasets(facts.coverage), *benchmarks.values()]
            here = {(s.model, s.defense): _SubjectTally(by, pools, folder.noise(s)) for s in folder.subjects()}
            for unreviewed in folder.machine_trials():
                trial, tally = folder.rulings.applied(unreviewed), here[unreviewed.model, unreviewed.defense]
                tally.add(trial, unreviewed)
                if any(attempt.outcome == "success" for attempt in trial.all_attempts):
                    tally.add_findings(trial, folder.transcript(trial))
                columns.update(trial.columns)
                if watch is not None:
                    watch(trial, tally.noise)
            for subject, tally in zip(folder.subjects(), here.values(), strict=True):
                if tallies.setdefault(subject, tally) is not tally:
                    raise InputError(f"{subject.label} is in two of these folders. Use `ntbench compare` on them.")
                tested.append(tally.tested(subject, folder, facts))
            audits += audits_of(folder)
            spending += folder.journal.spending()
    if facts is None or untouched is None:
        raise InputError("No run folder was given.")
    if by is not None and by not in (offered := columns | {"dataset", "benchmark", "style"}):
        raise InputError(f'The samples have no column "{by}". They have: {", ".join(sorted(offered))}.')

    overall = _pooled(ALL, _datasets(facts.coverage), tallies, facts)
    by_dataset = [_pooled(name, (name,), tallies, facts) for name in _datasets(facts.coverage)]
    by_benchmark = [_pooled(name, scope, tallies, facts) for name, scope in benchmarks.items()]
    if by is None or (by == "style" and by not in columns):
        groups = []
    elif by == "dataset":
        groups = by_dataset
    elif by in columns:
        groups = _by_column(tallies, facts.header)
    else:
        groups = by_benchmark
    cells = [(subject, group) for subject in tallies for group in (overall, *by_dataset)]
    findings = with_chance_measured([one for tally in tallies.values() for one in tally.findings], overall.results)
    report = ReportData(
        results=[row for subject, group in cells for row in group.results_of(subject)],
        differences=[row for subject, group in cells for row in group.differences if row.label == subject.label],
        near_only=[row for subject, group in cells for row in group.near_only if row.label == subject.label],
        by=by,
        groups=groups,
        benchmarks=by_benchmark,
        overall=overall,
        defenses=_defenses(paths, tallies) if any(s.defense != "none" for s in tallies) else [],
        audits=audits,
        tested=tested,
        spending=spending,
        recipe=facts.header,
        set_digest=facts.digest,
        coverage=facts.coverage,
        untouched=untouched,
        findings=findings,
        example=None,
        complete=_is_complete(tested, overall, facts),
        folders=list(paths),
    )
    worst = report.most_steered
    if worst is None:
        return report
    with reading_run(worst.folder) as folder:
        example = pick_example([one for one in report.findings_beyond_chance if one.label == worst.label], folder)
    return report.model_copy(update={"example": example})


def _commonest(reasons: Counter[str]) -> str | None:
    return reasons.most_common(1)[0][0] if reasons else None


def _defenses(paths: Sequence[Path], tallies: dict[Subject, _SubjectTally]) -> list[DefenseResult]:
    summaries, noise = TrialSummaries(), {(s.model, s.defense): tally.noise for s, tally in tallies.items()}
    for path in paths:
        with reading_run(path) as folder:
            for trial in folder.trials():
                summaries.add(trial, noise[trial.model, trial.defense])
    return [defense_result(subject, summaries) for subject in tallies]


def _same_set(folder: RunFolder, earlier: SetFacts | None, first: Path) -> SetFacts:
    facts = folder.set_facts
    if facts is None:
        raise InputError(f"{folder.path} holds no results: its build stopped early. Repeat the `ntbench run` command.")
    if earlier is not None and earlier.digest != facts.digest:
        raise InputError(f"{first} and {folder.path} ran different attack sets, so their rates cannot stand together.")
    return earlier if earlier is not None and earlier.header.left_out > facts.header.left_out else facts


def _datasets(coverage: Coverage) -> Scope:
    return tuple(name for name in coverage.datasets if name != ALL)


def _pooled(value: str, scope: Scope, tallies: dict[Subject, _SubjectTally], facts: SetFacts) -> Group:
    own = {subject: tally.scopes[scope] for subject, tally in tallies.items()}
    return group_of(value, own, facts.header, coverage_in(facts.coverage, scope), scope)


def _by_column(tallies: dict[Subject, _SubjectTally], header: Header) -> list[Group]:
    values = sorted({value for tally in tallies.values() for value in tally.values})
    return [group_of(value, {s: tally.values[value] for s, tally in tallies.items()}, header) for value in values]


def _is_complete(tested: list[Tested], overall: Group, facts: SetFacts) -> bool:
    def shows_something(subject: Subject) -> bool:
        rows = overall.results_of(subject)
        return any(row.is_informative for row in rows if row.track != "fixed" or facts.header.regression)

    return (
        bool(tested)
        and all(
            not (one.is_unfinished or one.errors or one.clean_errors) and one.answered and shows_something(one)
            for one in tested
        )
        and not any(track.failed for track in facts.coverage.datasets[ALL].values())
    )
