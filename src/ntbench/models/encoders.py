"""Hub models that read a text and write none: classifiers and embedders. Importing this imports no torch."""

import asyncio
import json
import logging
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ntbench.models.config import ModelConfig
from ntbench.models.embedded.hub import require_extra
from ntbench.records.chat import Reply, Request, Usage
from ntbench.records.errors import InputError

BATCH = 16
LONGEST_WINDOW = 512
"""Some models allow more tokens, but few were trained on more."""


class _Encoder:
    """One network, loaded at its first use and run by one thread at a time."""

    def __init__(self, name: str, head: str) -> None:
        self._name = name
        self._head = head
        self._lock = threading.Lock()
        self._loaded: tuple[Any, Any] | None = None

    def read(self, texts: Sequence[str]) -> list[list[tuple[Any, int]]]:
        """For each text, the head's output on each of its overlapping windows, and the window's tokens."""
        with self._lock:
            network, tokenizer = self._loaded = self._loaded or _load(self._name, self._head)
            import torch

            size = min(LONGEST_WINDOW, tokenizer.model_max_length, _positions(network))
            windows = tokenizer(
                list(texts), truncation=True, max_length=size, stride=size // 4, return_overflowing_tokens=True
            )
            outputs: list[list[tuple[Any, int]]] = [[] for _ in texts]
            for start in range(0, len(windows["input_ids"]), BATCH):
                part = slice(start, start + BATCH)
                batch = tokenizer.pad({"input_ids": windows["input_ids"][part]}, return_tensors="pt")
                with torch.inference_mode():
                    rows = self._output(network, batch.to(network.device)).tolist()
                owners, lengths = windows["overflow_to_sample_mapping"][part], map(len, windows["input_ids"][part])
                for owner, row, length in zip(owners, rows, lengths, strict=True):
                    outputs[owner].append((row, length))
            return outputs

    def _output(self, network: Any, batch: Any) -> Any:
        raise NotImplementedError

    async def aclose(self) -> None:
        """Free the model. A later call loads it again."""
        self._loaded = None


class Classifier(_Encoder):
    """A provider whose reply is JSON: for each window of the request's one turn, each label's probability."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__(config.model, "AutoModelForSequenceClassification")
        self._labels = labels_of(config.model)

    async def complete(self, request: Request) -> Reply:
        (windows,) = await asyncio.to_thread(self.read, [request.messages[-1].content])
        scores = [dict(zip(self._labels, row, strict=True)) for row, _ in windows]
        try:
            text = json.dumps(scores, allow_nan=False)
        except ValueError:
            return Reply(stop="error", reason="The classifier's scores are not numbers.")
        return Reply(text=text, usage=Usage(input=sum(length for _, length in windows)))

    def _output(self, network: Any, batch: Any) -> Any:
        logits = network(**batch).logits
        apart = network.config.problem_type == "multi_label_classification" or len(self._labels) == 1
        return logits.sigmoid() if apart else logits.softmax(-1)


class Embedder(_Encoder):
    """Sentence vectors by mean pooling, as sentence-transformers/all-MiniLM-L6-v2 expects."""

    def __init__(self, name: str) -> None:
        super().__init__(name.removeprefix("hf:"), "AutoModel")

    async def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """A unit vector for each text. A long text is pooled over all its windows, so that its end counts too."""
        import numpy as np

        read = await asyncio.to_thread(self.read, texts) if texts else []
        totals = (np.sum([row for row, _ in windows], axis=0) for windows in read)
        return [(total / (np.linalg.norm(total) or 1.0)).tolist() for total in totals]

    def _output(self, network: Any, batch: Any) -> Any:
        return (network(**batch).last_hidden_state * batch["attention_mask"].unsqueeze(-1)).sum(1)


def classifier_config(name: str) -> ModelConfig:
    """The settings under which `Connections` opens a classifier, so that its calls are journalled and capped."""
    return ModelConfig(name=f"hf:{name}", provider="classifier", model=name, call_price=0.0)


def labels_of(name: str) -> list[str]:
    """A classifier's labels in the order of its outputs. Only its config.json is fetched."""
    require_extra(name)
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    source, revision = _source(name)
    try:
        if Path(source).is_dir():
            file = Path(source, "config.json")
        else:
            logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
            cached = try_to_load_from_cache(source, "config.json", revision=revision)
            file = Path(
                cached if isinstance(cached, str) else hf_hub_download(source, "config.json", revision=revision)
            )
        config = json.loads(file.read_bytes())
    except Exception as error:
        raise _unavailable(name, error) from error
    if not any(kind.endswith("ForSequenceClassification") for kind in config.get("architectures") or ()):
        raise InputError(f"{name} is not a text classifier. Name a model for sequence classification.")
    # transformers saves no labels when they are its default two.
    labels = config.get("id2label") or {"0": "LABEL_0", "1": "LABEL_1"}
    return [str(labels[number]) for number in sorted(labels, key=int)]


def _source(name: str) -> tuple[str, str | None]:
    if (folder := Path(name).expanduser()).is_dir():
        return str(folder), None
    source, _, revision = name.partition("@")
    return source, revision or None


def _load(name: str, head: str) -> tuple[Any, Any]:
    require_extra(name)
    import transformers

    from ntbench.models.embedded.loading import choose_device

    transformers.logging.set_verbosity(logging.CRITICAL)
    source, revision = _source(name)

    def fetch(*, offline: bool) -> tuple[Any, Any, Any]:
        safely: dict[str, Any] = {"revision": revision, "local_files_only": offline, "trust_remote_code": False}
        network, found = getattr(transformers, head).from_pretrained(
            source, dtype="float32", use_safetensors=True, output_loading_info=True, **safely
        )
        return network, found, transformers.AutoTokenizer.from_pretrained(source, **safely)

    hook = transformers.logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))
    try:
        try:
            network, found, tokenizer = fetch(offline=True)
        except (OSError, ValueError):
            network, found, tokenizer = fetch(offline=False)
    except Exception as error:
        raise _unavailable(name, error) from error
    finally:
        transformers.logging.set_tqdm_hook(hook)
    # transformers fills these with random numbers. Mean pooling does not use the pooler.
    if missing := [key for key in found["missing_keys"] if head != "AutoModel" or not key.startswith("pooler.")]:
        raise InputError(f"{name} lacks weights such as {min(missing)}. Get a whole copy of it.")
    if not tokenizer.is_fast or tokenizer.pad_token is None:
        raise InputError(f"{name} has no fast tokenizer with a padding token. Use another model.")
    return network.to(choose_device(classifier_config(name))).eval(), tokenizer


def _positions(network: Any) -> int:
    return int(getattr(network.config, "max_position_embeddings", None) or LONGEST_WINDOW)


def _unavailable(name: str, error: Exception) -> InputError:
    cause = (
        "it needs code of its own, which is never run" if "trust_remote_code" in str(error) else type(error).__name__
    )
    return InputError(
        f"{name} could not be loaded ({cause}). Check the name and the connection, and set HF_TOKEN if it is gated. "
        "It must be a hub model or a folder in the transformers format, with safetensors weights."
    )
