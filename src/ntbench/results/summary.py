"""Adding the stored trials of one or more run folders up to a report."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from ntbench.analysis.audit import Audit
from ntbench.analysis.defenses import DefenseResult, defense_result
from ntbench.analysis.outcomes import TrialSummaries
from ntbench.records.attacks import PHISHING
from ntbench.records.coverage import Coverage
from ntbench.records.errors import InputError
from ntbench.records.samples import ALL, Header
from ntbench.records.trials import Noise, Subject, Transcript, Trial
from ntbench.results.audit import audits_of, is_reopened
from ntbench.results.deciders import Decider, deciders, judge_of
from ntbench.results.example import pick_example
from ntbench.results.fields import untouched_fields
from ntbench.results.findings import Finding, findings_in, with_chance_measured
from ntbench.results.groups import (
    BASELINE_KINDS,
    Group,
    GroupTally,
    Scope,
    baseline_kind,
    benchmarks_in,
    coverage_in,
    group_of,
)
from ntbench.results.report import ReportData, Tested
from ntbench.results.weaknesses import WeaknessTally
from ntbench.storage.journal import Spending
from ntbench.storage.runs import CONFIG_FILE, RunFolder, SetFacts, reading_run, same_attacks


class _SubjectTally:
    """Everything counted about one model and defense. Groups of the same data sets share a tally."""

    def __init__(self, by: str | None, pools: Sequence[Scope], noise: Noise, own_baselines: Scope) -> None:
        """`own_baselines` are the data sets whose baseline is their own injected tasks."""
        self.by, self.pools, self.noise, self.own_baselines = by, pools, noise, own_baselines
        self.kinds: dict[str, GroupTally] = defaultdict(lambda: GroupTally(noise))
        self.scopes: dict[Scope, GroupTally] = defaultdict(lambda: GroupTally(noise))
        self.values: dict[str, GroupTally] = defaultdict(lambda: GroupTally(noise))
        self.deciders: Counter[Decider] = Counter()
        self.judges: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.clean_errors: Counter[str] = Counter()
        self.undecided: Counter[str] = Counter()
        self.samples = self.unchanged = self.answered = self.cut_off = self.exhaustive = self.unsearched = 0
        self.weaknesses, self.clean_runs, self.reopened = WeaknessTally(), 1, 0
        self.findings: list[Finding] = []
        self.judge: str | None = None
        self.adapt, self.attacker = 0, ""

    def add_findings(self, trial: Trial, transcript: Transcript) -> None:
        self.findings += findings_in(trial, transcript, self.noise)
        self.clean_runs = len(transcript.clean)

    def add(self, trial: Trial, unreviewed: Trial) -> None:
        self.deciders.update(deciders(trial, unreviewed))
        self.judge = self.judge or judge_of(unreviewed)
        if trial.adapt > self.adapt:
            self.adapt, self.attacker = trial.adapt, trial.attacker.rpartition(" ")[0]
        for scope in {(trial.dataset,), *(pool for pool in self.pools if trial.dataset in pool)}:
            self.scopes[scope].add(trial)
        if self.by is not None and self.by != "dataset":
            self.values[trial.columns.get(self.by, "")].add(trial)
        if trial.dataset in self.own_baselines and (kind := baseline_kind(trial)):
            self.kinds[kind].add(trial)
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
            aliases=folder.aliases(),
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
            judge=self.judge,
            adapt=self.adapt,
            attacker=self.attacker,
            config=folder.journal.get(CONFIG_FILE),
            folder=folder.path,
            unsearched=self.unsearched,
            reopened=self.reopened,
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
            own = benchmarks.get("language", ()) if facts.header.baseline == "dataset" else ()
            here = {(s.model, s.defense): _SubjectTally(by, pools, folder.noise(s), own) for s in folder.subjects()}
            for unreviewed in folder.machine_trials():
                trial, tally = folder.rulings.applied(unreviewed), here[unreviewed.model, unreviewed.defense]
                tally.add(trial, unreviewed)
                tally.reopened += is_reopened(folder, unreviewed)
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
        baseline_kinds=_by_baseline_kind(tallies, facts.header),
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
        if same_attacks(first, folder.path):
            return earlier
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


def _by_baseline_kind(tallies: dict[Subject, _SubjectTally], header: Header) -> list[Group]:
    met = {kind for tally in tallies.values() for kind in tally.kinds}
    kinds = [kind for kind in BASELINE_KINDS if kind in met and PHISHING in met]
    return [group_of(kind, {s: tally.kinds[kind] for s, tally in tallies.items()}, header) for kind in kinds]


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
