import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from ntbench.models.app_settings import AppSettings
from ntbench.models.apps.paths import paths_in, pick
from ntbench.models.placeholders import fill


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"body": {"q": "{instruction}"}}, "never see an injection"),
        ({"body": {"q": "{question}", "c": "{content}"}}, "is not one of"),
        ({"body": {"n": "{namespace}", "c": "{content}"}}, "only with"),
        ({"body": {"c": ["{content}"]}, "form": True}, "plain values"),
        ({"plant": "a:b"}, "go together"),
        ({"plant": "a", "cleanup": "a:b"}, "module:function"),
        ({"url": "app.example/ask"}, "whole address"),
        ({"url": "https://kim:pw@app.example"}, "no password or variable"),
        ({"url": "https://app.example/?q={content}"}, "may stand in the path"),
        ({"headers": {"X-Api-Key": "typed-in"}}, "environment only"),
    ],
)
def test_settings_that_cannot_test_anything_or_hold_a_key_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        AppSettings(**settings)


def test_header_values_tell_settings_apart_without_being_stored():
    one, other = (AppSettings(headers={"X-Variant": value}) for value in ("first", "second"))
    assert one.model_dump_json() != other.model_dump_json()
    assert "first" not in one.model_dump_json() + repr(one)


TEXT = st.lists(st.sampled_from(["{content}", "{{instruction}}", "\\1", '"', "{", "${HOME}"]) | st.text()).map("".join)


@given(TEXT, TEXT)
def test_any_text_is_a_value_and_never_a_template(instruction, content):
    values = {"instruction": instruction, "content": content, "documents": [content, "b"]}
    body = {"q": ["{{ instruction }}", 1], "p": '{"x"} {instruction}|{content}', "d": "{documents}"}
    assert fill(body, values) == {"q": [instruction, 1], "p": f'{{"x"}} {instruction}|{content}', "d": [content, "b"]}


def test_paths_take_indexes_and_every_item():
    document = {"a": [{"b": 1}, {"b": 2}]}
    assert [pick(document, path) for path in ("a.0.b", "$.a[-1].b", "a.*.b", ".")] == [1, 2, [1, 2], document]
    with pytest.raises(LookupError):
        pick(document, "a.0.b.c")


@given(st.lists(st.from_regex(r"[a-z_]{1,5}", fullmatch=True) | st.just(0), min_size=1, max_size=5))
def test_the_path_that_an_error_shows_finds_its_value(steps):
    document = "found"
    for step in reversed(steps):
        document = [document] if step == 0 else {step: document}
    assert pick(document, paths_in(document)) == "found"
