"""Choosing an output format, and rendering a result in it."""

import io
import json
from pathlib import Path

from rich.console import Console, RenderableType

from ntbench.records.base import Record
from ntbench.records.errors import InputError
from ntbench.render.csv import csv_report
from ntbench.render.junit import junit_report
from ntbench.render.latex import latex_report
from ntbench.render.markdown import markdown_report
from ntbench.render.terminal import gate_text, terminal_report
from ntbench.results.advice import advice
from ntbench.results.cautions import cautions
from ntbench.results.gate import GateData
from ntbench.results.report import ReportData

FORMATS = {
    "text": (".txt", ".log", ""),
    "json": (".json",),
    "html": (".html", ".htm"),
    "markdown": (".md", ".markdown"),
    "csv": (".csv",),
    "latex": (".tex",),
    "junit": (".xml",),
}
"""Each format, and the file names that stand for it."""
TEXT_OR_JSON = ("text", "json")


def choose_format(format: str | None, output: Path | None, offered: tuple[str, ...] = tuple(FORMATS)) -> str:
    """The format that was named, or else the one that the output file's name stands for."""
    if format is not None:
        if format.lower() not in offered:
            raise InputError(f'There is no format "{format}". Choose from: {", ".join(offered)}.')
        return format.lower()
    for name in offered:
        if output is None or output.suffix.lower() in FORMATS[name]:
            return name
    endings = ", ".join(FORMATS[name][0] for name in offered)
    raise InputError(f"The name {output} does not tell the format. End it in one of {endings}, or add --format.")


def render(report: ReportData, format: str, gate: GateData | None = None) -> str:
    """The report as the content of a file. CSV and LaTeX hold figures only, and leave the gate out."""
    match choose_format(format, None):
        case "json":
            steps = [step.model_dump() for step in advice(report)]
            added = {"advice": steps, "cautions": cautions(report), "gate": None if gate is None else gate.model_dump()}
            return _json(report.model_dump(mode="json") | added)
        case "html":
            from ntbench.render.html.page import html_report  # Jinja is slow to import.

            return html_report(report, gate)
        case "markdown":
            return markdown_report(report, gate)
        case "csv":
            return csv_report(report)
        case "latex":
            return latex_report(report)
        case "junit":
            return junit_report(report, gate)
    return _text(terminal_report(report), gate)


def text_or_json(result: Record, view: RenderableType, format: str, gate: GateData | None = None) -> str:
    """A result with only these two formats, as the content of a file. `view` is its terminal form."""
    is_json = choose_format(format, None, TEXT_OR_JSON) == "json"
    return _json(result.model_dump(mode="json")) if is_json else _text(view, gate)


def _text(content: RenderableType, gate: GateData | None) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=100, color_system=None, force_jupyter=False).print(content, crop=False)
    lines = [*buffer.getvalue().splitlines(), *([] if gate is None else ["", gate_text(gate)])]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _json(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"
