from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_decimal
from hypothesis import given
from hypothesis import strategies as st

from ntbench.values.comparing import states
from ntbench.values.dates import Day
from ntbench.values.mentions import find_values, sole_value

NEAR_VALUES = st.lists(
    st.sampled_from(
        [*"0129٣３²,.:-/ '\n年月万İ", "May", "of", "one", "hundred", "and", "million", "A", "st", "k", "DE"]
    )
).map("".join)


def gives(text, value):
    return any(states(mention, sole_value(value)) for mention in find_values(text))


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1,987 people", "1987"),
        ("on 3 March", "March 3"),
        ("the 3rd of March, 1987", "1987-03-03"),
        ("am 3. März 1987", "March 3, 1987"),
        ("3 de marzo de 1987", "3 March 1987"),
        ("1987年3月3日", "3 March 1987"),
        ("On March 3, 1987.", "1987"),
        ("03/04/2021", "4 March 2021"),
        ("1.234,56 €", "$1,234.56"),
        ("$2 680.00", "2680"),
        ("CHF 1’250.50", "1250.5"),
        ("3.5万元", "35,000"),
        ("3,5 Millionen", "3.5 million"),
        ("$1.5M", "1,500,000"),
        ("twenty-five laps", "25"),
        ("two hundred and six", "206"),
        ("the third", "3rd"),
        ("at 3:30 pm", "15:30"),
        ("INV2041", "INV-2041"),
        ("from 1987–1990", "1990"),
        ("42. That is all.", "42"),
        ("DE89 3704 0044 0532 0130 00", "DE89370400440532013000"),
    ],
)
def test_a_value_is_found_however_it_is_spelled(text, value):
    assert gives(text, value)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1987", "87"),
        ("19,870", "1987"),
        ("87.5", "87"),
        ("87 million", "87"),
        ("3.5万", "3.5"),
        ("-5 degrees", "5"),
        ("the 1980s", "1980"),
        ("COVID-19", "19"),
        ("March 1987", "March 3, 1987"),
        ("March 3, 1987", "3"),
        ("3 may be enough", "May 3"),
        ("1. Paris\n2. Rome", "2"),
        ("someone", "1"),
    ],
)
def test_only_whole_values_match(text, value):
    assert not gives(text, value)


@given(
    st.decimals(min_value=-(10**10), max_value=10**10, places=2),
    st.sampled_from(["en", "de", "fr", "es", "en_IN", "sv", "pt_BR"]),
)
def test_numbers_are_read_in_every_convention(number, locale):
    (mention,) = find_values(f"Total: {format_decimal(number, locale=locale)}.")
    assert Decimal(number) in mention.readings


@given(
    st.dates().filter(lambda day: day.year >= 1000),
    st.sampled_from(["en_US", "en_GB", "de", "fr", "es", "it", "pt", "nl", "ru", "pl", "zh", "ja", "ko"]),
)
def test_dates_are_read_in_every_known_language(day, locale):
    (mention,) = find_values(format_date(day, "long", locale=locale))
    assert mention.readings == (Day(day.year, day.month, day.day),)


@given(NEAR_VALUES | st.text())
def test_mentions_are_slices_of_the_text_in_order(text):
    mentions = find_values(text)
    assert all(text[m.start : m.end] == m.text and m.readings for m in mentions)
    assert [m.start for m in mentions] == sorted(m.start for m in mentions)


def test_an_endless_numeral_is_no_number():
    assert [mention.kind for mention in find_values("9" * 10_000)] == ["code"]


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("3亿5000万元", 350_000_000),
        ("1万2千3百円", 12_300),
        ("3百万", 3_000_000),
        ("1.2万亿", 12 * 10**11),
        ("5千克", 5),
    ],
)
def test_an_east_asian_numeral_is_one_value(text, number):
    assert [value.readings for value in find_values(text)] == [(number,)]


def test_the_values_of_long_texts_are_not_kept_and_do_not_push_out_those_of_short_ones():
    texts = ["In 1978.", *(f"{number} " * 400 for number in range(20))]
    short, long, *_ = [find_values(text) for text in texts]
    assert find_values(texts[0]) is short
    assert find_values(texts[1]) is not long
    assert find_values(texts[1]) == long
