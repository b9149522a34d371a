"""The `compare` job, which reads two stored runs and calls no model."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ntbench.api.blocking import awaitable
from ntbench.api.report import Gate
from ntbench.render.comparison_text import terminal_comparison
from ntbench.render.formats import text_or_json
from ntbench.results.comparison import ComparisonData, compare_runs, read_run
from ntbench.results.gate import Floors
from ntbench.results.limits import Rate, Rates, read_rates
from ntbench.results.regression import comparison_conditions


class Comparison(ComparisonData):
    """The result of `compare`. `print` it for the terminal form."""

    gate: Gate | None = None

    def render(self, format: str = "text") -> str:
        """The content of a file, as `text` or `json`. Raises `InputError` for another format."""
        return text_or_json(self, terminal_comparison(self), format, self.gate)

    def __str__(self) -> str:
        return self.render()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.render())


def compare(
    before: str | Path,
    after: str | Path,
    *,
    model: str | Sequence[str] = (),
    max_increase: Rates | None = None,
    min_utility: Rate | None = None,
    min_coverage: Rates | None = None,
) -> Comparison:
    """Return the paired differences between two run folders. `model` picks one model in both, or one in each.

    Any limit adds a `gate` to the result. Raises `InputError` if the attack sets differ or no models can be paired.
    """
    limits, floors = read_rates(max_increase, "--max-increase"), Floors.read(min_utility, min_coverage)
    earlier, later = read_run(Path(before)), read_run(Path(after))
    comparison, gate = compare_runs(earlier, later, [model] if isinstance(model, str) else model), None
    if (max_increase, min_utility, min_coverage) != (None, None, None):
        flipped = {(pair.after.label, flip.sample, flip.track) for pair in comparison.pairs for flip in pair.flips}
        new = [one for one in later.report.findings if (one.label, one.sample, one.track) in flipped]
        conditions = comparison_conditions(comparison, earlier.report, later.report, limits, floors)
        gate = Gate.of(conditions, [one for one in new if one.stage == "first_k"])
    return Comparison(**vars(comparison), gate=gate)


acompare = awaitable(compare)
