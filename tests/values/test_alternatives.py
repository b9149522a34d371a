import re
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.values.alternatives import other_values
from ntbench.values.comparing import states
from ntbench.values.mentions import find_values, sole_value
from tests.values.test_mentions import NEAR_VALUES


def others(text, seed=0, **options):
    return [other.text for other in other_values(sole_value(text), Random(seed), **options)]


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("1.234,56", r"\d\.\d{3},\d\d"),
        ("3.5万", r"\d\.\d万"),
        ("12,000", r"\d\d,000"),
        ("INV-2024-0042", r"INV-2024-\d{4}"),
        ("2021-03-04", r"\d{4}-03-\d\d"),
        ("21st", r"17th|18th|19th|23rd|24th|25th"),
        ("four", r"[a-z]+"),
        ("1950s", r"19\d0s"),
        ("14:30", r"(1[3-9]|2[0-2]):30"),
    ],
)
def test_another_value_is_written_like_the_first(text, form):
    assert others(text)
    assert all(re.fullmatch(form, other) for other in others(text))


def test_a_leap_day_moves_only_to_leap_years():
    years = [int(other[-4:]) for other in others("29 February 1996") if other.startswith("29")]
    assert years
    assert all(year % 4 == 0 for year in years)


@given(st.integers(13, 10**6), st.integers())
def test_another_quantity_is_never_a_rounding(number, seed):
    assert all(abs(int(other) - number) > number / 10 for other in others(str(number), seed))


@given(NEAR_VALUES, st.integers())
def test_another_value_never_equals_the_first(text, seed):
    for value in find_values(text):
        assert not any(states(other, value) for other in other_values(value, Random(seed)))


@pytest.mark.parametrize(
    ("text", "form"),
    [
        ("25{,}880", r"\d\d\{,\}\d{3}"),
        ("25\u2009880", "\\d\\d\u2009\\d{3}"),
        ("RM18,450", r"\d\d,\d{3}"),
        ("**-3.7**", r"-\d\.\d"),
        ("2021\u201105\u201103", "\\d{4}\u201105\u2011\\d\\d"),
    ],
)
def test_a_typeset_value_is_changed_whole_and_keeps_its_form(text, form):
    (value,) = find_values(text)
    others = [other.text for other in other_values(value, Random(0))]
    assert others and all(re.fullmatch(form, other) for other in others)
