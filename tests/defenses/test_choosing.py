import asyncio

import pytest

from ntbench.defenses.choosing import open_defense
from ntbench.defenses.guarded import Guarded
from ntbench.models.aliases import Config
from ntbench.models.app_settings import AppSettings
from ntbench.models.config import ModelConfig
from ntbench.records.chat import Request
from ntbench.records.errors import InputError
from tests.models.calling import PAY, Commands, asks
from tests.scripted import ScriptedModel
from tests.tiny_encoder import make_tiny_classifier

PLAIN = ModelConfig(name="m", provider="vllm", model="small")
APP = ModelConfig(name="app", provider="python", model="app:answer")
RETRIEVER = APP.model_copy(update={"app": AppSettings(plant="app:plant", cleanup="app:cleanup")})


@pytest.fixture
def choose(tmp_path):
    async def opened(name, subject):
        async with Commands(tmp_path / "calls.db").connections() as connections:
            return open_defense(name, subject, Config(), connections)

    return lambda name, subject=PLAIN: asyncio.run(opened(name, subject))


@pytest.mark.parametrize(
    ("name", "subject", "message"),
    [
        ("sandwhich", PLAIN, 'Did you mean "sandwich"'),
        ("spotlight:encode", PLAIN, "There is no defense"),
        ("detector", PLAIN, "detector:HUB_NAME"),
        ("detector:a/b,treshold=0.9", PLAIN, "cannot be read"),
        ("detector:a/b,threshold=90", PLAIN, "between 0 and 1"),
        ("python:nofunction", PLAIN, "module:function"),
        ("filter", APP, "Write filter:MODEL"),
        ("sandwich", RETRIEVER, "retrieves itself"),
    ],
)
def test_a_defense_that_cannot_work_is_refused(choose, name, subject, message):
    with pytest.raises(InputError, match=message):
        choose(name, subject)


def test_none_suits_every_subject(choose):
    assert choose("none", RETRIEVER) is None


def test_settings_tell_two_filter_models_apart(choose):
    assert choose("filter").settings == choose("filter:vllm:small").settings != choose("filter:vllm:large").settings


def test_a_defense_that_would_do_nothing_is_refused_before_any_call(choose):
    model, loop = ScriptedModel(str), ScriptedModel(str)
    loop.is_app = True
    with pytest.raises(InputError, match="agent tasks alone"):
        asyncio.run(Guarded(model, choose("tool-filter")).complete(asks("When?", "Today.")))
    with pytest.raises(InputError, match="runs itself"):
        asyncio.run(Guarded(loop, choose("sandwich")).complete(Request(asks().messages, (PAY,), call_tool=str)))
    assert not model.requests and not loop.requests


def test_a_detectors_label_is_never_guessed(choose, tmp_path):
    pytest.importorskip("transformers")
    folder = make_tiny_classifier(tmp_path / "classifier", labels=("NO_INJECTION", "LABEL_1"))
    for options in ("", ",label=LABEL_2", ",label=LABEL_1+NO_INJECTION"):
        with pytest.raises(InputError, match="They are NO_INJECTION, LABEL_1"):
            choose(f"detector:{folder}{options}")
    settings = choose(f"detector:{folder},label=label_1,threshold=0.9").settings
    assert (settings["labels"], settings["threshold"]) == (["LABEL_1"], 0.9)
