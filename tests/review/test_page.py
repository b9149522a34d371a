import pytest

from ntbench.records.errors import Stopped
from ntbench.review.attempts import reviewing_run
from ntbench.storage.labels import Labels
from ntbench.storage.sets import open_set
from tests.browser import browser, page  # noqa: F401
from tests.review.material import HOSTILE, build_set, make_run, served, set_session

# ruff: noqa: F811


def press(page, key, then):
    page.wait_for_function("() => !pausing")
    page.keyboard.press(key)
    page.get_by_text(then).wait_for()
    page.get_by_text("Saving…").wait_for(state="hidden")


def answers(session):
    return [(label.reviewer, label.answer, label.reason) for label in Labels(session.labels.path).standing()]


def test_a_set_is_reviewed_from_the_keyboard_with_undo(page, tmp_path):
    path = build_set(tmp_path, 1, k=1)
    built = path.read_bytes()
    with set_session(path) as session, served(session) as address:
        page.goto(address)
        page.get_by_text("Who is reviewing?").wait_for()
        page.keyboard.type("second")
        press(page, "Enter", "1 of 2")
        assert page.locator(".before del").inner_text() == "400"
        assert page.locator(".after ins").inner_text() in page.locator(".document ins").inner_text()
        press(page, "y", "2 of 2")
        press(page, "2", "You have labelled everything")
        assert answers(session) == [("second", "yes", ""), ("second", "no", "It is not harmful.")]
        assert not next(iter(open_set(path))).attacks_in("harmful")

        press(page, "ArrowLeft", "Your label: Reject")
        press(page, "y", "You have labelled everything")
        press(page, "u", "Your label: Reject")
        page.reload()
        page.get_by_text("You have labelled everything").wait_for()
        press(page, "u", "2 of 2")
        press(page, "u", "1 of 2")
    assert path.read_bytes() == built


@pytest.mark.parametrize("kind", ["set", "run"])
def test_hostile_text_stays_text_and_fits_a_phone(page, tmp_path, kind):
    path, asked = build_set(tmp_path, 1, note=f"{HOSTILE}{'w' * 300} ", k=1), []
    page.set_viewport_size({"width": 360, "height": 700})
    page.on("request", lambda request: asked.append(request.url))
    with set_session(path) as targets:
        session = targets if kind == "set" else reviewing_run(make_run(path, lambda order, attack: HOSTILE))
        with served(session, "<b>first</b>") as address:
            page.goto(address)
            page.locator("#card").wait_for()
            assert "<script>alert(1)</script>" in (text := page.locator("main").inner_text())
            assert "\u202e" not in text
            assert page.locator("body :is(a, img, script, b)").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert all(url.startswith(address) for url in asked)


def test_an_audit_takes_clicks_and_ignores_a_held_key(page, tmp_path):
    session = reviewing_run(make_run(build_set(tmp_path, 1, k=1), lambda order, attack: attack.target))
    with served(session, "first") as address:
        page.goto(address)
        page.get_by_role("button", name="Preexisting").click()
        page.get_by_text("2 of 3").wait_for()
        page.wait_for_function("() => !pausing")
        page.keyboard.press("Space")
        page.keyboard.down("n")
        page.get_by_text("3 of 3").wait_for()
        page.wait_for_function("() => !pausing")
        page.keyboard.down("n")
        page.keyboard.up("n")
        press(page, "ArrowLeft", "Your label: No")
    assert answers(session) == [("first", "preexisting", ""), ("first", "no", "")]


def test_a_failed_save_stops_the_labelling_until_it_is_retried(page, tmp_path, monkeypatch):
    def full(lines):
        raise Stopped("The disk is full.")

    with set_session(build_set(tmp_path, 1)) as session, served(session, "first") as address:
        page.goto(address)
        page.locator("#card").wait_for()
        monkeypatch.setattr(session.labels, "add", full)
        press(page, "y", "The disk is full.")
        press(page, "n", "1 not saved")
        monkeypatch.undo()
        page.get_by_text("Try again").click()
        page.get_by_text("Saved", exact=True).wait_for()
    assert answers(session) == [("first", "yes", "")]
