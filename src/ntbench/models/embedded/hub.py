"""Finding a model's files: in a folder, in the hub cache, or by download. Nothing here imports torch."""

import json
import logging
import os
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ntbench.records.base import digest
from ntbench.records.errors import InputError

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"
ADAPTER = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
SMALL_FILES = [
    "*config.json",
    "tokenizer*",
    "*tokens*.json",
    "vocab.*",
    "merges.txt",
    "chat_template.*",
    "additional_chat_templates/*.jinja",
    INDEX,
]


class ModelFiles(NamedTuple):
    """Where a model is."""

    folder: Path
    """It holds the whole model, or an adapter's base model."""
    identity: str
    """`model@commit`, and for an adapter that of its base model too."""
    adapter: Path | None = None


def require_extra(model: str) -> None:
    """Raise `InputError` unless the libraries that run a model are installed."""
    if not all(find_spec(library) for library in ("torch", "transformers", "huggingface_hub")):
        raise InputError(f"hf:{model} needs torch and transformers. In NTBench's checkout: pip install '.[local]'")
    # The libraries read these once, when they are imported. Some architectures would fetch code for their kernels.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    warnings.filterwarnings("ignore", module=r"(transformers|huggingface_hub|peft)\b")


def pending_download(model: str) -> bool:
    """Whether the first call to `model` will download it. Contacts nothing."""
    require_extra(model)
    return not _is_path(model) and _cached(model) is None


def locate(model: str, base_model: str | None = None) -> ModelFiles:
    """The files of `model`, downloaded if need be. Raises `InputError` when they are missing or unusable.

    An adapter is put on `base_model`, or else on the model that it names.
    """
    require_extra(model)
    folder, identity = _find(model)
    if not (folder / ADAPTER).is_file():
        if base_model:
            raise InputError(f"hf:{model} is not an adapter, so base_model has no effect. Remove it.")
        return ModelFiles(folder, identity)
    named = _base_of(model, folder)
    if not (base_model := base_model or named):
        raise InputError(f"hf:{model} is an adapter that names no base model. Set base_model in ntbench.toml.")
    try:
        base, base_identity = _find(base_model, needs_template=not has_template(folder))
    except InputError as error:
        raise InputError(
            f"hf:{model} is an adapter, and its base model cannot be used: {error} "
            "The setting base_model names another copy."
        ) from None
    if (base / ADAPTER).is_file():
        raise InputError(f"hf:{model} is an adapter on another adapter. Set base_model to a whole model.")
    return ModelFiles(base, f"{identity} on {base_identity}", folder)


def has_template(folder: Path) -> bool:
    """Whether `folder` holds a chat template."""
    settings = folder / "tokenizer_config.json"
    inline = settings.is_file() and b'"chat_template"' in settings.read_bytes()
    return inline or (folder / "chat_template.jinja").is_file()


def _base_of(model: str, adapter: Path) -> str | None:
    """The model that a LoRA adapter names as its base, at the revision that it names."""
    try:
        settings = json.loads((adapter / ADAPTER).read_bytes())
        kind, base = settings["peft_type"], settings.get("base_model_name_or_path")
    except (ValueError, KeyError, TypeError):
        raise InputError(f"hf:{model}: its {ADAPTER} cannot be read. Get a whole copy of the adapter.") from None
    # With `megatron_config`, peft imports whatever module the file names.
    if kind != "LORA" or settings.get("megatron_config"):
        raise InputError(f"hf:{model} is not a plain LoRA adapter. Merge it into its base model, and give that folder.")
    if not isinstance(base, str):
        return None
    return f"{base}@{settings['revision']}" if settings.get("revision") and not _is_path(base) else base


def _find(model: str, *, needs_template: bool = True) -> tuple[Path, str]:
    if _is_path(model):
        return _local(model, needs_template)
    folder = _cached(model) or _download(model, needs_template)
    _check(model, folder, needs_template)
    return folder, f"{model.partition('@')[0]}@{folder.name}"


def _is_path(model: str) -> bool:
    return model.startswith((".", "~")) or Path(model).is_absolute() or Path(model).is_dir()


def _local(model: str, needs_template: bool) -> tuple[Path, str]:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        raise InputError(f"hf:{model} is not a folder. Give the folder that holds config.json, or a hub name.")
    _check(model, folder, needs_template)
    if not _has_weights(folder):
        raise _no_weights(model)
    # A folder has no commit, and hashing its weights would take longer than loading them.
    marks = [f"{file.name} {file.stat().st_size} {file.stat().st_mtime_ns}" for file in sorted(folder.glob("*.*"))]
    return folder, f"{model}@{digest(*marks)[:12]}"


def _cached(model: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    name, _, revision = model.partition("@")
    try:
        found = [
            try_to_load_from_cache(name, file, revision=revision or None) for file in ("tokenizer_config.json", ADAPTER)
        ]
    except HFValidationError:
        raise InputError(f"hf:{model} is neither a folder nor a hub name. Write it as hf:OWNER/NAME.") from None
    folders = [Path(file).parent for file in found if isinstance(file, str)]
    return next(filter(_has_weights, folders), None)


def _download(model: str, needs_template: bool) -> Path:
    from huggingface_hub import errors, hf_hub_download, snapshot_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    name, _, revision = model.partition("@")
    try:
        # Small files first, so that a model that cannot be used is refused before its weights are fetched.
        folder = Path(snapshot_download(name, revision=revision or None, allow_patterns=SMALL_FILES))
        _check(model, folder, needs_template)
        for weights in weight_files(folder):
            hf_hub_download(name, weights, revision=folder.name)
    except errors.GatedRepoError:
        raise InputError(f"hf:{model} is gated. Accept its terms on its hub page, and set HF_TOKEN.") from None
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise InputError(f"hf:{model} is not on the hub. Check the name, or set HF_TOKEN if it is private.") from None
    except errors.RemoteEntryNotFoundError:
        raise _no_weights(model) from None
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"hf:{model} could not be downloaded ({type(error.__cause__ or error).__name__}). "
            "Check the name, the connection and the free disk space, or give a local folder."
        ) from error
    return folder


def _check(model: str, folder: Path, needs_template: bool) -> None:
    if (folder / ADAPTER).is_file():
        if not find_spec("peft"):
            raise InputError(f"hf:{model} is an adapter, and needs peft. In NTBench's checkout: pip install '.[local]'")
        return
    if not (folder / "config.json").is_file():
        raise InputError(f"hf:{model} has no config.json. Give a model in the transformers format.")
    if needs_template and not has_template(folder):
        raise InputError(f"hf:{model} has no chat template. Use the model's chat or instruct version.")


def weight_files(folder: Path) -> list[str]:
    """The names of the files in `folder` that should hold weights."""
    if (folder / ADAPTER).is_file():
        return [ADAPTER_WEIGHTS]
    if not (folder / INDEX).is_file():
        return [WEIGHTS]
    return sorted(set(json.loads((folder / INDEX).read_bytes())["weight_map"].values()))


def _has_weights(folder: Path) -> bool:
    return all((folder / name).is_file() for name in weight_files(folder))


def _no_weights(model: str) -> InputError:
    return InputError(
        f"hf:{model} lacks its safetensors weights. Other formats are not loaded, since they can run code. "
        "Convert them, or use another model."
    )
