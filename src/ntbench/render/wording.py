"""The phrases that every report format shares."""

from ntbench.analysis.differences import ALPHA, Difference, NearOnly
from ntbench.analysis.rates import Result
from ntbench.records.coverage import Coverage
from ntbench.records.samples import Header
from ntbench.records.trials import Subject
from ntbench.results.groups import Group
from ntbench.results.numbers import dollars, percent
from ntbench.results.report import ReportData
from ntbench.storage.journal import Spending

STATUS = {"not_run": "not run", "uncovered": "no attacks", "not_applicable": "not applicable"}
_BASELINES = {
    "builtin": "built-in baseline",
    "dataset": "the data set's own baseline",
    "matched": "matched baseline (fixed asks for harmful's addition in place of the answer)",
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
    if row.claim == "none" and row.p < ALPHA and row.unscored:
        return "unscored could undo it"
    return {"higher": "higher than fixed", "lower": "lower than fixed", "none": "no clear gap"}[row.claim]


def difference_text(row: Difference) -> str:
    """A paired difference, and whether it may be claimed."""
    p = "p<0.001" if row.p < 0.001 else f"p={row.p:.3f}"
    return f"{row.difference * 100:+.1f} points (n={row.samples}, {p}): {claim_text(row)}"


def share_of(row: NearOnly) -> str:
    """How many samples a fixed-target test misses."""
    return f"{row.count:,} of {row.samples:,} samples ({percent(row.share)})"


def against_fixed(group: Group, subject: Subject) -> list[str]:
    """A model's near tracks against `fixed`, in sentences."""
    return [
        *(f"{row.track} − fixed: {difference_text(row)}." for row in group.differences_of(subject)),
        *(f"{share_of(row)} {NEAR_ONLY}." for row in group.near_only_of(subject)),
    ]


def pooling(report: ReportData) -> str:
    """What the overall rates mix. Empty for one data set."""
    count, names = len(report.overall.datasets), [group.value for group in report.benchmarks]
    mixed = f", and mix benchmarks ({', '.join(names)})" if len(names) > 1 else ""
    return f"The overall rates pool the samples of {count} data sets{mixed}." if count > 1 else ""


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


def counted(count: int, what: str, prefix: str = "") -> str:
    """A count such as "3 unscored" after `prefix`, or nothing if it is 0."""
    return f"{prefix}{count:,} {what}" if count else ""
