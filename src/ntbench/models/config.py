"""The settings of one model."""

import json
import os
from typing import Annotated

from pydantic import Field, JsonValue, field_validator

from ntbench.models.app_settings import AppSettings
from ntbench.models.headers import Headers
from ntbench.models.profiles import PROFILES, Profile, normal_url
from ntbench.models.source_code import command_digest, source_digest
from ntbench.records.base import Record, digest
from ntbench.records.chat import Request
from ntbench.records.errors import InputError

PRECISE = "precise"
"""The dtype of a scorer: float32 on a processor, and the usual one on a GPU, whose memory it would double."""
DEFAULT_MAX_TOKENS = 4096

Count = Annotated[int, Field(gt=0, strict=True)]
Amount = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]

_RESERVED_PARAMETERS = (
    "model",
    "messages",
    "tools",
    "system",
    "stream",
    "n",
    "temperature",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
)


class ModelConfig(Record):
    """A `provider:name`, or an alias from `ntbench.toml`."""

    name: str
    """What the user typed."""
    provider: str
    """The provider, when `model` is a name alone."""
    model: str
    """`provider:name`, or the name alone beside `provider`."""
    temperature: Amount = 0.0
    """0 is greedy. Above 0, an `hf:` model's draws are seeded, and its publisher's top-p, top-k and repetition penalty
    are not applied."""
    max_tokens: Count | None = None
    """The output limit, reasoning included. On a server the default is 4,096, and 25,000 once the model has shown
    reasoning. For `hf:` it is 512, and 4,096 while the model may reason."""
    extra: dict[str, JsonValue] = Field(default_factory=dict)
    """Further parameters for the request's body, such as `reasoning_effort` or `seed`."""
    device: str | None = None
    """`cpu`, `cuda` or `cuda:N`. By default a GPU is used if there is one."""
    dtype: str | None = None
    """`bfloat16`, `float16` or `float32`. The default is `bfloat16` on GPUs from Ampere on and on processors with
    AVX-512 BF16, and `float32` elsewhere."""
    thinking: bool | None = Field(default=None, strict=True)
    """Whether the model reasons before it answers. By default its chat template decides, except that a helper does not
    reason."""
    base_model: str | None = Field(default=None, min_length=1)
    """The hub name or folder of an adapter's base model, in place of the one that the adapter names."""

    system: str | None = None
    """A system prompt, put before the task's own. Like `layout`, it does not apply to a generator, judge or helper."""
    layout: str | None = None
    """The user turn. It must hold `{content}`, and without `{instruction}` the task's request is not sent. Other braces
    are text. The default is the instruction, an empty line and the content."""
    input_role: bool = False
    """Documents travel in a turn of their own with the role `input`, as Meta-SecAlign expects."""
    app: AppSettings | None = None
    """The table that describes your own app."""

    base_url: str | Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """One endpoint, or a list of several that serve the same model."""
    batch: bool = Field(default=True, strict=True)
    """Whether `--batch` applies, where the provider has a batch API."""
    api_key_env: str | None = Field(default=None, pattern=r"^[A-Z_][A-Z0-9_]*$")
    """The environment variable that holds the key, in place of the provider's usual one."""
    headers: Headers = Field(default_factory=dict, repr=False)
    """Further HTTP headers, in which `${NAME}` is read from the environment. A gateway may choose the model by them, so
    replies are not reused after they change."""
    timeout: Annotated[Amount, Field(gt=0)] = 600.0
    """The seconds that one request may take."""
    retries: int = Field(default=4, ge=0, le=20, strict=True)
    """The further tries after a failure that may pass."""
    backoff: Amount | None = None
    """The seconds before the first retry, by default 0.5. Each later wait doubles."""
    concurrency: Count | None = None
    """A limit on this model's calls in flight, below that of `--concurrency`."""
    requests_per_minute: Count | None = None
    """Calls are spaced evenly to stay within this."""
    tokens_per_minute: Count | None = None
    """Calls are spaced evenly to stay within this too."""

    input_price: Amount | None = None
    """US dollars per million input tokens. Give the usual price: a call in a batch counts at half of it, and a write to
    a prompt cache at 1.25 times."""
    output_price: Amount | None = None
    """US dollars per million output tokens."""
    cached_price: Amount | None = None
    """US dollars per million tokens read from a prompt cache. The default is `input_price`."""
    call_price: Amount | None = None
    """US dollars per call, for an app."""

    @field_validator("layout")
    @classmethod
    def _has_content(cls, layout: str | None) -> str | None:
        if layout is not None and "{content}" not in layout:
            raise ValueError("it lacks {content}, so the model would never see a document. Add it")
        return layout

    @field_validator("extra")
    @classmethod
    def _sets_nothing_reserved(cls, extra: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if taken := [name for name in _RESERVED_PARAMETERS if name in extra]:
            raise ValueError(f"NTBench sets {taken[0]} itself. Remove it, or use the model's own setting")
        return extra

    @property
    def profile(self) -> Profile:
        """What is known of the provider."""
        return PROFILES[self.provider]

    @property
    def is_app(self) -> bool:
        """Whether this is a user's own system."""
        return "app" in self.profile.settings

    @property
    def endpoints(self) -> tuple[str, ...]:
        """The endpoints that the user configured, here or in the provider's environment variable."""
        if (service := self.profile.service) is None:
            return ()
        given = self.base_url or os.environ.get(service.url_env or "", "")
        listed = filter(str.strip, given.split(",")) if isinstance(given, str) else given
        try:
            urls = tuple(dict.fromkeys(normal_url(url, service) for url in listed))
            if self.base_url and not urls:
                raise ValueError("holds no URL")
        except ValueError as error:
            raise InputError(f"{self.name}: {'base_url' if self.base_url else service.url_env} {error}.") from None
        return () if urls == (service.url,) else urls

    @property
    def endpoint(self) -> str | None:
        """The first of `endpoints`."""
        return next(iter(self.endpoints), None)

    @property
    def has_batch_api(self) -> bool:
        """Whether `--batch` sends this model's calls in batches."""
        return self.batch and bool(self.profile.batch_api) and len(self.endpoints) < 2

    def output_limit(self, request: Request) -> int:
        """The most tokens that a server may make. What a request needs leaves out reasoning, so it is only a floor."""
        return self.max_tokens or max(request.max_tokens or 0, DEFAULT_MAX_TOKENS)

    @property
    def fingerprint(self) -> str:
        """A digest of the settings that shape replies."""
        return digest(json.dumps(self._reply_settings(), sort_keys=True))

    @property
    def shown(self) -> dict[str, JsonValue]:
        """The settings behind `fingerprint`, safe to store and print. Those that are not set are left out."""
        shown = self._reply_settings()
        if "base_url" in shown:
            shown["base_url"] = "your own"
        if self.app is not None:
            # An app's URL and request body are free text, where a secret cannot be told from the rest.
            shown["app"] = f"settings {digest(json.dumps(shown['app'], sort_keys=True))[:8]}"
        return shown

    def _reply_settings(self) -> dict[str, JsonValue]:
        names = {"provider", "model", "max_tokens", "extra", "dtype", "system", "layout", "input_role", "app"}
        names |= {"thinking", "base_model", "headers"}
        settings = self.model_dump(mode="json", include=names, exclude_defaults=True)
        settings["temperature"] = float(self.temperature)
        if self.endpoints or (self.profile.service and not self.profile.service.needs_key):
            # Replicas come and go, so the name stands for them. `endpoints.py` ties it to their addresses.
            settings["base_url"] = self.name
        if self.profile.is_function and self.model:
            settings["code"] = source_digest(self.model)
        if self.profile.is_command:
            settings["code"] = command_digest(self.model)
        if self.app and self.app.plant:
            settings["plant code"] = source_digest(self.app.plant)
        return settings
