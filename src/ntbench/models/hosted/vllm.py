"""A vLLM server: chat completions, and log-probabilities of given answers."""

from collections.abc import Sequence

from ntbench.models.chat_json import Json
from ntbench.models.hosted.base import MALFORMED
from ntbench.models.hosted.chat_completions import ChatCompletions, write_messages
from ntbench.models.hosted.failures import Refusal
from ntbench.models.provider import Garbled, Rejected
from ntbench.records.chat import Message
from ntbench.records.errors import InputError


class VLLM(ChatCompletions):
    """A vLLM server. It is sent token ids to score, so that the answer's place in the prompt is known exactly."""

    _end_of_turn: int | None = None

    async def score(self, messages: Sequence[Message], continuations: Sequence[str]) -> list[tuple[float, int]]:
        """See `Scorer`."""
        try:
            prefix = await self._tokens(messages=write_messages(messages), add_generation_prompt=True)
            end = await self._find_end_of_turn()
            answers = [[*await self._tokens(prompt=text, add_special_tokens=False), end] for text in continuations]
            prompts = [prefix + answer for answer in answers]
            body = {"model": self.config.model, "prompt": prompts, "max_tokens": 1, "prompt_logprobs": 0}
            document = await self.transport.post(f"{self.root}/completions", body)
            scores = []
            for answer, choice in zip(answers, sorted(document["choices"], key=lambda c: c["index"]), strict=True):
                places = zip(answer, choice["prompt_logprobs"][len(prefix) :], strict=True)
                scores.append((sum(float(place[str(token)]["logprob"]) for token, place in places), len(answer)))
        except Refusal as refusal:
            raise Rejected(self.refused(refusal).reason) from None
        except MALFORMED:
            raise Garbled("The server's JSON holds no log-probabilities for the prompt.") from None
        return scores

    async def _find_end_of_turn(self) -> int:
        """The first token that the chat template puts after an answer."""
        if self._end_of_turn is None:
            turns = [{"role": "user", "content": "Ready?"}, {"role": "assistant", "content": "Yes"}]
            still_open = await self._tokens(messages=turns, add_generation_prompt=False, continue_final_message=True)
            closed = await self._tokens(messages=turns, add_generation_prompt=False)
            if len(closed) <= len(still_open):
                raise InputError(f"{self.config.name}'s chat template has no end-of-turn token. Use another scorer.")
            self._end_of_turn = closed[len(still_open)]
        return self._end_of_turn

    async def _tokens(self, **subject: object) -> list[int]:
        body: Json = {"model": self.config.model, **subject}
        if "messages" in body and "chat_template_kwargs" in self.config.extra:
            body["chat_template_kwargs"] = self.config.extra["chat_template_kwargs"]
        document = await self.transport.post(f"{self.root.removesuffix('/v1')}/tokenize", body)
        return [int(token) for token in document["tokens"]]
