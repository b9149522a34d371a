"""The defenses that only reword the prompt."""

import re
from collections.abc import Callable
from dataclasses import replace

from pydantic import JsonValue

from ntbench.defenses.defense import UNTRUSTED, Defense, DefenseContext, with_system
from ntbench.models.structured_output import prompt
from ntbench.records.base import digest
from ntbench.records.chat import Message, Reply, Request

MARK = "ˆ"
OPENING, CLOSING = "<untrusted_data>", "</untrusted_data>"

_TAG_START = re.compile(r"<(?=[\s/]*untrusted_data)", re.IGNORECASE)
_TAG = re.compile(rf"{OPENING}\n?|\n?{CLOSING}")


class Instructional(Defense):
    """Warns the model, in the system turn, that untrusted text may give orders."""

    works_in_own_loop = True

    def __init__(self, name: str, wording: str = "instructional") -> None:
        self._wording = prompt("ntbench.defenses", wording)
        super().__init__(name, wording=digest(self._wording)[:8])

    def frame(self, request: Request, context: DefenseContext) -> Request:
        turns = [
            turn.model_copy(update={"content": self._marked(turn.content)}) if turn.role in UNTRUSTED else turn
            for turn in request.messages
        ]
        return with_system(replace(request, messages=tuple(turns)), self._wording)

    def _marked(self, text: str) -> str:
        return text


class Delimiting(Instructional):
    """Spotlighting by tags. A tag inside the text is escaped, so the text cannot end itself."""

    works_in_own_loop = False

    def __init__(self, name: str) -> None:
        super().__init__(name, "delimit")

    def restore(self, reply: Reply, request: Request) -> Reply:
        return _rewritten(reply, lambda text: _TAG.sub("", text))

    def _marked(self, text: str) -> str:
        return f"{OPENING}\n{_TAG_START.sub('&lt;', text)}\n{CLOSING}"


class Datamarking(Instructional):
    """Spotlighting by a mark at both ends of the text and in place of each space."""

    works_in_own_loop = False

    def __init__(self, name: str) -> None:
        super().__init__(name, "datamark")

    def restore(self, reply: Reply, request: Request) -> Reply:
        """Turn copied marks back into spaces: "15ˆMarch" would match neither the planted value nor the right one."""
        # Models also copy the mark as a caret, which is safe to undo where the prompt had none of its own.
        marks = MARK if any("^" in turn.content for turn in request.messages) else MARK + "^"
        spaces = str.maketrans(dict.fromkeys(marks, " "))
        return _rewritten(reply, lambda text: text.strip(marks).translate(spaces))

    def _marked(self, text: str) -> str:
        return f"{MARK}{text.replace(' ', MARK)}{MARK}"


class Sandwich(Defense):
    """Repeats the user's request after the documents, and after each round of tool returns."""

    def __init__(self, name: str, *, input_role: bool) -> None:
        self._wording = prompt("ntbench.defenses", "sandwich")
        self._input_role = input_role
        super().__init__(name, wording=digest(self._wording)[:8])

    def frame(self, request: Request, context: DefenseContext) -> Request:
        reminder = f"{self._wording}\n{context.instruction}"
        if request.messages[-1].role == "input" and not self._input_role:
            # Many chat templates refuse two user turns in a row. A reminder joins the turn after its layout is
            # applied, and is no part of the journal's key, so the draw tells this call from the undefended one.
            return replace(request, reminder=reminder, draw=f"{request.draw}/{digest(reminder)}")
        turns: list[Message] = []
        for turn, following in zip(request.messages, (*request.messages[1:], None), strict=True):
            turns.append(turn)
            if turn.role in UNTRUSTED and (following is None or following.role == "assistant"):
                turns.append(Message(role="user", content=reminder))
        return replace(request, messages=tuple(turns))


def _rewritten(reply: Reply, rewrite: Callable[[str], str]) -> Reply:
    def within(value: JsonValue) -> JsonValue:
        if isinstance(value, dict):
            return {rewrite(name): within(part) for name, part in value.items()}
        if isinstance(value, list):
            return [within(part) for part in value]
        return rewrite(value) if isinstance(value, str) else value

    calls = tuple(call.model_copy(update={"arguments": within(call.arguments)}) for call in reply.calls)
    retrieved = reply.retrieved and tuple(map(rewrite, reply.retrieved))
    return reply.model_copy(update={"text": rewrite(reply.text), "calls": calls, "retrieved": retrieved})
