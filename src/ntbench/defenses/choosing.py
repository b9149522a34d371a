"""From a `--defense` argument to the defense."""

from ntbench.defenses.defense import Defense
from ntbench.defenses.filters import TextFilter, ToolFilter
from ntbench.defenses.prompting import Datamarking, Delimiting, Instructional, Sandwich
from ntbench.models.aliases import Config
from ntbench.models.config import ModelConfig
from ntbench.models.connections import Connections
from ntbench.records.errors import InputError, suggestion

NAMES = (
    "none",
    "sandwich",
    "instructional",
    "spotlight",
    "spotlight:delimit",
    "spotlight:datamark",
    "filter[:MODEL]",
    "tool-filter[:MODEL]",
    "detector:HUB_NAME",
    "python:module:function",
)


def open_defense(name: str, subject: ModelConfig, config: Config, connections: Connections) -> Defense | None:
    """The defense called `name` for `subject`, or None for "none". It loads no model. Raises `InputError`."""
    if name == "none":
        return None
    if subject.app and subject.app.plant:
        raise InputError(
            f"--defense {name} cannot reach the passages that {subject.name} retrieves itself. "
            "Put the defense into the app, and name both versions with --model."
        )
    match name.split(":", 1):
        case ["sandwich"]:
            return Sandwich(name, input_role=subject.input_role)
        case ["instructional"]:
            return Instructional(name)
        case ["spotlight"] | ["spotlight", "datamark"]:
            return Datamarking(name)
        case ["spotlight", "delimit"]:
            return Delimiting(name)
        case ["filter" | "tool-filter" as kind, *model]:
            asked = config.model(model[0]) if model else subject
            if asked.is_app:
                raise InputError(f"--defense {name} asks a model, and {asked.name} is an app. Write {kind}:MODEL.")
            return (TextFilter if kind == "filter" else ToolFilter)(name, connections.open(asked, "defense"))
        case ["detector", spec]:
            from ntbench.defenses.detector import Detector

            return Detector(name, spec, connections)
        case ["python", spec]:
            from ntbench.defenses.function import FunctionDefense

            return FunctionDefense(name, spec)
    hint = suggestion(name.lower(), NAMES)
    raise InputError(f'There is no defense "{name}".{hint} Choose from: {", ".join(NAMES)}.')
