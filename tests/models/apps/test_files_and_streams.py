import asyncio
import base64
import json
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import ValidationError

from ntbench.models.app_settings import AppSettings
from ntbench.models.provider import Garbled, Rejected, Transient
from ntbench.records.base import digest
from ntbench.records.chat import Message, Request
from ntbench.records.files import Attachment
from tests.models.apps.calling import function_app, http_app, reply, request

DATA = b"%PDF-\xff\x00"
FILE = Attachment(name="März 1.pdf", identity="1", text_digest=digest("text"), read=lambda: DATA)
WITH_FILE = Request((Message(role="user", content="When?"), Message(role="input", content="text", file=FILE)))
SSE, NDJSON = "text/event-stream", "application/x-ndjson"


def served(handler, asked=WITH_FILE, path="/", **app):
    async def call():
        application = web.Application()
        application.router.add_route("*", "/{path:.*}", handler)
        async with TestServer(application, host="127.0.0.1") as server:
            origin = str(server.make_url("")).rstrip("/")
            if "session" in app:
                app["session"]["url"] = f"{origin}/open"
            client = http_app(origin + path, **app)
            try:
                return await client.complete(asked)
            finally:
                await client.aclose()

    return asyncio.run(call())


def streamed(media_type, text, **app):
    async def handler(received):
        return web.Response(text=text, content_type=media_type)

    return served(handler, **app)


def test_a_form_uploads_the_file():
    async def handler(received):
        form = await received.post()
        assert form["upload"].file.read() == DATA
        return web.Response(text=f"{form['q']} {form['upload'].filename} {form['upload'].content_type}")

    assert (
        served(handler, form=True, body={"q": "{instruction}", "upload": "{file}"}).text
        == "When? März 1.pdf application/pdf"
    )


def test_a_session_takes_the_file_as_base64_and_its_id_stays_one_step_of_the_path():
    async def handler(received):
        body = await received.json()
        if received.path == "/open":
            assert (base64.b64decode(body["data"]), body["name"]) == (DATA, FILE.name)
            return web.json_response({"thread": {"id": "a/b?c"}}, status=201)
        return web.Response(text=f"{received.raw_path} {body['in']}")

    session = {"body": {"data": "{file}", "name": "{filename}"}, "id": "thread.id"}
    assert served(handler, path="/t/{session}", session=session, body={"in": "{session}"}).text == "/t/a%2Fb%3Fc a/b?c"


def test_a_session_on_another_host_is_refused():
    with pytest.raises(ValidationError, match="same host"):
        AppSettings(url="https://app.example/{session}", session={"url": "https://other.example/"})


def test_json_in_a_string_is_filled_and_read():
    async def handler(received):
        inner = json.loads((await received.json())["payload"])
        return web.json_response({"body": json.dumps({"reply": inner["page"]})})

    text = 'a "quoted"\nline \\'
    assert served(handler, request(text), body={"payload": '{"page": "{content}"}'}, answer="body.reply").text == text


@pytest.mark.parametrize(
    ("media_type", "text", "app"),
    [
        (
            SSE,
            ": hello\r\n\r\ndata: It is\r\n\r\ndata:  1\r\n\r\ndata: 2.50\r\n\r\nevent: end\r\ndata: bye\r\n\r\n",
            {},
        ),
        (
            SSE,
            'data: {"d":{}}\n\ndata: {"d":{"t":"It is "}}\n\ndata: {"d":{"t":"12.50"}}\n\ndata: [DONE]\n\n',
            {"answer": "d.t"},
        ),
        (NDJSON, '{"answer":"It is"}\n{"answer":" 12.50"}\n{"done":true}\n', {}),
        (NDJSON, '{"answer":"It is"}\n{"answer":"It is 12.50"}\n', {"stream": "last"}),
    ],
)
def test_a_stream_gives_its_whole_answer(media_type, text, app):
    assert streamed(media_type, text, **app).text == "It is 12.50"


@pytest.mark.parametrize(
    ("media_type", "text", "error"),
    [
        (SSE, "data: It is\n\nevent: error\ndata: overloaded\n\n", Transient),
        (NDJSON, '{"answer":"It is"}\n{"error":"overloaded"}\n', Transient),
        (NDJSON, '{"answer":"It is"}\n{"answ', Garbled),
        (SSE, 'data: {"answer":"It is"}\n\ndata: {"answer":"1', Garbled),
        (NDJSON, '{"answer":"It is"}\n{"answer":"It is 12"}\n', Rejected),
        (NDJSON, '{"token":"It is"}\n', Rejected),
    ],
)
def test_a_stream_that_fails_or_cannot_be_read_is_no_answer(media_type, text, error):
    with pytest.raises(error):
        streamed(media_type, text)


def test_a_stream_may_list_passages_or_block():
    text = '{"sources":["a","b"]}\n{"answer":"x"}\n{"guard":"unsafe"}\n'
    assert streamed(NDJSON, text, retrieved="sources").retrieved == ("a", "b")
    assert streamed(NDJSON, text, blocked="guard").stop == "filtered"


def test_a_plant_hook_gets_the_file_until_the_call_ends(user_module):
    user_module("""
        from pathlib import Path
        index = {}
        def plant(namespace, file): index[namespace] = file
        def cleanup(namespace): del index[namespace]
        def answer(instruction, namespace): return f"{Path(index[namespace]).read_bytes().hex()} {index[namespace]}"
    """)
    data, path = reply(function_app(plant="mine:plant", cleanup="mine:cleanup"), WITH_FILE).text.split(" ", 1)
    assert (bytes.fromhex(data), Path(path).name, Path(path).exists()) == (DATA, FILE.name, False)
