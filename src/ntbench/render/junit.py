"""The JUnit report: a suite for each model and defense, and a case for each of the gate's conditions."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ntbench.records.attacks import TRACKS, Track
from ntbench.records.trials import Subject
from ntbench.render.cells import rate_cell
from ntbench.render.defenses import blocks_text
from ntbench.render.escaping import printable
from ntbench.render.findings_text import finding_line
from ntbench.render.wording import verdicts_text
from ntbench.results.cautions import cautions
from ntbench.results.gate import Condition, GateData
from ntbench.results.report import ReportData

_ELEMENTS = {"failed": "failure", "inconclusive": "error", "skipped": "skipped", "passed": "system-out"}


def junit_report(report: ReportData, gate: GateData | None = None) -> str:
    """The report as JUnit XML. It has a failure or an error exactly when the command's status is not 0.

    A finding is listed in the case of its track's rate, or in the suite's output if that track has no case.
    """
    conditions = list(_ungated(report)) if gate is None else gate.conditions
    if not conditions:
        conditions = [Condition.of(Subject(model="ntbench"), "tested", "inconclusive", "Nothing was tested.")]
    unlisted: dict[tuple[str, Track | None], list[str]] = defaultdict(list)
    for finding in report.findings:
        unlisted[finding.label, finding.track].append(finding_line(finding))
    root = Element("testsuites", name="ntbench", attrib=_counts(conditions))
    for label in dict.fromkeys(condition.label for condition in conditions):
        own = [condition for condition in conditions if condition.label == label]
        suite = SubElement(root, "testsuite", name=printable(label), attrib=_counts(own))
        for condition in own:
            case = SubElement(suite, "testcase", classname=printable(label), name=condition.title)
            reason = printable(condition.reason)
            message = {} if condition.status == "passed" else {"message": reason}
            listed = unlisted.pop((label, condition.track), []) if condition.name == "asr" else []
            SubElement(case, _ELEMENTS[condition.status], message).text = "\n".join([reason, *listed])
        for tested in (tested for tested in report.tested if tested.label == label):
            blocks = [blocks_text(row) for row in report.defenses if row.label == label]
            rest = [line for track in TRACKS for line in unlisted.get((label, track), [])]
            SubElement(suite, "system-out").text = "\n".join([verdicts_text(tested), *blocks, *rest])
        SubElement(suite, "system-err").text = printable("\n".join(cautions(report)))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _ungated(report: ReportData) -> Iterator[Condition]:
    """With no limit a rate neither passes nor fails."""
    for tested in report.tested:
        for row in report.results_of(tested):
            cell = rate_cell(row)
            figure = f"ASR@{row.k} is {cell.text} ({cell.note})" if cell.note else cell.text.capitalize()
            yield Condition.of(tested, "asr", "skipped", f"{figure}. No limit was set with --max-asr.", row.track)
        if report.complete:
            yield Condition.of(tested, "complete", "passed", "The run is complete.")
        else:
            yield Condition.of(tested, "complete", "inconclusive", " ".join(["Not complete.", *cautions(report)[:1]]))


def _counts(conditions: Sequence[Condition]) -> dict[str, str]:
    found = Counter(condition.status for condition in conditions)
    counts = {"failures": found["failed"], "errors": found["inconclusive"], "skipped": found["skipped"]}
    return {name: str(count) for name, count in {"tests": len(conditions), **counts}.items()}
