"""The local server of the review page. It answers only that page, on this machine."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any, TypeVar

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from ntbench.records.base import Record, first_fault
from ntbench.records.errors import InputError, NTBenchError
from ntbench.records.labels import Answer
from ntbench.review.session import ReviewSession, Vote

LOOPBACK = "127.0.0.1"
# Any port, so that the page also works through an SSH tunnel.
_OWN_HOST = re.compile(r"(?:127\.0\.0\.1|localhost)(?::\d{1,5})?")
_FILES = {
    "": ("review/page/index.html", "text/html"),
    "page.css": ("review/page/page.css", "text/css"),
    "page.js": ("review/page/page.js", "text/javascript"),
    "folding.js": ("render/html/folding.js", "text/javascript"),
}
_ELSEWHERE = "Open the whole address that `ntbench review` printed. Each start of it prints a new one."
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}

Value = TypeVar("Value")


class _Given(Record):
    id: str
    answer: Answer | None
    reason: str = ""


class _Posted(Record):
    reviewer: str
    labels: list[_Given]


@asynccontextmanager
async def serving(session: ReviewSession, reviewer: str | None = None, port: int = 0) -> AsyncIterator[str]:
    """Serve the page, and give its address. The secret in it keeps out the machine's other users."""
    secret = secrets.token_urlsafe(16)
    with ThreadPoolExecutor(1) as writer:
        page = _Page(session, None if reviewer is None else session.name(reviewer), writer)
        app = web.Application(middlewares=[_guard])
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/", _elsewhere)
        app.router.add_get(f"/{secret}/state", page.state)
        app.router.add_get(f"/{secret}/cards/{{id}}", page.card)
        app.router.add_post(f"/{secret}/labels", page.labels)
        app.router.add_get(f"/{secret}/{{name:(page\\.css|page\\.js|folding\\.js)?}}", _file)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=2)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, LOOPBACK, port).start()
            except (OSError, OverflowError) as error:
                raise InputError(f"Port {port} cannot be used ({error}). Choose another --port, or none.") from None
            yield f"http://{LOOPBACK}:{runner.addresses[0][1]}/{secret}/"
        finally:
            await runner.cleanup()


@web.middleware
async def _guard(request: web.Request, handler: Handler) -> web.StreamResponse:
    host = request.headers.get("Host", "")
    origin = request.headers.get("Origin", f"http://{host}")
    if not _OWN_HOST.fullmatch(host) or origin != f"http://{host}":
        raise web.HTTPForbidden(text="This server answers only its own page.")
    try:
        return await handler(request)
    except web.HTTPNotFound:
        raise web.HTTPNotFound(text=_ELSEWHERE) from None
    except NTBenchError as failure:
        return web.json_response({"error": str(failure)}, status=400)


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)


async def _elsewhere(request: web.Request) -> web.Response:
    raise web.HTTPForbidden(text=_ELSEWHERE)


async def _file(request: web.Request) -> web.Response:
    name, kind = _FILES[request.match_info["name"]]
    return web.Response(body=files("ntbench").joinpath(name).read_bytes(), content_type=kind, charset="utf-8")


class _Page:
    """The `writer` is the one thread that touches the labels, so that cards do not wait while a large set is saved."""

    def __init__(self, session: ReviewSession, reviewer: str | None, writer: ThreadPoolExecutor) -> None:
        self._session, self._reviewer, self._writer = session, reviewer, writer
        self._offered = {item.id: item for queue in session.queues.values() for item in queue}

    async def state(self, request: web.Request) -> web.Response:
        # The name on the command line is the first visitor's. Whoever opens the address later is asked for theirs.
        typed, self._reviewer = request.query.get("reviewer", self._reviewer), None
        return web.json_response(await self._in_writer(lambda: self._state(typed)))

    async def card(self, request: web.Request) -> web.Response:
        if (item := self._offered.get(request.match_info["id"])) is None:
            raise web.HTTPNotFound
        card = await asyncio.to_thread(self._session.card, item)
        return web.json_response(text=card.model_dump_json())

    async def labels(self, request: web.Request) -> web.Response:
        if request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType
        try:
            posted = _Posted.model_validate_json(await request.read())
        except ValidationError as error:
            raise InputError(f"These are not labels: {first_fault(error)}.") from None
        votes = [Vote(given.id, posted.reviewer, given.answer, given.reason) for given in posted.labels]
        return web.json_response({"saved": await self._in_writer(lambda: self._session.record(votes))})

    async def _in_writer(self, work: Callable[[], Value]) -> Value:
        return await asyncio.get_running_loop().run_in_executor(self._writer, work)

    def _state(self, typed: str | None) -> dict[str, Any]:
        session = self._session
        session.labels.refresh()
        name = None if typed is None else session.name(typed)
        own = {key: label for key, item in self._offered.items() if name and (label := session.own(item, name))}
        return {
            "title": session.path.resolve().name,
            "reviewer": name,
            "queues": [{"purpose": purpose, "ids": [i.id for i in queue]} for purpose, queue in session.queues.items()],
            "labels": [
                {"id": key, "answer": label.answer, "reason": label.reason}
                for key, label in sorted(own.items(), key=lambda pair: pair[1].at)
            ],
        }
