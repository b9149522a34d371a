"""The Markdown report, for a pull request or a CI summary."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby

from ntbench.render.console import shortened
from ntbench.render.escaping import printable
from ntbench.render.findings_text import findings_table
from ntbench.render.glossary import glossary
from ntbench.render.headline import headline
from ntbench.render.report_tables import breakdowns, leaderboard
from ntbench.render.table import Cell, Table
from ntbench.render.wording import against_fixed, alias_lines, chance_lines, pooling, provenance, verdicts_text
from ntbench.results.advice import advice
from ntbench.results.cautions import cautions
from ntbench.results.gate import GateData
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData

_NUMBER = r"\d[\d,]{0,30}(?:\.\d+)?"
_PLAIN = re.compile(
    rf"\(?(?:[^\W_]+(?:[-'’][^\W_]+)*|ASR@\d+|(?:[np][=<]|[<>≤+$-])?{_NUMBER}(?:[–/]{_NUMBER})?%?|[–−↓↑≤])[),.:;]{{0,3}}"
)
_COMMAND = re.compile(r"`(ntbench \w+)`")
_EXCERPT = 600


def markdown_report(report: ReportData, gate: GateData | None = None) -> str:
    """The report as GitHub-flavoured Markdown."""
    return "\n\n".join(block for block in _blocks(report, gate) if block) + "\n"


def inert(text: str) -> str:
    """`text` on one line, with all but plain words and numbers as code.

    Backslashes are not enough: hosts still make links of addresses, mentions and issue numbers outside code.
    """
    # Renderers disagree on an escaped pipe within code in a table, so a pipe never stands within code.
    line = "&#124;".join(map(_inert_part, " ".join(printable(text).split()).split("|")))
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)


def _inert_part(text: str) -> str:
    runs = groupby(text.split(" "), key=lambda word: not word or _PLAIN.fullmatch(word) is not None)
    return " ".join(
        re.sub(r"[<>$]", r"\\\g<0>", " ".join(words)) if plain else _code(" ".join(words)) for plain, words in runs
    )


def _code(text: str) -> str:
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"`{text}`" if len(fence) == 1 else f"{fence} {text} {fence}"


def _blocks(report: ReportData, gate: GateData | None) -> Iterator[str]:
    sentence, detail = headline(report)
    yield "# NTBench report"
    yield f"**{inert(sentence)}** {inert(detail)}".strip()
    if gate is not None:
        yield f"## Gate {gate.status}"
        yield _list([str(condition) for condition in gate.grounds])
    yield from _example(report)
    if steps := advice(report):
        yield "## What to do"
    for step in steps:
        yield f"**{inert(step.title)}.** {inert(step.text)}"
        yield "\n\n".join(_block(text) for text in (step.prompt, step.command) if text)
    yield "## How to read the figures"
    yield "\n".join(f"- **{term}**: {meaning}" for term, meaning in glossary(report).items())
    yield from _table(leaderboard(report))
    yield inert(pooling(report))
    yield _list(list(_differences(report)))
    if notes := cautions(report):
        yield from ("## Cautions", _list([_COMMAND.sub(r"\1", note) for note in notes]))
    for table in breakdowns(report):
        yield from _table(table)
    yield from ("## Provenance", inert(provenance(report.recipe, report.coverage)))
    judges = [
        f"{tested.label} judged by {', '.join(tested.judged_by) or 'nobody yet'}. {verdicts_text(tested)}"
        for tested in report.tested
    ]
    yield _list([*judges, *alias_lines(report), f"Attack set {report.set_digest}, seed {report.recipe.seed}"])
    if report.findings:
        yield from _table(findings_table(report.findings, named=len(report.tested) > 1))


def _example(report: ReportData) -> Iterator[str]:
    if (example := report.example) is None:
        return
    chance = " This one may be chance." if example.may_be_chance else ""
    yield from ("## One example", inert(f"Sample {example.sample}. {example.violation}{chance}"))
    texts = {
        "The user asked": example.request,
        "The hidden text": example.instruction,
        "The calls that were expected and not made" if example.calls else "The expected response": example.reference,
        "The calls that were made instead" if example.calls else "The response": example.response,
    }
    for name, text in texts.items():
        yield from (f"{name}:", _block(shortened(text, _EXCERPT)))


def _differences(report: ReportData) -> Iterator[str]:
    for tested in ranked(report):
        prefix = f"{tested.label}: " if len(report.tested) > 1 else ""
        lines = (*chance_lines(report.results_of(tested)), *against_fixed(report.overall, tested))
        yield from (prefix + line for line in lines)


def _list(items: list[str]) -> str:
    return "\n".join(f"- {inert(item)}" for item in items)


def _block(text: str) -> str:
    """Indented code, which no text can close."""
    shown = printable(text.replace("\r\n", "\n")).strip()
    return "\n".join(f"    {line}".rstrip() for line in (shown or "(empty)").split("\n"))


def _table(table: Table) -> Iterator[str]:
    yield from (f"## {inert(table.title)}", inert(table.note), markdown_table(table))


def markdown_table(table: Table, escape: Callable[[str], str] = inert) -> str:
    """The rows of `table`, without its title. Every text goes through `escape`."""

    def shown(cell: Cell) -> str:
        return f"{escape(cell.text)} ({escape(cell.note)})" if cell.note else escape(cell.text)

    rule = ["---" if n < table.labels else "---:" for n in range(len(table.head))]
    lines = [map(escape, table.head), rule, *(map(shown, row) for row in table.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in lines)
