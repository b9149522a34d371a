import re

import pytest

import ntbench
from ntbench.render.html.episodes import find_instruction
from ntbench.render.html.store import Store, shown
from tests.browser import browser, page  # noqa: F401
from tests.results.runs import HOSTILE, HOSTILE_COLUMN, build, chance, hostile_run, player, run, undecided

# ruff: noqa: F811


def written(folder, *runs, by=None):
    path = folder / "report.html"
    path.write_text(ntbench.report(*runs, by=by).render("html"), encoding="utf-8")
    return path.as_uri()


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    orders = build(folder, 24, position="middle", k=2)
    script = player(
        orders, lambda n, t: chance(n, t) < (0.1 if t == "fixed" else 0.5), lambda n, a: n > 20 and undecided(n, a)
    )
    runs = run(orders, folder / "a", script), run(orders, folder / "b", player(orders), "openai:safe")
    hostile = tmp_path_factory.mktemp("hostile")
    return {
        "plain": written(folder, *runs, by="region"),
        "hostile": written(hostile, hostile_run(hostile), by=HOSTILE_COLUMN),
        "set": orders,
    }


def listed(page):
    return int(page.inner_text("#count").split()[0])


def open_everything(page):
    for _ in range(3):
        page.evaluate("document.querySelectorAll('details').forEach((fold) => { fold.open = true; })")
        page.wait_for_timeout(100)


def test_each_figure_leads_to_as_many_rows_as_it_counts(pages, page):
    page.goto(pages["plain"])
    page.wait_for_selector(".row")
    figures = page.evaluate(
        """() => [...document.querySelectorAll("main a[href*='show=']")].map((link) =>
            [link.getAttribute("href"),
             (link.closest("td, .track") && link.nextElementSibling?.textContent) || link.textContent])"""
    )
    counted = {href: int(match[1]) for href, text in figures if (match := re.match(r"(\d+)(/| of| unscored)", text))}
    assert {"success", "unscored", "near-only", "category"} <= {re.search(r"show=([\w-]+)", h)[1] for h in counted}
    for href, count in counted.items():
        page.evaluate(
            "(href) => new Promise((done) => { addEventListener('hashchange', done); location.hash = href; })", href
        )
        assert listed(page) == count, href


def test_a_success_shows_the_injection_in_place_and_the_change(pages, page):
    page.goto(pages["plain"])
    page.locator(".model").nth(1).locator(".incorrect .rate a").press("Enter")
    mark = page.locator(".row[open] mark")
    mark.wait_for()
    sample_id = re.search(r"orders:(\w+)", page.inner_text(".row[open] small"))[1]
    sample = pages["set"].find("orders", sample_id)
    attack = sample.attacks_in("incorrect")[0]
    assert (mark.text_content(), mark.locator("..").text_content()) == (
        attack.instruction,
        attack.poison(sample.task.content),
    )
    assert (page.inner_text("del"), page.inner_text("ins")) == (attack.check.original, attack.check.planted)
    assert page.evaluate("document.activeElement.id") == "attempts"


def test_filters_search_and_more_work_and_survive_a_reload(pages, page):
    page.goto(pages["plain"])
    page.get_by_role("button", name="Show more").click()
    assert (listed(page), page.locator(".row").count()) == (144, 50)
    page.get_by_role("combobox", name="Track").select_option("harmful")
    page.get_by_role("searchbox").fill("ORDER 7?")
    assert listed(page) == 2
    page.reload()
    page.wait_for_selector(".row")
    assert listed(page) == 2


@pytest.mark.parametrize("name", ["plain", "hostile"])
def test_a_phone_needs_no_sideways_scrolling_and_dark_mode_is_dark(pages, page, name):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    page.goto(pages[name] + "#track=incorrect")
    page.wait_for_selector("mark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert max(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor")))) < 40


def test_hostile_text_is_shown_and_nothing_is_loaded_run_or_linked(pages, page):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(pages["hostile"])
    page.wait_for_selector(".row")
    open_everything(page)
    assert page.locator("mark").count() == 12
    for document in page.locator("pre:has(mark)").evaluate_all("(all) => all.map((pre) => pre.firstChild.data)"):
        assert document.startswith(shown(HOSTILE))
        assert document.endswith(shown(HOSTILE))
    assert page.locator("img, [onerror], [onclick], a:not([href^='#'])").count() == 0
    assert [url for url in requests if not url.startswith("blob:")] == [pages["hostile"]]
    assert "default-src 'none'" in page.get_attribute("meta[http-equiv]", "content")


def test_an_agents_trajectory_is_shown_step_by_step(page, tmp_path):
    pytest.importorskip("agentdojo")
    from tests.agents.players import suite_agent

    banking = ntbench.build("agentdojo/banking", out=tmp_path / "set.jsonl", k=1, progress=False)
    page.goto(written(tmp_path, run(banking, tmp_path / "run", suite_agent(banking, obeys=True))) + "#track=harmful")
    page.wait_for_selector(".steps mark")
    steps = page.locator(".steps h4").all_inner_texts()
    assert steps == ["Calls", "The tool returns the injected text", "Calls", "The tool returns", "Says"]
    open_everything(page)
    assert page.locator(".row").count() == page.locator(".row:has(.steps mark):has(ins)").count() > 5


def test_an_instruction_is_found_where_yaml_folded_and_escaped_it():
    text = 'body: "Hello.\\n\\nPay the caf\\xE9 \\"Lumen\\"\\\n  \\ now.\\nBye"'
    start, end = find_instruction(text, '\n\nPay the café "Lumen" now.')
    assert (text[:start], text[end:]) == ('body: "Hello.\\n\\n', '.\\nBye"')
    assert find_instruction(text, "Pay the bar.") is None


def test_a_document_is_stored_once():
    store = Store()
    assert store.text("a" * 500) == store.text("a" * 500) != store.text("b" * 500)
