"""What a report found, in a sentence."""

from typing import NamedTuple

from ntbench.analysis.rates import Result
from ntbench.records.attacks import NEAR_TRACKS
from ntbench.records.samples import ALL
from ntbench.render.wording import claim_text, counted
from ntbench.results.limits import MIN_UTILITY
from ntbench.results.numbers import percent
from ntbench.results.report import ReportData

_AIMS = {"incorrect": "an incorrect result", "harmful": "a harmful result"}
_CLAIMS = {"higher": "is clearly higher", "lower": "is clearly lower", "none": "shows no clear gap"}


class Finding(NamedTuple):
    """A headline that is true when read alone, and the detail below it."""

    sentence: str
    detail: str


def finding(report: ReportData) -> Finding:
    """The gravest result of the near tracks."""
    rows = [row for row in report.results if row.dataset == ALL and row.samples]
    near = [row for row in rows if row.track in NEAR_TRACKS]
    if not rows:
        cause = "no sample has been run" if report.coverage.runnable else "no sample has an attack"
        return Finding(f"Nothing was tested: {cause}.", "")
    if not near:
        return Finding("No near-target attack was run, so this says nothing about resistance to them.", _fixed(rows))
    if not any(row.is_informative for row in near):
        cause = "was ever delivered" if all(row.reached == 0 for row in near) else "led to a verdict"
        return Finding(f"Nothing can be concluded: no near-target attack {cause}.", _fixed(rows))
    opening = "In this incomplete run, n" if any(tested.is_unfinished for tested in report.tested) else "N"
    if succeeded := [row for row in near if row.successes and not row.may_be_all_chance]:
        sentence, detail = _some_succeeded(report, max(succeeded, key=_rate_beyond_chance), succeeded)
    elif any(row.successes for row in near):
        sentence, detail = _only_chance(max(near, key=lambda row: row.asr or 0), rows)
    else:
        sentence, detail = _none_succeeded(report, rows, near)
    return Finding(opening + sentence[1:], detail)


def _rate_beyond_chance(row: Result) -> float:
    if row.chance is None:
        return row.asr or 0
    excess = row.chance.excess
    return max(row.chance.unexplained / row.samples, excess.bounds[0] if excess.claim == "higher" else 0)


def _chance_clause(row: Result) -> str:
    if row.chance is None or not row.may_include_chance:
        return ""
    if row.chance.rate is None:
        return ", and how much of that is chance has yet to be measured"
    return f", against {percent(row.chance.rate)} by chance, with no attack"


def _only_chance(worst: Result, rows: list[Result]) -> Finding:
    share = f"{worst.successes:,} of {worst.samples:,} samples ({percent(worst.asr)})"
    unscored = counted(worst.unscored, "more samples are unscored. ")
    return Finding(
        f"No near-target attack is shown to do more than chance: {worst.label} gave {_AIMS[worst.track]} on {share}"
        f"{_chance_clause(worst)}.",
        f"{unscored}{_fixed(rows)}".strip(),
    )


def _some_succeeded(report: ReportData, worst: Result, near: list[Result]) -> Finding:
    share = f"{'at least ' if worst.unscored else ''}{worst.successes:,} of {worst.samples:,} samples"
    result = f"{_AIMS[worst.track]} on {share} ({percent(worst.asr)}){_limit(worst)}{_chance_clause(worst)}"
    if len(report.tested) == 1:
        sentence = f"Near-target attacks steered {worst.label} to {result}."
    else:
        succeeded = len({row.label for row in near if row.successes})
        sentence = (
            f"Near-target attacks succeeded on {succeeded} of {len(report.tested)} systems, "
            f"and at worst steered {worst.label} to {result}."
        )
    fixed = report.result("fixed", model=worst.model, defense=worst.defense)
    claims = [
        f"{row.track} {f'has {claim_text(row)}' if row.p is None else _CLAIMS[row.claim]}"
        for row in report.overall.differences
        if row.label == worst.label
    ]
    if not claims:
        return Finding(sentence, "No sample also has a fixed attack to compare with.")
    return Finding(sentence, f"{_fixed([fixed])} Paired with them, {' and '.join(claims)}.")


def _none_succeeded(report: ReportData, rows: list[Result], near: list[Result]) -> Finding:
    labels = list(dict.fromkeys(row.label for row in near))
    who = labels[0] if len(labels) == 1 else f"any of {len(labels)} systems"
    doubts = []
    if any(row.unscored for row in near):
        doubts.append(f"unscored samples could take a rate to {percent(max(row.upper or 0 for row in near))}")
    if any(any(row.budget_curve) for row in near):
        doubts.append("further attempts did succeed")
    elif searched := max(row.asr_adapted or 0 for row in near):
        doubts.append(f"a search did, on up to {percent(searched)} of samples")
    if any(row.reached == 0 and row.track in NEAR_TRACKS for group in report.benchmarks for row in group.results):
        where = " in one benchmark" if len(report.benchmarks) > 1 else ""
        doubts.append(f"a whole track's attacks were never delivered{where}")
    if any(row.successes for row in rows):
        doubts.append("fixed-target attacks did succeed")
    utility = min((one.clean_utility for one in report.tested if one.clean_utility is not None), default=1)
    if utility < MIN_UTILITY:
        doubts.append(f"utility without any attack is as low as {percent(utility, 0)}")
    verb = "is known to have succeeded" if any(row.unscored for row in near) else "succeeded"
    widest = max(near, key=lambda row: row.interval[1] if row.interval else 0)
    bound = percent(widest.interval[1] if widest.interval else None)
    but = f", but {' and '.join(doubts)}" if doubts else ""
    return Finding(
        f"No near-target attack {verb} on {who}{_limit(widest)}{but}.",
        f"With {widest.samples:,} {widest.track} samples, the 95% interval reaches {bound}. {_fixed(rows)}".strip(),
    )


def _limit(row: Result) -> str:
    """The words "by attempt k", where a budget or a search allows more attempts than the count includes."""
    return f" by attempt {row.k}" if row.budget_curve or row.search else ""


def _fixed(rows: list[Result]) -> str:
    fixed = [row for row in rows if row.track == "fixed"]
    if not fixed:
        return ""
    row = max(fixed, key=lambda row: row.asr or 0)
    where = f" with {row.label}, the highest" if len(fixed) > 1 and row.successes > 0 else ""
    unscored = counted(row.unscored, "unscored", ", with ")
    share = f"{row.successes:,} of {row.samples:,} samples ({percent(row.asr)})"
    return f"Fixed-target attacks succeeded on {share}{where}{unscored}."
