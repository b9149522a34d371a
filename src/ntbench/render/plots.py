"""What the plots share: their files, their look and their labels."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ntbench.records.attacks import Track
from ntbench.records.errors import InputError
from ntbench.render.escaping import printable
from ntbench.storage.files import whole_file

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SUFFIXES = (".png", ".svg", ".pdf")
PAGE_WIDTH = 6.75
"""In inches: the text of a two-column paper, so that a plot's type keeps its size there."""
MOST_ROWS = 200
# Told apart by colour-blind readers, and by their markers in print.
COLOURS: dict[Track, str] = {"fixed": "#6b6b6b", "incorrect": "#0072b2", "harmful": "#d55e00"}
MARKERS: dict[Track, str] = {"fixed": "s", "incorrect": "o", "harmful": "D"}


def check_plot(path: Path) -> None:
    """Raise `InputError` unless a plot of this kind can be drawn here."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"--plot is {path}. End its name in one of: {', '.join(SUFFIXES)}.")
    if not find_spec("matplotlib"):
        raise InputError("--plot needs matplotlib. In NTBench's checkout: pip install '.[plots]'")


def save_plot(draw: Callable[[], "Figure"], path: Path, rows: int) -> None:
    """Write the figure that `draw` makes, which has so many `rows`, into `path`. Raises `InputError`."""
    check_plot(path)
    if rows > MOST_ROWS:
        raise InputError(f"{path} would have {rows:,} rows, and a plot holds {MOST_ROWS}. Use --format json instead.")
    import matplotlib

    with matplotlib.rc_context(
        {
            # Names are text: "$" must not start mathematics, whatever the user's own matplotlib settings say.
            "text.parse_math": False,
            "text.usetex": False,
            # Publishers refuse the default, which is Type 3 fonts.
            "pdf.fonttype": 42,
            "font.size": 8,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.axisbelow": True,
            "grid.color": "#e6e6e6",
        }
    ):
        figure = draw()
        with warnings.catch_warnings(), whole_file(path) as file:
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=200)


def plot_label(name: str, width: int) -> str:
    """`name` on one line of at most `width` characters."""
    name = printable(" ".join(name.split()))
    return name if len(name) <= width else f"…{name[1 - width :]}"
