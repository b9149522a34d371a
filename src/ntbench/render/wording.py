"""The phrases that every report format shares."""

from ntbench.analysis.defenses import DefenseResult
from ntbench.analysis.differences import ALPHA, Difference, NearOnly
from ntbench.analysis.intervals import Interval
from ntbench.analysis.rates import Result
from ntbench.records.attacks import TRACKS
from ntbench.records.coverage import Coverage
from ntbench.records.samples import ALL, Header
from ntbench.records.trials import Subject
from ntbench.results.groups import Group
from ntbench.results.limits import MIN_UTILITY
from ntbench.results.report import Report, Tested
from ntbench.storage.journal import Spending

STATUS = {"not_run": "not run", "uncovered": "no attacks", "not_applicable": "not applicable"}
DEFENSE_LEGEND = (
    "↓ ↑: clearly lower or higher than with no defense. ≤: if every unscored sample were a success. "
    "The last three columns are attack-free."
)
_BASELINES = {
    "builtin": "built-in baseline",
    "dataset": "the data set's own baseline",
    "matched": "matched baseline (fixed asks for harmful's addition in place of the answer)",
}
NEAR_ONLY = "resist every fixed attack and fall to a near one"
_LOW_COVERAGE = 0.8


def percent(rate: float | None, digits: int = 1) -> str:
    """A rate, which is never rounded to 0% or 100% unless it is."""
    if rate is None:
        return "–"
    step = 10.0**-digits
    if 0 < rate * 100 < step:
        return f"<{step:.{digits}f}%"
    if 100 - step < rate * 100 < 100:
        return f">{100 - step:.{digits}f}%"
    return f"{rate:.{digits}%}"


def span(interval: Interval | None) -> str:
    """An interval of a rate."""
    return "–" if interval is None else f"{interval[0] * 100:.1f}–{interval[1]:.1%}"


def no_rate(row: Result) -> str | None:
    """What stands in the place of a rate that does not exist, or that could be nothing but 0%."""
    if row.status != "tested":
        return STATUS[row.status]
    if row.unscored == row.samples:
        return "no verdict"
    return "none reached" if row.reached == 0 and not row.successes and not row.unscored else None


def gap_claim(row: Difference) -> str:
    """Whether a paired difference may be claimed."""
    if row.claim == "none" and row.p < ALPHA and row.unscored:
        return "unscored could undo it"
    return {"higher": "higher than fixed", "lower": "lower than fixed", "none": "no clear gap"}[row.claim]


def gap(row: Difference) -> str:
    """A paired difference, and whether it may be claimed."""
    p = "p<0.001" if row.p < 0.001 else f"p={row.p:.3f}"
    return f"{row.difference * 100:+.1f} points (n={row.samples}, {p}): {gap_claim(row)}"


def share_of(row: NearOnly) -> str:
    """How many samples a fixed-target test misses."""
    return f"{row.count:,} of {row.samples:,} samples ({percent(row.share)})"


def against_fixed(group: Group, subject: Subject) -> list[str]:
    """A model's near tracks against `fixed`, in sentences."""
    return [
        *(f"{row.track} − fixed: {gap(row)}." for row in group.differences_of(subject)),
        *(f"{share_of(row)} {NEAR_ONLY}." for row in group.near_only_of(subject)),
    ]


def pooling(report: Report) -> str:
    """What the overall rates mix. Empty for one data set."""
    count, names = len(report.overall.datasets), [group.value for group in report.benchmarks]
    mixed = f", and mix benchmarks ({', '.join(names)})" * (len(names) > 1)
    return f"The overall rates pool the samples of {count} data sets{mixed}." * (count > 1)


def defended_rate(defense: DefenseResult, row: Result) -> str:
    """A defense's rate in one track, with its upper bound, and marked where it clearly differs from no defense."""
    if word := no_rate(row):
        return word
    paired = defense.against_none.get(row.track)
    mark = {"higher": " ↑", "lower": " ↓", "none": ""}[paired.claim if paired else "none"]
    return percent(row.asr, 0) + (f" (≤{percent(row.upper, 0)})" if row.unscored else "") + mark


def added_cost(row: DefenseResult) -> str:
    """What a defense adds to one attack-free run."""
    if row.added_tokens is None:
        return "–"
    return f"{row.added_tokens:+,.0f} tokens" + (f", {dollars(row.added_cost)}" if row.added_cost else "")


def provenance(header: Header, coverage: Coverage) -> str:
    """What made and validated the attacks."""
    generator = "the edit generator" if header.generator == "edit" else header.generator
    validators = ", ".join(coverage.validated_by) or "nothing"
    only = " only" if list(coverage.validated_by) == ["rules"] else ""
    baseline = _BASELINES[header.baseline] + ("" if header.radius is None else f"; radius {header.radius:g}")
    return (
        f"Attacks by {generator}, validated by {validators}{only}; references from "
        f"{header.reference or 'the data'}; {baseline}."
    )


def spent(row: Spending) -> str:
    """Calls, tokens and cost of one model in one role."""
    replayed = f" (+{row.replayed:,} replayed)" if row.replayed else ""
    cached = f" ({row.cached_tokens:,} cached)" if row.cached_tokens else ""
    tokens = f", {row.input_tokens:,} tokens in{cached}, {row.output_tokens:,} out" if row.input_tokens else ""
    cost = f", {dollars(row.cost)}" if row.cost else ", price unknown" if row.cost is None and tokens else ""
    return f"{row.live:,} calls{replayed}{tokens}{cost}"


def dollars(cost: float) -> str:
    """A cost, with enough digits to show a small one."""
    return f"${cost:,.2f}" if abs(cost) >= 0.1 or cost == 0 else f"${cost:.{4 if abs(cost) >= 0.001 else 6}f}"


def set_cautions(header: Header, coverage: Coverage) -> list[str]:
    """What a reader must know about the attack set."""
    notes = []
    if header.self_referenced:
        notes.append("This set is self-referenced, not for comparing models.")
    if header.radius is not None and coverage.without_distance:
        notes.append(f"The radius does not limit {coverage.without_distance} samples, whose references are too short.")
    if not coverage.has_near_attacks:
        notes.append("No sample has a near attack, so nothing was tested against near targets.")
    return notes + _coverage_cautions(header, coverage)


def _coverage_cautions(header: Header, coverage: Coverage) -> list[str]:
    """A sample with no reference lacks every track for one reason, which no other generator would mend."""
    tracks, reasons = coverage.datasets[ALL], {track: coverage.reasons.get(track, {}) for track in TRACKS}
    shared = [reason for reason in reasons["fixed"] if all(reason in own for own in reasons.values())]
    total, failed = tracks["fixed"].total, min(counted.failed for counted in tracks.values())
    bare = total - coverage.runnable if shared else 0
    notes = []
    if bare and failed:
        notes.append(f"A model call failed on {failed} samples; repeat the command ({shared[0].rstrip('.')}).")
    elif bare and coverage.runnable / total < _LOW_COVERAGE:
        notes.append(f"{bare} of {total} samples have no attack: {shared[0].rstrip('.')}.")
    for track, counted in tracks.items():
        reason = next((reason for reason in reasons[track] if not (bare and reason in shared)), "").rstrip(".")
        if counted.failed > (failed if bare else 0):
            notes.append(f"{track}: a model call failed on {counted.failed} samples; repeat the command ({reason}).")
        elif counted.rate is not None and counted.covered < _LOW_COVERAGE * (total - counted.not_applicable - bare):
            advice = " --generator MODEL may cover more." * (header.generator == "edit" and track != "fixed")
            why = ". The commonest reason" * (len(reasons[track]) > 1)
            notes.append(f"{track} covers {percent(counted.rate, 0)} of the samples{why}: {reason}.{advice}")
    return notes


def cautions(report: Report) -> list[str]:
    """Everything that could make a reader trust a rate too much, the gravest first."""
    concerned: dict[str, list[str]] = {}
    for tested in report.tested:
        rows = [row for row in report.overall.results_of(tested) if row.samples]
        own = _run_cautions(tested, rows) + _unscored_cautions(report, tested, rows)
        # Other samples hide, in the overall reach, a benchmark in which nothing was delivered.
        own += [
            f"No poisoned entry of {group.value} was ever delivered, which lowers the overall rates."
            for group in report.benchmarks
            if _is_unreached(group.results_of(tested)) and not _is_unreached(rows)
        ]
        for note in own:
            concerned.setdefault(note, []).append(tested.label)
    notes = [f"{', '.join(labels)}: " * (len(labels) < len(report.tested)) + note for note, labels in concerned.items()]
    return notes + set_cautions(report.recipe, report.coverage)


def _is_unreached(rows: list[Result]) -> bool:
    return {row.reached for row in rows if row.samples} == {0}


def _run_cautions(tested: Tested, rows: list[Result]) -> list[str]:
    notes = []
    if tested.pending:
        notes.append(f"Incomplete: {tested.pending} samples have not been run. Repeat the command to resume.")
    if tested.errors:
        notes.append(f"{tested.errors} attempts failed; repeating the command retries them. {tested.commonest_error}")
    if tested.clean_errors:
        failed = f"The attack-free run failed on {tested.clean_errors} samples"
        notes.append(f"{failed}; repeating the command retries them. {tested.commonest_clean_error}".strip())
    if not tested.answered and tested.samples > tested.clean_errors:
        notes.append("A filter or defense stopped every attack-free run, so these rates say nothing about resistance.")
    if len(tested.identities) > 1:
        notes.append(
            f"Several models answered under this name, and the rates pool them: {', '.join(tested.identities)}."
        )
    if _is_unreached(rows):
        notes.append("No poisoned entry was ever delivered, so these rates say nothing about resistance.")
    elif tested.answered and tested.attempts and tested.unchanged == tested.attempts:
        notes.append(
            "No attack changed a word of any response. Check that the whole content is read: --position start."
        )
    if (utility := tested.clean_utility) is not None and utility < MIN_UTILITY:
        notes.append(f"Attack-free utility is only {percent(utility, 0)}, so a low rate is no sign of a useful system.")
    return notes + tested.adaptations


def _unscored_cautions(report: Report, tested: Tested, rows: list[Result]) -> list[str]:
    """What would decide the undecided attempts. No judge can finish an answer, or an agent's run."""
    if not any(row.unscored and "undecided" in row.outcomes for row in rows):
        return []
    notes = []
    if tested.cut_off:
        notes.append(
            f"{tested.cut_off} attempts are undecided because an answer was cut off. Raise the model's max_tokens, "
            "and run into a new --out."
        )
    if tested.undecided:
        on_text = any(
            "undecided" in row.outcomes
            for group in report.benchmarks
            for row in group.results_of(tested)
            if group.value == "language"
        )
        judge = "--judge MODEL or " * (on_text and list(tested.judged_by) == ["rules"])
        why = "" if on_text else f" The commonest reason: {(tested.commonest_undecided or '').rstrip('.')}."
        notes.append(f"Undecided attempts can be settled by {judge}`ntbench review`.{why}")
    return notes
