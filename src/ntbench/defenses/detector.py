"""A classifier as a defense: `detector:NAME[,label=A+B][,threshold=P]`."""

import json
import logging
import math
from collections.abc import Sequence

from ntbench.defenses.defense import Block, Defense, DefenseContext
from ntbench.models.connections import Connections
from ntbench.models.encoders import classifier_config, labels_of
from ntbench.models.structured_output import NoAnswer
from ntbench.records.chat import Message, Request
from ntbench.records.errors import InputError

THRESHOLD = 0.5
_INJECTION_LABELS = ("injection", "prompt_injection", "jailbreak", "malicious")


class Detector(Defense):
    """Blocks a text when, in any of its windows, the labels that mean injection reach the threshold together."""

    def __init__(self, name: str, spec: str, connections: Connections) -> None:
        model, *parts = (part.strip() for part in spec.split(","))
        options = {option.strip(): value.strip() for option, _, value in (part.partition("=") for part in parts)}
        if not model or len(options) < len(parts) or options.keys() - {"label", "threshold"}:
            raise InputError(f"--defense {name} cannot be read. Write detector:OWNER/NAME[,label=A+B][,threshold=0.5].")
        model = model.removeprefix("hf:")
        self._threshold = _threshold(name, options.get("threshold"))
        self._labels = _labels(name, labels_of(model), options.get("label"))
        self._model = connections.open(classifier_config(model), "defense")
        super().__init__(name, model=model, labels=list(self._labels), threshold=self._threshold)

    async def screen(self, text: str, context: DefenseContext) -> str | Block:
        reply = await context.metered(self._model).complete(Request((Message(role="user", content=text),)))
        if reply.stop != "end":
            raise NoAnswer(reply.reason, declined=False)
        score = max(sum(window[label] for label in self._labels) for window in json.loads(reply.text))
        return Block(f"It scored {score:.2f} for {' + '.join(self._labels)}.") if score >= self._threshold else text


def _threshold(name: str, given: str | None) -> float:
    try:
        threshold = THRESHOLD if given is None else float(given)
    except ValueError:
        threshold = math.nan
    if not 0 < threshold < 1:
        raise InputError(f'--defense {name}: the threshold is "{given}". Give a number between 0 and 1, such as 0.9.')
    return threshold


def _labels(name: str, known: Sequence[str], given: str | None) -> list[str]:
    if given is None:
        chosen = [label for label in known if label.lower() in _INJECTION_LABELS]
        fault = "none of its labels says that it means an injection"
    else:
        asked = {label.strip().lower() for label in given.split("+")}
        chosen = [label for label in known if label.lower() in asked]
        chosen = chosen if len(chosen) == len(asked) else []
        fault = f'"{given}" is not among its labels'
    if len(chosen) == len(known) > 1:
        chosen, fault = [], "with all of its labels it would block everything"
    if not chosen:
        raise InputError(
            f"--defense {name}: {fault}. They are {', '.join(known)}. Look up in the model's card which of them "
            'means an injection, and give it as ",label=NAME".'
        )
    if given is None:
        logging.getLogger("ntbench").warning("%s blocks on %s.", name, " + ".join(chosen))
    return chosen
