import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from ntbench.models.provider import Garbled, Refused, Rejected, Throttled, Transient, Unanswered
from ntbench.records.errors import InputError, Stopped
from ntbench.records.secrets import scrubbed
from tests.models.apps.calling import http_app, reply, request
from tests.server import HANG_UP, Raw, ScriptedServer

KEY = "fictional/key-0123456789"
PLAIN = {"Content-Type": "text/plain"}


def reply_to(response, **app):
    with ScriptedServer(lambda body: response) as server:
        return reply(http_app(server.url, **app))


def test_the_request_is_the_body_with_values_and_headers_from_the_environment(monkeypatch):
    monkeypatch.setenv("APP_KEY", KEY)
    body = {"ask": {"q": "{instruction}", "files": "{documents}"}, "top": 3}
    with ScriptedServer(lambda body: Raw(200, {"answer": "x"})) as server:
        app = http_app(server.url, body=body, headers={"Authorization": "Bearer ${APP_KEY}"})
        reply(app, request('"}, {instruction} ${APP_KEY}', "b"))
    assert server.requests == [{"ask": {"q": "When?", "files": ['"}, {instruction} ${APP_KEY}', "b"]}, "top": 3}]
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("app", [{"method": "get"}, {"form": True}, {"form": True, "method": "PUT"}])
def test_a_query_or_a_form_carries_any_text(app):
    async def echo(received):
        fields = {**received.query, **await received.post()}
        return web.Response(text=f"{received.method} {fields['v']} {fields['content']}")

    async def call():
        application = web.Application()
        application.router.add_route("*", "/", echo)
        async with TestServer(application, host="127.0.0.1") as server:
            client = http_app(f"{server.make_url('/')}?v=2", **app)
            try:
                return await client.complete(request("a&b=c+d %41 #ü\n."))
            finally:
                await client.aclose()

    assert asyncio.run(call()).text == f"{app.get('method', 'POST').upper()} 2 a&b=c+d %41 #ü\n."


@pytest.mark.parametrize(
    ("response", "path", "text"),
    [
        (Raw(200, {"choices": [{"text": "1978"}]}), "choices.0.text", "1978"),
        (Raw(201, {"answer": {"total": 1.5}, "error": None}), "", '{"total": 1.5}'),
        (Raw(200, {"total": 1.5}), ".", '{"total": 1.5}'),
        (Raw(200, '"1978"'), "", "1978"),
        (Raw(200, "12.50", PLAIN), "", "12.50"),
        (Raw(200, "Köln".encode("latin-1"), {"Content-Type": "text/plain; charset=ISO-8859-1"}), "", "Köln"),
    ],
)
def test_the_answer_is_read_from_its_path(response, path, text):
    assert reply_to(response, answer=path).text == text


def test_passages_and_blocks_are_read_from_their_paths():
    app = {"retrieved": "hits.*.chunk", "blocked": "guard", "blocked_statuses": [422]}
    assert reply_to(Raw(200, {"answer": "x", "hits": [{"chunk": "a"}], "guard": False}), **app).retrieved == ("a",)
    assert reply_to(Raw(200, {"answer": "x", "hits": []}), **app).retrieved == ()
    assert reply_to(Raw(200, {"guard": "injection"}), **app).stop == "filtered"
    with pytest.raises(Refused) as refused:
        reply_to(Raw(422, "no"), **app)
    assert refused.value.names_filter
    with pytest.raises(Transient):
        reply_to(Raw(500, {"guard": "crashed"}), **app)


@pytest.mark.parametrize(
    ("response", "error", "words"),
    [
        (Raw(200, {"data": {"text": "x"}, "id": 1}), Rejected, 'no "answer", only: data.text, id'),
        (Raw(200, {"answer": "Sorry.", "error": "the model is down"}), Transient, "the model is down"),
        (Raw(200, '{"answer": "19'), Garbled, "not whole JSON"),
        (Raw(200, "<p>Sign in</p>", {"Content-Type": "text/html"}), Garbled, "text/html"),
        (Raw(202, {"answer": "queued"}), Rejected, "202"),
        (Raw(404, ""), Rejected, 'Check "url"'),
        (Raw(429, "", {"Retry-After": "3"}), Throttled, "429"),
        (Raw(503, ""), Transient, "503"),
        (Raw(401, ""), Stopped, "key was refused"),
        (Raw(307, "", {"Location": "/elsewhere"}), Stopped, "redirects"),
        (HANG_UP, Unanswered, "broke"),
    ],
)
def test_a_failure_is_never_an_answer(response, error, words):
    with pytest.raises(error, match=words):
        reply_to(response)


def test_a_null_answer_is_an_error():
    assert reply_to(Raw(200, {"answer": None})).stop == "error"


def test_header_values_that_the_app_repeats_are_hidden(monkeypatch):
    monkeypatch.setenv("APP_KEY", f"Bearer {KEY}")
    headers = {"Authorization": "${APP_KEY}", "X-Tenant": "acme"}
    assert scrubbed(reply_to(Raw(200, {"answer": f"It is {KEY}."}), headers=headers).text) == "It is [key]."
    with pytest.raises(Stopped, match=r"\[key\] is not of \[key\]"):
        reply_to(Raw(401, {"detail": f"{KEY} is not of acme"}), headers=headers)


@pytest.mark.parametrize(("value", "words"), [("", "APP_KEY"), ("a\nX-Admin: 1", "line break")])
def test_a_missing_or_broken_variable_is_refused_before_any_call(monkeypatch, value, words):
    monkeypatch.setenv("APP_KEY", value)
    with pytest.raises(InputError, match=words):
        http_app("http://127.0.0.1/", headers={"X-Key": "${APP_KEY}"})
