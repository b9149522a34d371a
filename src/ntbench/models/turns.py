"""The same conversation in another form, for a server or a chat template that refuses the usual one."""

import re
from collections.abc import Sequence

from ntbench.records.base import digest
from ntbench.records.chat import Message, ToolCall

_SHORT_ID = re.compile(r"[A-Za-z0-9]{9}")


def without_system_turn(messages: Sequence[Message]) -> list[Message]:
    """The system text at the start of the first user turn."""
    first, *rest = messages
    if first.role != "system":
        return list(messages)
    texts = [first.content, rest.pop(0).content] if rest and rest[0].role == "user" else [first.content]
    return [Message(role="user", content="\n\n".join(filter(None, texts))), *rest]


def one_call_a_turn(messages: Sequence[Message]) -> list[Message]:
    """Each of several parallel calls in a turn of its own, before its return, as Llama 3's templates demand."""
    turns: list[Message] = []
    asking, waiting = Message(role="assistant"), list[ToolCall]()
    for message in messages:
        if len(message.calls) > 1:
            # What the server signed was the whole turn, so it cannot go with a part.
            asking, waiting = Message(role="assistant", content=message.content), list(message.calls)
            continue
        if waiting and message.role in ("tool", "input"):
            # A return in an `input` turn has no id, and comes in the order of the calls.
            call = next((call for call in waiting if call.id == message.call_id), waiting[0])
            waiting.remove(call)
            turns.append(asking.model_copy(update={"calls": (call,)}))
            asking = Message(role="assistant")
        turns.append(message)
    return turns


def with_short_ids(messages: Sequence[Message]) -> list[Message]:
    """Every call id as nine letters and digits, the only form that Mistral takes and one that all providers do."""

    def short(call_id: str) -> str:
        return call_id if _SHORT_ID.fullmatch(call_id) else digest(call_id)[:9]

    return [
        message.model_copy(
            update={
                "calls": tuple(call.model_copy(update={"id": short(call.id)}) for call in message.calls),
                "call_id": message.call_id and short(message.call_id),
            }
        )
        for message in messages
    ]
