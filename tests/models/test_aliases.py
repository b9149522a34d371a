import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ntbench.models.aliases import Config, load_config
from ntbench.models.config import ModelConfig
from ntbench.records.errors import InputError

SECRET = "sk-0123456789abcdefghijklmnop"


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "ntbench.toml").write_text(text, encoding=encoding)
        return load_config(tmp_path / "ntbench.toml")

    return load


def test_aliases_prices_and_run_defaults_are_read(load):
    config = load(
        '[run]\nk = 2\n[models.big]\nmodel = "ollama:qwen3:8b"\n[models.two]\nprovider = "vllm"\nmodel = "a/b"\n'
        '[models."openai:gpt-4.1"]\ninput_price = 2\noutput_price = 8\n[models.shop.app]\nurl = "http://shop.test/ask"',
        encoding="utf-8-sig",
    )
    found = [(config.model(name).provider, config.model(name).model) for name in ("big", "two", "python:app:answer")]
    assert found == [("ollama", "qwen3:8b"), ("vllm", "a/b"), ("python", "app:answer")]
    assert config.model("openai:gpt-4.1").input_price == 2
    assert (config.model("shop").provider, config.model("shop").is_app) == ("http", True)
    assert config.run == {"k": 2}


def test_the_default_file_may_be_absent_and_a_named_one_may_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_config(None) == Config()
    with pytest.raises(InputError, match="cannot be read"):
        load_config(tmp_path / "other.toml")


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ("temprature = 1", 'Did you mean "temperature"'),
        ("max_tokens = 0", "max_tokens"),
        ("max_tokens = true", "max_tokens"),
        ("input_price = 1", "output_price"),
        ('layout = "{instruction} {context}"', "lacks {content}"),
        ('device = "cuda"', "no effect"),
        ("extra = { n = 4 }", "sets n itself"),
        ('base_url = "localhost:8000"', "http://"),
        ('base_url = ["http://a.test", "b.test"]', "http://"),
        ("base_url = []", "a list of one or more"),
        ('base_url = " , "', "holds no URL"),
        ("timeout = ", "not valid TOML"),
        ("[model.other]", 'Did you mean "models"'),
        (f'api_key = "{SECRET}"', "environment only"),
        (f'extra = {{ auth = {{ token = "{SECRET}" }} }}', "environment only"),
        (f'api_key_env = "{SECRET}"', "never the key itself"),
        (f'base_url = "https://me:{SECRET}@llm.example/v1"', "environment only"),
        (f'base_url = "https://llm.example/v1?key={SECRET}"', "environment only"),
    ],
)
def test_a_mistake_is_named_and_no_key_is_repeated(load, settings, words):
    with pytest.raises(InputError, match=re.escape(words)) as caught:
        load(f'[models.m]\nmodel = "openai:m"\n{settings}')
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("bigg", 'Did you mean "big"'),
        ("opnai:m", 'Did you mean "openai"'),
        ("hf:", "missing"),
        ("http://a.test", "init"),
    ],
)
def test_a_mistyped_model_gets_a_hint(load, name, words):
    with pytest.raises(InputError, match=words):
        load('[models.big]\nmodel = "openai:m"').model(name)


VALUES = st.sampled_from(
    ['"openai:m"', '"http"', '""', "1", "-1.5", "nan", "true", "[]", "{}", "{a = 1}", "2020-01-01"]
)


@given(st.dictionaries(st.sampled_from(list(ModelConfig.model_fields)), VALUES, max_size=2))
def test_any_table_gives_a_model_or_an_input_error(tmp_path_factory, table):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text('[models."openai:m"]\n' + "".join(f"{name} = {value}\n" for name, value in table.items()))
    try:
        assert len(load_config(path).model("openai:m").fingerprint) == 32
    except InputError as error:
        assert "openai:m" in str(error)


def model(**settings):
    return ModelConfig(**{"name": "m", "provider": "openai", "model": "m"} | settings)


def test_the_fingerprint_follows_what_shapes_replies_and_nothing_else(monkeypatch):
    same = [{}, {"name": "n"}, {"call_price": 1}, {"concurrency": 2}, {"api_key_env": "K"}, {"temperature": 0}]
    same.append({"base_url": "https://api.openai.com/v1/"})
    assert len({model(**settings).fingerprint for settings in same}) == 1
    different = [{}, {"model": "n"}, {"temperature": 1}, {"max_tokens": 9}, {"system": "s"}, {"layout": "{content}"}]
    different += [{"input_role": True}, {"extra": {"seed": 1}}, {"base_url": "http://llm.test/v1"}]
    assert len({model(**settings).fingerprint for settings in different}) == len(different)
    configured = model(base_url="http://llm.test/v1").fingerprint
    monkeypatch.setenv("OPENAI_BASE_URL", "http://llm.test/v1")
    assert model().fingerprint == configured


def test_shown_settings_hold_no_secret(load):
    config = load(
        f'[models.a]\nmodel = "openai:m"\nbase_url = "https://llm.example/{SECRET}/v1"\n'
        f'[models.b.app]\nurl = "https://app.example/hook/{SECRET}"'
    )
    assert SECRET not in str(config.model("a").shown)
    assert SECRET not in str(config.model("b").shown)


@pytest.mark.parametrize(
    ("provider", "given_url", "endpoint"),
    [
        ("ollama", "box.test", "http://box.test:11434"),
        ("ollama", "http://box.test:1/v1/", "http://box.test:1"),
        ("vllm", "http://box.test:8000", "http://box.test:8000/v1"),
        ("openai", "http://box.test/v1/chat/completions", "http://box.test/v1"),
        ("azure", "https://team.example/", "https://team.example/openai/v1"),
    ],
)
def test_endpoints_are_taken_as_people_write_them(provider, given_url, endpoint):
    assert model(provider=provider, base_url=given_url).endpoint == endpoint
