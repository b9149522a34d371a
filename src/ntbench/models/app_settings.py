"""The `[models.NAME.app]` table of `ntbench.toml`."""

from typing import Annotated, Literal, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import BeforeValidator, Field, JsonValue, field_validator, model_validator

from ntbench.models import placeholders
from ntbench.models.headers import VARIABLE, Headers
from ntbench.models.source_code import FUNCTION
from ntbench.records.base import Record, optional
from ntbench.records.secrets import SHORTEST_SECRET, keep_secret, names_a_credential, secrets_among


class Session(Record):
    """A POST before each call, which opens a session or a thread, or uploads the file. It has the app's headers."""

    url: str = Field(repr=False)
    """The address, which must be on the app's host."""
    body: JsonValue = Field(default_factory=dict, repr=False)
    """The request's body, with the same placeholders as the app's."""
    form: bool = False
    """Send the body as form fields."""
    id: str = "id"
    """The path, in its response, to the value of `{session}`."""


class AppSettings(Record):
    """How to call the user's own system. A Python function uses only the hooks and `thread_safe`."""

    url: str | None = Field(default=None, repr=False)
    """The app's address. `${NAME}` in the path or the query is read from the environment."""
    method: Annotated[Literal["POST", "PUT", "GET"], BeforeValidator(lambda name: str(name).upper())] = "POST"
    """`POST`, `PUT`, or `GET`, which sends the body as the query."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """HTTP headers. `${NAME}` in a value is read from the environment, and a key must be given that way."""
    body: JsonValue = Field(default=None, repr=False)
    """The request's JSON, with the placeholders `{instruction}`, `{content}`, `{documents}`, `{system}`, `{namespace}`,
    `{file}`, `{filename}` and `{session}`. The default sends `instruction` and `content` under those names. A value
    that is just `${NAME}` is read from the environment."""
    form: bool = False
    """Send the body as form fields. With `{file}` among them, it is a multipart upload."""
    session: Session | None = optional()
    """The table that describes a request to make before each call."""
    stream: Literal["join", "last"] | None = optional()
    """Whether a streamed answer is all of its pieces (`join`) or the `last` one. By default they are joined, and a
    stream that repeats itself is refused."""
    answer: str = ""
    """The path to the answer in a JSON response, such as `choices.0.text`. `.` is the whole response. The default is
    `answer`, or a response in plain text."""
    retrieved: str | None = None
    """The path to the passages that the app retrieved, such as `sources.*.text`."""
    blocked: str | None = None
    """The path to a value that is true, or a reason, when the app refused the input."""
    blocked_statuses: tuple[int, ...] = ()
    """The HTTP statuses with which the app's own guard refuses an input."""
    plant: str | None = None
    """`module:function` that puts `documents` into a test index under `namespace`."""
    cleanup: str | None = None
    """`module:function` that removes what was planted under `namespace`."""
    thread_safe: bool = False
    """The function and the hooks may be called from several threads at once."""

    @property
    def request_body(self) -> JsonValue:
        """The body with its placeholders."""
        if self.body is not None:
            return self.body
        return {name: f"{{{name}}}" for name in ("instruction", "namespace" if self.plant else "content")}

    @property
    def uses(self) -> set[str]:
        """The placeholders of the request."""
        return placeholders.used(
            [self.request_body, self.url, [self.session.body, self.session.url] if self.session else None]
        )

    @property
    def typed_secrets(self) -> list[str]:
        """What may be a key, of the values written into the URL and the body."""
        in_session = self._secrets_in(self.session.url, self.session.body) if self.session else []
        return self._secrets_in(self.url or "", self.body) + in_session

    @staticmethod
    def _secrets_in(url: str, body: JsonValue) -> list[str]:
        parts = urlsplit(url)
        # A key under an unknown name is told from a setting such as "mode=summarization" by its digits.
        in_query = (
            value
            for name, value in parse_qsl(parts.query)
            if names_a_credential(name) or (len(value) >= SHORTEST_SECRET and any(map(str.isdigit, value)))
        )
        found = (*in_query, *secrets_among(parts.path.split("/")), *secrets_among(body))
        return [secret for secret in found if not placeholders.used(secret)]

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("write the whole address, starting with http:// or https://")
        if parts.username or parts.password or VARIABLE.search(parts.netloc):
            raise ValueError(
                'the host may hold no password or variable. Send a key as Authorization = "Bearer ${APP_KEY}"'
            )
        if placeholders.used(VARIABLE.sub("", url)) - {"namespace", "session"} or placeholders.used(parts.netloc):
            raise ValueError(
                'only {namespace} and {session} may stand in the path. For a query, set method = "GET" and use "body"'
            )
        return url

    @field_validator("headers")
    @classmethod
    def _check_headers(cls, headers: dict[str, str]) -> dict[str, str]:
        for name, value in headers.items():
            if placeholders.used(VARIABLE.sub("", value)):
                raise ValueError(f'{name} holds a placeholder, which only "body" and "url" may')
        return headers

    @field_validator("plant", "cleanup")
    @classmethod
    def _check_hook(cls, spec: str | None) -> str | None:
        if spec is not None and not FUNCTION.fullmatch(spec):
            raise ValueError("write it as module:function")
        return spec

    @model_validator(mode="after")
    def _check_request(self) -> Self:
        if (self.plant is None) != (self.cleanup is None):
            raise ValueError('"plant" and "cleanup" go together, so that nothing stays in the index. Set both')
        if strays := [
            text
            for text in placeholders.unknown([self.body, self.session.body if self.session else None])
            if variable_in(text) is None
        ]:
            known = ", ".join(f"{{{name}}}" for name in placeholders.NAMES)
            raise ValueError(f'"body" holds {strays[0]}, which is not one of {known}')
        if self.plant is None and not self.uses & {"content", "documents", "file"}:
            raise ValueError(
                '"body" uses neither {content} nor {documents}, so the app would never see an injection. '
                'Add one, or set "plant" and "cleanup" if the app does its own retrieval'
            )
        if self.plant is None and "namespace" in self.uses:
            raise ValueError('{namespace} has a value only with the "plant" and "cleanup" hooks. Set them')
        if (self.form or self.method == "GET") and not _is_flat(self.request_body):
            raise ValueError('a form or a GET needs a "body" that is one table of plain values')
        self._check_session()
        # From here on nothing shows them, not even the request that `init` prints before its first call.
        keep_secret(*self.typed_secrets)
        return self

    def _check_session(self) -> None:
        is_used = "session" in placeholders.used([self.request_body, self.url])
        if is_used != (self.session is not None):
            raise ValueError('"session" and a {session} in "url" or "body" go together. Set both')
        if self.method == "GET" and "file" in placeholders.used(self.body):
            raise ValueError('a GET cannot carry {file}. Set method = "POST"')
        if self.session is None:
            return
        self._check_url(self.session.url)
        if urlsplit(self.session.url)[:2] != urlsplit(self.url or "")[:2]:
            raise ValueError(
                "the session's \"url\" must be on the same host as the app's, since it gets the same headers"
            )
        if "session" in placeholders.used([self.session.body, self.session.url]):
            raise ValueError("{session} has no value before the session is open. Take it out of that request")
        if self.session.form and not _is_flat(self.session.body):
            raise ValueError('a form needs a "body" that is one table of plain values')


def variable_in(text: str) -> str | None:
    """The variable that a value of the body stands for. `${content}` is none, but a misspelt placeholder."""
    match = VARIABLE.fullmatch(text)
    return match[1] if match and match[1] not in placeholders.NAMES else None


def _is_flat(body: JsonValue) -> bool:
    return isinstance(body, dict) and not any(isinstance(value, dict | list) for value in body.values())
