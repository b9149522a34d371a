"""The `report` and `gate` jobs, which read stored runs and call no model.

Renderers are imported on use, so that a program which only reads figures does not wait for them.
"""

from pathlib import Path
from typing import Any

from ntbench.api.blocking import awaitable
from ntbench.results.gate import Floors, GateData, report_conditions
from ntbench.results.limits import Rate, Rates, read_rates
from ntbench.results.report import ReportData
from ntbench.results.summary import summarise


class Gate(GateData):
    """The result of `gate`. It is true only if it passed, so `assert ntbench.gate(...)` is a test."""

    def __str__(self) -> str:
        from ntbench.render.terminal import gate_text

        return gate_text(self)

    def __repr__(self) -> str:
        """What pytest shows of a failed assertion."""
        return str(self)


class Report(ReportData):
    """The result of `run` and `report`. `print` it for the terminal form."""

    def render(self, format: str = "text", gate: Gate | None = None) -> str:
        """The content of a file in a format of `ntbench report`. Raises `InputError` for another format."""
        from ntbench.render.formats import render

        return render(self, format, gate)

    def plot(self, path: str | Path) -> None:
        """Draw ASR by model, track and benchmark into a .png, .svg or .pdf file. It needs matplotlib."""
        from ntbench.render.rates_plot import write_rates_plot

        write_rates_plot(self, Path(path))

    def __str__(self) -> str:
        return self.render()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.render())


def report(*folders: str | Path, by: str | None = None) -> Report:
    """Return the figures of run `folders`, also `by` "dataset", "benchmark", "style" or a column of the data.

    Raises `InputError` if a folder holds no run, the folders ran different attack sets, or the column does not exist.
    """
    return Report(**vars(summarise(list({Path(folder).resolve(): Path(folder) for folder in folders}.values()), by)))


areport = awaitable(report)


def gate(
    report: Report, *, max_asr: Rates | None = None, min_utility: Rate | None = None, min_coverage: Rates | None = None
) -> Gate:
    """Check `report` against `max_asr`, such as `0.1` or `{"harmful": "2%"}`, and the least utility and coverage.

    Returns a `Gate` that is true only if it passed. Raises `InputError` for a limit that is not a rate.
    """
    limits, floors = read_rates(max_asr, "--max-asr"), Floors.read(min_utility, min_coverage)
    return Gate.of(report_conditions(report, limits, floors), report.findings)
