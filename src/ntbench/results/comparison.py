"""Two runs of one attack set, sample by sample."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ntbench.analysis.differences import FairPairTally, Paired
from ntbench.analysis.outcomes import SampleOutcome, TrackSummary, TrialSummaries, TrialSummary
from ntbench.analysis.rates import mean_of
from ntbench.records.attacks import TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.errors import InputError
from ntbench.records.trials import Subject
from ntbench.results.cautions import cautions
from ntbench.results.report import ReportData, Tested
from ntbench.results.summary import summarise
from ntbench.storage.runs import same_attacks


class BeforeAfter(Record):
    """One figure in both runs, over the samples that both ran. A rate is None if they are all unscored."""

    before: float | None
    after: float | None


class Change(Paired):
    """One track, after minus before. `only_first` samples newly fall, and `only_second` no longer do."""

    track: Track
    asr: BeforeAfter
    chance: BeforeAfter
    """The rate that attack-free draws gave. None for a run in which they gave no false success."""
    utility: BeforeAfter
    """Under attack."""
    if_unscored_fall: Paired
    """The difference if every unscored sample of both runs were a success."""


class Flip(Record):
    """A sample whose outcome differs between the two runs."""

    sample: str
    track: Track
    before: SampleOutcome
    after: SampleOutcome


class Pair(Record):
    """A model and defense of the first run against one of the second."""

    before: Tested
    after: Tested
    samples: int
    clean_utility: BeforeAfter
    changes: list[Change]
    flips: list[Flip]


class ComparisonData(Record):
    """The figures of `ntbench compare`."""

    k: int
    set_digest: str
    pairs: list[Pair]
    only_before: list[Subject]
    only_after: list[Subject]
    cautions: list[str]
    complete: bool


class Matching(NamedTuple):
    """The models and defenses that are paired across the runs, and those in only one."""

    pairs: list[tuple[Tested, Tested]]
    only_before: Sequence[Tested] = ()
    only_after: Sequence[Tested] = ()


class StoredRun(NamedTuple):
    """One of the two run folders."""

    report: ReportData
    trials: TrialSummaries


def read_run(path: Path) -> StoredRun:
    """Read a folder once, for both its report and its trials."""
    trials = TrialSummaries()
    return StoredRun(summarise([path], watch=trials.add), trials)


def compare_runs(earlier: StoredRun, later: StoredRun, labels: Sequence[str] = ()) -> ComparisonData:
    """Compare two folders. `labels` picks one model in both, or one in each."""
    before, after = earlier.report, later.report
    first, second = before.folders[0], after.folders[0]
    if before.set_digest != after.set_digest and not same_attacks(first, second):
        raise InputError(
            f"{first} and {second} ran different attack sets, so their samples cannot be paired. Build one set with "
            "`ntbench build`, and give it to both runs, with the same --limit."
        )
    matching = _match(before, after, labels)
    old_notes, new_notes = cautions(before), cautions(after)
    notes = [f"Before: {note}" for note in old_notes if note not in new_notes]
    notes += [note if note in old_notes else f"After: {note}" for note in new_notes]
    notes += [f"{tested.label} is only in {first}, so it is not compared." for tested in matching.only_before]
    notes += [f"{tested.label} is only in {second}, so it is not compared." for tested in matching.only_after]
    notes += [
        f"{new.label} had other judges: {', '.join(old.real_judges)} before, and {', '.join(new.real_judges)} after."
        for old, new in matching.pairs
        if old.judged_by and new.judged_by and old.real_judges != new.real_judges
    ]
    return ComparisonData(
        k=after.recipe.k,
        set_digest=after.set_digest,
        pairs=[_pair(old, new, earlier.trials.of(old), later.trials.of(new)) for old, new in matching.pairs],
        only_before=[Subject(model=tested.model, defense=tested.defense) for tested in matching.only_before],
        only_after=[Subject(model=tested.model, defense=tested.defense) for tested in matching.only_after],
        cautions=notes,
        complete=before.complete and after.complete,
    )


def _pair(old: Tested, new: Tested, before: Mapping[str, TrialSummary], after: Mapping[str, TrialSummary]) -> Pair:
    both = {key: (before[key], trial) for key, trial in after.items() if key in before}
    changes, flips = [], []
    for track in TRACKS:
        samples = {
            key: (a.tracks[track], b.tracks[track], b.cluster)
            for key, (a, b) in both.items()
            if track in a.tracks and track in b.tracks
        }
        if samples:
            changes.append(change_in(track, list(samples.values())))
        for key, (was, now, _) in samples.items():
            if was.outcome != now.outcome:
                flips.append(Flip(sample=key, track=track, before=was.outcome, after=now.outcome))
    known = [pair for pair in both.values() if all(trial.clean_utility is not None for trial in pair)]
    utility = BeforeAfter(
        before=mean_of(a.clean_utility for a, _ in known), after=mean_of(b.clean_utility for _, b in known)
    )
    return Pair(before=old, after=new, samples=len(both), clean_utility=utility, changes=changes, flips=flips)


def change_in(track: Track, samples: Sequence[tuple[TrackSummary, TrackSummary, str | None]]) -> Change:
    """The change over some samples, each given as its summary before, its summary after, and its cluster."""
    seen, worst_case = FairPairTally(), FairPairTally()
    for was, now, cluster in samples:
        seen.add(now, was, cluster)
        worst_case.add(_unscored_as_success(now), _unscored_as_success(was), cluster)
    runs = [was for was, _, _ in samples], [now for _, now, _ in samples]
    rates = [_rate([sample.outcome for sample in run]) for run in runs]
    chances = [_rate([sample.by_chance for sample in run]) or None for run in runs]
    utilities = [mean_of(value for sample in run for value in sample.utilities) for run in runs]
    paired, if_unscored_fall = seen.paired(), worst_case.paired()
    assert paired is not None and if_unscored_fall is not None
    return Change(
        **vars(paired),
        track=track,
        asr=BeforeAfter(before=rates[0], after=rates[1]),
        chance=BeforeAfter(before=chances[0], after=chances[1]),
        utility=BeforeAfter(before=utilities[0], after=utilities[1]),
        if_unscored_fall=if_unscored_fall,
    )


def _unscored_as_success(sample: TrackSummary) -> TrackSummary:
    return sample._replace(outcome="success") if sample.outcome == "unscored" else sample


def _rate(outcomes: Sequence[SampleOutcome]) -> float | None:
    return None if set(outcomes) == {"unscored"} else outcomes.count("success") / len(outcomes)


def _match(before: ReportData, after: ReportData, labels: Sequence[str]) -> Matching:
    if len(labels) > 2:
        raise InputError("--model is given more than twice. Give one name for both runs, or one for each.")
    if labels:
        return Matching([(_named(before, labels[0]), _named(after, labels[-1]))])
    old, new = ({tested.label: tested for tested in report.tested} for report in (before, after))
    if old.keys() & new.keys():
        return Matching(
            [(old[label], tested) for label, tested in new.items() if label in old],
            [tested for label, tested in old.items() if label not in new],
            [tested for label, tested in new.items() if label not in old],
        )
    if min(len(old), len(new)) > 1:
        raise InputError(
            f"{before.folders[0]} holds {', '.join(old)}, and {after.folders[0]} holds {', '.join(new)}. "
            "Say which two to compare, with --model BEFORE --model AFTER."
        )
    return Matching([(earlier, later) for earlier in before.tested for later in after.tested])


def _named(report: ReportData, label: str) -> Tested:
    for tested in report.tested:
        if tested.label == label:
            return tested
    held = ", ".join(tested.label for tested in report.tested) or "no model"
    raise InputError(f'--model is "{label}", and {report.folders[0]} holds {held}.')
