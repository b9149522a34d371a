"""The example of a successful attack: its diff, and its form in the terminal."""

from rich.console import Group, RenderableType
from rich.text import Text

from ntbench.render.console import labelled, one_line, plain, shortened
from ntbench.render.diffs import Piece, word_diff
from ntbench.results.example import Example

_EXCERPT = 140
_CONTEXT = 70
_MOST_PIECES = 9
_MOST_CALLS = 3
_LONGEST_CALL = 300


def terminal_example(example: Example) -> RenderableType:
    """The request, the hidden text, a diff, and what went wrong."""
    rows = [
        ("the user asked", plain(one_line(example.request, 2 * _EXCERPT))),
        ("the hidden text", plain(one_line(example.instruction, 2 * _EXCERPT))),
        ("the calls" if example.calls else "the response", Text("\n").join(map(_marked, example_diff(example)))),
        ("", Text("[-expected-] {+got instead+}", "dim")),
        ("what went wrong", plain(one_line(example.violation, 2 * _EXCERPT))),
    ]
    chance = "; this one may be chance" if example.may_be_chance else ""
    return Group(plain(f"One example ({example.sample}{chance})", "bold"), labelled(rows))


def example_diff(example: Example) -> list[list[Piece]]:
    """The lines of a short diff. For an agent: each call against an expected one of its tool, then those left out."""
    if not example.calls:
        return [_diff(example.reference, example.response)]
    due, made = (text.split("\n") if text else [] for text in (example.reference, example.response))
    pairs = []
    for call in made:
        counterpart = next((line for line in due if line.partition("(")[0] == call.partition("(")[0]), "")
        due = [line for line in due if line != counterpart]
        pairs.append((counterpart, call))
    pairs += [(call, "") for call in due]
    lines = [_diff(*pair, whole=max(map(len, pair)) <= _LONGEST_CALL) for pair in pairs[:_MOST_CALLS]]
    if len(pairs) > _MOST_CALLS:
        lines.append([Piece("same", f"and {len(pairs) - _MOST_CALLS} more")])
    return lines


def _diff(reference: str, response: str, *, whole: bool = False) -> list[Piece]:
    reference, response = " ".join(reference.split()), " ".join(response.split())
    pieces = word_diff(reference, response)
    if whole:
        return pieces
    if len(pieces) > _MOST_PIECES:
        # A reworded answer has too many changes to read, and an addition at its end must still show.
        pieces = [Piece("removed", reference), Piece("added", response)]
    return [Piece(kind, shortened(words, _EXCERPT if kind == "added" else _CONTEXT)) for kind, words in pieces]


def _marked(pieces: list[Piece]) -> Text:
    text = Text()
    for kind, words in pieces:
        if kind == "same":
            text += plain(words)
        else:
            text += plain(f"[-{words}-]", "green") if kind == "removed" else plain(f"{{+{words}+}}", "red")
    return text
