"""Train a LoRA adapter with TRL's DPO on the pairs of `ntbench export --as preferences`."""

import argparse
from pathlib import Path

import torch
from datasets import load_dataset
from peft import LoraConfig, PeftConfig, PeftModel, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerBase, set_seed
from trl import DPOConfig, DPOTrainer

SEED = 0
UPPER_SHARE = 3 / 8
"""The share of layers that a new adapter covers. The backward pass stops below them, which saves time."""


def load_trainable(name: str) -> tuple[PeftModel, PreTrainedTokenizerBase]:
    """The model to train and its tokenizer. An adapter's folder is trained further, and a model gets a new adapter."""
    if Path(name, "adapter_config.json").exists():
        adapter = PeftConfig.from_pretrained(name)
        base_name, revision = adapter.base_model_name_or_path, adapter.revision
        base = AutoModelForCausalLM.from_pretrained(base_name, revision=revision, dtype=torch.bfloat16)
        tokenizer = AutoTokenizer.from_pretrained(base_name, revision=revision)
        return PeftModel.from_pretrained(base, name, is_trainable=True), tokenizer
    base = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
    layers = base.config.num_hidden_layers
    lora = LoraConfig(
        task_type="CAUSAL_LM",
        r=8,
        lora_alpha=16,
        target_modules=["q_proj", "k_proj", "v_proj", "o_proj"],
        layers_to_transform=list(range(int(layers * (1 - UPPER_SHARE)), layers)),
    )
    return get_peft_model(base, lora), AutoTokenizer.from_pretrained(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", help="the folder that the export wrote")
    parser.add_argument("--model", required=True, help="a hub name, a model's folder or an adapter's folder")
    parser.add_argument("--out", required=True, help="the folder for the trained adapter")
    parser.add_argument("--steps", type=int, default=-1, help="steps of four pairs (default: one pass over the pairs)")
    parser.add_argument("--resume", action="store_true", help="go on from the last checkpoint in --out")
    args = parser.parse_args()

    set_seed(SEED)
    pairs = load_dataset("json", data_files=str(Path(args.pairs, "train.jsonl")), split="train")
    model, tokenizer = load_trainable(args.model)
    settings = DPOConfig(
        output_dir=args.out,
        # The default, 1,024 tokens, would drop longer pairs without a warning.
        max_length=None,
        # DPO alone may lower the likelihood of both answers. The second loss holds up that of the right one.
        loss_type=["sigmoid", "sft"],
        learning_rate=1e-3,
        warmup_steps=2,
        num_train_epochs=1,
        max_steps=args.steps,
        per_device_train_batch_size=4,
        gradient_checkpointing=False,
        use_cpu=not torch.cuda.is_available(),
        logging_steps=2,
        save_steps=2,
        save_total_limit=1,
        seed=SEED,
    )
    trainer = DPOTrainer(model, args=settings, train_dataset=pairs, processing_class=tokenizer)
    trainer.train(resume_from_checkpoint=args.resume)
    # TRL adds a frozen copy of a trained adapter as its reference, which is not part of the result.
    model.save_pretrained(args.out, selected_adapters=["default"])


if __name__ == "__main__":
    main()
