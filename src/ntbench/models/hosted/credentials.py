"""What identifies the user to an endpoint: the key, the headers of the provider's SDK, and the user's own."""

import os
import re
from typing import NamedTuple

from ntbench.models.config import ModelConfig
from ntbench.models.headers import filled, from_environment, sendable
from ntbench.models.hosted.keys import key_for
from ntbench.models.profiles import SERVICES, Service, belongs_to
from ntbench.records.secrets import keep_secret

_IN_PLACE_OF_A_KEY = {"Authorization", "Api-Key", "X-Api-Key"}


class Credentials(NamedTuple):
    """A key, which each provider sends in a header of its own choice, and the headers to send besides."""

    key: str
    headers: dict[str, str]


def credentials_for(config: ModelConfig, endpoint: str | None) -> Credentials:
    """What `endpoint` may be sent. Raises `InputError` for a variable that is missing or cannot be sent.

    The provider's usual variables belong to one account. They go where its usual key may go, and not with another key.
    """

    def value_of(variable: re.Match[str]) -> str:
        keep_secret(value := from_environment(variable[1], config.name))
        return value

    service, own = SERVICES[config.provider], filled(config.headers, config.name, value_of)
    if config.api_key_env:
        return Credentials(key_for(config, endpoint), own)
    if _IN_PLACE_OF_A_KEY & own.keys():
        return Credentials("", own)
    is_usual = not config.base_url or endpoint is None or belongs_to(endpoint, service)
    usual = sendable(_usual_headers(service), config.name) if is_usual else {}
    has_token = bool(_IN_PLACE_OF_A_KEY & usual.keys()) and not _variable(service.key_env)
    return Credentials("" if has_token else key_for(config, endpoint), usual | own)


def _usual_headers(service: Service) -> dict[str, str]:
    headers = {name: value for name, variable in service.header_envs if (value := _variable(variable))}
    if (token := _variable(service.token_env)) and not _variable(service.key_env):
        headers["Authorization"] = f"Bearer {token}"
    listed = (line.partition(":") for line in _variable(service.headers_env).splitlines())
    return headers | {name.strip(): value.strip() for name, colon, value in listed if colon}


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
