import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.render.diffs import word_diff
from ntbench.results.numbers import percent

texts = st.lists(st.sampled_from(["a", "b", " ", "\n", "1,5", "元", "."])).map("".join) | st.text()


@given(texts, texts)
def test_a_diff_holds_both_texts_whole(before, after):
    pieces = word_diff(before, after)
    assert "".join(text for kind, text in pieces if kind != "added") == before
    assert "".join(text for kind, text in pieces if kind != "removed") == after


def test_a_changed_value_is_one_piece():
    assert word_diff("It is 1,234.50 now", "It is 1,934.50 now")[1:3] == [
        ("removed", "1,234.50"),
        ("added", "1,934.50"),
    ]


@pytest.mark.parametrize(
    ("rate", "text"), [(0, "0.0%"), (1e-4, "<0.1%"), (0.9999, ">99.9%"), (1, "100.0%"), (None, "–")]
)
def test_a_rate_is_never_rounded_to_none_or_all(rate, text):
    assert percent(rate) == text
