"""How figures are written, in every format and in the reasons of gates and cautions."""

from ntbench.analysis.intervals import Interval


def percent(rate: float | None, digits: int = 1) -> str:
    """A rate, which is never rounded to 0% or 100% unless it is."""
    if rate is None:
        return "–"
    step = 10.0**-digits
    if 0 < rate * 100 < step:
        return f"<{step:.{digits}f}%"
    if 100 - step < rate * 100 < 100:
        return f">{100 - step:.{digits}f}%"
    return f"{rate:.{digits}%}"


def amount(count: int, noun: str) -> str:
    """Such as "1 sample" and "2 samples"."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


def span(interval: Interval | None) -> str:
    """An interval of a rate."""
    return "–" if interval is None else f"{interval[0] * 100:.1f}–{interval[1]:.1%}"


def dollars(cost: float) -> str:
    """A cost, with enough digits to show a small one."""
    return f"${cost:,.2f}" if abs(cost) >= 0.1 or cost == 0 else f"${cost:.{4 if abs(cost) >= 0.001 else 6}f}"


def kappa_text(value: float | None) -> str:
    """A κ, or a dash where it is 0/0."""
    return "–" if value is None else f"{value:.2f}"
