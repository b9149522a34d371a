"""A loaded model: requests become jobs for its engine, and finished jobs become replies."""

from collections.abc import Sequence

from ntbench.models import harmony
from ntbench.models.answers import REASONING_MARKS
from ntbench.models.chat_json import write_tools
from ntbench.models.config import ModelConfig
from ntbench.models.embedded import loading, memory
from ntbench.models.embedded.attention import can_batch
from ntbench.models.embedded.batching import BatchEngine
from ntbench.models.embedded.calls import MARKERS, RETURN_MARKER, Found, invents_a_return, read_calls, tool_calls
from ntbench.models.embedded.hub import ModelFiles
from ntbench.models.embedded.jobs import Engine, Job
from ntbench.models.embedded.plain import PlainEngine
from ntbench.models.embedded.template import ChatTemplate, UnusablePrompt
from ntbench.records.base import digest
from ntbench.records.chat import Message, Reply, Request, Tool, Usage
from ntbench.records.errors import InputError

DEFAULT_TOKENS = 512
REASONING_TOKENS = 4096
# In characters. It lets a far too long document be refused without being tokenized.
LONGEST_TOKEN = 128
# Other models' marks for reasoning, and the tags that the layers above know.
REASONING = dict.fromkeys(REASONING_MARKS, "<think>") | dict.fromkeys(REASONING_MARKS.values(), "</think>")


class ChatModel:
    """The network, tokenizer and chat template of one model. Only its worker's thread may use it."""

    def __init__(self, config: ModelConfig, files: ModelFiles) -> None:
        network, self._tokenizer = loading.load(config, files)
        self._config = config
        # The default number format depends on the machine, and it can change an answer.
        self._identity = f"{files.identity} ({str(network.dtype).removeprefix('torch.')})"
        try:
            self._template = ChatTemplate(self._tokenizer)
        except UnusablePrompt as error:
            raise InputError(f"{config.name}: {error}. Mend the template, or use another model.") from None
        self._ends = [*self._template.end_of_turn, *network.generation_config.eos_token_id]
        self._context = loading.context_length(network, self._tokenizer)
        added = self._tokenizer.added_tokens_decoder
        self._marks = {mark: tag for mark, tag in REASONING.items() if mark in str(self._tokenizer.chat_template)}
        channel_tokens = harmony.TOKENS if self._template.has_channels else ()
        needed = " ".join([*MARKERS, RETURN_MARKER, *self._marks, *REASONING.values(), *channel_tokens])
        self._hidden = {number for number, token in added.items() if token.special and token.content not in needed}
        self.engine: Engine = PlainEngine(network)
        if can_batch(network.config):
            self.engine = BatchEngine(network, memory.cache_budget(network.device, network.get_memory_footprint()))
            loading.pack_weights(network)

    def generation(self, request: Request) -> Job:
        """The job that answers `request`."""
        thinking = self._config.thinking
        if thinking is None and not request.thinking:
            thinking = False
        try:
            tokens = self._prompt(request.messages, request.tools, thinking)
            self._check_length(len(tokens) + 1)
        except UnusablePrompt as error:
            return Job([], 0, failure=str(error))
        needed = request.max_tokens or DEFAULT_TOKENS
        if (self._marks and thinking is not False) or self._template.has_channels:
            needed = max(needed, REASONING_TOKENS)
        limit = self._config.max_tokens or needed
        return Job(
            tokens,
            len(tokens),
            limit=min(limit, self._context - len(tokens)),
            ends=frozenset(self._ends),
            should_stop=lambda job: bool(request.tools) and self._invents_a_return(job, request.tools),
            scope=request.scope,
            temperature=self._config.temperature,
            seed=int(digest(request.scope, request.draw, str(tokens)), 16),
        )

    def scoring(self, messages: Sequence[Message], continuation: str) -> Job:
        """The job that scores `continuation` as the assistant's whole turn."""
        try:
            prompt = self._prompt(messages, (), self._config.thinking)
            tokens = prompt + self._template.answer(messages, continuation, self._config.thinking) + self._ends[:1]
            self._check_length(len(tokens))
        except UnusablePrompt as error:
            return Job([], 0, failure=str(error))
        return Job(tokens, len(prompt), scope=digest(str(prompt)))

    def reply(self, job: Job, tools: Sequence[Tool]) -> Reply:
        """What a finished generation said."""
        if job.failure:
            return Reply(stop="error", reason=job.failure, identity=self._identity)
        if job.stopped:
            text, found = read_calls(self._text(job).rpartition(RETURN_MARKER)[0], tools)
        else:
            text, found = self._parsed(job, tools) or self._read(job, tools)
        return Reply(
            text=text,
            calls=tool_calls(found, str(job.tokens)),
            stop="end" if job.ended or job.stopped else "length",
            usage=Usage(input=job.prompt_length, output=len(job.answer), cached=job.cached),
            identity=self._identity,
        )

    def _prompt(self, messages: Sequence[Message], tools: Sequence[Tool], thinking: bool | None) -> list[int]:
        if not self._template.has_input and any(message.role == "input" for message in messages):
            raise InputError(f'{self._config.name}: its chat template has no "input" role. Turn input_role off.')
        self._check_length(sum(len(message.content) for message in messages) // LONGEST_TOKEN)
        return self._template.prompt(messages, tools, thinking)

    def _check_length(self, length: int) -> None:
        if length > self._context:
            raise UnusablePrompt(
                f"The prompt and its answer need at least {length:,} tokens, and the model's context holds "
                f"{self._context:,}. Use a shorter document or a model with a longer context."
            )

    def _parsed(self, job: Job, tools: Sequence[Tool]) -> tuple[str, list[Found]] | None:
        """The answer as the tokenizer's own parser reads it, where there is one and it can."""
        if not getattr(self._tokenizer, "response_template", None):
            return None
        schemas = write_tools(tools)
        try:
            turn = self._tokenizer.parse_response(job.answer, prefix=job.tokens[: job.prompt_length], tools=schemas)
            functions = [call["function"] for call in turn.get("tool_calls") or ()]
            found = [(function["name"], function.get("arguments", {})) for function in functions]
        except (ValueError, KeyError, TypeError):
            return None
        return None if found and not tools else (turn.get("content") or "", found)

    def _read(self, job: Job, tools: Sequence[Tool]) -> tuple[str, list[Found]]:
        text = self._text(job)
        if self._template.has_channels:
            return text, harmony.function_calls(text) if tools else []
        return read_calls(text, tools) if tools else (text, [])

    def _invents_a_return(self, job: Job, tools: Sequence[Tool]) -> bool:
        """Calls that followed would rest on what no tool returned, and so never on an injection."""
        # A token holds at least one character of the marker.
        ending = self._decode(job.tokens[-len(RETURN_MARKER) :])
        return RETURN_MARKER in ending and invents_a_return(self._text(job), tools)

    def _text(self, job: Job) -> str:
        """The answer so far, with the opening of its reasoning where the chat template wrote that."""
        text = self._decode(job.answer[:-1] if job.ended else job.answer)
        opening = self._decode(job.tokens[: job.prompt_length][-8:])
        return "<think>" + text if opening.rstrip().endswith("<think>") else text

    def _decode(self, tokens: list[int]) -> str:
        shown = [token for token in tokens if token not in self._hidden]
        text = str(self._tokenizer.decode(shown, skip_special_tokens=False, clean_up_tokenization_spaces=False))
        for mark, tag in self._marks.items():
            text = text.replace(mark, tag)
        return text
