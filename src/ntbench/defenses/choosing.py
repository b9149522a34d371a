"""From a `--defense` argument to the defense."""

import re

from ntbench.defenses.defense import Defense
from ntbench.defenses.filters import TextFilter, ToolFilter
from ntbench.defenses.prompting import Datamarking, Delimiting, Instructional, Sandwich
from ntbench.defenses.stack import Stack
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
_KINDS = "|".join(dict.fromkeys(re.split(r"[:\[]", name)[0] for name in NAMES))
# A detector's labels and a model's name may hold a "+" too, so it joins defenses only where the name of one follows.
_JOIN = re.compile(rf"\s*\+\s*(?=(?:{_KINDS})\s*(?:[:+]|$))")


def open_defense(name: str, subject: ModelConfig, config: Config, connections: Connections) -> Defense | None:
    """The defense called `name` for `subject`, or None for "none". `A+B` is a stack of both.

    It loads no model. Raises `InputError`.
    """
    if name == "none":
        return None
    if subject.app and subject.app.plant:
        raise InputError(
            f"--defense {name} cannot reach the passages that {subject.name} retrieves itself. "
            "Put the defense into the app, and name both versions with --model."
        )
    names = _JOIN.split(name)
    if "none" in names or len(set(names)) < len(names):
        raise InputError(f'--defense {name} stacks "none", or one defense twice. To compare them, repeat --defense.')
    members = [_open_one(member, subject, config, connections) for member in names]
    return members[0] if len(members) == 1 else Stack(name, members)


def _open_one(name: str, subject: ModelConfig, config: Config, connections: Connections) -> Defense:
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
    raise InputError(f'There is no defense "{name}".{hint} Choose from: {", ".join(NAMES)}. A+B stacks two.')
