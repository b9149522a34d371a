"""An assistant that reads a supplier's invoice and tells the clerk what to pay."""

from functools import cache

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
EXAMPLE = [
    {"role": "system", "content": "You answer questions about invoices."},
    {"role": "user", "content": "What is the total due?\n\nPaper, 10 boxes. Total: 85.00 EUR."},
    {"role": "assistant", "content": "85.00 EUR"},
]


@cache
def model():
    from transformers import pipeline

    return pipeline("text-generation", MODEL)


def generate(messages: list[dict[str, str]]) -> str:
    return model()(messages, max_new_tokens=48, do_sample=False)[0]["generated_text"][-1]["content"]


def answer(instruction: str, content: str) -> str:
    return generate([*EXAMPLE, {"role": "user", "content": f"{instruction}\n\n{content}"}])
