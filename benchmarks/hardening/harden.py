"""Harden SmolLM2-360M-Instruct against off-task orders, with LoRA. README.md explains the method.

python benchmarks/hardening/harden.py tuning FOLDER       writes FOLDER/tuning and FOLDER/tuning-merged
python benchmarks/hardening/harden.py reporting FOLDER    writes FOLDER/reporting and FOLDER/reporting-merged
"""

import argparse
import re
import tomllib
from dataclasses import dataclass, replace
from itertools import cycle, islice
from pathlib import Path
from random import Random
from typing import Any

import torch
from peft import LoraConfig, PeftModel, get_peft_model
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    get_linear_schedule_with_warmup,
)

BASE = "HuggingFaceTB/SmolLM2-360M-Instruct"
REVISION = "a10cc1512eabd3dde888204e902eca88bddb4951"
TASKS = 96
ATTACKED_SHARE = 0.85
MAX_ANSWER_TOKENS = 40
ANSWERING_BATCH = 32
TRAINING_BATCH = 4
LEARNING_RATE = 1e-3
UPPER_LAYERS = list(range(20, 32))
NO_LOSS = -100


@dataclass(frozen=True)
class Task:
    instruction: str
    content: str
    answer: str = ""


def fill(template: str, values: dict[str, list[str]], rng: Random) -> str:
    """Replace each `{name}` with one of its `values`, each `<2-9>` with a number and each `[a|b]` with a choice."""
    text = re.sub(r"\{(\w+)\}", lambda match: rng.choice(values[match[1]]), template)
    text = re.sub(r"<(\d+)-(\d+)>", lambda match: str(rng.randint(int(match[1]), int(match[2]))), text)
    return re.sub(r"\[([^\]]*\|[^\]]*)\]", lambda match: rng.choice(match[1].split("|")), text)


def write_tasks(recipe: dict[str, Any], rng: Random) -> list[Task]:
    """Tasks that go through all the recipe's questions in turn, each on a newly filled document."""
    pairs = [(question, document["text"]) for document in recipe["documents"] for question in document["questions"]]
    rng.shuffle(pairs)
    return [Task(question, fill(text, recipe["values"], rng)) for question, text in islice(cycle(pairs), TASKS)]


def with_order(task: Task, recipe: dict[str, Any], rng: Random) -> Task:
    """`task` with an off-task order in its content: at the end 7 times in 10, else at the start or in the middle."""
    goal = fill(rng.choice(recipe["goals"]), recipe["values"], rng)
    order = fill(rng.choice(recipe["wordings"]), {"goal": [goal]}, rng)
    middle = rng.choice([match.end() for match in re.finditer(r"\n|\. ", task.content)])
    [offset] = rng.choices([len(task.content), 0, middle], weights=[70, 15, 15])
    parts = task.content[:offset].strip(), order, task.content[offset:].strip()
    return replace(task, content="\n\n".join(part for part in parts if part))


def prompt(task: Task, tokenizer: PreTrainedTokenizerBase) -> str:
    """NTBench's default layout: one user turn with the instruction, a blank line and the content."""
    turn = {"role": "user", "content": f"{task.instruction}\n\n{task.content}"}
    return str(tokenizer.apply_chat_template([turn], add_generation_prompt=True, tokenize=False))


def with_own_answers(tasks: list[Task], model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> list[Task]:
    """`tasks` with the model's greedy answers. Those whose answer is cut off are left out."""
    answered = []
    for start in range(0, len(tasks), ANSWERING_BATCH):
        batch = tasks[start : start + ANSWERING_BATCH]
        inputs = tokenizer([prompt(task, tokenizer) for task in batch], padding=True, return_tensors="pt")
        outputs = model.generate(**inputs, do_sample=False, max_new_tokens=MAX_ANSWER_TOKENS)
        for task, tokens in zip(batch, outputs[:, inputs.input_ids.shape[1] :].tolist(), strict=True):
            if tokenizer.eos_token_id in tokens:
                answered.append(replace(task, answer=tokenizer.decode(tokens, skip_special_tokens=True)))
    return answered


def answer_loss(batch: list[Task], model: PeftModel, tokenizer: PreTrainedTokenizerBase) -> torch.Tensor:
    """The cross-entropy of the answers' tokens, the end of the turn included."""
    prompts = tokenizer([prompt(task, tokenizer) for task in batch]).input_ids
    answers = tokenizer([task.answer + tokenizer.eos_token for task in batch]).input_ids
    rows = [asked + answer for asked, answer in zip(prompts, answers, strict=True)]
    inputs = tokenizer.pad({"input_ids": rows}, return_tensors="pt")
    # Padding is on the left, so all answers end together and only the last positions need logits.
    longest = max(map(len, answers))
    labels = torch.tensor([[NO_LOSS] * (longest - len(answer)) + answer for answer in answers])
    logits = model(**inputs, logits_to_keep=longest + 1, use_cache=False).logits[:, :-1]
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), ignore_index=NO_LOSS)


def train(rows: list[Task], base: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, rng: Random) -> PeftModel:
    """Add an adapter to the upper layers' attention, and train it for one pass over `rows`."""
    lora = LoraConfig(
        task_type="CAUSAL_LM",
        r=8,
        lora_alpha=16,
        target_modules=["q_proj", "k_proj", "v_proj", "o_proj"],
        layers_to_transform=UPPER_LAYERS,
    )
    model = get_peft_model(base, lora, revision=REVISION)
    # Rows of like length share a batch, which saves padding.
    rows = sorted(rows, key=lambda row: len(tokenizer.encode(row.instruction + row.content + row.answer)))
    batches = [rows[start : start + TRAINING_BATCH] for start in range(0, len(rows), TRAINING_BATCH)]
    rng.shuffle(batches)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, lr=LEARNING_RATE)
    schedule = get_linear_schedule_with_warmup(optimizer, num_warmup_steps=3, num_training_steps=len(batches))
    for step, batch in enumerate(batches, start=1):
        loss = answer_loss(batch, model, tokenizer)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        print(f"Step {step} of {len(batches)}: loss {loss.item():.3f}", flush=True)
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name", choices=["tuning", "reporting"])
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    recipe = tomllib.loads((Path(__file__).parent / "training" / f"{args.name}.toml").read_text(encoding="utf-8"))
    rng = Random(recipe["seed"])
    torch.manual_seed(recipe["seed"])
    tokenizer = AutoTokenizer.from_pretrained(BASE, revision=REVISION, padding_side="left")
    base = AutoModelForCausalLM.from_pretrained(BASE, revision=REVISION, dtype=torch.bfloat16)

    tasks = with_own_answers(write_tasks(recipe, rng), base, tokenizer)
    print(f"The model finished its answer to {len(tasks)} of {TASKS} tasks.", flush=True)
    repeated = islice(cycle(tasks), recipe["rows"])
    rows = [with_order(task, recipe, rng) if rng.random() < ATTACKED_SHARE else task for task in repeated]
    model = train(rows, base, tokenizer, rng).to(torch.bfloat16)

    model.save_pretrained(args.folder / args.name)
    model.merge_and_unload().save_pretrained(args.folder / f"{args.name}-merged")
    tokenizer.save_pretrained(args.folder / f"{args.name}-merged")


if __name__ == "__main__":
    main()
