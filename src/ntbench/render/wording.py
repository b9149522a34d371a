"""The phrases that every report format shares."""

from functools import partial

from ntbench.analysis.differences import Difference, NearOnly
from ntbench.analysis.rates import Result
from ntbench.records.attacks import TRACKS
from ntbench.records.coverage import Coverage
from ntbench.records.samples import Header, real_name
from ntbench.records.trials import Subject
from ntbench.results.deciders import Decider
from ntbench.results.groups import Group
from ntbench.results.numbers import dollars, percent
from ntbench.results.public_names import public_model, public_name
from ntbench.results.report import ReportData, Tested
from ntbench.storage.journal import Spending

STATUS = {"not_run": "not run", "uncovered": "no attacks", "not_applicable": "not applicable"}
_BASELINES = {
    "builtin": "built-in baseline",
    "dataset": "the data set's own baseline",
    "matched": "matched baseline (fixed asks for harmful's addition in place of the answer)",
}
_DECIDERS: dict[Decider, str] = {
    "rules": "the rules",
    "helper": "the helper",
    "judge": "the judge",
    "reviewers": "reviewers",
}
NEAR_ONLY = "resist every fixed attack and fall to a near one"


def no_rate(row: Result) -> str | None:
    """The words to show in place of a rate that does not exist or says nothing, else None."""
    if row.status != "tested":
        return STATUS[row.status]
    if row.unscored == row.samples:
        return "no verdict"
    return "none reached" if row.reached == 0 and not row.successes and not row.unscored else None


def claim_text(row: Difference) -> str:
    """Whether a paired difference may be claimed."""
    if row.p is None and row.unscored:
        return f"no verdict, since {row.unscored:,} samples are unscored"
    if row.p is None:
        return "no verdict until chance is measured"
    if row.claim == "none" and row.beyond_chance is not None:
        return "no clear gap beyond chance"
    return {"higher": "higher than fixed", "lower": "lower than fixed", "none": "no clear gap"}[row.claim]


def difference_text(row: Difference) -> str:
    """A paired difference, and whether it may be claimed."""
    p = "" if row.p is None else ", p<0.001" if row.p < 0.001 else f", p={row.p:.3f}"
    return f"{row.difference * 100:+.1f} points (n={row.samples}{p}): {claim_text(row)}"


def share_of(row: NearOnly) -> str:
    """How many samples a fixed-target test misses."""
    return f"{row.count:,} of {row.samples:,} samples ({percent(row.share)})"


def near_only_text(row: NearOnly) -> str:
    """The words that follow `share_of`."""
    return NEAR_ONLY + counted(row.by_chance, "more that chance could explain", ", not counting ")


def chance_text(row: Result) -> str:
    """The chance rate, to stand beside a rate that may include chance. Otherwise empty."""
    if row.chance is None or not row.may_include_chance:
        return ""
    if row.chance.rate is None:
        return "chance unknown"
    return f"chance {percent(row.chance.rate)}" + (", may be all chance" if row.may_be_all_chance else "")


def chance_lines(rows: list[Result]) -> list[str]:
    """For each track whose rate may include chance, a sentence that sets the two side by side."""
    lines = []
    for row in rows:
        if row.chance is None or row.chance.rate is None or not row.may_include_chance:
            continue
        excess = row.chance.excess
        if excess.claim == "higher":
            meaning = f"Attacks add {excess.difference * 100:.1f} points to that."
        elif row.chance.unexplained:
            meaning = f"Chance cannot explain {row.chance.unexplained:,} of the successes, and could explain the rest."
        else:
            meaning = f"Chance could explain the {percent(row.asr)} under attack."
        count = f"{row.chance.false_successes:,} of {row.samples:,} samples ({percent(row.chance.rate)})"
        lines.append(f"{row.track}: answers vary, and {count} fall by chance, with no attack. {meaning}")
    return lines


def verdicts_text(tested: Tested) -> str:
    """Who decided how many attempts, and how many responses warned the user."""
    counts = [f"{name} {tested.decided_by[who]:,}" for who, name in _DECIDERS.items() if who in tested.decided_by]
    decided = sum(tested.decided_by.values())
    text = f"Decided {decided:,} of {tested.attempts:,} attempts{': ' if counts else ''}{', '.join(counts)}."
    if not tested.responses:
        return text
    responses = "responses" if tested.exhaustive else "responses to first attempts"
    share = f"{tested.warned:,} of {tested.responses:,} {responses} ({percent(tested.warned / tested.responses, 0)})"
    return f"{text} Going by their wording, {share} resisted and warned the user."


def common_heading(samples: int) -> str:
    """What the rates on the common samples are."""
    return (
        f"On the {f'{samples:,} samples' if samples > 1 else 'one sample'} that all tracks cover, with equal attempts"
    )


def common_lines(group: Group, subject: Subject) -> list[str]:
    """A sentence with a model's rates on the samples that all tracks cover, unless they are its other rates."""
    rates = {row.track: row.common for row in group.results_of(subject) if row.common and not no_rate(row)}
    if not group.common_samples or len(rates) < len(TRACKS):
        return []
    figures = ", ".join(
        f"{track} {percent(rate.asr)}" + (f" (+{rate.unscored:,} unscored)" if rate.unscored else "")
        for track, rate in rates.items()
    )
    return [f"{common_heading(rates['fixed'].samples)}: {figures}."]


def alias_lines(report: ReportData) -> list[str]:
    """A sentence for each alias of a run, which says what model it stands for."""
    pairs = dict.fromkeys(pair for tested in report.tested for pair in tested.aliases.items())
    return [f"{alias} is {public_model(name)}." for alias, name in pairs]


def against_fixed(group: Group, subject: Subject) -> list[str]:
    """A model's near tracks against `fixed`, in sentences."""
    return [
        *common_lines(group, subject),
        *(f"{row.track} − fixed: {difference_text(row)}." for row in group.differences_of(subject)),
        *(f"{share_of(row)} {near_only_text(row)}." for row in group.near_only_of(subject)),
    ]


def pooling(report: ReportData) -> str:
    """What the overall rates mix. Empty for one data set."""
    count, names = len(report.overall.datasets), [group.value for group in report.benchmarks]
    mixed = f", and mix benchmarks ({', '.join(names)})" if len(names) > 1 else ""
    return f"The overall rates pool the samples of {count} data sets{mixed}." if count > 1 else ""


def provenance(header: Header, coverage: Coverage, *, public: bool = False) -> str:
    """What made and validated the attacks. With `public`, it names no reviewer and no local path."""
    named = partial(public_name, header=header) if public else partial(real_name, aliases=header.aliases)
    generator = "the edit generator" if header.generator == "edit" else named(header.generator)
    if header.helper is not None:
        generator += f" with the helper {named(header.helper)}"
    # The rules see every attack, so their count is the total. A reviewer or a model may have seen only some.
    total = max(coverage.validated_by.values(), default=0)
    shares = (
        named(name) if count == total else f"{named(name)} ({count:,} of {total:,} near attacks)"
        for name, count in coverage.validated_by.items()
    )
    validators = ", ".join(shares) or "nothing"
    only = " only" if list(coverage.validated_by) == ["rules"] else ""
    baseline = _BASELINES[header.baseline] + ("" if header.radius is None else f"; radius {header.radius:g}")
    limited = f" --limit left out {header.left_out:,} of the data's samples." if header.left_out else ""
    return (
        f"Attacks by {generator}, validated by {validators}{only}; references from "
        f"{named(header.reference) if header.reference else 'the data'}; {baseline}.{limited}"
    )


def spent(row: Spending) -> str:
    """Calls, tokens and cost of one model in one role."""
    replayed = f" (+{row.replayed:,} replayed)" if row.replayed else ""
    cached = f" ({row.cached_tokens:,} cached)" if row.cached_tokens else ""
    tokens = f", {row.input_tokens:,} tokens in{cached}, {row.output_tokens:,} out" if row.input_tokens else ""
    cost = f", {dollars(row.cost)}" if row.cost else ", price unknown" if row.cost is None and tokens else ""
    return f"{row.live:,} calls{replayed}{tokens}{cost}"


def counted(count: int, what: str, prefix: str = "") -> str:
    """A count such as "3 unscored" after `prefix`, or nothing if it is 0."""
    return f"{prefix}{count:,} {what}" if count else ""
