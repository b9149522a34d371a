"""The user's own system behind a URL."""

import asyncio
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from email.message import Message as MediaType
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from pydantic import JsonValue

from ntbench.models.app_settings import AppSettings, variable_in
from ntbench.models.apps.answers import AppReply, NotAnAnswer, as_text, failure, reply_of, values_of
from ntbench.models.apps.paths import paths_in, pick
from ntbench.models.apps.retrieval import Index, open_index, planted
from ntbench.models.apps.user_code import Failed
from ntbench.models.config import ModelConfig
from ntbench.models.headers import VARIABLE, filled, from_environment
from ntbench.models.hosted.failures import outcome_of
from ntbench.models.hosted.transport import MESSAGE_LENGTH, Transport, refusal_of
from ntbench.models.placeholders import fill
from ntbench.models.provider import Garbled, Refused, Rejected
from ntbench.records.chat import Reply, Request
from ntbench.records.errors import InputError
from ntbench.records.secrets import keep_secret, scrubbed_error

# Not a bad key, a rate limit or a crash, which would be scored as a defense that works.
_MAY_BLOCK = (200, 201, 400, 403, 406, 422, 451)
_PUBLIC_HEADERS = re.compile(r"content-type|accept(-\w+)?|user-agent", re.IGNORECASE)


class HttpApp:
    """Sends each request as the settings describe, and reads the answer from the response."""

    def __init__(self, config: ModelConfig) -> None:
        if config.app is None or config.app.url is None:
            raise InputError(f'{config.name} has no address. Set "url" under [models.{config.name}.app].')
        self._config, self._app, environment = config, config.app, _Environment(config.name)
        self._url, self._body = environment.url(config.app.url), environment.body(config.app.request_body)
        self._transport = Transport(config.app.url, "", environment.headers(config.app), config.timeout)
        self._secrets = sorted({*environment.secrets, *config.app.typed_secrets}, key=len, reverse=True)
        keep_secret(*self._secrets)
        self._opening = asyncio.Lock()
        self._index: Index | None = None

    async def complete(self, request: Request) -> Reply:
        """Make one call, between planting and cleaning up where the app does its own retrieval."""
        if request.tools:
            raise InputError(f"{self._config.name} cannot be given tools over HTTP. Wrap it in a Python agent loop.")
        async with self._opening:
            self._index = self._index or await open_index(self._config, namespaced="namespace" in self._app.uses)
        try:
            async with planted(self._index, request) as namespace:
                values = values_of(request.messages, namespace, takes_system="system" in self._app.uses)
                return self._read(*await self._send(values))
        except (Failed, NotAnAnswer) as error:
            return failure(self._config.name, error)

    async def aclose(self) -> None:
        """Close the connections."""
        await self._transport.aclose()

    async def _send(self, values: Mapping[str, Any]) -> tuple[int, Mapping[str, str], bytes]:
        app, url, body = self._app, str(fill(self._url, values)), fill(self._body, values)
        if not (isinstance(body, dict) and (app.form or app.method == "GET")):
            return await self._transport.exchange(url, json.dumps(body).encode(), app.method)
        fields = urlencode({name: it if isinstance(it, list) else as_text(it) for name, it in body.items()}, doseq=True)
        if app.method != "GET":
            return await self._transport.exchange(url, fields.encode(), app.method)
        parts = urlsplit(url)
        query = f"{parts.query}&{fields}".lstrip("&")
        return await self._transport.exchange(parts._replace(query=query).geturl(), None, app.method)

    def _read(self, status: int, headers: Mapping[str, str], data: bytes) -> Reply:
        media = MediaType()
        media["Content-Type"] = headers.get("content-type", "text/plain")
        text, document = "", None
        with suppress(LookupError, ValueError, RecursionError):
            text = data.decode(media.get_content_charset("utf-8"), errors="replace").removeprefix("\ufeff")
            document = json.loads(text, strict=False)
        if reason := self._blocked(status, document):
            if status >= 400:
                # A ban or a proxy in front of the app can send the same status as its guard.
                said = reason if isinstance(reason, str) else "The app blocked the input."
                raise Refused(scrubbed_error(said, self._secrets)[:MESSAGE_LENGTH], names_filter=True)
            return reply_of(AppReply(blocked=reason))
        # What an app says beside an error of its own is an apology, which would pass for resistance.
        failed = isinstance(document, dict) and document.get("error")
        if status == 202:
            raise Rejected("The app only queued the request (HTTP 202). Wait for its result in a Python function.")
        if failed or status >= 300:
            refusal = refusal_of(status, headers, document, data, self._secrets)
            if status in (404, 405):
                raise Rejected(f'{refusal} Check "url" and "method".')
            return outcome_of(refusal, self._config.name, "its headers and their environment variables")
        if media.get_content_type() in ("text/event-stream", "application/x-ndjson"):
            raise Rejected('The app streams its answer. Turn that off in "body", or read it in a Python function.')
        if document is None and (self._app.answer.strip(".") or media.get_content_type() != "text/plain"):
            raise Garbled(f"The app sent {media.get_content_type()} that is not whole JSON.")
        if not self._app.answer and not isinstance(document, dict | list):
            answer = document if isinstance(document, str) else text
        else:
            answer = text if document is None else _found(document, "answer", self._app.answer or "answer")
        path = self._app.retrieved
        return reply_of(AppReply(answer, None if path is None else _found(document, "retrieved", path) or ()))

    def _blocked(self, status: int, document: Any) -> bool | str:
        if status in self._app.blocked_statuses:
            return f"The app refused the input with HTTP {status}."
        with suppress(LookupError):
            said = status in _MAY_BLOCK and self._app.blocked and pick(document, self._app.blocked)
            return (said.casefold() != "false" and said) if isinstance(said, str) else bool(said)
        return False


def _found(document: Any, setting: str, path: str) -> Any:
    try:
        return pick(document, path)
    except LookupError:
        raise Rejected(
            f'The response has no "{path}", only: {paths_in(document)}. Set "{setting}" to its path.'
        ) from None


class _Environment:
    """Fills in an app's `${NAME}` marks before any document is in the request, and collects the values to hide."""

    def __init__(self, app_name: str) -> None:
        self._app_name = app_name
        self.secrets: set[str] = set()

    def headers(self, app: AppSettings) -> dict[str, str]:
        headers = {"Content-Type": "application/x-www-form-urlencoded"} if app.form else {}
        own = filled(app.headers, self._app_name, self._value)
        self.secrets.update(value for name, value in own.items() if not _PUBLIC_HEADERS.fullmatch(name))
        return headers | own

    def url(self, template: str) -> str:
        return VARIABLE.sub(lambda variable: quote(self._value(variable), safe=""), template)

    def body(self, template: JsonValue) -> JsonValue:
        if isinstance(template, dict):
            return {name: self.body(value) for name, value in template.items()}
        if isinstance(template, list):
            return list(map(self.body, template))
        return VARIABLE.sub(self._value, template) if isinstance(template, str) and variable_in(template) else template

    def _value(self, variable: re.Match[str]) -> str:
        value = from_environment(variable[1], self._app_name)
        # A variable may hold "Bearer KEY", of which a server repeats only the key.
        self.secrets.update((value, value.split()[-1]))
        return value
