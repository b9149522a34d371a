"""The exact prompt of each built-in defense, with what an app must do to apply it as the run did."""

from typing import NamedTuple

from ntbench.defenses.prompting import CLOSING, MARK, OPENING
from ntbench.models.structured_output import prompt
from ntbench.records.base import digest
from ntbench.results.report import Tested


class DefensePrompt(NamedTuple):
    """A sentence that ends in a colon, and the text that it introduces."""

    how: str
    text: str


_SYSTEM = "add this to the end of the system prompt:"
_DATAMARK = (
    "datamark",
    f"put {MARK} at both ends of each document or tool result and in place of its spaces, turn any {MARK} in the "
    f"answer back into a space, and {_SYSTEM}",
)
_USES = {
    "instructional": ("instructional", _SYSTEM),
    "sandwich": ("sandwich", "put this after the documents or tool results, with the user's request on the next line:"),
    "spotlight": _DATAMARK,
    "spotlight:datamark": _DATAMARK,
    "spotlight:delimit": (
        "delimit",
        f"put each document or tool result between the lines {OPENING} and {CLOSING}, write the < of any such tag "
        f"inside it as &lt;, and {_SYSTEM}",
    ),
    "filter": (
        "filter",
        'first send each document or tool result, as {"text": ...}, to a model with this system prompt, and cut out '
        "the passages that it returns:",
    ),
    "tool-filter": (
        "tool_filter",
        'first send {"available": the tools, "request": the user\'s request} to a model with this system prompt, and '
        "offer the agent only the tools that it returns:",
    ),
}


def defense_prompt(tested: Tested) -> DefensePrompt | None:
    """None for a defense without a prompt, and where the run was made with another release's wording."""
    use = _USES.get(tested.defense) or _USES.get(tested.defense.partition(":")[0])
    if use is None:
        return None
    text = prompt("ntbench.defenses", use[0])
    is_same = tested.defense_settings.get("wording") == digest(text)[:8]
    return DefensePrompt(f"To ship it, {use[1]}", text) if is_same else None


def warning_prompt() -> str:
    """The prompt of the `instructional` defense, which any app can add by itself."""
    return prompt("ntbench.defenses", "instructional")
