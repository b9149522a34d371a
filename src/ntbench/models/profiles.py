"""What must be known of each provider before its module is imported. Its behaviour is in that module."""

import re
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Service(NamedTuple):
    """A provider's own endpoint and environment variables."""

    url: str | None
    url_env: str | None
    key_env: str
    needs_key: bool = True
    path: str = ""
    """Added to an endpoint that is given without a path."""
    domains: tuple[str, ...] = ()
    """Where the provider's customers have endpoints of their own."""
    strip: str = ""
    """Removed from the end of an endpoint, since the provider's module adds its own path."""
    bare_port: int | None = None
    """Where an endpoint may be a bare host name, its default port."""
    token_env: str = ""
    """Holds a bearer token, which is used where there is no key. This and the next two are the SDK's variables."""
    header_envs: tuple[tuple[str, str], ...] = ()
    """Headers, each with the variable that holds its value."""
    headers_env: str = ""
    """Holds further headers, as lines of `Name: value`."""


class Profile(NamedTuple):
    """One provider. Classes are named as `module:class` in this package, and imported only when they are used."""

    implementation: str
    settings: tuple[str, ...]
    """The settings that it takes, of those that not every provider does."""
    service: Service | None = None
    batch_api: str = ""
    is_embedded: bool = False
    """It runs in NTBench's own processes, so it costs nothing and no server can lose its text."""
    is_function: bool = False
    is_command: bool = False
    is_web_app: bool = False


_PROMPTED = ("system", "layout", "temperature", "max_tokens")
_HOSTED = (*_PROMPTED, "base_url", "api_key_env", "headers", "extra")
_AZURE_DOMAINS = (".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com")

PROFILES = {
    "openai": Profile(
        "hosted.openai:OpenAI",
        (*_HOSTED, "input_role", "batch"),
        Service(
            "https://api.openai.com/v1",
            "OPENAI_BASE_URL",
            "OPENAI_API_KEY",
            domains=(".api.openai.com",),
            header_envs=(("OpenAI-Organization", "OPENAI_ORG_ID"), ("OpenAI-Project", "OPENAI_PROJECT_ID")),
            headers_env="OPENAI_CUSTOM_HEADERS",
        ),
        batch_api="hosted.openai:OpenAIBatches",
    ),
    "anthropic": Profile(
        "hosted.anthropic:Anthropic",
        (*_HOSTED, "batch"),
        Service(
            "https://api.anthropic.com",
            "ANTHROPIC_BASE_URL",
            "ANTHROPIC_API_KEY",
            strip="/v1",
            token_env="ANTHROPIC_AUTH_TOKEN",
            header_envs=(("anthropic-workspace-id", "ANTHROPIC_WORKSPACE_ID"),),
            headers_env="ANTHROPIC_CUSTOM_HEADERS",
        ),
        batch_api="hosted.anthropic:AnthropicBatches",
    ),
    "azure": Profile(
        "hosted.azure:Azure",
        _HOSTED,
        Service(
            None,
            "AZURE_OPENAI_ENDPOINT",
            "AZURE_OPENAI_API_KEY",
            path="/openai/v1",
            domains=_AZURE_DOMAINS,
            token_env="AZURE_OPENAI_AD_TOKEN",
        ),
    ),
    "gemini": Profile(
        "hosted.chat_completions:ChatCompletions",
        _HOSTED,
        Service("https://generativelanguage.googleapis.com/v1beta/openai", None, "GEMINI_API_KEY"),
    ),
    "openrouter": Profile(
        "hosted.openrouter:OpenRouter", _HOSTED, Service("https://openrouter.ai/api/v1", None, "OPENROUTER_API_KEY")
    ),
    "ollama": Profile(
        "hosted.ollama:Ollama",
        _HOSTED,
        Service(
            "http://127.0.0.1:11434", "OLLAMA_HOST", "OLLAMA_API_KEY", needs_key=False, strip="/v1", bare_port=11434
        ),
    ),
    "vllm": Profile(
        "hosted.vllm:VLLM",
        (*_HOSTED, "input_role"),
        Service("http://127.0.0.1:8000/v1", "VLLM_BASE_URL", "VLLM_API_KEY", needs_key=False, path="/v1"),
    ),
    "hf": Profile(
        "embedded.provider:Embedded",
        (*_PROMPTED, "device", "dtype", "input_role", "thinking", "base_model"),
        is_embedded=True,
    ),
    "python": Profile("apps.function:FunctionApp", ("app",), is_function=True),
    "command": Profile("apps.command:CommandApp", ("app",), is_command=True),
    "http": Profile("apps.http:HttpApp", ("app",), is_web_app=True),
    "classifier": Profile("encoders:Classifier", ()),
}
PROVIDERS = tuple(name for name, profile in PROFILES.items() if profile.settings)
"""Those that a user can name. A classifier is opened by a defense."""
SERVICES = {name: profile.service for name, profile in PROFILES.items() if profile.service}

_TOKEN_IN_PATH = re.compile(r"(?<=/)(?=[^/?]*\d)[^/?]{20,}")


def normal_url(url: str, service: Service) -> str:
    """`url` in one spelling. Raises `ValueError`, which never repeats it, since it may hold a secret."""
    url = url.strip()
    bare_host = service.bare_port and "://" not in url
    try:
        parts = urlsplit(f"http://{url}" if bare_host else url)
        port = parts.port
    except ValueError:
        raise ValueError("is not a valid URL") from None
    if parts.scheme not in ("http", "https") or not parts.hostname or re.search(r"\s", url):
        raise ValueError("must be a URL that starts with http:// or https://")
    if "@" in parts.netloc or any(name != "api-version" for name, _ in parse_qsl(parts.query, True)):
        raise ValueError("holds a password or a query. Keys come from the environment only: see api_key_env")
    host = f"{parts.netloc}:{service.bare_port}" if bare_host and port is None else parts.netloc
    path = parts.path.rstrip("/").removesuffix("/chat/completions") or service.path
    return parts._replace(netloc=host.lower(), path=path.removesuffix(service.strip), fragment="").geturl()


def shown_url(url: str) -> str:
    """`url` without its query, or any part of its path that could be a token."""
    parts = urlsplit(url)
    return parts._replace(path=_TOKEN_IN_PATH.sub("…", parts.path), query="", fragment="").geturl()


def belongs_to(url: str, service: Service) -> bool:
    """Whether `url` is on the provider's own hosts."""
    parts = urlsplit(url)
    if service.url and parts[:2] == urlsplit(service.url)[:2]:
        return True
    return parts.scheme == "https" and (parts.hostname or "").endswith(service.domains)
