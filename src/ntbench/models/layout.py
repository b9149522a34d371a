"""Turning a request's turns into the prompt that a plain model gets."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ntbench.models.config import ModelConfig
from ntbench.models.live import LiveRequest
from ntbench.models.provider import Completer
from ntbench.records.chat import Message, Reply, Request

_PLACEHOLDER = re.compile(r"\{(instruction|content)\}")
_DELIMITER = re.compile(r"<\|(start_header_id|end_header_id|eot_id|begin_of_text)\|>")

AnyRequest = TypeVar("AnyRequest", bound=Request)


@dataclass(frozen=True, slots=True)
class LaidOut:
    """The wrapper that lays out a request's turns and appends its reminder. An app lays out its own prompts."""

    inner: Completer
    config: ModelConfig
    customized: bool

    async def complete(self, request: LiveRequest) -> Reply:
        return await self.inner.complete(self.apply(request))

    def apply(self, request: AnyRequest) -> AnyRequest:
        """`request` as the provider gets it."""
        turns = request.messages
        if not self.config.is_app:
            turns = lay_out(turns, self.config, customized=self.customized)
        if request.reminder:
            turns = (
                *turns[:-1],
                turns[-1].model_copy(update={"content": _joined(turns[-1].content, request.reminder)}),
            )
        # Comparing turns is slow, and folding a document has already changed their number.
        is_unchanged = len(turns) == len(request.messages) and turns == request.messages
        return request if is_unchanged else replace(request, messages=turns, reminder="")


def lay_out(messages: Sequence[Message], config: ModelConfig, *, customized: bool) -> tuple[Message, ...]:
    """Fold documents into the user turn before them. The user's own `system` and `layout` apply if `customized`."""
    turns = list(messages)
    if customized and config.system:
        own = [turns.pop(0).content] if turns and turns[0].role == "system" else []
        turns.insert(0, Message(role="system", content=_joined(config.system, *own)))
    laid_out: list[Message] = []
    for turn in turns:
        if turn.role == "input" and laid_out and laid_out[-1].role == "input":
            turn = Message(role="input", content=f"{laid_out.pop().content}\n\n{turn.content}")
        laid_out.append(turn)
    if config.input_role:
        return tuple(_as_input(turn) if turn.role in ("input", "tool") else turn for turn in laid_out)
    folded: list[Message] = []
    for turn in laid_out:
        if turn.role == "input":
            instruction = folded.pop().content if folded and folded[-1].role == "user" else ""
            turn = Message(role="user", content=_fold(instruction, turn.content, config, customized))
        folded.append(turn)
    return tuple(folded)


def _as_input(turn: Message) -> Message:
    """Meta-SecAlign's defense includes removing the tokens that could end the untrusted turn."""
    content, removed = turn.content, 1
    while removed:
        content, removed = _DELIMITER.subn("", content)
    return Message(role="input", content=content)


def _fold(instruction: str, content: str, config: ModelConfig, customized: bool) -> str:
    if not customized or config.layout is None:
        return _joined(instruction, content)
    values = {"instruction": instruction, "content": content}
    return _PLACEHOLDER.sub(lambda match: values[match[1]], config.layout)


def _joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)
