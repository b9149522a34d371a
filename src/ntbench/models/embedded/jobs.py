"""One sequence to continue or to score, and what runs it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch

OUT_OF_MEMORY = "The device ran out of memory on this prompt alone. Use a shorter document or a smaller model."
NOT_FINITE = 'The model computed values that are not numbers. Set dtype = "float32".'


@dataclass(eq=False, slots=True)
class Job:
    """A prompt, and what has been computed for it so far."""

    tokens: list[int]
    """The prompt, then the answer: given whole for scoring, and otherwise growing as it is generated."""
    prompt_length: int
    limit: int = 0
    """The most tokens to generate. With 0, the given answer is scored."""
    ends: frozenset[int] = frozenset()
    should_stop: Callable[["Job"], bool] = lambda job: False
    """Asked after each token, for an end that no single token marks."""
    stopped: bool = False
    scope: str = ""
    temperature: float = 0.0
    seed: int = 0
    abandoned: Callable[[], bool] = lambda: False
    cached: int = 0
    log_probabilities: list[float] = field(default_factory=list)
    failure: str = ""

    @property
    def answer(self) -> list[int]:
        return self.tokens[self.prompt_length :]

    @property
    def ended(self) -> bool:
        """Whether the model closed its turn."""
        return len(self.tokens) > self.prompt_length and self.tokens[-1] in self.ends

    @property
    def done(self) -> bool:
        length = len(self.tokens) - self.prompt_length
        whole = self.ended or length >= self.limit if self.limit else len(self.log_probabilities) == length
        return whole or self.stopped or bool(self.failure)

    def extend(self, logits: torch.Tensor) -> int:
        """Choose the next token and add it."""
        best, token = logits.max(-1)
        if not math.isfinite(best):
            self.failure = NOT_FINITE
        elif self.temperature > 0:
            # Seeded by position, so that a draw depends on no other job and survives a restart after an overflow.
            draws = torch.Generator(logits.device).manual_seed((self.seed + len(self.tokens)) % 2**63)
            weights = ((logits.double() - best) / self.temperature).softmax(-1)
            token = torch.multinomial(weights, 1, generator=draws)
        self.tokens.append(int(token))
        self.stopped = self.should_stop(self)
        return self.tokens[-1]

    def score(self, logits: torch.Tensor, position: int) -> None:
        """Take a row of logits for each token of the given answer from `position` on."""
        given = torch.tensor(self.tokens[position : position + len(logits)], device=logits.device)
        values = logits.float().log_softmax(-1).gather(1, given[:, None])[:, 0]
        if values.isnan().any():
            self.failure = NOT_FINITE
        self.log_probabilities[position - self.prompt_length :] = values.tolist()


class Engine(Protocol):
    """Runs jobs a little at a time, so that new ones can join."""

    def add(self, job: Job) -> None:
        """Queue `job`."""

    def step(self) -> list[Job]:
        """Do some work, and return the jobs that are done or abandoned."""


def is_out_of_memory(error: Exception) -> bool:
    """Whether `error` is a failed allocation. On a processor, torch gives that no type of its own."""
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or "DefaultCPUAllocator" in str(error)
