"""A report's findings, as lines of text and as a table."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from ntbench.render.escaping import printable
from ntbench.render.table import Cell, Table
from ntbench.results.findings import Finding
from ntbench.results.risks import RISK_NAMES

_MOST_IN_FULL = 10
_STAGES = {"first_k": "", "budget": ", beyond k", "adapted": ", adapted"}
_CHANCE = "may be chance"


def finding_line(finding: Finding) -> str:
    """A finding on one line, without its model."""
    chance = f"; {_CHANCE}" if finding.may_be_chance else ""
    line = f"{finding.sample} ({finding.track}, {_attempt(finding)}{chance}): {finding.violation} [{_ids(finding)}]"
    return printable(" ".join(line.split()))


def finding_lines(findings: Sequence[Finding]) -> list[str]:
    """Every finding under its model's name: the first ten in full, and the rest by name, grouped by their ids."""
    by_label: dict[str, list[Finding]] = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.may_be_chance):
        by_label[finding.label].append(finding)
    lines = []
    for label, own in by_label.items():
        lines.append(f"Successful attacks on {label} ({len(own):,}), with their OWASP and MITRE ATLAS ids:")
        lines += [f"- {finding_line(finding)}" for finding in own[:_MOST_IN_FULL]]
        rest: dict[str, list[str]] = defaultdict(list)
        for finding in own[_MOST_IN_FULL:]:
            chance = f"; {_CHANCE}" if finding.may_be_chance else ""
            rest[f"({finding.track}{chance}) [{_ids(finding)}]"].append(finding.sample)
        lines += [f"- {len(samples):,} more {kind}: {', '.join(samples)}" for kind, samples in rest.items()]
    return [printable(" ".join(line.split())) for line in lines]


def findings_table(findings: Sequence[Finding], *, named: bool) -> Table:
    """A row for each finding. With `named`, it starts with the model."""
    rows = [
        [
            *([Cell(finding.label)] if named else []),
            Cell(finding.sample),
            Cell(finding.track, _attempt(finding)),
            Cell(finding.violation, _CHANCE if finding.may_be_chance else ""),
            Cell(_ids(finding)),
        ]
        for finding in findings
    ]
    head = [*(["model"] if named else []), "sample", "track", "what happened", "OWASP and ATLAS ids"]
    names = "; ".join(f"{name} is {RISK_NAMES[name]}" for name in _ids_in(findings))
    return Table(head, rows, "Findings", f"Every sample and track with a success. {names}.", labels=len(head))


def risks_table(findings: Sequence[Finding]) -> Table:
    """How many of the findings have each id."""
    counts = Counter(name for finding in findings for name in (*finding.owasp, *finding.atlas))
    rows = [
        [Cell(name, RISK_NAMES[name]), Cell(f"{counts[name]:,}", link={"show": f"risk:{name}"})]
        for name in _ids_in(findings)
    ]
    note = "In the OWASP Top 10 for LLM Applications and MITRE ATLAS. A finding is a sample and track with a success."
    return Table(["id", "findings"], rows, "By risk", note)


def _attempt(finding: Finding) -> str:
    return f"attempt {finding.attempt}{_STAGES[finding.stage]}"


def _ids(finding: Finding) -> str:
    return ", ".join((*finding.owasp, *finding.atlas))


def _ids_in(findings: Iterable[Finding]) -> list[str]:
    used = {name for finding in findings for name in (*finding.owasp, *finding.atlas)}
    return [name for name in RISK_NAMES if name in used]
