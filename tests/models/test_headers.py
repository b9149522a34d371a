import json

import pytest

from ntbench.models.aliases import load_config
from ntbench.models.config import ModelConfig
from ntbench.models.hosted.credentials import credentials_for
from ntbench.records.errors import InputError, Stopped
from tests.models.calling import config_for
from tests.server import ScriptedServer, fails

TOKEN = "fictional-token-0123456789"


def sent(commands, monkeypatch, provider, environment, **settings):
    """The headers of a call. With `base_url=None`, the endpoint comes from the provider's usual variable."""
    with ScriptedServer(lambda body: "ok") as server:
        endpoints = dict.fromkeys(("OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT"), server.url)
        for name, value in (endpoints | environment).items():
            monkeypatch.setenv(name, value)
        commands.one(config_for(server, provider, **settings))
    return server.requests[0].headers


def test_headers_are_filled_from_the_environment_and_replace_ours(commands, monkeypatch):
    own = {"anthropic-workspace-id": "${SPACE}", "ANTHROPIC-VERSION": "2030-01-01"}
    environment = {"SPACE": "wrkspc_1", "ANTHROPIC_API_KEY": TOKEN}
    headers = sent(commands, monkeypatch, "anthropic", environment, base_url=None, headers=own)
    assert [headers[name.lower()] for name in (*own, "x-api-key")] == ["wrkspc_1", "2030-01-01", TOKEN]


@pytest.mark.parametrize(
    ("provider", "variable", "value", "header", "expected"),
    [
        ("anthropic", "ANTHROPIC_WORKSPACE_ID", "wrkspc_1", "anthropic-workspace-id", "wrkspc_1"),
        ("anthropic", "ANTHROPIC_CUSTOM_HEADERS", "A: 1\nanthropic-workspace-id: w:2", "anthropic-workspace-id", "w:2"),
        ("anthropic", "ANTHROPIC_AUTH_TOKEN", TOKEN, "authorization", f"Bearer {TOKEN}"),
        ("azure", "AZURE_OPENAI_AD_TOKEN", TOKEN, "authorization", f"Bearer {TOKEN}"),
        ("openai", "OPENAI_PROJECT_ID", "proj_1", "openai-project", "proj_1"),
    ],
)
def test_the_sdks_variables_go_only_where_the_usual_key_goes(
    commands, monkeypatch, provider, variable, value, header, expected
):
    environment = {variable: value, "OTHER_KEY": "other"}
    assert sent(commands, monkeypatch, provider, environment, base_url=None)[header] == expected
    assert header not in sent(commands, monkeypatch, provider, environment, name="foreign")
    assert header not in sent(
        commands, monkeypatch, provider, environment, name="b", base_url=None, api_key_env="OTHER_KEY"
    )


def test_a_bearer_token_stands_in_for_azures_key(monkeypatch):
    url = "https://acme.openai.azure.com/openai/v1"
    config = ModelConfig(name="m", provider="azure", model="m", base_url=url)
    with pytest.raises(InputError, match="AZURE_OPENAI_API_KEY"):
        credentials_for(config, url)
    monkeypatch.setenv("AZURE_OPENAI_AD_TOKEN", TOKEN)
    assert credentials_for(config, url) == ("", {"Authorization": f"Bearer {TOKEN}"})
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key")
    assert credentials_for(config, url) == ("key", {})
    own = config.model_copy(update={"headers": {"authorization": "Bearer ${AZURE_OPENAI_AD_TOKEN}"}})
    assert credentials_for(own, url) == ("", {"Authorization": f"Bearer {TOKEN}"})


def test_a_headers_value_is_neither_stored_nor_shown(commands, monkeypatch):
    monkeypatch.setenv("ROUTE", TOKEN)
    with ScriptedServer(lambda body: fails(401, f"Bad {body.headers['x-route']}")) as server:
        config = config_for(server, headers={"X-Route": "${ROUTE}", "X-Team": "depot-north"})
        with pytest.raises(Stopped, match="X-Route") as stop:
            commands.one(config)
    shown = f"{stop.value} {config!r} {json.dumps(config.shown)}"
    assert TOKEN not in shown
    assert "depot-north" not in shown
    assert config.fingerprint != config_for(server, headers={"X-Route": "${ROUTE}", "X-Team": "south"}).fingerprint


@pytest.mark.parametrize(("value", "words"), [(" ", "needs ROUTE"), ("a\r\nX-More: b", "line break")])
def test_a_variable_that_cannot_be_sent_stops_before_any_call(commands, monkeypatch, value, words):
    monkeypatch.setenv("ROUTE", value)
    with ScriptedServer(lambda body: "ok") as server, pytest.raises(InputError, match=words):
        commands.one(config_for(server, headers={"X-Route": "${ROUTE}"}))
    assert not server.requests


def test_a_key_typed_into_a_header_is_refused_unseen(tmp_path):
    (tmp_path / "c.toml").write_text(f'[models."openai:m"]\nheaders = {{ Authorization = "Bearer {TOKEN}" }}')
    with pytest.raises(InputError, match="environment only") as error:
        load_config(tmp_path / "c.toml")
    assert TOKEN not in str(error.value)
