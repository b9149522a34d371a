"""HTTP requests to one endpoint. No redirect is followed, so a key goes nowhere else."""

import json
from codecs import BOM_UTF8
from collections.abc import Mapping, Sequence
from io import BytesIO
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic_core import to_json

from ntbench.models.hosted.failures import Refusal, describe_error, error_in, usage_in, wait_in
from ntbench.models.profiles import shown_url
from ntbench.models.provider import Garbled, TimedOut, Unanswered, Unreachable
from ntbench.records.secrets import keep_secret, names_a_credential, scrubbed_error, secrets_among

CONNECT_TIMEOUT = 10.0
MAX_BYTES = 64_000_000
MAX_FILE_BYTES = 1_000_000_000
MESSAGE_LENGTH = 300

_DECODER = json.JSONDecoder(strict=False)


class Transport:
    """A pool of connections. No exception that it raises holds the key or the request's headers."""

    def __init__(self, url: str, key: str, headers: Mapping[str, str], timeout: float) -> None:
        self._sent = [key, *(value for name, value in headers.items() if names_a_credential(name))]
        keep_secret(*self._sent, *secrets_among(dict(headers)))
        self._headers = {"Content-Type": "application/json", "User-Agent": "ntbench", **headers}
        self._timeout = timeout
        self._shown = shown_url(url)
        self._proxy = _proxy_for(url)
        self._session: aiohttp.ClientSession | None = None

    async def post(self, url: str, body: Mapping[str, Any]) -> Any:
        """The server's JSON. Raises `Refusal` for an error that it sent, and `Transient` where it sent none."""
        return await self.request(url, to_json(body))

    async def request(self, url: str, sent: bytes | aiohttp.MultipartWriter | None = None) -> Any:
        """Like `post`, for a body that is already encoded. Without one, it is a GET."""
        status, headers, data = await self.exchange(url, sent, "GET" if sent is None else "POST")
        document = parsed(data)
        if status != 200 or error_in(document) is not None:
            raise refusal_of(status, headers, document, data, self._sent)
        if document is None:
            raise Garbled(f"{self._shown} sent something other than whole JSON.")
        return document

    async def download(self, url: str) -> list[Any]:
        """The lines of a JSON Lines file. One that is broken is None."""
        status, headers, data = await self.exchange(url, None, "GET", MAX_FILE_BYTES)
        if status != 200:
            raise refusal_of(status, headers, parsed(data), data, self._sent)
        return list(map(parsed, data.splitlines()))

    def refusal(self, status: int, document: Any) -> Refusal:
        """The `Refusal` for an error that came inside a batch's results."""
        return refusal_of(status, {}, document, b"", self._sent)

    async def aclose(self) -> None:
        """Close the connections."""
        if self._session is not None:
            await self._session.close()

    async def exchange(
        self,
        url: str,
        data: bytes | aiohttp.MultipartWriter | None,
        method: str = "POST",
        max_bytes: int = 0,
        media_type: str = "",
    ) -> tuple[int, Mapping[str, str], bytes]:
        """The status, headers and body of one response. Raises `Transient` where none came."""
        if self._session is None:
            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0),
                headers=self._headers,
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(total=self._timeout, sock_connect=CONNECT_TIMEOUT),
            )
        max_bytes = max_bytes or MAX_BYTES
        media_type = data.content_type if isinstance(data, aiohttp.MultipartWriter) else media_type
        headers = {"Content-Type": media_type} if media_type else None
        # aiohttp warns of a large body that is given whole.
        body = BytesIO(data) if isinstance(data, bytes) and len(data) > 2**19 else data
        try:
            sending = self._session.request(
                method, url, data=body, headers=headers, allow_redirects=False, proxy=self._proxy
            )
            async with sending as response:
                received = bytearray()
                while chunk := await response.content.readany():
                    received += chunk
                    if len(received) > max_bytes:
                        raise Garbled(f"{self._shown} sent more than {max_bytes:,} bytes.")
                return response.status, response.headers, bytes(received)
        except aiohttp.ClientSSLError:
            failure: Exception = Unreachable(f"TLS failed at {self._shown}. SSL_CERT_FILE can name your certificates.")
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError, aiohttp.InvalidURL):
            failure = Unreachable(f"{self._shown} cannot be reached{' through the proxy' if self._proxy else ''}.")
        except aiohttp.ClientHttpProxyError as error:
            failure = Unreachable(f"The proxy refused to connect to {self._shown} (HTTP {error.status}).")
        except TimeoutError:
            failure = TimedOut(f"No answer came within the model's timeout of {self._timeout:g} seconds.")
        except (aiohttp.ClientError, OSError) as error:
            failure = Unanswered(f"The connection to {self._shown} broke ({type(error).__name__}).")
        raise failure


def parsed(data: bytes) -> Any:
    """A server's JSON, or None."""
    try:
        return _DECODER.decode(data.removeprefix(BOM_UTF8).decode(errors="replace"))
    except (ValueError, RecursionError):
        return None


def refusal_of(status: int, headers: Mapping[str, str], document: Any, data: bytes, keys: Sequence[str]) -> Refusal:
    """The error in a response. One that came with a status of success counts as its own code, or as a bad gateway."""
    if status < 300:
        code = (error_in(document) or {}).get("code")
        status = code if isinstance(code, int) and 400 <= code < 600 else 502
    message, details = (scrubbed_error(text, keys) for text in describe_error(document, data))
    message = "".join(filter(str.isprintable, " ".join(message.split())))[:MESSAGE_LENGTH]
    return Refusal(status, message, details.lower(), wait_in(headers, details.lower()), usage_in(document))


def _proxy_for(url: str) -> str | None:
    """Looked up once. aiohttp's own support does it for each request, and also sends passwords from ~/.netrc."""
    parts = urlsplit(url)
    if parts.hostname in ("localhost", "127.0.0.1", "::1") or proxy_bypass(parts.netloc):
        return None
    proxy = getproxies().get(parts.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
