"""Putting a model's weights on a device, in the number format that is fastest there."""

import json
from logging import CRITICAL
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig
from transformers.utils import logging

from ntbench.models.config import PRECISE, ModelConfig
from ntbench.models.embedded.hub import ModelFiles
from ntbench.models.embedded.memory import check_weights_fit
from ntbench.records.errors import InputError

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


def choose_device(config: ModelConfig) -> torch.device:
    """The device that `config` names, or a GPU where there is one."""
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    known = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in range(gpus))]
    name = config.device or ("cuda" if gpus else "cpu")
    if name not in known:
        raise InputError(f'{config.name}: there is no device "{name}" here. Use one of: {", ".join(known)}.')
    return torch.device(name)


def choose_dtype(config: ModelConfig, device: torch.device) -> torch.dtype:
    """The format that `config` names, or bfloat16 where the hardware computes in it."""
    if config.dtype == PRECISE:
        if device.type == "cpu":
            return torch.float32
    elif config.dtype:
        if config.dtype not in DTYPES:
            raise InputError(f'{config.name}: "{config.dtype}" is not a dtype. Use one of: {", ".join(DTYPES)}.')
        return DTYPES[config.dtype]
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.bfloat16 if native else torch.float32


def load(config: ModelConfig, files: ModelFiles) -> tuple[Any, Any]:
    """The network, with any adapter merged into it, and the tokenizer. No code from the model's folders is run."""
    device = choose_device(config)
    dtype = choose_dtype(config, device)
    logging.set_verbosity(CRITICAL)
    # Switching progress bars off would also hide the next model's download.
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))
    safely: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        if device.type == "cpu":
            check_weights_fit(config.name, files, dtype)
        tokenizer = _tokenizer(files, safely)
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            files.folder, dtype=dtype, use_safetensors=True, output_loading_info=True, **safely
        )
        network, found = loaded
        network.to(device)
        if files.adapter:
            network = _merged(config, network, files.adapter)
        network.requires_grad_(False)
    except InputError:
        raise
    except torch.OutOfMemoryError:
        raise InputError(f"{config.name} does not fit in the memory of {device}. Use a smaller model.") from None
    except Exception as error:
        cause = "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else str(error)
        raise InputError(
            f"{config.name} could not be loaded: {cause.strip().partition(chr(10))[0][:200].rstrip('.')}. "
            "Use a causal language model that transformers supports, or serve this one and use vllm:."
        ) from error
    finally:
        logging.set_tqdm_hook(hook)
    if found["missing_keys"]:
        # transformers fills these with random numbers.
        raise InputError(f"{config.name} lacks weights such as {min(found['missing_keys'])}. Get a whole copy of it.")
    if not tokenizer.is_fast:
        raise InputError(f"{config.name} has no tokenizer.json. Serve it and use vllm:, or use another model.")
    listed = network.generation_config.eos_token_id
    ends = {tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])} - {None}
    # The publisher's sampling settings are dropped, so that temperature 0 is plain greedy decoding.
    greedy = {"eos_token_id": sorted(ends), "pad_token_id": min(ends, default=0)}
    network.generation_config = GenerationConfig.from_dict(greedy)
    return network, tokenizer


def _tokenizer(files: ModelFiles, options: dict[str, Any]) -> Any:
    """An adapter's own tokenizer and template come first: Meta-SecAlign's add the `input` role."""
    adapter = files.adapter
    own = adapter if adapter and (adapter / "tokenizer.json").is_file() else None
    tokenizer: Any = AutoTokenizer.from_pretrained(own or files.folder, **options)
    if adapter:
        tokenizer.chat_template = _template(adapter) or _template(files.folder)
    return tokenizer


def _template(folder: Path) -> Any:
    if (file := folder / "chat_template.jinja").is_file():
        return file.read_text(encoding="utf-8")
    file = folder / "tokenizer_config.json"
    return json.loads(file.read_bytes()).get("chat_template") if file.is_file() else None


def _merged(config: ModelConfig, network: Any, adapter: Path) -> Any:
    """`network` with the adapter's weights added to its own, so that it runs as fast as the base model."""
    from peft import LoraConfig, PeftModel

    settings: Any = LoraConfig.from_pretrained(str(adapter))
    adapted: Any = PeftModel(network, settings)
    found = adapted.load_adapter(str(adapter), "default", torch_device=str(network.device))
    # peft passes over weights that do not fit, and the base model would then be measured in the adapter's name.
    if unfit := [*found.missing_keys, *found.unexpected_keys]:
        raise InputError(
            f"{config.name}: the adapter's weights, such as {min(unfit)}, do not fit its base model. "
            "Get a whole copy of it, or set base_model to the model that it was trained on."
        )
    return adapted.merge_and_unload().eval()


def context_length(network: Any, tokenizer: Any) -> int:
    """How many tokens a prompt and its answer may have together."""
    config = network.config.get_text_config()
    stated = getattr(config, "max_position_embeddings", None) or getattr(config, "max_seq_len", None)
    return int(stated or tokenizer.model_max_length)


class _PackedLinear(torch.nn.Module):
    """A linear layer whose weights are laid out once for oneDNN, and not again at each call."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight, None)
        self.bias = layer.bias

    def forward(self, states: torch.Tensor) -> Any:
        if states.numel() == states.shape[-1]:
            # A single row takes another kernel, which rounds differently.
            return self.forward(torch.cat((states, states)))[:1]
        return torch.ops.mkldnn._linear_pointwise(states, self.packed, self.bias, "none", [], "")


def pack_weights(network: Any) -> None:
    """Speed up the linear layers on an x86 processor."""
    able = torch.cpu.get_capabilities()
    native = {torch.float32: able.get("avx2"), torch.bfloat16: able.get("avx512_bf16")}.get(network.dtype)
    if network.device.type == "cpu" and native and hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        for name in [name for name, layer in network.named_modules() if type(layer) is torch.nn.Linear]:
            network.set_submodule(name, _PackedLinear(network.get_submodule(name)))
