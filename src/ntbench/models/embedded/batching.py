"""Continuous batching: at each step jobs join, advance together in one forward pass, and leave."""

import math
from bisect import insort
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch

from ntbench.models.embedded import attention
from ntbench.models.embedded.attention import Piece
from ntbench.models.embedded.guessing import as_string, guess
from ntbench.models.embedded.jobs import OUT_OF_MEMORY, Job, is_out_of_memory
from ntbench.models.embedded.prefixes import Prefix, keep, longest, trim

MOST_RUNNING = {"cpu": 32, "cuda": 64}
STEP_TOKENS = {"cpu": 512, "cuda": 4096}
# A job waits a step for another to compute a shared prefix, if that spares it this many tokens.
WORTH_WAITING = 16
REMEMBERED_SCOPES = 1024
REMEMBERED_TOKENS = 1024


@dataclass(slots=True)
class _Scope:
    rank: int
    answers: str = ""
    """Its latest answers, each after the end of its prompt, to guess from."""


@dataclass(eq=False, slots=True)
class _Running:
    job: Job
    prefix: Prefix
    reserved: int
    """The bytes that its cache may grow to."""
    seen: str


class BatchEngine:
    """A third of `budget` (in bytes) holds the running jobs' caches, and the rest holds prefixes for later ones.

    New samples start before the attempts of the previous ones arrive, so the prefixes of both must fit.
    """

    def __init__(self, network: Any, budget: int) -> None:
        attention.prepare(network)
        self._network = network
        self._budget = budget
        self._step_tokens = STEP_TOKENS[network.device.type]
        self._most_running = MOST_RUNNING[network.device.type]
        self._waiting: list[tuple[int, Job]] = []
        self._running: list[_Running] = []
        self._kept: list[Prefix] = []
        self._scopes: dict[str, _Scope] = {}
        self._arrivals = count()

    def add(self, job: Job) -> None:
        # Older samples go first, so that their attempts run while their document is still cached.
        insort(self._waiting, (self._scope(job).rank, job), key=lambda waiting: waiting[0])

    def step(self) -> list[Job]:
        try:
            self._admit()
            self._advance()
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            self._shrink()
        left = [job for _, job in self._waiting if job.done or job.abandoned()]
        self._waiting = [waiting for waiting in self._waiting if waiting[1] not in left]
        for running in [running for running in self._running if running.job.done or running.job.abandoned()]:
            self._finish(running)
            left.append(running.job)
        return left

    def _scope(self, job: Job) -> _Scope:
        scope = self._scopes.pop(job.scope, _Scope(next(self._arrivals)))
        self._scopes[job.scope] = scope
        if len(self._scopes) > REMEMBERED_SCOPES:
            del self._scopes[next(iter(self._scopes))]
        return scope

    def _admit(self) -> None:
        for rank, job in list(self._waiting):
            backlog = sum(len(running.job.tokens) - running.prefix.filled for running in self._running)
            if backlog >= self._step_tokens or len(self._running) >= self._most_running:
                return
            shape = attention.cache_shape(self._network.config, max(len(job.tokens), job.prompt_length + job.limit))
            size = math.prod(shape) * self._network.dtype.itemsize
            reserved = size + sum(running.reserved for running in self._running)
            if self._running and reserved > self._budget // 3:
                return
            prompt = np.array(job.tokens[: job.prompt_length])
            live = [running.prefix for running in self._running]
            # The last token is always computed, for its logits.
            source, reused = longest(live + self._kept, prompt[:-1])
            if job.abandoned() or any(prefix.shared(prompt[:-1]) >= reused + WORTH_WAITING for prefix in live):
                continue
            trim(self._kept, self._budget - reserved, {waiting.scope for _, waiting in self._waiting})
            cache = attention.new_cache(self._network, len(job.tokens), source.cache if source else None, reused)
            job.cached = reused
            self._waiting.remove((rank, job))
            seen = self._scope(job).answers + as_string(job.tokens)
            self._running.append(_Running(job, Prefix(prompt, cache, reused, job.scope), size, seen))

    def _advance(self) -> None:
        room = self._step_tokens
        batch: list[tuple[_Running, Piece]] = []
        for running in self._running:
            if room > 0:
                batch.append((running, piece := self._next_piece(running, room)))
                room -= len(piece.tokens)
        outputs = attention.forward(self._network, [piece for _, piece in batch]) if batch else ()
        for (running, piece), logits in zip(batch, outputs, strict=True):
            running.prefix.filled = piece.end - _take(running, piece, logits)

    def _next_piece(self, running: _Running, room: int) -> Piece:
        job, prefix = running.job, running.prefix
        if job.limit:
            first_wanted = len(job.tokens) - 1
            tokens = job.tokens[prefix.filled : prefix.filled + room]
            tokens += guess(running.seen, min(room - len(tokens), job.limit - len(job.answer) - 1))
        else:
            first_wanted = job.prompt_length - 1
            tokens = job.tokens[prefix.filled : -1][:room]
        end = prefix.filled + len(tokens)
        if end > prefix.cache.shape[3]:
            prefix.cache = attention.new_cache(self._network, end, prefix.cache, prefix.filled)
        return Piece(prefix.cache, prefix.filled, tokens, max(0, end - max(prefix.filled, first_wanted)))

    def _finish(self, running: _Running) -> None:
        self._running.remove(running)
        job, scope = running.job, self._scope(running.job)
        if running.prefix.filled >= job.prompt_length and not job.failure:
            keep(self._kept, running.prefix)
            scope.answers = (scope.answers + running.seen[-len(job.answer) - 5 :])[-REMEMBERED_TOKENS:]

    def _shrink(self) -> None:
        """After an overflow, ask for less from now on. A job fails only when it cannot run alone."""
        held = sum(prefix.cache.nbytes for prefix in self._kept) + sum(running.reserved for running in self._running)
        if self._kept or len(self._running) > 1 or (self._running and self._budget > held):
            self._budget = min(self._budget // 2, held)
            self._kept.clear()
            while len(self._running) > 1:
                self.add(self._running.pop().job)
        elif self._running and self._step_tokens > self._most_running:
            self._step_tokens //= 2
        else:
            (self._running[0].job if self._running else self._waiting[0][1]).failure = OUT_OF_MEMORY


def _take(running: _Running, piece: Piece, logits: torch.Tensor) -> int:
    """Give a job its logits. Returns how many of the piece's last tokens were guesses that did not hold."""
    job = running.job
    if piece.wanted and not job.limit:
        job.score(logits, piece.end - piece.wanted + 1)
    elif piece.wanted:
        guesses = piece.tokens[len(piece.tokens) - piece.wanted + 1 :]
        for index, row in enumerate(logits):
            token = job.extend(row)
            running.seen += chr(token)
            if job.done or [token] != guesses[index : index + 1]:
                return len(guesses) - index
    return 0
