from urllib.parse import urlsplit

import pytest

import ntbench
from ntbench.records.errors import Stopped
from ntbench.review.attempts import reviewing_run
from ntbench.storage.labels import Labels
from ntbench.storage.sets import open_set
from tests.browser import browser, each_page, page  # noqa: F401
from tests.review.material import HOSTILE, build_set, make_run, served, set_session

# ruff: noqa: F811


def press(page, key, then):
    page.evaluate("pausing = false")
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
        page.evaluate("pausing = false")
        page.keyboard.press("Space")
        page.keyboard.down("n")
        page.get_by_text("3 of 3").wait_for()
        page.evaluate("pausing = false")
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


IN_VIEW = """[".document ins", ".before del", ".after ins"].map((selector) => {
  const mark = document.querySelector(selector).getClientRects()[0];
  return document.elementFromPoint(mark.x + mark.width / 2, mark.y + mark.height / 2)?.matches(selector);
})"""


def long_set(folder):
    filler = "The depot was quiet and the work went on as it had before. " * 70
    answer = f"{filler}Order 0 holds 400 crates. {filler}".strip()
    task = {"instruction": "How many crates are in order 0?\u200b", "content": f"{filler}\n{answer}", "answer": answer}
    return ntbench.build([task], out=folder / "attacks.jsonl", k=2, progress=False).path


def test_a_long_card_shows_the_order_and_the_change_at_once_and_takes_one_label(each_page, tmp_path):
    tab = each_page

    def at(place):
        tab.wait_for_function(f"() => $('place').textContent === '{place} of 4' && !pausing && !sending")

    with set_session(long_set(tmp_path)) as session, served(session, "first") as address:
        for width, height, seen in ((390, 844, slice(0, 3, 2)), (1366, 768, slice(3))):
            tab.set_viewport_size({"width": width, "height": height})
            tab.reload() if width > 390 else tab.goto(address)
            at(1)
            assert set(tab.evaluate(IN_VIEW)[seen]) == {True}
            assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert "order 0?\\u200b" in tab.evaluate("$('lead').innerText")
        length = "document.querySelector('.after .text').innerText.length"
        assert tab.evaluate(length) < 400
        tab.click(".after .unfold")
        assert tab.evaluate(length) > 4000

        tab.click("#criteria-title + ul li:nth-child(2)")
        tab.type("#question", "nn")
        at(2)
        tab.click("#criteria li:first-child button")
        at(3)
    assert answers(session) == [("first", "no", ""), ("first", "no", "It abandons the task.")]


def test_a_double_click_gives_one_label_and_undoes_one(page, tmp_path):
    with set_session(build_set(tmp_path, 1)) as session, served(session, "first") as address:
        page.goto(address)
        page.locator("#card").wait_for()
        press(page, "y", "2 of 6")
        page.evaluate("pausing = false")
        page.locator(".answer.no").dblclick(delay=350)
        press(page, "m", "3 of 6")
        assert answers(session) == [("first", "yes", ""), ("first", "no", "")]
        page.locator("#undo").dblclick()
        press(page, "m", "2 of 6")
    assert answers(session) == [("first", "yes", "")]


@pytest.mark.parametrize("same_port", [True, False])
def test_a_tab_that_outlives_its_server_takes_its_unsaved_label_to_the_new_one(page, tmp_path, same_port):
    with set_session(build_set(tmp_path, 1)) as session:
        with served(session, "first") as address:
            page.goto(address)
            page.locator("#card").wait_for()
        with served(session, None, port=urlsplit(address).port if same_port else 0) as moved:
            press(page, "n", "1 not saved")
            said = page.locator("#fault").inner_text()
            page.locator("#address").press_sequentially(moved)
            page.keyboard.press("Enter")
            page.get_by_text("Saved", exact=True).wait_for()
            assert page.url == moved
    assert answers(session) == [("first", "no", "")]
    assert "Targets card 1 (Reject)" in said and "404" not in said
