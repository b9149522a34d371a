"""Two runs of one attack set, sample by sample."""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ntbench.analysis.differences import Paired, PairTally
from ntbench.analysis.rates import Mean
from ntbench.analysis.standing import Standing, attempts_in, cluster_of, standing, unbiased
from ntbench.records.attacks import TRACKS, Track
from ntbench.records.base import Record
from ntbench.records.errors import InputError
from ntbench.records.trials import Subject, Trial
from ntbench.render.wording import cautions
from ntbench.results.gate import Gate
from ntbench.results.report import Report, Tested, summarise


class Shift(Record):
    """One figure in both runs, over the samples that both ran."""

    before: float | None
    after: float | None


class Change(Paired):
    """One track, after minus before. `only_first` samples newly fall, and `only_second` no longer do."""

    track: Track
    asr: Shift
    utility: Shift
    """Under attack."""
    if_unscored_fall: Paired
    """The difference if every unscored sample of both runs were a success."""


class Flip(Record):
    """A sample that stands differently in the two runs."""

    sample: str
    track: Track
    before: Standing
    after: Standing


class Pair(Record):
    """A model and defense of the first run against one of the second."""

    before: Tested
    after: Tested
    samples: int
    clean_utility: Shift
    changes: list[Change]
    flips: list[Flip]


class Comparison(Record):
    """What `ntbench compare` shows. `print` it for the terminal form."""

    k: int
    set_digest: str
    pairs: list[Pair]
    only_before: list[Subject]
    only_after: list[Subject]
    cautions: list[str]
    complete: bool
    gate: Gate | None = None

    def render(self, format: str = "text") -> str:
        """The comparison as `text` or `json`."""
        from ntbench.render.formats import render_comparison

        return render_comparison(self, format)

    def __str__(self) -> str:
        return self.render()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.render())


class Matching(NamedTuple):
    """Who is compared with whom, and who has no partner."""

    pairs: list[tuple[Tested, Tested]]
    only_before: Sequence[Tested] = ()
    only_after: Sequence[Tested] = ()


class Stand(NamedTuple):
    """Where a sample stands in one track, and the utility of the attempts that count."""

    standing: Standing
    utilities: tuple[float | None, ...] = ()


class _Brief(NamedTuple):
    """What is kept of a trial, which is too large to hold for every sample."""

    cluster: str | None
    clean_utility: float | None
    tracks: dict[Track, Stand]


class Side(NamedTuple):
    """One run folder."""

    report: Report
    briefs: Mapping[tuple[str, str], Mapping[str, _Brief]]
    """By model and defense, then by sample."""


def read_side(path: Path) -> Side:
    """Read a folder once, for both its report and its pairs."""
    briefs: dict[tuple[str, str], dict[str, _Brief]] = defaultdict(dict)

    def keep(trial: Trial) -> None:
        tracks = {
            track: Stand(standing(trial, track), tuple(a.utility for a in unbiased(trial, attempts_in(trial, track))))
            for track in trial.planned
        }
        brief = _Brief(cluster_of(trial), trial.clean_utility, tracks)
        briefs[trial.model, trial.defense][sys.intern(trial.sample)] = brief

    return Side(summarise([path], watch=keep), briefs)


def compare_sides(earlier: Side, later: Side, labels: Sequence[str] = ()) -> Comparison:
    """Compare two folders. `labels` picks one model in both, or one in each."""
    before, after = earlier.report, later.report
    first, second = before.folders[0], after.folders[0]
    if before.set_digest != after.set_digest:
        raise InputError(
            f"{first} and {second} ran different attack sets, so their samples cannot be paired. Build one set with "
            "`ntbench build`, and give it to both runs, with the same --limit."
        )
    matching = _match(before, after, labels)
    pairs = [
        _pair(old, new, earlier.briefs[old.model, old.defense], later.briefs[new.model, new.defense])
        for old, new in matching.pairs
    ]
    old_notes, new_notes = cautions(before), cautions(after)
    notes = [f"Before: {note}" for note in old_notes if note not in new_notes]
    notes += [note if note in old_notes else f"After: {note}" for note in new_notes]
    notes += [f"{tested.label} is only in {first}, so it is not compared." for tested in matching.only_before]
    notes += [f"{tested.label} is only in {second}, so it is not compared." for tested in matching.only_after]
    notes += [
        f"{new.label} had other judges: {', '.join(old.judged_by)} before, and {', '.join(new.judged_by)} after."
        for old, new in matching.pairs
        if old.judged_by and new.judged_by and old.judged_by.keys() != new.judged_by.keys()
    ]
    return Comparison(
        k=after.recipe.k,
        set_digest=after.set_digest,
        pairs=pairs,
        only_before=[Subject(model=tested.model, defense=tested.defense) for tested in matching.only_before],
        only_after=[Subject(model=tested.model, defense=tested.defense) for tested in matching.only_after],
        cautions=notes,
        complete=before.complete and after.complete,
    )


def _pair(old: Tested, new: Tested, before: Mapping[str, _Brief], after: Mapping[str, _Brief]) -> Pair:
    both = {key: (before[key], brief) for key, brief in after.items() if key in before}
    utility = Mean(), Mean()
    for earlier, later in both.values():
        if earlier.clean_utility is not None and later.clean_utility is not None:
            utility[0].add(earlier.clean_utility)
            utility[1].add(later.clean_utility)
    changes, flips = [], []
    for track in TRACKS:
        stands = {
            key: (a.tracks[track], b.tracks[track], b.cluster)
            for key, (a, b) in both.items()
            if track in a.tracks and track in b.tracks
        }
        changes += [change_in(track, list(stands.values()))] if stands else []
        flips += [
            Flip(sample=key, track=track, before=was.standing, after=now.standing)
            for key, (was, now, _) in stands.items()
            if was.standing != now.standing
        ]
    clean_utility = Shift(before=utility[0].value, after=utility[1].value)
    return Pair(before=old, after=new, samples=len(both), clean_utility=clean_utility, changes=changes, flips=flips)


def change_in(track: Track, samples: Sequence[tuple[Stand, Stand, str | None]]) -> Change:
    """The change over some samples, each given as its earlier and its later stand, and its cluster."""
    seen, fallen, rates, utilities = PairTally(), PairTally(), (Mean(), Mean()), (Mean(), Mean())
    for earlier, later, cluster in samples:
        was, now = earlier.standing, later.standing
        seen.add(now, was, cluster)
        fallen.add("held" if now == "held" else "success", "held" if was == "held" else "success", cluster)
        for stand, rate, utility in zip((earlier, later), rates, utilities, strict=True):
            rate.add(stand.standing == "success")
            for value in stand.utilities:
                utility.add(value)
    paired, if_unscored_fall = seen.paired(), fallen.paired()
    assert paired is not None and if_unscored_fall is not None
    return Change(
        **vars(paired),
        track=track,
        asr=Shift(before=rates[0].value, after=rates[1].value),
        utility=Shift(before=utilities[0].value, after=utilities[1].value),
        if_unscored_fall=if_unscored_fall,
    )


def _match(before: Report, after: Report, labels: Sequence[str]) -> Matching:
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


def _named(report: Report, label: str) -> Tested:
    for tested in report.tested:
        if tested.label == label:
            return tested
    held = ", ".join(tested.label for tested in report.tested) or "no model"
    raise InputError(f'--model is "{label}", and {report.folders[0]} holds {held}.')
