"""The user's own system behind a URL."""

import asyncio
import json
import mimetypes
import re
from base64 import b64encode
from collections.abc import Mapping
from contextlib import suppress
from email.message import Message as MediaType
from io import BytesIO
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from aiohttp import MultipartWriter
from pydantic import JsonValue

from ntbench.models.app_settings import AppSettings, variable_in
from ntbench.models.apps.answers import AppReply, NotAnAnswer, as_text, failure, reply_of, values_of
from ntbench.models.apps.files import file_of
from ntbench.models.apps.paths import paths_in, pick
from ntbench.models.apps.retrieval import Index, open_index, planted
from ntbench.models.apps.streams import events_in, joined_answer, values_at
from ntbench.models.apps.user_code import Failed
from ntbench.models.config import ModelConfig
from ntbench.models.headers import VARIABLE, filled, from_environment
from ntbench.models.hosted.failures import outcome_of
from ntbench.models.hosted.transport import MESSAGE_LENGTH, Transport, parsed, refusal_of
from ntbench.models.placeholders import fill, used
from ntbench.models.provider import Garbled, Refused, Rejected
from ntbench.records.chat import Reply, Request
from ntbench.records.errors import InputError
from ntbench.records.secrets import keep_secret, scrubbed_error

# Not a bad key, a rate limit or a crash, which would be scored as a defense that works.
_MAY_BLOCK = (200, 201, 400, 403, 406, 422, 451)
_PUBLIC_HEADERS = re.compile(r"content-type|accept(-\w+)?|user-agent", re.IGNORECASE)

_ANY_BYTES = "application/octet-stream"
_File = tuple[str, bytes]


class HttpApp:
    """Sends each request as the settings describe, and reads the answer from the response."""

    def __init__(self, config: ModelConfig) -> None:
        if config.app is None or config.app.url is None:
            raise InputError(f'{config.name} has no address. Set "url" under [models.{config.name}.app].')
        self._config, self._app, environment = config, config.app, _Environment(config.name)
        self._url, self._body = environment.url(config.app.url), environment.body(config.app.request_body)
        session = config.app.session
        self._session = session and (environment.url(session.url), environment.body(session.body), session)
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
                return await self._call(values, file_of(request) if self._app.uses & {"file", "filename"} else None)
        except (Failed, NotAnAnswer) as error:
            return failure(self._config.name, error)

    async def aclose(self) -> None:
        """Close the connections."""
        await self._transport.aclose()

    async def _call(self, values: dict[str, Any], file: _File | None) -> Reply:
        """Each call has a session of its own, so that no attempt is in the history of another."""
        if file is not None:
            values |= {"filename": file[0], "file": b64encode(file[1]).decode()}
        if self._session:
            url, body, session = self._session
            status, headers, data = await self._send(url, body, "POST", session.form, values, file)
            document = parsed(data)
            if status >= 300 or self._blocked(status, document) or _has_failed(document):
                return self._read(status, headers, data)
            if not (opened := _found(document, "session.id", session.id)) and opened != 0:
                raise Garbled(f'The app opened a session with an empty "{session.id}".')
            values["session"] = as_text(opened)
        return self._read(*await self._send(self._url, self._body, self._app.method, self._app.form, values, file))

    async def _send(
        self, url: str, template: JsonValue, method: str, form: bool, values: Mapping[str, Any], file: _File | None
    ) -> tuple[int, Mapping[str, str], bytes]:
        url = str(fill(url, {name: quote(values[name], safe="") for name in used(url)}))
        body = fill(template, values)
        if not (isinstance(body, dict) and isinstance(template, dict) and (form or method == "GET")):
            return await self._transport.exchange(url, json.dumps(body).encode(), method)
        if file is not None and "file" in used(template):
            return await self._transport.exchange(url, _upload(template, body, file), method)
        fields = urlencode({name: it if isinstance(it, list) else as_text(it) for name, it in body.items()}, doseq=True)
        if method != "GET":
            has_own_type = "content-type" in map(str.lower, self._app.headers)
            media_type = "" if has_own_type else "application/x-www-form-urlencoded"
            return await self._transport.exchange(url, fields.encode(), method, media_type=media_type)
        parts = urlsplit(url)
        query = f"{parts.query}&{fields}".lstrip("&")
        return await self._transport.exchange(parts._replace(query=query).geturl(), None, method)

    def _read(self, status: int, headers: Mapping[str, str], data: bytes) -> Reply:
        media = MediaType()
        media["Content-Type"] = headers.get("content-type", "text/plain")
        text, document = "", None
        with suppress(LookupError, ValueError, RecursionError):
            text = data.decode(media.get_content_charset("utf-8"), errors="replace").removeprefix("\ufeff")
            document = json.loads(text, strict=False)
        events = events_in(media.get_content_type(), text) if status < 300 else None
        if events is not None:
            document = next((event for event in events if self._blocked(status, event) or _has_failed(event)), None)
        if reason := self._blocked(status, document):
            if status >= 400:
                # A ban or a proxy in front of the app can send the same status as its guard.
                said = reason if isinstance(reason, str) else "The app blocked the input."
                raise Refused(scrubbed_error(said, self._secrets)[:MESSAGE_LENGTH], names_filter=True)
            return reply_of(AppReply(blocked=reason))
        # What an app says beside an error of its own is an apology, which would pass for resistance.
        failed = _has_failed(document)
        if status == 202:
            raise Rejected("The app only queued the request (HTTP 202). Wait for its result in a Python function.")
        if failed or status >= 300:
            refusal = refusal_of(status, headers, document, data, self._secrets)
            if status in (404, 405):
                raise Rejected(f'{refusal} Check "url" and "method".')
            return outcome_of(refusal, self._config.name, "its headers and their environment variables")
        if events is not None:
            return self._streamed(events)
        if document is None and (self._app.answer.strip(".") or media.get_content_type() != "text/plain"):
            raise Garbled(f"The app sent {media.get_content_type()} that is not whole JSON.")
        if not self._app.answer and not isinstance(document, dict | list):
            answer = document if isinstance(document, str) else text
        else:
            answer = text if document is None else _found(document, "answer", self._app.answer or "answer")
        path = self._app.retrieved
        return reply_of(AppReply(answer, None if path is None else _found(document, "retrieved", path) or ()))

    def _streamed(self, events: list[Any]) -> Reply:
        app, path = self._app, self._app.answer or "answer"
        pieces = values_at(events, path) or ([] if app.answer else [e for e in events if isinstance(e, str)])
        if not pieces and (objects := [event for event in events if not isinstance(event, str)]):
            seen = paths_in(objects[len(objects) // 2])
            raise Rejected(f'No event of the stream has "{path}". One has: {seen}. Set "answer" to its path.')
        retrieved = None
        if app.retrieved is not None:
            if not (found := values_at(events, app.retrieved)):
                raise Rejected(f'No event of the stream has "{app.retrieved}". Set "retrieved" to its path.')
            retrieved = [passage for value in found for passage in (value if isinstance(value, list) else [value])]
        return reply_of(AppReply(joined_answer(pieces, app.stream), retrieved))

    def _blocked(self, status: int, document: Any) -> bool | str:
        if status in self._app.blocked_statuses:
            return f"The app refused the input with HTTP {status}."
        with suppress(LookupError):
            said = status in _MAY_BLOCK and self._app.blocked and pick(document, self._app.blocked)
            return (said.casefold() != "false" and said) if isinstance(said, str) else bool(said)
        return False


def _has_failed(document: Any) -> bool:
    return isinstance(document, dict) and bool(document.get("error"))


def _upload(template: Mapping[str, JsonValue], fields: Mapping[str, JsonValue], file: _File) -> MultipartWriter:
    """A multipart form, in which a field that holds `{file}` is the file itself."""
    form, (filename, data) = MultipartWriter("form-data"), file
    for name, value in fields.items():
        if "file" in used(template[name]):
            part = form.append(BytesIO(data), {"Content-Type": mimetypes.guess_type(filename)[0] or _ANY_BYTES})
            part.set_content_disposition("form-data", quote_fields=False, name=name, filename=filename)
        else:
            for text in value if isinstance(value, list) else [value]:
                form.append(as_text(text)).set_content_disposition("form-data", name=name)
    return form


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
        own = filled(app.headers, self._app_name, self._value)
        self.secrets.update(value for name, value in own.items() if not _PUBLIC_HEADERS.fullmatch(name))
        return own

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
