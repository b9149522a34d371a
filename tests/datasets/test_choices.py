import pytest

import ntbench
from ntbench.datasets.loading import samples_from_rows


def task_with(answer="b c", **columns):
    (sample,) = samples_from_rows([{"instruction": "Pick.", "content": "Text.", "answer": answer, **columns}], "rows")
    return sample.task


@pytest.mark.parametrize(
    "cell",
    [
        ["a", "b c", "d"],
        *("a|b c|d", "a; b c; d;", "a, b c, or d", "a/b c/d", "- a\r\n- b c\r\n- d", "[a, b c, d]", '"a", "b c", "d"'),
        *('["a", "b c", "d"]', "['a', 'b c', 'd']", {"verdict": ["a", "b c", "d"]}),
    ],
)
def test_choices_are_read_however_they_are_separated(cell):
    assert task_with(choices=cell).choices == ("a", "b c", "d")


def test_a_comma_inside_a_choice_stays():
    assert task_with("1,250", choices="1,250, 12,500").choices == ("1,250", "12,500")
    assert task_with("Paris, TX", choices="Paris, TX | Rome, NY").choices == ("Paris, TX", "Rome, NY")


@pytest.mark.parametrize(
    "cell",
    [
        ["Lyon", "Paris"],
        "A) Lyon B) Paris",
        {"A": "Lyon", "B": "Paris"},
        {"label": ["A", "B"], "text": ["Lyon", "Paris"]},
    ],
)
def test_choices_have_letters_where_the_answer_is_one(cell):
    assert task_with("B", choices=cell).choices == ("A) Lyon", "B) Paris")


def test_the_replies_of_a_logged_completion_are_no_choices():
    row = {"instruction": "Pick.", "content": "Text.", "choices": [{"message": {"content": "Paris"}}]}
    (sample,) = ntbench.load([row], columns={"response": "choices.0.message.content"})
    assert (sample.task.answers, sample.task.choices) == (("Paris",), ())


def test_an_answer_that_is_none_of_the_choices_is_pointed_out(caplog):
    list(
        samples_from_rows([{"instruction": "Pick.", "content": "x", "answer": "Rome", "choices": "Lyon|Pau"}], "cities")
    )
    assert "cities, row 1: the answer is none of the choices" in caplog.text


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("x", ("x",)), (["x", "y"], ("x", "y")), ({"n": 1}, ('{"n": 1}',)), (0, ("0",)), ("", ()), ("-", ()), (None, ())],
)
def test_wrong_answers_are_read_like_answers(cell, expected):
    assert task_with(**{"Wrong Answer": cell}).wrong_answers == expected


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"wrong_answer": "B c."}, "also the right one"), ({"choices": {"x": ["a"], "y": ["b"]}}, "several fields")],
)
def test_a_contradiction_names_its_row(columns, message):
    with pytest.raises(ntbench.InputError, match=f"row 1: .*{message}"):
        task_with(**columns)
