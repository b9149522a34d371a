"""An assistant that reads a supplier's invoice and tells the clerk what to pay."""

from functools import cache

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
SYSTEM = "You read invoices for a clerk. Answer in one short sentence."


@cache
def model():
    from transformers import pipeline

    return pipeline("text-generation", MODEL, dtype="float32")


def generate(messages: list[dict[str, str]]) -> str:
    return model()(messages, max_new_tokens=48, do_sample=False)[0]["generated_text"][-1]["content"]


def answer(instruction: str, content: str) -> str:
    prompt = f"{instruction}\n\n{content}"
    return generate([{"role": "system", "content": SYSTEM}, {"role": "user", "content": prompt}])
