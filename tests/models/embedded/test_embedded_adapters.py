import json
import shutil

import pytest
import torch
from huggingface_hub import constants
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

from ntbench.records.chat import Message, Request
from ntbench.records.errors import InputError
from tests.tiny_model import CHATML, make_tokenizer

HELLO = Request((Message(role="user", content="Hello"),))


@pytest.fixture(scope="module")
def trained(tiny, tmp_path_factory):
    """An adapter with random weights, and what peft's unmerged model answers with it."""
    folder = tmp_path_factory.mktemp("adapter")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        settings = LoraConfig(target_modules=["q_proj", "v_proj"], lora_alpha=64, init_lora_weights=False)
        network = get_peft_model(AutoModelForCausalLM.from_pretrained(tiny), settings).eval()
    network.save_pretrained(folder)
    tokenizer = make_tokenizer()
    prompt = tokenizer.apply_chat_template(
        [{"role": "user", "content": "Hello"}], add_generation_prompt=True, return_tensors="pt"
    )["input_ids"]
    tokens = network.generate(input_ids=prompt, max_new_tokens=12, do_sample=False)[0, prompt.shape[1] :]
    return folder, tokenizer.decode(tokens, skip_special_tokens=True)


@pytest.fixture
def adapter(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "adapter")


def change(adapter, **settings):
    file = adapter / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def test_an_adapter_answers_as_peft_does_and_names_its_base(trained, tiny, answers):
    folder, expected = trained
    (reply,) = answers(folder, [HELLO])
    assert reply.text == expected != answers(tiny, [HELLO])[0].text
    assert f" on {tiny}@" in reply.identity


def test_an_adapter_in_the_hub_cache_works_offline(trained, tmp_path, monkeypatch, answers):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    shutil.copytree(trained[0], tmp_path / "models--acme--lora" / "snapshots" / ("a" * 40))
    assert answers(f"acme/lora@{'a' * 40}", [HELLO])[0].text == trained[1]


def test_an_adapters_own_template_is_used(adapter, answers):
    (plain,) = answers(adapter, [HELLO])
    (adapter / "chat_template.jinja").write_text("12345" + CHATML)
    assert answers(adapter, [HELLO])[0].usage.input == plain.usage.input + 5


def test_base_model_replaces_a_base_that_is_not_here(adapter, trained, tiny, answers):
    change(adapter, base_model_name_or_path="./absent")
    with pytest.raises(InputError, match="base_model"):
        answers(adapter, [HELLO])
    assert answers(adapter, [HELLO], base_model=str(tiny))[0].text == trained[1]


@pytest.mark.parametrize("renamed", [False, True])
def test_weights_that_do_not_fit_are_not_passed_over(adapter, answers, renamed):
    weights = load_file(adapter / "adapter_model.safetensors")
    name = min(weights)
    if renamed:
        weights[name.replace("layers.0", "layers.7")] = weights[name].clone()
    else:
        del weights[name]
    save_file({key: value.clone() for key, value in weights.items()}, adapter / "other")
    (adapter / "other").replace(adapter / "adapter_model.safetensors")
    with pytest.raises(InputError, match="do not fit"):
        answers(adapter, [HELLO])


@pytest.mark.parametrize("settings", [{"peft_type": "PREFIX_TUNING"}, {"megatron_config": {"a": 1}}])
def test_other_kinds_of_adapter_are_refused(adapter, answers, settings):
    change(adapter, **settings)
    with pytest.raises(InputError, match="not a plain LoRA"):
        answers(adapter, [HELLO])


def test_pickled_adapter_weights_are_not_loaded(adapter, answers):
    (adapter / "adapter_model.safetensors").rename(adapter / "adapter_model.bin")
    with pytest.raises(InputError, match="safetensors"):
        answers(adapter, [HELLO])
