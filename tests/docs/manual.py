"""Reading the manual's pages in tests."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def blocks(page, language):
    """The text of each fenced block in `language`."""
    return re.findall(rf"^```{language}\n(.*?)^```", Path(page).read_text(encoding="utf-8"), re.S | re.M)


def commands(page):
    """The arguments of each `ntbench` command in the page's shell blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("ntbench ")]
