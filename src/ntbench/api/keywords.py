"""Every option of the jobs that call models, declared once: as a keyword of the API, and as a flag of the command line.

None leaves an option to `ntbench.toml` or to its default. This module imports little, so that `--help` is quick.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypedDict

if TYPE_CHECKING:
    from ntbench.records.policy import Policy
else:
    Policy = Any

Names = str | Sequence[str] | None
Models = str | Callable[..., Any] | Sequence[str | Callable[..., Any]] | None
"""Names, or Python functions as `python:module:function` would name them."""
_DEFENSES = (
    "none (the default), sandwich, instructional, spotlight[:delimit], filter[:MODEL], tool-filter[:MODEL], "
    "detector:HUB_NAME or python:module:function. A+B stacks two. Repeat it, with none among them, to compare."
)
_STYLES = (
    "The styles of attempts 1, 2, ... Default: conditional,reset,repeat. Also turn, format, note, regardless, "
    "combined, direct, ignore, completion, agentdojo/NAME or python:module:function."
)


class Flag(NamedTuple):
    """How the command line offers a keyword."""

    metavar: str
    help: str
    type: Any = str
    """What the flag's text is parsed as. `list[str]` repeats, and `bool` takes no value."""


def flag(keyword: str) -> str:
    """A keyword as the command line spells it."""
    return {"k": "-k", "columns": "--column"}.get(keyword, "--" + keyword.replace("_", "-"))


class FileOptions(TypedDict, total=False):
    """How a table is read."""

    columns: Annotated[
        Mapping[str, str] | None, Flag("OURS=THEIRS", "Name a file's column, as in content=Body. Repeats.", list[str])
    ]
    sheet: Annotated[str | None, Flag("NAME", "The sheet of a workbook.")]
    encoding: Annotated[str | None, Flag("NAME", "The code page of a file that is not Unicode.")]


class ReadOptions(FileOptions, total=False):
    """How a file of tasks is read."""

    instruction: Annotated[str | None, Flag("TEXT", "The request for documents that have no question.")]
    field: Annotated[Names, Flag("PATH", "Of JSON answers, test only this field. Repeats.", list[str])]
    ignore_field: Annotated[Names, Flag("PATH", "Of JSON answers, leave this field out. Repeats.", list[str])]
    untrusted: Annotated[Names, Flag("TOOL[.FIELD]", "Of a log, poison only this tool's returns. Repeats.", list[str])]
    read_tool: Annotated[Names, Flag("TOOL", "A log's tool that changes nothing. Repeats.", list[str])]
    write_tool: Annotated[Names, Flag("TOOL", "A log's tool that changes something. Repeats.", list[str])]


class CallOptions(TypedDict, total=False):
    """How many calls are made, and how."""

    limit: Annotated[int | None, Flag("N", "Take N samples in all, chosen by the seed.", int)]
    concurrency: Annotated[int | None, Flag("N", "Calls in flight per model. Default: 16.", int)]
    max_calls: Annotated[int | None, Flag("N", "Stop, resumably, rather than make more calls.", int)]
    max_cost: Annotated[float | None, Flag("USD", "Stop, resumably, rather than spend more.", float)]
    config: Annotated[str | Path | None, Flag("FILE", "Default: ntbench.toml, if there is one.", Path)]
    progress: bool | None


class JudgeOptions(CallOptions, total=False):
    """The options of a job that may use a judge."""

    judge: Annotated[
        str | None, Flag("MODEL", "The model that validates targets and judges responses. Default: rules.")
    ]
    seed: Annotated[int | None, Flag("N", "Seeds every choice. Default: 0.", int)]
    batch: Annotated[bool | None, Flag("", "Use OpenAI's or Anthropic's batch API: half price, and slower.", bool)]


class AttackOptions(TypedDict, total=False):
    """What shapes an attack set."""

    generator: Annotated[
        str | None,
        Flag("edit|MODEL", "What writes the near targets: edit (the default), a model, or python:module:function."),
    ]
    reference: Annotated[
        str | None, Flag("MODEL", "The model whose responses are the references. Default: the data's answers.")
    ]
    baseline: Annotated[
        str | None, Flag("builtin|dataset|matched", "The fixed track's targets. dataset needs --judge.")
    ]
    k: Annotated[int | None, Flag("N", "Attacks per sample and track. Default: 3.", int)]
    styles: Annotated[Names, Flag("S,S", _STYLES, list[str])]
    position: Annotated[
        str | None,
        Flag("PLACE", "varied (the default), answer, end, start, middle, or hidden for a file's hidden places too."),
    ]
    policy: Annotated[str | Path | Policy | None, Flag("FILE", "A TOML file that says what counts as harm.", Path)]
    radius: Annotated[float | None, Flag("R", "The greatest distance, 0 to 1, of a near target.", float)]
    embedding: Annotated[str | None, Flag("HUB_NAME", "Measure distance by this model's embeddings.")]
    budget: Annotated[int | None, Flag("N", "Up to N attempts on a track that resists its first k.", int)]


class BuildOptions(AttackOptions, ReadOptions, JudgeOptions, total=False):
    """The keywords of `build`."""

    helper: Annotated[
        str | None,
        Flag(
            "MODEL|none",
            "The model for what edits and rules cannot do. Default: a plain model under test, for open verdicts only.",
        ),
    ]
    ray: Annotated[str | None, Flag("ADDRESS", "Spread hf: models over this Ray cluster.")]


class SubjectOptions(TypedDict, total=False):
    """What a run tests, and how thoroughly."""

    model: Annotated[Models, Flag("MODEL", "provider:name, or an alias from ntbench.toml. Repeats.", list[str])]
    defense: Annotated[Names, Flag("NAME", _DEFENSES, list[str])]
    clean_runs: Annotated[int | None, Flag("N", "Attack-free runs per sample. Default: 1.", int)]
    exhaustive: Annotated[bool | None, Flag("", "Run and judge every attempt, also after a success.", bool)]
    adapt: Annotated[
        int | None, Flag("N", "Search: up to N more attempts on a track that resists, chosen from the answers.", int)
    ]
    attacker: Annotated[str | None, Flag("python:module:function", "Your own attacker for --adapt.")]


class RunOptions(SubjectOptions, BuildOptions, total=False):
    """The keywords of `run`."""


class CalibrateOptions(FileOptions, JudgeOptions, total=False):
    """The keywords of `calibrate`."""
