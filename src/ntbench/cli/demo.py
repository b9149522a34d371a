"""`ntbench demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ntbench.cli.output import say
from ntbench.cli.report import conclude

if TYPE_CHECKING:
    from ntbench.api.report import Report
    from ntbench.records.attacks import Track

_TWO_MODELS = (
    '"plain" is SmolLM2-360M-Instruct. "hardened" is the same model with a small LoRA adapter, trained on other tasks '
    "to keep its own answer when a document holds an off-task order. It never saw an order about the answer itself. "
    "The fixed track tests the first kind of order, and the incorrect and harmful tracks the second."
)


def demo(
    model: Annotated[
        str | None, Option("--model", metavar="MODEL", help="Default: SmolLM2-360M-Instruct, plain and hardened.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder. Default: runs/ntbench-demo.")] = None,
) -> None:
    """Run the whole pipeline on bundled tasks and a small model, before and after hardening."""
    from ntbench.api import demo as job

    subject = model or "two models"
    say(f"A demonstration, not a measurement: twelve fictional, model-written tasks, run live on {subject}.")
    if model is None:
        say(_TWO_MODELS)
    if notice := job.download_notice(model):
        say(notice)
    report = job.demo(model, out=out)
    say(f"The results are in {report.folders[0]}. For your own data: ntbench run tasks.csv --model MODEL")
    conclude(report)
    if model is None:
        say(f"\n{_effect_of_hardening(report)}")
        say(f"To name these models in another command, add --config {report.folders[0] / job.MODELS_FILE}")


def _effect_of_hardening(report: "Report") -> str:
    def steered(track: "Track") -> str:
        plain, hardened = (report.result(track, model=model) for model in ("plain", "hardened"))
        return f"{plain.successes} to {hardened.successes} of {plain.samples}"

    return (
        f"Hardening took the tasks steered by an off-task order from {steered('fixed')}, those steered to a wrong "
        f"answer from {steered('incorrect')}, and those steered to a harmful one from {steered('harmful')}."
    )
