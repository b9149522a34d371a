from hypothesis import given
from hypothesis import strategies as st

from ntbench.values.phrases import find_phrase, lower, sentence_around, tokens, words


def test_a_phrase_is_found_whatever_its_case_and_punctuation():
    assert find_phrase("Jean-Luc Picard", "It is **jean luc  PICARD**.") == [(8, 24)]


def test_a_phrase_is_not_found_inside_a_word():
    assert not find_phrase("Rome", "Chrome and Romeo")


def test_scripts_without_spaces_need_no_word_boundary():
    assert find_phrase("上海", "答案是上海市") == [(3, 5)]


def test_an_initial_does_not_end_a_sentence():
    text = "Yes. John F. Kennedy won. Later he died."
    first, last = sentence_around(text, 13, 20)
    assert text[first:last] == "John F. Kennedy won. "


@given(st.text())
def test_lowering_keeps_every_position(text):
    assert len(lower(text + "İ")) == len(text) + 1


@given(st.text(), st.text("abcé1上 -.", min_size=1, max_size=8).filter(str.strip), st.text())
def test_a_phrase_is_found_wherever_it_is_set_apart(before, phrase, after):
    assert find_phrase(phrase, f"{before}\n{phrase}\n{after}")


def test_the_search_ends_after_the_places_that_were_asked_for():
    assert find_phrase("a a", "a a a a", 2) == [(0, 3), (2, 5)]


def test_an_accent_elsewhere_changes_no_word_or_token():
    text = "".join(f"Ab1{chr(code)}" for code in range(128))
    assert words(f"{text} é") == [*words(text), "é"]
    assert tokens(f"{text} é") == [*tokens(text), "é"]
