"""The HTML page. Its content security policy lets it run its own script and style, and load nothing."""

import base64
import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from ntbench.render import cells, wording
from ntbench.render.headline import headline
from ntbench.render.html.attempts import gather_attempts
from ntbench.render.html.store import shown
from ntbench.render.report_tables import breakdowns, leaderboard
from ntbench.results.cautions import cautions
from ntbench.results.gate import GateData
from ntbench.results.numbers import percent, span
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData


def html_report(report: ReportData, gate: GateData | None = None) -> str:
    """The report as one file."""
    style, script = _asset("report.css"), _asset("detail.js") + _asset("list.js")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, finalize=_finalize, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"href": _href, "percent": percent, "span": span, "setting": _setting}
    attempts = gather_attempts(report)
    return environment.from_string(_asset("report.html")).render(
        report=report,
        gate=gate,
        finding=headline(report),
        ranked=ranked(report),
        leaderboard=leaderboard(report),
        tables=breakdowns(report),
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
