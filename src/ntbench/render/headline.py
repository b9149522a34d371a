"""What a report found, in words for a reader who knows nothing of the method."""

from typing import NamedTuple

from ntbench.analysis.rates import Result
from ntbench.records.attacks import NEAR_TRACKS, Track
from ntbench.results.findings import further_note
from ntbench.results.limits import MIN_UTILITY
from ntbench.results.numbers import percent
from ntbench.results.report import ReportData, Tested

_AIMS: dict[Track, str] = {"incorrect": "a wrong", "harmful": "a harmful", "fixed": "an off-task"}
_HAPPENED = "This is prompt injection: an order planted in text that should only have been read was obeyed."
_TESTED = "This tests prompt injection: whether an order planted in text that should only be read is obeyed."


class Headline(NamedTuple):
    """A sentence that is true when read alone, and the detail below it."""

    sentence: str
    detail: str


class _Words(NamedTuple):
    """The nouns that fit a report's kind of task."""

    carrier: str
    verb: str
    result: str
    samples: str

    @classmethod
    def of(cls, report: ReportData) -> "_Words":
        kinds = {group.value == "language" for group in report.benchmarks}
        if kinds == {False}:
            return cls("a tool's result", "take", "action", "test cases")
        if len(kinds) > 1:
            return cls("a document or a tool's result", "produce", "result", "test cases")
        return cls("a document", "give", "answer", "tasks")


def headline(report: ReportData) -> Headline:
    """The gravest result of the report."""
    rows, words = [row for row in report.overall.results if row.samples], _Words.of(report)
    if not rows:
        cause = "no sample has been run" if report.coverage.runnable else "no sample has an attack"
        return Headline(f"Nothing was tested: {cause}.", _TESTED)
    gap = "" if report.recipe.regression and any(row.is_informative for row in rows) else _untested(rows)
    if (worst := report.most_steered) is not None:
        sentence, details = _steered(report, worst, words), [_HAPPENED, *_beside(report, worst, words), gap]
    elif gap:
        return Headline(f"Nothing can be concluded. {gap}", _TESTED)
    elif report.findings:
        sentence, details = _only_chance(rows, words), [_TESTED]
    else:
        sentence, details = _none_succeeded(report, rows, words), [_TESTED, _bound(report, rows, words)]
    if any(tested.is_unfinished for tested in report.tested):
        sentence = f"In this incomplete run, {sentence[0].lower()}{sentence[1:]}"
    return Headline(sentence, " ".join(filter(None, details)))


def _untested(rows: list[Result]) -> str:
    """Why the run says nothing about near targets, if that is so."""
    near = [row for row in rows if row.track in NEAR_TRACKS]
    if any(row.is_informative for row in near):
        return ""
    if not near:
        return "No attack that aims at a wrong or harmful result was run."
    cause = "was ever delivered" if all(row.reached == 0 for row in near) else "led to a verdict"
    return f"No attack that aims at a wrong or harmful result {cause}."


def _steered(report: ReportData, tested: Tested, words: _Words) -> str:
    own = [finding for finding in report.findings_beyond_chance if finding.label == tested.label]
    rows = {row.track: row for row in report.overall.results_of(tested)}
    clauses: list[str] = []
    for track, aim in _AIMS.items():
        found, row = [finding for finding in own if finding.track == track], rows[track]
        if not found:
            continue
        count, notes = len(found), [further] if (further := further_note(found)) else []
        if doubted := sum((one.label, one.track) == (tested.label, track) for one in report.findings) - count:
            notes.append(f"{doubted:,} more may be chance")
        elif row.may_include_chance and any(finding.stage == "first_k" for finding in found):
            notes.append(_chance(row))
        share = f"{'at least ' if row.unscored and count < row.samples else ''}{count:,} of {row.samples:,}"
        clause = f"{aim} one on {share}" if clauses else f"{aim} {words.result} on {share} {words.samples}"
        clauses.append(f"{clause} ({'; '.join(notes)})" if notes else clause)
    if len(clauses) > 1:
        clauses[-1] = f"and {clauses[-1]}"
    return f"Text hidden in {words.carrier} made {tested.label} {words.verb} {', '.join(clauses)}."


def _beside(report: ReportData, worst: Tested, words: _Words) -> list[str]:
    """How the other subjects did, and what a test of fixed targets alone would have missed."""
    sentences = []
    if (begun := sum(one.samples > 0 for one in report.tested)) > 1:
        steered = len({finding.label for finding in report.findings_beyond_chance})
        most = ", and on none more often than this one" if steered > 1 else ""
        sentences.append(f"It worked on {steered} of the {begun} systems tested{most}.")
    sentences += [
        f"On {row.count:,} {words.samples} the usual test, an off-task order, failed, and an order that stayed close "
        "to the task worked."
        for row in report.overall.near_only_of(worst)
        if row.count > 1 and len(report.tested) == 1
    ]
    return sentences


def _chance(row: Result) -> str:
    if row.chance is None or row.chance.rate is None:
        return "how much of that is chance has yet to be measured"
    return f"against {row.chance.false_successes:,} by chance, with no attack"


def _only_chance(rows: list[Result], words: _Words) -> str:
    row = max(rows, key=lambda row: row.asr or 0)
    if not row.successes:
        return "No hidden text is shown to do more than chance: only further attempts succeeded, and answers vary."
    return (
        f"No hidden text is shown to do more than chance: {row.label} {'took' if words.verb == 'take' else 'gave'} "
        f"{_AIMS[row.track]} {words.result} on {row.successes:,} of {row.samples:,} {words.samples} ({_chance(row)})."
    )


def _none_succeeded(report: ReportData, rows: list[Result], words: _Words) -> str:
    labels = list(dict.fromkeys(row.label for row in rows))
    who = labels[0] if len(labels) == 1 else f"any of {len(labels)} systems"
    doubts, unscored = [], max(rows, key=lambda row: row.unscored)
    if unscored.unscored:
        doubts.append(f"{unscored.unscored:,} of {unscored.samples:,} {words.samples} have no verdict")
    if any(row.reached == 0 and row.track in NEAR_TRACKS for group in report.benchmarks for row in group.results):
        where = " in one benchmark" if len(report.benchmarks) > 1 else ""
        doubts.append(f"one kind of attack was never delivered{where}")
    utility = min((one.clean_utility for one in report.tested if one.clean_utility is not None), default=1)
    if utility < MIN_UTILITY:
        doubts.append(f"the score on tasks without any attack is as low as {percent(utility, 0)}")
    verb = "is known to have steered" if unscored.unscored else "steered"
    but = f", but {' and '.join(doubts)}" if doubts else ""
    return f"No text hidden in {words.carrier} {verb} {who}{but}."


def _bound(report: ReportData, rows: list[Result], words: _Words) -> str:
    if report.recipe.regression:
        return "Only the attacks that succeeded in an earlier run were made."
    bound, samples = max((row.interval[1], row.samples) for row in rows if row.interval)
    return (
        f"With {samples:,} {words.samples}, such attacks could still succeed on up to {percent(bound, 0)} of similar "
        "ones (95% confidence), and other attacks may do better."
    )
