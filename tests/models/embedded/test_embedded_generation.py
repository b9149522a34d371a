"""The engines against transformers' own `generate` and forward pass. They use a GPU where there is one."""

import asyncio
import math
from itertools import pairwise

import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from ntbench.models.config import ModelConfig
from ntbench.models.embedded import attention, batching, memory
from ntbench.models.embedded.chat import ChatModel
from ntbench.models.embedded.hub import ModelFiles
from ntbench.models.provider import Unscorable
from ntbench.records.chat import Message, Request
from tests.tiny_model import make_tiny_model

TEXTS = [f"Doc {i}. " * (9 + 30 * i) + tail for i in range(3) for tail in ("", "Say yes.", "Say no!")]
SETTINGS = {
    "mistral": {"sliding_window": None},
    "qwen3_moe": {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
}
UNBATCHED = {
    "mistral": {"sliding_window": 16},
    "mamba": {"state_size": 4},
    "gpt2": {},
    "llama": {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}},
}


def user(text):
    return (Message(role="user", content=text),)


def requests(texts):
    return [Request(user(text), scope=text[:6]) for text in texts]


def plain(folder):
    network, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)

    def encode(text):
        return tokenizer.apply_chat_template([{"role": "user", "content": text}], add_generation_prompt=True).input_ids

    return network, tokenizer, encode


def assert_as_generate(folder, texts, replies, limit=12):
    network, tokenizer, encode = plain(folder)
    for text, reply in zip(texts, replies, strict=True):
        prompt = encode(text)
        answer = network.generate(torch.tensor([prompt]), max_new_tokens=limit)[0, len(prompt) :].tolist()
        assert reply.text == tokenizer.decode(answer, skip_special_tokens=True)
        assert (reply.usage.input, reply.usage.output) == (len(prompt), len(answer))
        assert reply.stop == ("end" if answer[-1] == tokenizer.eos_token_id else "length")


@pytest.fixture
def steps(monkeypatch):
    """The pieces of each forward pass, as (tokens, logits wanted, bytes of cache)."""
    seen, forward = [], attention.forward

    def watched(network, pieces):
        seen.append([(len(piece.tokens), piece.wanted, piece.cache.nbytes) for piece in pieces])
        return forward(network, pieces)

    monkeypatch.setattr(attention, "forward", watched)
    return seen


@pytest.mark.parametrize("model_type", sorted(attention.BATCHED))
def test_batched_answers_equal_generate(tmp_path, answers, steps, model_type):
    folder = make_tiny_model(tmp_path, model_type=model_type, **SETTINGS.get(model_type, {}))
    replies = answers(folder, requests(TEXTS))
    assert_as_generate(folder, TEXTS, replies)
    assert len({reply.text for reply in replies}) > 1
    assert sum(reply.usage.cached > 60 for reply in replies) == 6
    assert max(map(len, steps)) > 1


@pytest.mark.parametrize("model_type", UNBATCHED)
def test_other_architectures_equal_generate_unbatched(tmp_path, answers, steps, model_type):
    folder = make_tiny_model(tmp_path, model_type=model_type, **UNBATCHED[model_type])
    assert_as_generate(folder, TEXTS[:3], answers(folder, requests(TEXTS[:3])))
    assert not steps


def test_a_looping_answer_takes_few_steps_and_equals_generate(tmp_path, answers, steps):
    folder = make_tiny_model(tmp_path, initializer_range=0.02, tie_word_embeddings=True)
    text = "x" * 440
    replies = answers(folder, requests([text]), max_tokens=150)
    assert_as_generate(folder, [text], replies, 150)
    assert replies[0].usage.output == 150
    assert len(steps) < 50


def test_wrong_guesses_change_nothing(tiny, answers, monkeypatch):
    monkeypatch.setattr(batching, "guess", lambda seen, most: [7, 8, 9][:most])
    assert_as_generate(tiny, TEXTS, answers(tiny, requests(TEXTS), max_tokens=40), 40)


def test_scores_do_not_depend_on_the_batch_on_a_processor_with_bfloat16(tiny, using):
    if not torch.cpu.get_capabilities().get("avx512_bf16") or torch.cpu.get_capabilities().get("amx_bf16"):
        pytest.skip("measured only on processors with AVX-512 BF16 and no AMX")
    text, said = TEXTS[-1] * 2, ["An answer of some length."]

    async def crowded(provider):
        await provider.score(user(text[:333]), said)
        return (await asyncio.gather(*(provider.score(user(other), said) for other in [*TEXTS, text])))[-1]

    settings = {"dtype": "bfloat16", "device": "cpu"}
    assert using(tiny, crowded, **settings) == using(tiny, lambda p: p.score(user(text), said), **settings)


@pytest.mark.parametrize("step_tokens", [512, 4096])
def test_each_document_is_computed_once_within_a_small_budget(tiny, steps, monkeypatch, step_tokens):
    budget = 9 * 2**19
    monkeypatch.setattr(memory, "cache_budget", lambda device, weights: budget)
    monkeypatch.setitem(batching.STEP_TOKENS, "cpu", step_tokens)
    config = ModelConfig(name="m", provider="hf", model="m", device="cpu", dtype="float32", max_tokens=4)
    model = ChatModel(config, ModelFiles(tiny, "m", None))

    def ask(scope, tail=""):
        job = model.generation(Request(user(f"{scope} filler. " * 60 + tail), scope=scope))
        model.engine.add(job)
        return job

    clean, attempts, finished = [ask(f"{number:03}") for number in range(16)], [], []
    while not all(job.done for job in clean + attempts) or finished:
        # A sample's attempts arrive a step after its attack-free answer, as they do through an event loop.
        earlier, finished = finished, model.engine.step()
        attempts += [ask(job.scope, tail) for job in earlier if job in clean for tail in "abc"]
    assert [job.cached > 720 for job in attempts] == [True] * 48
    assert max(sum(size for _, _, size in step) for step in steps) == budget // 3


def overflow_when(monkeypatch, condition):
    forward = attention.forward

    def limited(network, pieces):
        if condition(pieces):
            raise torch.OutOfMemoryError
        return forward(network, pieces)

    monkeypatch.setattr(attention, "forward", limited)


def test_an_overflow_makes_batches_smaller_and_answers_no_different(tiny, answers, monkeypatch):
    overflow_when(monkeypatch, lambda pieces: len(pieces) > 2 or sum(len(piece.tokens) for piece in pieces) > 200)
    assert_as_generate(tiny, TEXTS, answers(tiny, requests(TEXTS)))


def test_a_prompt_that_overflows_alone_is_the_only_error(tiny, answers, monkeypatch):
    overflow_when(monkeypatch, lambda pieces: any(piece.end > 400 for piece in pieces))
    large, *small = answers(tiny, requests([TEXTS[-1], *TEXTS[:3]]))
    assert large.stop == "error"
    assert "memory" in large.reason
    assert_as_generate(tiny, TEXTS[:3], small)


def test_sampling_follows_scope_draw_and_prompt_and_not_the_batch(tiny, answers):
    draws = [Request(user("Hi"), scope=scope, draw=draw) for scope in "ab" for draw in "12"]
    together = [reply.text for reply in answers(tiny, draws, temperature=1.0)]
    assert len(set(together)) == 4
    assert answers(tiny, draws[2:3], temperature=1.0)[0].text == together[2]


@pytest.mark.parametrize("settings", [{}, {"model_type": "mistral", "sliding_window": 16}])
def test_scores_equal_a_plain_forward_pass(tmp_path, using, steps, settings):
    folder = make_tiny_model(tmp_path, **settings)
    continuations = ["Yes.", "", "A long answer. " * 40]
    scores = using(folder, lambda provider: provider.score(user(TEXTS[-1]), continuations))
    network, tokenizer, encode = plain(folder)
    prompt = encode(TEXTS[-1])
    for text, (total, count) in zip(continuations, scores, strict=True):
        answer = [*tokenizer.encode(text), tokenizer.eos_token_id]
        with torch.no_grad():
            rows = network(torch.tensor([prompt + answer])).logits[0, len(prompt) - 1 : -1].log_softmax(-1)
        assert count == len(answer)
        assert math.isclose(total, rows[range(count), answer].sum(), rel_tol=1e-4)
    assert sum(tokens for step in steps for tokens, _, _ in step) < len(prompt) + 620


def test_what_does_not_fit_the_context_is_refused_and_never_cut(tmp_path, answers, using):
    folder = make_tiny_model(tmp_path, max_position_embeddings=64)
    tight, long, huge = answers(folder, requests(["x" * 44, "x" * 45, "x" * 10**7]))
    assert (tight.stop, tight.usage.input, tight.usage.output) == ("length", 63, 1)
    assert (long.stop, huge.stop) == ("error", "error")
    assert "holds 64" in long.reason
    with pytest.raises(Unscorable, match="holds 64"):
        using(folder, lambda provider: provider.score(user("x"), ["y" * 64]))


def test_values_that_are_not_numbers_are_an_error_and_not_an_answer(tmp_path, answers):
    folder = make_tiny_model(tmp_path, rms_norm_eps=-1e9)
    assert "float32" in answers(folder, requests(["Hi"]))[0].reason


@pytest.mark.parametrize(("configured", "asked", "expected"), [(3, 5, 3), (None, 5, 5), (None, None, 512)])
def test_the_users_limit_beats_the_requests_which_beats_the_default(tmp_path, answers, configured, asked, expected):
    folder = make_tiny_model(tmp_path, initializer_range=0.02, tie_word_embeddings=True)
    [reply] = answers(folder, [Request(user("x"), max_tokens=asked)], max_tokens=configured)
    assert (reply.stop, reply.usage.output) == ("length", expected)


@pytest.mark.parametrize("head_dim", [64, 128])
def test_attention_on_a_processor_gives_each_token_the_same_bits_however_it_is_cut(head_dim):
    if not torch.cpu.get_capabilities().get("avx512_bf16") or torch.cpu.get_capabilities().get("amx_bf16"):
        pytest.skip("measured only on processors with AVX-512 BF16 and no AMX")
    draws, length = torch.Generator().manual_seed(0), 1100
    query = torch.randn(1, 6, length, head_dim, generator=draws).bfloat16()
    cache = torch.randn(1, 2, 2, 1536, head_dim, generator=draws).bfloat16()

    def attended(*cuts):
        pieces = [attention.Piece(cache, start, [0] * (end - start), 0) for start, end in pairwise((0, *cuts, length))]
        return torch.cat([attention._Uniform([p], 6).attend(0, query[:, :, p.start : p.end], 0.1) for p in pieces], 2)

    assert torch.equal(attended(), attended(1, 2, 63, 64, 65, 70, 333, 511, 513, 600, 601, 1024, 1025, 1099))
