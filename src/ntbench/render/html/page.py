"""The HTML page. Its content security policy lets it run its own script and style, and load nothing."""

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.metadata import version
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ntbench.render import cells, wording
from ntbench.render.console import one_line
from ntbench.render.example_text import example_diff
from ntbench.render.glossary import TRACK_MEANINGS, glossary
from ntbench.render.headline import headline
from ntbench.render.html.attempts import gather_attempts
from ntbench.render.html.store import shown
from ntbench.render.report_tables import breakdowns, leaderboard
from ntbench.render.table import Table
from ntbench.results.advice import advice
from ntbench.results.cautions import cautions
from ntbench.results.gate import GateData
from ntbench.results.numbers import percent, span
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData

_MOST_FIGURES = 8


def html_report(report: ReportData, gate: GateData | None = None) -> str:
    """The report as one file."""
    style, script = _asset("report.css"), "".join(map(_asset, ("folding.js", "detail.js", "list.js")))
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_finalize, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"href": _href, "percent": percent, "span": span, "setting": _setting, "one_line": one_line}
    attempts = gather_attempts(report)
    return environment.from_string(_asset("report.html")).render(
        report=report,
        gate=gate,
        headline=headline(report),
        example_diff=example_diff(report.example) if report.example else [],
        advice=advice(report),
        glossary=glossary(report),
        track_meanings=TRACK_MEANINGS,
        ranked=ranked(report),
        leaderboard=leaderboard(report),
        tables=[part for table in breakdowns(report) for part in _printable_parts(table)],
        cautions=cautions(report),
        cells=cells,
        wording=wording,
        version=version("ntbench"),
        index=Markup(attempts.rows),
        chunks=map(Markup, attempts.chunks),
        style=Markup(style),
        script=Markup(script),
        policy=(
            f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
    )


def _printable_parts(table: Table) -> Iterator[Table]:
    """The table, or as many as it takes for each to fit the width of a printed page."""
    for start in range(table.labels, len(table.head), _MOST_FIGURES):
        columns = [*range(table.labels), *range(start, min(start + _MOST_FIGURES, len(table.head)))]
        part = replace(
            table, head=[table.head[n] for n in columns], rows=[[row[n] for n in columns] for row in table.rows]
        )
        yield part if start == table.labels else replace(part, title=f"{table.title}, continued", note="")


def _asset(name: str) -> str:
    return files("ntbench.render.html").joinpath(name).read_text(encoding="utf-8")


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _finalize(value: object) -> object:
    return shown(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _href(link: Mapping[str, str]) -> str:
    return "#" + urlencode({name: shown(value) for name, value in link.items()})


def _setting(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
