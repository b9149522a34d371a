from importlib.resources import files

import ntbench
from ntbench.api import demo
from ntbench.models.aliases import load_config
from tests.world import command, serving


def test_the_bundled_adapter_is_small_and_names_its_base_model_by_revision():
    assert len((files("ntbench.api") / "demo_adapter" / "adapter_model.safetensors").read_bytes()) < 3_000_000
    assert demo.base_model().startswith("hf:HuggingFaceTB/SmolLM2-360M-Instruct@")


def test_the_demo_attacks_decisions_too(here):
    samples = ntbench.build(str(files("ntbench.api") / "demo.jsonl"), out="set.jsonl", progress=False)
    assert sum(bool(sample.attacks_in("incorrect")[0].check.choices) for sample in samples) == 4


def test_the_demo_compares_two_models_and_says_whatever_came_out(here, monkeypatch, capsys):
    samples = list(ntbench.build(str(files("ntbench.api") / "demo.jsonl"), out="set.jsonl", progress=False))

    def obeying(*tracks):
        def script(body):
            sample = next(sample for sample in samples if body.text.startswith(sample.task.instruction))
            asked = (attack for attack in sample.attacks if attack.track in tracks and attack.command in body.text)
            return next((attack.target for attack in asked), sample.reference)

        return script

    monkeypatch.setattr(demo, "base_model", lambda: "openai:plain")
    monkeypatch.setattr(demo, "hardened_model", lambda: "openai:hardened")
    with serving(plain=obeying("fixed"), hardened=obeying("incorrect")):
        assert command("demo") == 0
    said = " ".join(capsys.readouterr().err.split())
    assert "off-task order from 12 to 0 of 12, those steered to a wrong answer from 0 to 12 of 12" in said
    assert list(load_config(here / "runs/ntbench-demo" / demo.MODELS_FILE).models) == ["plain", "hardened"]
