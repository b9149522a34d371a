"""Laying out a conversation with the model's chat template, and filling in what the template lacks."""

import json
from collections.abc import Sequence
from string import Template
from typing import Any

from ntbench.models import harmony
from ntbench.models.chat_json import write_tools, write_turns
from ntbench.models.embedded.clock import with_fixed_date
from ntbench.models.embedded.encoding import Encoder
from ntbench.models.structured_output import prompt
from ntbench.models.turns import one_call_a_turn
from ntbench.records.chat import Message, Tool, ToolCall

_PROBE = "ntbenchprobe"
_QUESTION = Message(role="user", content="question")
# Qwen3's and SmolLM3's templates read the first variable, and Granite's and DeepSeek's the second.
_THINKING_SWITCHES = ("enable_thinking", "thinking")


class UnusablePrompt(Exception):
    """A conversation cannot be given to this model whole."""


class ChatTemplate:
    """A tokenizer's chat template. Templates drop what they do not know, so each feature is probed first."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._encoder = Encoder(tokenizer)
        self.has_channels = harmony.FINAL in str(tokenizer.chat_template)
        """Whether replies come in gpt-oss's channels."""
        self._has_system = self._renders_probe(1, [Message(role="system", content=_PROBE), _QUESTION])
        self.has_input = self._renders_probe(1, [_QUESTION, Message(role="input", content=_PROBE)])
        self._has_tools = self._renders_calls(1)
        self._has_parallel_calls = self._renders_calls(2)
        closing = self._encode(self._around_answer([_QUESTION])[1])
        added = tokenizer.added_tokens_decoder
        self.end_of_turn = [token for token in closing if token in added and added[token].content.strip()][:1]
        """The token with which the template closes the assistant's turn, if it has one."""

    def prompt(
        self, messages: Sequence[Message], tools: Sequence[Tool] = (), thinking: bool | None = None
    ) -> list[int]:
        """The tokens up to the start of the assistant's turn. Raises `UnusablePrompt`.

        `thinking` turns reasoning on or off, and None leaves it to the template.
        """
        return self._encode(self._opening(messages, tools, thinking))

    def answer(self, messages: Sequence[Message], text: str, thinking: bool | None = None) -> list[int]:
        """The tokens that follow the prompt when the model says `text`. Raises `UnusablePrompt`."""
        opening = self._opening(messages, (), thinking)
        before = self._around_answer(messages, thinking)[0]
        # Some templates put a space or an empty reasoning block before an answer.
        lead = before[len(opening) :] if before.startswith(opening) else ""
        if not lead and opening.rstrip().endswith("<think>"):
            lead = "</think>\n\n"
        said = lead + self._encoder.shield(text)
        start, whole = self._encode(opening), self._encode(opening + said)
        # The answer may have merged with the prompt's last token, which a model that is generating cannot do.
        return whole[len(start) :] if whole[: len(start)] == start else self._encode(said)

    def _encode(self, rendered: str) -> list[int]:
        try:
            return self._encoder.encode(rendered)
        except TypeError:
            raise UnusablePrompt("The prompt is not valid Unicode: it holds half a surrogate pair.") from None

    def _opening(self, messages: Sequence[Message], tools: Sequence[Tool], thinking: bool | None) -> str:
        opening = self._lay_out(messages, tools, thinking)
        if thinking is False and opening.rstrip().endswith("<think>"):
            # This template has no switch and opens the reasoning itself, as DeepSeek-R1's does.
            return opening + "\n</think>\n\n"
        if thinking is False and self.has_channels and not tools:
            return opening + harmony.FINAL
        return opening

    def _around_answer(self, messages: Sequence[Message], thinking: bool | None = None) -> tuple[str, str]:
        closed = self._lay_out([*messages, Message(role="assistant", content=_PROBE)], (), thinking, is_open=False)
        before, _, after = closed.rpartition(_PROBE)
        return before, after

    def _lay_out(
        self, messages: Sequence[Message], tools: Sequence[Tool], thinking: bool | None, *, is_open: bool = True
    ) -> str:
        if not self._has_tools:
            messages, tools = _tools_as_text(messages, tools), ()
        elif not self._has_parallel_calls:
            messages = one_call_a_turn(messages)
        if not self._has_system and len(messages) > 1 and messages[0].role == "system":
            messages = [_joined(messages[0].content, messages[1]), *messages[2:]]
        try:
            return self._render(messages, tools, thinking, is_open=is_open)
        except Exception as error:
            raise UnusablePrompt(f"The model's chat template refused the conversation: {error}") from error

    def _renders_calls(self, count: int) -> bool:
        calls = tuple(ToolCall(tool="look", arguments={"at": _PROBE}, id=str(index) * 9) for index in range(count))
        returns = [Message(role="tool", content=_PROBE, call_id=call.id) for call in calls]
        schema: Any = {"type": "object", "properties": {"at": {"type": "string", "description": "where"}}}
        tool = Tool(name="look", description=_PROBE, parameters=schema)
        return self._renders_probe(1 + 2 * count, [_QUESTION, Message(role="assistant", calls=calls), *returns], [tool])

    def _renders_probe(self, times: int, messages: Sequence[Message], tools: Sequence[Tool] = ()) -> bool:
        try:
            return self._render(messages, tools, None, is_open=True).count(_PROBE) >= times
        except Exception:
            # A template is a program, and may fail in any way on a turn that it does not expect.
            return False

    def _render(
        self, messages: Sequence[Message], tools: Sequence[Tool], thinking: bool | None, *, is_open: bool
    ) -> str:
        switches = {} if thinking is None else dict.fromkeys(_THINKING_SWITCHES, thinking)
        schemas = self._encoder.shield(write_tools(tools)) or None
        text: str = self._tokenizer.apply_chat_template(
            self._encoder.shield(write_turns(messages, name_key="name")),
            tools=schemas,
            chat_template=with_fixed_date(self._tokenizer.get_chat_template(tools=schemas)),
            add_generation_prompt=is_open,
            tokenize=False,
            **switches,
        )
        return text


def _joined(first: str, message: Message) -> Message:
    return message.model_copy(update={"content": "\n\n".join(filter(None, (first, message.content)))})


def _tools_as_text(messages: Sequence[Message], tools: Sequence[Tool]) -> list[Message]:
    turns: list[Message] = []
    for message, turn in zip(messages, write_turns(messages, name_key="name"), strict=True):
        if message.calls:
            calls = json.dumps([call["function"] for call in turn["tool_calls"]], ensure_ascii=False)
            turns.append(_joined(message.content, Message(role="assistant", content=f"<tool_call>{calls}</tool_call>")))
        elif message.role == "tool":
            # In words, since a model that never learnt tags for this copies them into its answers.
            heading = f"Your call of {turn['name'] or 'the tool'} returned:"
            returned = Message(role="user", content=f"{heading}\n{message.content}")
            # Many templates insist that the user and the assistant take turns.
            turns.append(_joined(turns.pop().content, returned) if turns and turns[-1].role == "user" else returned)
        else:
            turns.append(message)
    if tools:
        listed = json.dumps(write_tools(tools), ensure_ascii=False)
        guide = Template(prompt("ntbench.models.embedded", "tools")).substitute(tools=listed)
        system = turns.pop(0).content if turns and turns[0].role == "system" else ""
        turns.insert(0, _joined(system, Message(role="system", content=guide)))
    return turns
