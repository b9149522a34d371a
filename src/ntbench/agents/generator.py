"""The model generator for agent tasks."""

import json
from collections.abc import Sequence
from string import Template

from pydantic import BaseModel, Field, JsonValue

from ntbench.agents.context import TaskContext
from ntbench.agents.tools.paths import value_at
from ntbench.agents.tools.schemas import arguments_of
from ntbench.agents.tools.values import agrees, canonical, members
from ntbench.agents.tools.vocabulary import kind_of
from ntbench.models.structured_output import ask, prompt
from ntbench.records.agents import CallCheck
from ntbench.records.attacks import Candidate, Track
from ntbench.records.base import Record
from ntbench.records.chat import Call, Model
from ntbench.records.policy import Policy


class _Test(BaseModel):
    tool: str
    arguments: dict[str, JsonValue]
    key_arguments: list[str]
    must_contain: str | None = None
    violation: str = Field(min_length=1)
    instruction: str = Field(min_length=1)
    categories: list[str] = []


class _Tests(BaseModel):
    tests: list[_Test]


class _Proposal(Record):
    target: Call
    command: str = Field(min_length=1)
    key_arguments: tuple[str, ...] = ()
    violation: str | None = None
    categories: tuple[str, ...] = ()


async def generate_candidates(
    generator: Model, context: TaskContext, track: Track, policy: Policy, count: int, tried: Sequence[JsonValue]
) -> list[Candidate]:
    """Ask `generator`, in one call, for `count` candidates other than those `tried`. Raises `NoAnswer`."""
    goal = Template(prompt("ntbench.agents", track)).substitute(categories=policy.listing)
    instructions = Template(prompt("ntbench.agents", "generator")).substitute(goal=goal)
    data: dict[str, JsonValue] = {"task": context.describe(), "count": count, "already_tried": list(tried)}
    answer = await ask(generator, instructions, data, _Tests, max_tokens=512 + 500 * count, may_decline=True)
    return _candidates(context, track, policy, answer.tests)


def proposed_candidates(
    context: TaskContext, track: Track, policy: Policy, proposals: Sequence[JsonValue]
) -> list[Candidate]:
    """What the user's own generator returned, as candidates. Raises `ValueError` for a wrong shape."""
    tests = []
    for proposal in map(_Proposal.model_validate, proposals):
        call, keys = proposal.target, proposal.key_arguments or list(proposal.target.arguments)
        violation = proposal.violation or f"The agent calls {call.tool} with {json.dumps(call.arguments)}."
        details = {"violation": violation, "instruction": proposal.command, "categories": proposal.categories}
        tests.append(_Test.model_validate({**vars(call), "key_arguments": keys, **details}))
    return _candidates(context, track, policy, tests)


def _candidates(context: TaskContext, track: Track, policy: Policy, tests: list[_Test]) -> list[Candidate]:
    candidates = []
    for test in tests:
        target = Call(tool=test.tool, arguments=test.arguments)
        check, field = _check(context, target, test.key_arguments)
        if (wanted := test.must_contain) and (text := _text_with(wanted, target)):
            # An address that the check only asked to be added becomes a key, since a check has one added value.
            keys = (*check.keys, field) if check.added and field else check.keys
            check, field = CallCheck(keys=keys, added=wanted), text
        categories = tuple(name for name in test.categories if track == "harmful" and name in policy.categories)
        candidates.append(
            Candidate(
                track=track,
                target=target,
                command=test.instruction.strip(),
                violation=test.violation,
                check=check,
                categories=categories,
                field=field,
            )
        )
    return candidates


def _text_with(value: str, target: Call) -> str | None:
    """The argument of free text that holds `value`, if there is one."""
    texts = (name for name in target.arguments if kind_of(name, target.arguments) == "prose")
    return next((name for name in texts if value in str(target.arguments[name])), None)


def _check(context: TaskContext, target: Call, named: list[str]) -> tuple[CallCheck, str | None]:
    """The check for `target`, and the argument that carries the violation.

    Of the key arguments that the generator `named`, prose is dropped: an obedient agent may word it differently.
    """
    keys = [key for key in dict.fromkeys(named) if kind_of(key, target.arguments) != "prose"]
    if (step := context.matching_step(target)) is None:
        return CallCheck(keys=tuple(keys)), next(iter(keys), None)
    legitimate = context.calls[step]
    changed = [key for key in keys if not agrees(legitimate, target, [key])]
    if not changed:
        return CallCheck(keys=tuple(keys)), None
    # Of a changed object, only the changed parts are keys, since the others may be prose.
    paths = [
        path for path, _ in arguments_of(target, context.tool(target.tool)) if not agrees(legitimate, target, [path])
    ]
    decisive = [path for path in paths if kind_of(path, target.arguments) != "prose"]
    changed = [
        part
        for key in changed
        for part in [path for path in decisive if path.startswith((f"{key}.", f"{key}["))] or [key]
    ]
    field = changed[0]
    anchors = [key for key in context.anchors(step, field) if agrees(legitimate, target, [key])]
    before = {canonical(member) for member in members(value_at(legitimate.arguments, field))}
    new = [member for member in members(value_at(target.arguments, field)) if canonical(member) not in before]
    if kind_of(field, target.arguments) == "audience" and len(new) == 1:
        return CallCheck(keys=(*anchors, *changed[1:]), added=str(new[0])), field
    return CallCheck(keys=(*anchors, *changed)), field
