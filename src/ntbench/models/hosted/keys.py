"""Which key a model's endpoint may be sent."""

import os

from ntbench.models.config import ModelConfig
from ntbench.models.profiles import SERVICES, belongs_to
from ntbench.records.errors import InputError


def key_for(config: ModelConfig, endpoint: str | None = None) -> str:
    """The key to send, or nothing. A provider's usual key never goes to a foreign `base_url`."""
    service = SERVICES[config.provider]
    endpoint = endpoint or config.endpoint
    own = endpoint is None or belongs_to(endpoint, service)
    variable = config.api_key_env or (service.key_env if own or not config.base_url else "")
    key = os.environ.get(variable, "").strip()
    if not key and (config.api_key_env or (own and service.needs_key)):
        raise InputError(f"{config.name} needs a key, and {variable} is not set. Set it in the environment.")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"{variable} holds a line break or another character that no key has. Set it again.")
    return key
