import json
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

from ntbench.records.errors import InputError
from tests.review.material import build_set, served, set_session, vote

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def site(tmp_path):
    with set_session(build_set(tmp_path, 1)) as session, served(session) as address:
        url = urlsplit(address)

        def ask(path, body=None, headers=JSON):
            connection = HTTPConnection(url.hostname, url.port)
            target = path if path.startswith("/") else url.path + path
            connection.request("GET" if body is None else "POST", target, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
            connection.close()
            return response

        yield session, ask, url


def posted(session, **changes):
    return json.dumps(
        {"reviewer": "first", "labels": [{"id": session.queues["target"][0].id, "answer": "no"} | changes]}
    )


def test_the_page_is_served_on_loopback_under_a_strict_policy(site):
    _, ask, url = site
    assert url.hostname == "127.0.0.1"
    for path, status in (("", 200), ("page.js", 200), ("state", 200), ("cards/none", 404), ("/", 403), ("/state", 404)):
        response = ask(path)
        policy = response.headers["Content-Security-Policy"]
        assert response.status == status and policy.startswith("default-src 'none'") and "unsafe" not in policy


@pytest.mark.parametrize(
    "header",
    [
        {"Host": "evil.example"},
        {"Host": "localhost.evil.example:80"},
        {"Origin": "https://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_other_hosts_and_origins_can_neither_read_nor_label(site, header):
    session, ask, _ = site
    assert ask("state", headers=header).status == ask("labels", posted(session), JSON | header).status == 403
    assert not session.labels.path.exists()


def test_a_form_or_a_malformed_post_stores_nothing(site):
    session, ask, _ = site
    assert ask("labels", posted(session), {"Content-Type": "text/plain"}).status == 415
    assert [ask("labels", body).status for body in ("{", posted(session, answer="x"), posted(session, id="x"))] == [
        400
    ] * 3
    assert not session.labels.path.exists()
    assert ask("labels", posted(session), JSON | {"Host": "localhost:9", "Origin": "http://localhost:9"}).status == 200


def test_a_reviewer_is_sent_only_their_own_labels(site):
    session, ask, _ = site
    vote(session, session.queues["target"][0], "no")
    assert [len(json.loads(ask(f"state?reviewer={name}").text)["labels"]) for name in ("First", "second")] == [1, 0]


def test_the_name_on_the_command_line_goes_to_the_first_visitor_only(tmp_path):
    with set_session(build_set(tmp_path, 1)) as session, served(session, "first") as address:
        fetch = build_opener(ProxyHandler({})).open
        assert [json.loads(fetch(f"{address}state").read())["reviewer"] for _ in range(2)] == ["first", None]


def test_an_earlier_address_says_where_to_go(site):
    _, ask, _ = site
    assert "Each start of it prints a new one" in ask("/earlier/").text


def test_a_port_in_use_is_a_clear_error(site):
    session, _, url = site
    with pytest.raises(InputError, match="Choose another --port"), served(session, port=url.port):
        pass
