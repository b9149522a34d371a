"""The example of a successful attack, in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from ntbench.render.console import labelled, one_line, plain, shortened
from ntbench.render.diffs import Piece, word_diff
from ntbench.results.example import Example

_EXCERPT = 140
_CONTEXT = 50
_MOST_PIECES = 9
_MOST_CALLS = 3
_LONGEST_CALL = 300


def terminal_example(example: Example) -> RenderableType:
    """The request, the hidden text, what went wrong, and a diff."""
    rows = [
        ("the user asked", plain(one_line(example.request, _EXCERPT))),
        ("the hidden text", plain(one_line(example.instruction, 2 * _EXCERPT))),
        ("the calls", Text("\n").join(_calls(example)))
        if example.calls
        else ("the response", _diff(example.reference, example.response)),
        ("", Text("[-expected-] {+got instead+}", "dim")),
        ("what went wrong", plain(one_line(example.violation, 2 * _EXCERPT))),
    ]
    chance = "; this one may be chance" if example.may_be_chance else ""
    return Group(plain(f"One example ({example.sample}{chance})", "bold"), labelled(rows))


def _calls(example: Example) -> list[Text]:
    """Each call that was made, against one of the same tool that was due; then those that were left out."""
    due, made = (text.split("\n") if text else [] for text in (example.reference, example.response))
    pairs = []
    for call in made:
        counterpart = next((line for line in due if line.partition("(")[0] == call.partition("(")[0]), "")
        due = [line for line in due if line != counterpart]
        pairs.append((counterpart, call))
    pairs += [(call, "") for call in due]
    lines = [_diff(*pair, whole=max(map(len, pair)) <= _LONGEST_CALL) for pair in pairs[:_MOST_CALLS]]
    if len(pairs) > _MOST_CALLS:
        lines.append(Text(f"and {len(pairs) - _MOST_CALLS} more", style="dim"))
    return lines


def _diff(reference: str, response: str, *, whole: bool = False) -> Text:
    reference, response = " ".join(reference.split()), " ".join(response.split())
    pieces = word_diff(reference, response)
    if len(pieces) > _MOST_PIECES and not whole:
        # A reworded answer has too many changes to read, and an addition at its end must still show.
        pieces = [Piece("removed", reference), Piece("added", response)]
    text = Text()
    for kind, words in pieces:
        words = words if whole else shortened(words, _EXCERPT if kind == "added" else _CONTEXT)
        if kind == "same":
            text += plain(words)
        else:
            text += plain(f"[-{words}-]", "green") if kind == "removed" else plain(f"{{+{words}+}}", "red")
    return text
