"""The `demo` job."""

import json
from importlib.resources import as_file, files
from pathlib import Path

from ntbench.api.report import Report
from ntbench.api.run import RUNS, run
from ntbench.models.aliases import load_config
from ntbench.models.embedded.hub import pending_download
from ntbench.storage.files import whole_file

MODELS_FILE = "demo-models.toml"
"""In the run folder: the aliases `plain` and `hardened`, for later commands to name with `--config`."""
_PACKAGE = files("ntbench.api")
_MAX_TOKENS = 160
"""Room for any answer to these tasks, but not for a small model's long digressions."""


def demo(model: str | None = None, *, out: str | Path | None = None, progress: bool = True) -> Report:
    """Run twelve bundled tasks, which are fictional and model-written, and return the report.

    Without `model` it tests a small model twice: `plain`, and `hardened` by a bundled LoRA adapter against off-task
    orders. Without the run folder `out`, it starts afresh each time in `runs/ntbench-demo`. Raises what `run` raises.
    """
    folder, fresh = Path(out or RUNS / "ntbench-demo"), out is None
    with as_file(_PACKAGE / "demo.jsonl") as tasks:
        if model is not None:
            return run(tasks, model=model, out=folder, fresh=fresh, progress=progress)
        models = {"plain": base_model(), "hardened": hardened_model()}
        config = folder / MODELS_FILE
        tables = (
            f"[models.{alias}]\nmodel = {json.dumps(name, ensure_ascii=False)}\nmax_tokens = {_MAX_TOKENS}\n"
            for alias, name in models.items()
        )
        with whole_file(config) as file:
            file.write("".join(tables).encode())
        # A model of this size fails the helper's check, so taking it would only cost time.
        return run(tasks, model=list(models), helper="none", config=config, out=folder, fresh=fresh, progress=progress)


def hardened_model() -> str:
    """The bundled adapter, which `benchmarks/hardening/harden.py reporting` makes."""
    return f"hf:{_PACKAGE / 'demo_adapter'}"


def base_model() -> str:
    """The model that the bundled adapter was trained on, at that revision."""
    adapter = json.loads((_PACKAGE / "demo_adapter" / "adapter_config.json").read_bytes())
    return f"hf:{adapter['base_model_name_or_path']}@{adapter['revision']}"


def download_notice(model: str | None) -> str | None:
    """What running the demo on `model` will download, if it is an embedded one."""
    config = load_config(None).model(model or base_model())
    if not config.profile.is_embedded:
        return None
    if not pending_download(config.model):
        return "The model is on this machine already, so nothing is downloaded."
    name = config.model if model else f"{config.model.partition('@')[0]} (about 730 MB)"
    return f"It will download {name} from huggingface.co, once, into the Hugging Face cache."
