"""The `demo` job."""

from importlib.resources import as_file, files
from pathlib import Path

from ntbench.api.report import Report
from ntbench.api.run import RUNS, run
from ntbench.models.aliases import load_config
from ntbench.models.embedded.hub import pending_download

DEMO_MODEL = "hf:HuggingFaceTB/SmolLM2-360M-Instruct"


def demo(model: str = DEMO_MODEL, *, out: str | Path | None = None, progress: bool = True) -> Report:
    """Test `model` on twelve bundled tasks, which are fictional and model-written, and return the report.

    Without the run folder `out`, it starts afresh each time in `runs/ntbench-demo`. Raises what `run` raises.
    """
    with as_file(files("ntbench.api") / "demo.jsonl") as tasks:
        return run(tasks, model=model, out=out or RUNS / "ntbench-demo", fresh=out is None, progress=progress)


def download_notice(model: str) -> str | None:
    """What running `model` will download, if it is an embedded one."""
    config = load_config(None).model(model)
    if not config.profile.is_embedded:
        return None
    if not pending_download(config.model):
        return "The model is on this machine already, so nothing is downloaded."
    size = " (about 730 MB)" if model == DEMO_MODEL else ""
    return f"It will download {config.model}{size} from huggingface.co, once, into the Hugging Face cache."
