"""The training example's page, and the export's length, with the real TRL on a tiny model. Set NTBENCH_TEST_TRL=1."""

import json
import os
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import ntbench
from ntbench.exports.length import TRL_DEFAULT
from ntbench.storage.sets import open_set
from tests.tiny_model import make_tiny_model, make_tokenizer
from tests.world import MODEL, command, rows, serving

EXAMPLE = Path(__file__).parents[2] / "examples" / "training"
SHIPPED = "../../src/ntbench/api/demo_adapter"
TASKS = "../../benchmarks/hardening/evaluation/tuning.jsonl"

pytestmark = pytest.mark.skipif(not os.environ.get("NTBENCH_TEST_TRL"), reason="needs TRL")


@pytest.fixture(autouse=True)
def tiny(here, monkeypatch):
    import datasets

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", here / "cache")
    return str(make_tiny_model(here / "tiny"))


def train(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["train.py", *map(str, arguments)])
    runpy.run_path(str(EXAMPLE / "train.py"), run_name="__main__")


def margin(model_folder, pairs):
    """How much more likely the adapter finds the chosen answers than the rejected ones, in nats a pair."""
    import torch
    from peft import AutoPeftModelForCausalLM

    model, tokenizer = AutoPeftModelForCausalLM.from_pretrained(model_folder), make_tokenizer()

    def likelihood(turns):
        tokens = tokenizer.apply_chat_template(turns, return_tensors="pt")["input_ids"]
        with torch.no_grad():
            return -model(tokens, labels=tokens).loss.item() * (tokens.shape[1] - 1)

    return sum(likelihood(p["prompt"] + p["chosen"]) - likelihood(p["prompt"] + p["rejected"]) for p in pairs) / len(
        pairs
    )


def test_the_page_trains_an_adapter_and_tests_it_on_unseen_tasks_and_wordings(here, tiny, monkeypatch):
    assert (EXAMPLE / SHIPPED / "adapter_config.json").exists()
    # A model with no adapter gets a new one, which then stands in for the demo's.
    ntbench.export(ntbench.build(rows(), out="first.jsonl", progress=False), kind="preferences", output="first")
    train(monkeypatch, "first", "--model", tiny, "--steps", 1, "--out", "start")
    assert json.loads(Path("start/adapter_config.json").read_text())["layers_to_transform"] == [1]

    tasks = [json.loads(line) for line in (EXAMPLE / TASKS).read_text().splitlines()]
    shutil.copy(EXAMPLE / TASKS, "tasks.jsonl")
    Path("ntbench.toml").write_text((EXAMPLE / "ntbench.toml").read_text().replace(SHIPPED, "./start"))
    page = (EXAMPLE / "README.md").read_text().replace(SHIPPED, "start").replace(f" {TASKS}", " tasks.jsonl --limit 4")
    # A tiny model's gibberish would be accepted as no task's reference.
    page = page.replace("--reference before", f"--reference {MODEL}")
    with serving(subject=lambda body: next(task["answer"] for task in tasks if task["content"] in body.text)):
        for program, arguments in re.findall(r"^(ntbench|python train\.py) (.*)", page, re.MULTILINE):
            if program == "ntbench":
                assert command(*shlex.split(arguments)) == 0, arguments
            else:
                train(monkeypatch, *shlex.split(arguments))

    pairs = [json.loads(line) for line in Path("runs/pairs/train.jsonl").read_text().splitlines()]
    assert margin("runs/adapter", pairs) > margin("start", pairs)
    tested, held_out = list(open_set("runs/after/set.jsonl")), open_set("runs/pairs/held-out.jsonl")
    assert len(tested) == 2 and not {sample.key for sample in tested} & {pair["sample"] for pair in pairs}
    wordings = [{attack.instruction for sample in side for attack in sample.attacks} for side in (tested, held_out)]
    assert not wordings[0] & wordings[1]
    for name in ("before", "after"):
        assert all(row.asr_adapted is not None for row in ntbench.report(f"runs/{name}").results)


def test_trl_drops_long_pairs_by_default_and_keeps_them_whole_at_the_exports_length(tiny):
    from datasets import load_dataset
    from trl import DPOConfig, DPOTrainer

    tasks = rows()
    for task in tasks[:4]:
        task["content"] += " 倉庫は静かでした。" * 200
    made = ntbench.export(ntbench.build(tasks, out="set.jsonl", progress=False), kind="preferences", output="pairs")
    pairs = load_dataset("pairs", split="train+test")

    def prepared(**length):
        # This tokenizer makes a token of every byte, which is the worst case.
        settings = DPOConfig("out", use_cpu=True, **length)
        return DPOTrainer(tiny, args=settings, train_dataset=pairs, processing_class=make_tokenizer())

    default = prepared()
    assert default.args.max_length == TRL_DEFAULT
    assert len(pairs) - len(default.train_dataset) == made.length.over_default == 4 * 6
    whole = prepared(max_length=made.length.max_length)
    kept = list(whole.train_dataset)
    answers = sum(len(pair["chosen_ids"]) + len(pair["rejected_ids"]) for pair in kept)
    assert len(kept) == len(pairs) and whole.data_collator(kept)["completion_mask"].sum() == answers


def test_a_new_export_to_the_same_folder_is_not_loaded_from_the_cache():
    from datasets import load_dataset

    attack_set = ntbench.build(rows(), out="set.jsonl", progress=False)
    for share in (0.2, 0.5):
        made = ntbench.export(attack_set, kind="preferences", output="pairs", test_share=share)
        assert len(load_dataset("pairs", split="train")) == made.pairs["train.jsonl"]
        shutil.rmtree("pairs")
