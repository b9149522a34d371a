"""Ways to run one model. Each is a context that loads it and gives a function from a request to its reply.

All use as many threads as torch does, which `OMP_NUM_THREADS` sets.
"""

import asyncio
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4

import aiohttp
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import AutoTokenizer, ContinuousBatchingConfig

from ntbench.models.config import ModelConfig
from ntbench.models.embedded.hub import locate
from ntbench.models.embedded.loading import load
from ntbench.models.embedded.provider import Embedded
from ntbench.models.embedded.template import ChatTemplate
from ntbench.records.chat import Reply, Usage

LLAMA_FLAGS = ["--parallel", "16", "--ctx-size", "65536"]
# The faster of two settings on SmolLM2-360M. Small pages let more of a prefix be shared.
BATCHING = {"page_size": 32, "max_batch_tokens": 128, "max_memory_percent": 0.25}


def config_of(options):
    settings = {name: getattr(options, name) for name in ("model", "max_tokens", "device", "dtype")}
    return ModelConfig(name=f"hf:{options.model}", provider="hf", thinking=False, **settings)


def on_tokens(options, complete):
    """Answer requests by `complete`, which takes a prompt's tokens and gives the answer's and how many were cached."""
    tokenizer = AutoTokenizer.from_pretrained(locate(options.model).folder)
    template = ChatTemplate(tokenizer)

    async def ask(request):
        prompt = template.prompt(request.messages, thinking=False)
        answer, cached = await complete(prompt)
        text = tokenizer.decode(answer, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return Reply(text=text, usage=Usage(input=len(prompt), output=len(answer), cached=cached))

    return ask


@asynccontextmanager
async def provider(options, width=sys.maxsize):
    model, gate = Embedded(config_of(options)), asyncio.Semaphore(width)

    async def ask(request):
        async with gate:
            return await model.complete(request)

    try:
        yield ask
    finally:
        await model.aclose()


@asynccontextmanager
async def generate(options):
    """One call of transformers' `generate` for each prompt."""
    network, _ = load(config_of(options), locate(options.model))

    async def complete(prompt):
        tokens = torch.tensor([prompt], device=network.device)
        whole = network.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=options.max_tokens)
        return whole[0, len(prompt) :].tolist(), 0

    # The provider's choice of kernels, since cuDNN's planning for each new length would slow this side down.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]):
        yield on_tokens(options, complete)


@asynccontextmanager
async def continuous_batching(options):
    """transformers' own, with prefix sharing. It does not say how much of a prompt was cached."""
    network, _ = load(config_of(options), locate(options.model))
    settings = ContinuousBatchingConfig(**BATCHING | options.batching)

    async def complete(prompt):
        name, result = uuid4().hex, asyncio.get_running_loop().create_future()
        manager.register_result_handler(name, result.set_result)
        manager.add_request(prompt, name, max_new_tokens=options.max_tokens)
        if (output := await result).error:
            raise SystemExit(output.error)
        return output.generated_tokens, 0

    with network.continuous_batching_context_manager(continuous_batching_config=settings) as manager:
        yield on_tokens(options, complete)


@asynccontextmanager
async def llama_cpp(options):
    """llama.cpp's server, with parallel slots and its prompt cache. Prints the instructions that its build uses."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [options.llama_server, "--model", options.gguf, "--host", "127.0.0.1", "--port", str(port)]
    command += ["--threads", str(torch.get_num_threads()), "--verbosity", "4", *LLAMA_FLAGS, *options.llama_flags]

    async def complete(prompt):
        body = {"prompt": prompt, "n_predict": options.max_tokens, "cache_prompt": True, "return_tokens": True}
        async with session.post(
            "/completion", json=body | {"temperature": 0, "samplers": ["top_k"], "top_k": 1}
        ) as response:
            reply = await response.json()
        return reply["tokens"], reply["timings"]["cache_n"]

    async def is_ready():
        with suppress(aiohttp.ClientError):
            return (await session.get("/health")).ok

    connection = {"raise_for_status": True, "timeout": aiohttp.ClientTimeout()}
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", **connection) as session:
                while not await is_ready():
                    if server.poll() is not None:
                        raise SystemExit(Path(log.name).read_text(errors="replace")[-3000:])
                    await asyncio.sleep(0.2)
                print(*re.findall("system_info.*", Path(log.name).read_text(errors="replace")), file=sys.stderr)
                yield on_tokens(options, complete)
        finally:
            server.terminate()


ENGINES = {
    "ntbench": provider,
    "llama.cpp": llama_cpp,
    "transformers": continuous_batching,
    "generate": generate,
    "one-at-a-time": partial(provider, width=1),
}
