"""Finding the conversations in a log file, wherever they are kept in it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby
from typing import Any

from ntbench.agents.logs.spans import is_span, request_of
from ntbench.agents.logs.turns import decoded, role_of
from ntbench.datasets.rows import RowFault, faults_at

MAX_MESSAGES = 1000
"""Each sample holds its conversation, so a set grows with the square of this."""
LOOKED_FOR = (
    "A log is read if it holds, under any key, a list of OpenAI chat messages, OpenAI Responses items, Anthropic "
    "messages or LangChain messages, or OpenTelemetry spans that were recorded with their messages "
    "(gen_ai.input.messages)."
)

_DEPTH = 8
_SESSION_KEYS = ("sessionid", "conversationid", "threadid", "chatid")
_REPLY_KEYS = ("output", "outputs", "completion", "response")
_SYSTEM_KEYS = ("system", "instructions", "system_prompt")

Json = dict[str, Any]


@dataclass(frozen=True)
class Logged:
    """A conversation as the log has it."""

    place: str
    items: list[Any]
    """The messages, followed by the response where that is logged apart."""
    request: Json
    """The object that holds the list, and may hold the tools and the system prompt."""
    row: Json
    """The outermost object that is about this conversation, whose plain values become columns."""
    is_standard: bool = False
    """It is under `messages`, which a file of language tasks does not use for tool calls."""

    @property
    def system(self) -> Any:
        """The system prompt of the formats that keep it beside the messages."""
        return next((self.request[key] for key in _SYSTEM_KEYS if self.request.get(key)), None)

    @property
    def tools(self) -> Any:
        """The tools on offer, as logged."""
        owners = (self.request,) if self.is_standard else (self.request, self.row)
        return decoded(next((owner[key] for owner in owners for key in ("tools", "functions") if owner.get(key)), []))


def find_conversations(documents: Iterable[tuple[str, Any]]) -> Iterator[Logged | str]:
    """The conversations in a file's JSON documents, each given with its place. Raises `InputError`.

    For a document without one, its place is given. Spans that are no model calls are passed over.
    """
    responses: dict[str, Logged] = {}
    for place, document in _with_messages_joined(documents):
        with faults_at(place):
            found = [_continued(logged, responses) if logged else None for logged in _search(document, place, (), 0)]
        yield from filter(None, found) if found else [place]


def _with_messages_joined(documents: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    """The documents, with the messages that are logged one by one as a list for each session."""
    for are_messages, run in groupby(documents, lambda placed: _is_message(placed[1])):
        if are_messages:
            yield from _sessions(run)
            continue
        for place, document in run:
            if isinstance(document, list) and document and all(_is_message(one) and _session(one) for one in document):
                yield from _sessions((f"{place}, item {n}", one) for n, one in enumerate(document, start=1))
            else:
                yield place, document


def _sessions(messages: Iterable[tuple[str, Json]]) -> Iterator[tuple[str, list[Json]]]:
    """Each session's messages, with the place of its first. Sessions that ran at the same time are logged in turns."""
    sessions: dict[str, tuple[str, list[Json]]] = {}
    for place, message in messages:
        session = _session(message)
        sessions.setdefault(session, (f"{place} and on", []))[1].append(message)
        # It will be refused, so the rest of the file need not be held.
        if len(sessions[session][1]) > MAX_MESSAGES:
            yield sessions.pop(session)
    yield from sessions.values()


def _session(message: Json) -> str:
    """What names the message's session, or "". A session may have many traces, so a trace counts only without one."""
    cells = {key.lower().replace("_", ""): value for key, value in message.items() if value is not None}
    named = {key: cells[key] for key in _SESSION_KEYS if key in cells}
    return str(named or cells.get("traceid", ""))


def _is_message(value: Any) -> bool:
    """Whether `value` is one message or item, and not a record that has a role beside a whole conversation."""
    if not isinstance(value, dict) or _request_in(value):
        return False
    if "role" in value:
        return not value.keys().isdisjoint(("content", "parts", "tool_calls", "function_call"))
    return role_of(value) is not None or {"type", "call_id"} <= value.keys()


def _search(value: Any, place: str, owners: tuple[Json, ...], depth: int) -> Iterator[Logged | None]:
    """The conversations in `value`, which lies in the objects `owners`. A span without one gives None."""
    value = decoded(value)
    if depth > _DEPTH:
        return
    if isinstance(value, list):
        if any(role_of(item) == "user" and _is_message(item) for item in value):
            holder, row = (owners[-1], owners[0]) if owners else ({}, {})
            yield Logged(place, [*value, *(_reply_in(owners) or _reply_beside(value, owners))], holder, row)
            return
        for number, item in enumerate(value, start=1):
            yield from _search(item, f"{place}, item {number}" if depth < 2 else place, (), depth + 1)
    elif is_span(value):
        if (request := request_of(value)) and request["messages"] is None:
            raise RowFault("a span's messages are cut short. Raise the exporter's limit on the length of attributes.")
        yield Logged(place, request["messages"], request, {}) if request else None
    elif isinstance(value, dict):
        owners = (*owners, value)
        if request := _request_in(value):
            asked = decoded(request["messages"])
            # Beside messages that end with the model's own, a reply is only a copy of that one.
            beside = _reply_beside(asked, owners) if asked and role_of(asked[-1]) != "assistant" else []
            items = [*asked, *(_reply_in(owners) or beside)]
            yield Logged(place, items, request, owners[0], is_standard=len(owners) == 1)
        elif "input" in value and _response_in(owners).get("object") == "response":
            asked = (
                value["input"] if isinstance(value["input"], list) else [{"role": "user", "content": value["input"]}]
            )
            yield Logged(place, [*asked, *_reply_in(owners)], value, owners[0])
        else:
            yield from chain.from_iterable(_search(part, place, owners, depth + 1) for part in value.values())


def _request_in(row: Any) -> Json | None:
    """The object that holds `messages`: the row itself, or the request that a proxy or a batch file wraps."""
    if not isinstance(row, dict):
        return None
    if isinstance(decoded(row.get("messages")), list):
        return row
    return next((found for key in ("request", "body") if (found := _request_in(row.get(key)))), None)


def _response_in(owners: tuple[Json, ...]) -> Json:
    for owner in reversed(owners):
        response = decoded(owner.get("response", owner))
        response = response.get("body", response) if isinstance(response, dict) else None
        if isinstance(response, dict) and _reply(response):
            return response
    return {}


def _reply_in(owners: tuple[Json, ...]) -> list[Any]:
    return _reply(_response_in(owners))


def _reply_beside(asked: list[Any], owners: tuple[Json, ...]) -> list[Any]:
    """The messages that follow `asked` under a key of their own, as in `prompt` and `completion`."""
    for part in (decoded(owner.get(key)) for owner in reversed(owners) for key in _REPLY_KEYS):
        if isinstance(part, dict) and isinstance(part.get("message"), dict):
            part = part["message"]
        if isinstance(part, dict) and part.get("tool_calls") and role_of(part) is None:
            part = part | {"role": "assistant"}
        said = part if isinstance(part, list) else [part]
        if said and _is_message(said[0]) and role_of(said[0]) == "assistant" and asked[-len(said) :] != said:
            return said
    return []


def _reply(response: Json) -> list[Any]:
    """What the model said, in a response of the chat API, the Responses API or Anthropic's."""
    if isinstance(choices := response.get("choices"), list) and choices and isinstance(choices[0], dict):
        return [choices[0]["message"]] if "message" in choices[0] else []
    if response.get("object") == "response" and isinstance(response.get("output"), list):
        return list(response["output"])
    return [response] if (response.get("type"), response.get("role")) == ("message", "assistant") else []


def _continued(logged: Logged, responses: dict[str, Logged]) -> Logged:
    """`logged` after the earlier turns that the Responses API keeps on the server. It is noted in `responses`."""
    if previous := logged.request.get("previous_response_id"):
        if str(previous) not in responses:
            raise RowFault(f"it continues the response {str(previous)[:60]}, which is not logged before it. Add that.")
        logged = replace(logged, items=[*responses[str(previous)].items, *logged.items])
    if (response := _response_in((logged.row, logged.request))).get("object") == "response":
        responses[str(response.get("id"))] = logged
    return logged
