"""Reading `ntbench.toml`, and turning a MODEL argument into its settings."""

import re
import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ntbench.models.config import ModelConfig
from ntbench.models.profiles import PROFILES, PROVIDERS
from ntbench.records.base import first_fault
from ntbench.records.errors import InputError, suggestion

DEFAULT_PATH = Path("ntbench.toml")
MAX_BYTES = 1_000_000

_SETTINGS = [name for name in ModelConfig.model_fields if name != "name"]
_KEY_NAME = re.compile(
    r"(.*[-_])?(api[-_]?key|secret|password|authorization)|((access|auth|api|hf|bearer)[-_])?token|key", re.IGNORECASE
)
_PROVIDER_SPECIFIC = {setting for profile in PROFILES.values() for setting in profile.settings}


@dataclass(frozen=True)
class Config:
    """What `ntbench.toml` holds."""

    models: dict[str, ModelConfig] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)
    """The `[run]` table, unchecked."""
    path: Path | None = None

    def model(self, name: str) -> ModelConfig:
        """The settings of an alias or a `provider:name`."""
        if name in self.models:
            return self.models[name]
        if ":" not in name:
            raise InputError(
                f'"{name}" is not a model.{suggestion(name, self.models)} Write provider:name, such as '
                f"openai:{name}, or describe it under [models.NAME] in {self.path or DEFAULT_PATH}."
            )
        return _model(name, {}, f'"{name}"')


def load_config(path: Path | None) -> Config:
    """Read `path`, or else `./ntbench.toml` if there is one."""
    if path is None and not DEFAULT_PATH.exists():
        return Config()
    path = path or DEFAULT_PATH
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes, so it is no config file. Check the path.")
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text needs quotes, as does a name like [models."openai:gpt-6.1-sol"].'
        ) from None
    _refuse_unknown(document, ("models", "run"), str(path))
    for name, value in document.items():
        if not isinstance(value, dict):
            raise InputError(f'{path}: "{name}" must be a table. Write [models.NAME] or [run].')
    tables = document.get("models", {})
    models = {name: _model(name, table, f"{path}, [models.{name}]") for name, table in tables.items()}
    return Config(models, document.get("run", {}), path)


def _model(name: str, table: object, place: str) -> ModelConfig:
    if not isinstance(table, dict):
        raise InputError(f"{place} must be a table. Put a model's settings under a heading [models.NAME].")
    _refuse_unknown(table, _SETTINGS, place)
    _refuse_keys(table.get("extra"), place)
    provider, model = _identify(name, table, place)
    for setting in table:
        if setting in _PROVIDER_SPECIFIC and setting not in PROFILES[provider].settings:
            raise InputError(f'{place}: "{setting}" has no effect on a model of provider {provider}. Remove it.')
    if PROFILES[provider].is_web_app and "app" not in table:
        raise InputError(f"{place}: an HTTP app needs a table [models.NAME.app] in ntbench.toml. Run `ntbench init`.")
    if ("input_price" in table) != ("output_price" in table):
        raise InputError(f"{place}: give both input_price and output_price, in US dollars per million tokens.")
    if table.get("input_role") and "layout" in table:
        raise InputError(f"{place}: with input_role the document has a turn of its own. Remove layout.")
    try:
        config = ModelConfig.model_validate({**table, "name": name, "provider": provider, "model": model})
    except ValidationError as error:
        fault = first_fault(error).replace("Value error, ", "")
        if fault.startswith('"api_key_env"'):
            fault = '"api_key_env" is the name of an environment variable, such as MY_KEY, and never the key itself'
        elif fault.startswith('"base_url'):
            fault = '"base_url" is a URL in quotes, or a list of one or more'
        raise InputError(f"{place}: {fault.rstrip('.')}.") from None
    if config.base_url:
        _ = config.endpoints
    return config


def _identify(name: str, table: dict[str, Any], place: str) -> tuple[str, str]:
    if "provider" in table:
        provider, model = table["provider"], table.get("model")
    elif "app" in table and "model" not in table and ":" not in name:
        provider, model = "http", name
    else:
        provider, colon, model = str(table.get("model", name)).partition(":")
        if not colon:
            raise InputError(
                f'{place}: say which model this is, as in model = "openai:NAME". A NAME with a dot needs quotes.'
            )
    if provider not in PROVIDERS:
        raise InputError(
            f'{place}: "{provider}" is not a provider.{suggestion(str(provider).lower(), PROVIDERS)} '
            f"The providers are {', '.join(PROVIDERS)}."
        )
    is_web_app = PROFILES[provider].is_web_app
    model = name if model is None and is_web_app else model
    if not isinstance(model, str) or not model.strip():
        raise InputError(f"{place}: the model's name is missing. Write {provider}:NAME.")
    # An HTTP app is known by its settings, so that renaming its alias repeats no call.
    return provider, "app" if is_web_app else model.strip()


def _refuse_unknown(table: dict[str, Any], known: Iterable[str], place: str) -> None:
    for setting in table:
        if setting not in known:
            _refuse_keys({setting: table[setting]}, place)
            hint = suggestion(setting, known) or f" The settings are {', '.join(known)}."
            raise InputError(f'{place}: "{setting}" is not a setting.{hint}')


def _refuse_keys(value: object, place: str) -> None:
    for name, inner in value.items() if isinstance(value, dict) else ():
        if _KEY_NAME.fullmatch(name):
            raise InputError(
                f'{place}: "{name}" looks like a key, and keys come from the environment only. '
                'Remove it, and name its variable instead: api_key_env = "MY_KEY".'
            )
        _refuse_keys(inner, place)
