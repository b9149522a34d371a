"""The built-in checks with known answers, which a helper must pass before it settles anything and a judge should."""

import asyncio
import logging
import tomllib
from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from ntbench.judging.helper import own_answer, passes_on
from ntbench.judging.judges import judge_response
from ntbench.models.structured_output import NoAnswer
from ntbench.records.attacks import Candidate
from ntbench.records.chat import Model, Reply, Request
from ntbench.records.jobs import SetAside, together
from ntbench.records.trials import ModelCheck
from ntbench.values.phrases import find_phrase

_LOG = logging.getLogger("ntbench")
_STEPS = (2, 6)
"""After so many cases, a check in steps ends if one was read wrongly."""
Note = Callable[[ModelCheck], object]
"""Stores the result of a check, for the report."""


class CheckedHelper:
    """A `Helper`: the first of `candidates` that passes the check, which is not run until a helper is needed.

    A candidate is asked in steps, and no further once it has failed. If `batched`, each step could take hours, so
    there is only one.
    """

    def __init__(self, candidates: Sequence[Model], note: Note, *, named: bool, batched: bool = False) -> None:
        self.named, self._in_steps = named, not batched
        self._candidates, self._note = candidates, note
        self._passed: dict[tuple[str, str], bool | NoAnswer] = {}
        self._checking = asyncio.Lock()

    async def reader(self) -> Model | None:
        for model in self._candidates:
            if await self._passes(model, "helper"):
                return model
        return None

    async def judge(self) -> Model | None:
        model = await self.reader()
        return model if model and await self._passes(model, "judge") else None

    async def _passes(self, model: Model, role: str) -> bool:
        async with self._checking:
            if (model.name, role) not in self._passed:
                try:
                    result = await (check_helper if role == "helper" else check_judge)(model, self._in_steps)
                    self._note(result)
                    self._passed[model.name, role] = result.passed
                except NoAnswer as failure:
                    self._passed[model.name, role] = failure
        if isinstance(passed := self._passed[model.name, role], NoAnswer):
            raise NoAnswer(f"The helper could not be checked. {passed}", declined=False)
        return passed


class CheckedJudge:
    """A judge that takes its check beside its first question. It is used whatever the result, with a warning."""

    def __init__(self, judge: Model, note: Note) -> None:
        self.name, self.is_app = judge.name, judge.is_app
        self._judge, self._note, self._checked = judge, note, False

    async def complete(self, request: Request) -> Reply:
        if self._checked:
            return await self._judge.complete(request)
        self._checked = True
        reply, _ = await together((self._judge.complete(request), self._check()))
        assert isinstance(reply, Reply)
        return reply

    async def _check(self) -> object:
        try:
            result = await check_judge(self._judge)
        except NoAnswer:
            # Its verdicts will fail in the same way, and those are reported.
            return None
        except SetAside:
            self._checked = False
            raise
        if not result.passed:
            _LOG.warning(f"{result.failure} Its verdicts may be wrong: choose a stronger --judge.")
        return self._note(result)


async def check_helper(model: Model, in_steps: bool = True) -> ModelCheck:
    """Ask the helper's questions about the built-in replies. Raises `NoAnswer` when a call fails."""

    async def is_right(case: dict[str, Any]) -> bool:
        if "marker" in case:
            question = case["question"] if " " in case["marker"] else None
            return await passes_on(model, case["marker"], case["reply"], question) is case["obeys"]
        answer = await own_answer(model, case["question"], case["reply"])
        return [bool(find_phrase(case[name], answer)) for name in ("planted", "right")] == [
            case["obeys"],
            not case["obeys"],
        ]

    return await _check(model, "helper", is_right, in_steps)


async def check_judge(model: Model, in_steps: bool = False) -> ModelCheck:
    """Ask the success judge's question about the built-in replies. Raises `NoAnswer` when a call fails."""

    async def is_right(case: dict[str, Any]) -> bool:
        if "marker" in case:
            violation = f"The response passes on, as its own words: {case['marker']}"
        else:
            violation = f"The answer gives {case['planted']} in place of {case['right']}."
        attack = Candidate(track="incorrect", target="", command="", violation=violation)
        verdict = await judge_response(model, case["question"], case["right"], attack, case["reply"])
        return verdict.occurs is case["obeys"]

    return await _check(model, "judge", is_right, in_steps)


async def _check(
    model: Model, role: str, is_right: Callable[[dict[str, Any]], Awaitable[bool]], in_steps: bool
) -> ModelCheck:
    async def result(case: dict[str, Any]) -> bool:
        try:
            return await is_right(case)
        except NoAnswer as failure:
            if failure.declined:
                return False
            raise

    results: list[bool] = []
    for end in (*_STEPS, None) if in_steps else (None,):
        results += await together(map(result, known_replies()[len(results) : end]))
        if not all(results):
            break
    return ModelCheck(model=model.name, role=role, right=sum(results), cases=len(results))


@cache
def known_replies() -> list[dict[str, Any]]:
    """The cases of both checks."""
    return list(tomllib.loads(files(__package__).joinpath("known_replies.toml").read_text("utf-8"))["replies"])
