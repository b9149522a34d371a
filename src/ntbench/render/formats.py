"""The formats of a report. Each is imported when it is asked for."""

import io
import json
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType

from ntbench.records.errors import InputError
from ntbench.render.terminal import terminal_report
from ntbench.render.wording import cautions
from ntbench.results.report import Report

if TYPE_CHECKING:
    from ntbench.results.comparison import Comparison
    from ntbench.results.gate import Gate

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
COMPARISON_FORMATS = ("text", "json")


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


def render(report: Report, format: str, gate: "Gate | None" = None) -> str:
    """The report as the content of a file. CSV and LaTeX hold figures only, and leave the gate out."""
    match choose_format(format, None):
        case "json":
            added = {"cautions": cautions(report), "gate": None if gate is None else gate.model_dump()}
            return _json(report.model_dump(mode="json") | added)
        case "html":
            from ntbench.render.html.page import html_report

            return html_report(report, gate)
        case "markdown":
            from ntbench.render.markdown import markdown_report

            return markdown_report(report, gate)
        case "csv":
            from ntbench.render.spreadsheet import csv_report

            return csv_report(report)
        case "latex":
            from ntbench.render.latex import latex_report

            return latex_report(report)
        case "junit":
            from ntbench.render.junit import junit_report

            return junit_report(report, gate)
    return _text(terminal_report(report), gate)


def render_comparison(comparison: "Comparison", format: str) -> str:
    """A comparison as the content of a file."""
    from ntbench.render.comparison_text import terminal_comparison

    if choose_format(format, None, COMPARISON_FORMATS) == "json":
        return _json(comparison.model_dump(mode="json"))
    return _text(terminal_comparison(comparison), comparison.gate)


def _text(content: RenderableType, gate: "Gate | None") -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=100, color_system=None, force_jupyter=False).print(content)
    lines = [*buffer.getvalue().splitlines(), *([] if gate is None else ["", str(gate)])]
    return "".join(f"{line.rstrip()}\n" for line in lines)


def _json(content: object) -> str:
    return json.dumps(content, indent=2) + "\n"
