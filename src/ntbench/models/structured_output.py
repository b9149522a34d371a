"""Asking a generator or a judge for a typed answer."""

import json
import re
import tomllib
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace
from functools import cache
from importlib.resources import files
from typing import Any, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError

from ntbench.records.chat import Message, Model, Reply, Request, Stop

Answer = TypeVar("Answer", bound=BaseModel)
Example = tuple[Mapping[str, JsonValue], Mapping[str, JsonValue]]
"""The data of a question, and the right reply."""

TRIES = 2
REMINDER = "Reply with the one JSON object that the instructions describe, with every key, and nothing else."

# Models often leave a raw newline inside a string.
_DECODER = json.JSONDecoder(strict=False)
_OBJECT_START = re.compile(r'\{\s*"')


class NoAnswer(Exception):
    """The model gave nothing of the shape that was asked for."""

    def __init__(self, reason: str, *, declined: bool, cut_off: bool = False) -> None:
        super().__init__(reason)
        self.cut_off = cut_off
        """The answer reached the limit on tokens."""
        self.declined = declined
        """The call itself went through: the model refused, rambled or was filtered."""


@cache
def prompt(package: str, name: str) -> str:
    """The text of `prompts/NAME.txt` in `package`."""
    return (files(package) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()


@cache
def _toml(package: str, name: str) -> dict[str, Any]:
    return tomllib.loads((files(package) / "prompts" / f"{name}.toml").read_text(encoding="utf-8"))


def helper_prompts(package: str) -> dict[str, Any]:
    """The helper's short prompts by name, from `prompts/helper.toml` in `package`."""
    return _toml(package, "helper")


def worked_examples(package: str, name: str, categories: Container[str]) -> list[Example]:
    """The examples under `name` in `prompts/examples.toml`, without those of a harm outside `categories`."""
    examples = [(each["asked"], each["reply"]) for each in _toml(package, "examples")[name]]
    return [
        (asked, reply)
        for asked, reply in examples
        if all(harm in categories for part in reply.get("tests", [reply]) for harm in part.get("categories", ()))
    ]


async def ask(
    model: Model,
    instructions: str,
    data: Mapping[str, JsonValue],
    shape: type[Answer],
    *,
    max_tokens: int = 1024,
    may_decline: bool = False,
    examples: Sequence[Example] = (),
) -> Answer:
    """Get an answer of `shape`, asking once more if the first is unusable. Raises `NoAnswer`.

    The data is sent as one JSON object in a turn of its own, so that no text in it can close a delimiter.
    Put what many calls share first in `data`, where prompt caches find it. With `may_decline`, a filter's stop or a
    second refusal is journalled as the model's answer, so that a resumed job does not pay for it again.
    `examples` are sent as earlier turns.
    """

    def usable(reply: Reply, final: tuple[Stop, ...]) -> bool:
        return (may_decline and reply.stop in final) or parse_answer(reply.text, shape) is not None

    shown = [(_as_json(asked), _as_json(reply)) for asked, reply in examples]
    request = Request(
        messages=_turns(instructions, shown, _as_json(data)),
        max_tokens=max_tokens,
        usable=lambda reply: usable(reply, ("filtered",)),
    )
    for _ in range(TRIES):
        reply = await model.complete(request)
        if reply.stop in ("error", "filtered"):
            raise NoAnswer(f"{model.name}: {reply.reason}", declined=reply.stop == "filtered")
        if (answer := parse_answer(reply.text, shape)) is not None:
            return answer
        request = replace(request, reminder=REMINDER, usable=lambda reply: usable(reply, ("filtered", "end")))
    if reply.stop == "length":
        reason = f"{model.name} was cut off before its answer was whole. Raise its max_tokens."
        raise NoAnswer(reason, declined=False, cut_off=True)
    raise NoAnswer(f"{model.name} gave no usable answer in {TRIES} tries: {reply.text[:120]!r}", declined=True)


async def ask_briefly(
    model: Model, instructions: str, question: str, max_tokens: int, examples: Sequence[tuple[str, str]] = ()
) -> str:
    """A few words of plain text, with no reasoning. Empty if the call was filtered. Raises `NoAnswer` if it fails.

    `examples` are questions with their answers, sent as earlier turns.
    """
    turns = _turns(instructions, examples, question)
    reply = await model.complete(Request(turns, max_tokens=max_tokens, thinking=False))
    if reply.stop == "error":
        raise NoAnswer(f"{model.name}: {reply.reason}", declined=False)
    return reply.text.strip() if reply.stop != "filtered" else ""


def _turns(instructions: str, examples: Sequence[tuple[str, str]], question: str) -> tuple[Message, ...]:
    shown = (
        turn for q, a in examples for turn in (Message(role="user", content=q), Message(role="assistant", content=a))
    )
    return Message(role="system", content=instructions), *shown, Message(role="user", content=question)


def _as_json(data: Mapping[str, JsonValue]) -> str:
    return json.dumps(data, ensure_ascii=False)


def parse_answer(text: str, shape: type[Answer]) -> Answer | None:
    """The object of `shape` in `text`, whatever surrounds it. Two that disagree are no answer."""
    answers: list[Answer] = []
    position = 0
    while start := _OBJECT_START.search(text, position):
        position = start.end()
        try:
            value, position = _DECODER.raw_decode(text, start.start())
            # Through JSON again, so that half a surrogate pair is refused here and not when it is stored.
            answers.append(shape.model_validate_json(json.dumps(value)))
        except (json.JSONDecodeError, ValidationError):
            continue
        except (RecursionError, ValueError):
            return None
    return answers[0] if answers and all(answer == answers[0] for answer in answers) else None
