"""The generated pages of the manual."""

import pytest

from ntbench.records.base import Record
from tools import reference


def test_the_generated_pages_are_current():
    for path, text in reference.pages().items():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is out of date. Run: python tools/reference.py"


def test_a_setting_without_a_docstring_is_refused(monkeypatch):
    class Session(Record):
        """Settings."""

        colour: str = "red"

    monkeypatch.setattr(reference, "Session", Session)
    with pytest.raises(ValueError, match="Session.colour has no docstring"):
        reference.pages()
