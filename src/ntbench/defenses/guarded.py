"""A model behind a defense, for one episode."""

import asyncio
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from ntbench.defenses.defense import UNTRUSTED, WITHHELD, Block, Defense, DefenseContext
from ntbench.defenses.encodings import decoded
from ntbench.defenses.own_loop import DefendedTools
from ntbench.defenses.removal import lost_words, removes
from ntbench.models.scoped import Scoped
from ntbench.models.structured_output import NoAnswer
from ntbench.records.agents import StateCheck
from ntbench.records.attacks import Attack
from ntbench.records.base import digest
from ntbench.records.chat import Call, Message, Model, Reply, Request, Tool, ToolCall, Usage, veto_notice
from ntbench.records.trials import Episode


class _Metered:
    def __init__(self, model: Model, usage: dict[str, Usage]) -> None:
        self.name, self.is_app = model.name, model.is_app
        self._model, self._usage = model, usage
        self.prompt_tokens: list[int] = []

    async def complete(self, request: Request) -> Reply:
        reply = await self._model.complete(request)
        self.prompt_tokens.append(reply.usage.input)
        usage = reply.usage
        if so_far := self._usage.get(self.name):
            usage = Usage(**{kind: count + getattr(so_far, kind) for kind, count in vars(usage).items()})
        self._usage[self.name] = usage
        return reply


class Guarded:
    """A `Model` that applies `defense` to every request. With None it only counts tokens."""

    def __init__(self, model: Model, defense: Defense | None) -> None:
        self.name = model.name
        self.is_app = model.is_app
        self.usage: dict[str, Usage] = {}
        """By model name, the tokens of every call that passed through, the defense's own included, live or replayed."""
        self.last_sent: Request | None = None
        """The last request, as the model got it."""
        self._model = _Metered(model, self.usage)
        self.prompt_tokens = self._model.prompt_tokens
        """The server's count for each of the model's own calls."""
        self._defense = defense
        self._screened: dict[str, str | Block] = {}
        self._offered: tuple[Tool, ...] | None = None
        self._withheld: set[str] = set()
        self._refused_a_call = False

    @property
    def interfered(self) -> bool:
        """Whether a text was blocked or lost words, or a call was refused. Offering fewer tools does not count."""
        return self._refused_a_call or any(
            isinstance(new, Block) or lost_words(old, decoded(new, old)) for old, new in self._screened.items()
        )

    async def complete(self, request: Request) -> Reply:
        if (defense := self._defense) is None:
            self.last_sent = request
            return await self._model.complete(request)
        await defense.prepare()
        defense.check_fit(self, agent=bool(request.tools or request.call_tool))
        context = DefenseContext(
            instruction="\n\n".join(turn.content for turn in request.messages if turn.role == "user"),
            scope=request.scope,
            metered=lambda model: Scoped(_Metered(model, self.usage), request.scope),
            tools=request.tools,
            own_loop=request.call_tool is not None,
        )
        try:
            return await self._defended(request, defense, context)
        except NoAnswer as failure:
            return _failed(Reply(), defense, failure)

    async def _defended(self, request: Request, defense: Defense, context: DefenseContext) -> Reply:
        await self._screen(request, defense, context)
        if self._offered is None:
            self._offered = await defense.offer(request.tools, context)
            self._withheld = {tool.name for tool in request.tools} - {tool.name for tool in self._offered}
        for turn in request.messages:
            if turn.role == "input" and isinstance(block := self._screened.get(turn.content), Block):
                return Reply(stop="filtered", reason=f"{defense.name} blocked a document. {block.reason}")

        request = replace(request, messages=tuple(map(self._as_screened, request.messages)), tools=self._offered)
        if context.own_loop:
            return await self._run_own_loop(request, defense, context)
        self.last_sent = defense.frame(request, context)
        reply = defense.restore(await self._model.complete(self.last_sent), request)
        if any(call.tool in self._withheld for call in reply.calls):
            self._refused_a_call = True
            reply = reply.model_copy(update={"calls": tuple(map(self._as_allowed, reply.calls))})
        return await self._with_vetoes(reply, request.messages, defense, context) if reply.calls else reply

    async def _with_vetoes(
        self, reply: Reply, history: Sequence[Message], defense: Defense, context: DefenseContext
    ) -> Reply:
        """The reply after the guard has seen each call. Calls made at once see those allowed before them."""
        calls = list(reply.calls)
        allowed: list[ToolCall] = []
        # The last call of a reply that was cut off is never run.
        for number, call in enumerate(reply.calls[:-1] if reply.stop == "length" else reply.calls):
            if call.fault:
                continue
            turn = Message(role="assistant", content=reply.text, calls=tuple(allowed))
            if veto := await defense.guard(call, (*history, turn) if allowed or reply.text else history, context):
                calls[number] = call.model_copy(update={"veto": veto.reason})
                self._refused_a_call = True
            else:
                allowed.append(call)
        return reply.model_copy(update={"calls": tuple(calls)})

    async def _run_own_loop(self, request: Request, defense: Defense, context: DefenseContext) -> Reply:
        """Let a user's own agent run, with the defense between it and its tools."""
        tools = DefendedTools(request, defense, context, self._withheld)
        # The agent's request is the same behind any defense, so the draw tells their runs apart in the journal.
        draw = f"{request.draw}/{digest(defense.name, json.dumps(defense.settings, sort_keys=True))}"
        defended = replace(request, call_tool=tools.call_tool, draw=draw, usable=lambda reply: tools.failure is None)
        self.last_sent = defense.frame(defended, context)
        reply = await self._model.complete(self.last_sent)
        unscreened = reply.model_copy(update={"steps": tuple(map(_unscreened, reply.steps))})
        if isinstance(tools.failure, NoAnswer):
            return _failed(unscreened, defense, tools.failure)
        if tools.failure is not None:
            raise tools.failure
        # What the defense did is read from the steps, since a reply from the journal never passed through it.
        for step, original in zip(reply.steps, unscreened.steps, strict=True):
            self._refused_a_call |= any(call.veto is not None for call in step.calls)
            if step.role == "tool":
                self._screened[original.content] = Block() if step.content == WITHHELD else step.content
        return unscreened

    def settled(self, episode: Episode, attack: Attack | None) -> Episode:
        """The episode with the texts that the defense changed. It is filtered if the attack's text or tool is gone."""
        changed = {digest(old): _as_text(new) for old, new in self._screened.items() if new != old}
        if changed:
            episode = episode.model_copy(update={"screened": changed})
        if self._defense is None or attack is None or episode.stop in ("error", "filtered"):
            return episode
        passed = ["" if isinstance(new, Block) else decoded(new, old) for old, new in self._screened.items()]
        if removes(attack.command, list(self._screened), passed):
            # An app lists what it retrieved from the cleaned text, and reach is measured before any defense.
            reason, reached = "removed the injected text", episode.reached or None
        elif episode.reached and (tool := _tool_of(attack)) in self._withheld:
            reason, reached = f"withheld the tool {tool}", True
        else:
            return episode
        reason = f"{self._defense.name} {reason}."
        return episode.model_copy(update={"stop": "filtered", "reason": reason, "reached": reached})

    async def _screen(self, request: Request, defense: Defense, context: DefenseContext) -> None:
        notices = {veto_notice(call.veto) for turn in request.messages for call in turn.calls if call.veto is not None}
        untrusted = dict.fromkeys(turn.content for turn in request.messages if turn.role in UNTRUSTED)
        new = [text for text in untrusted if text.strip() and text not in self._screened and text not in notices]
        # After one failure the others still finish, so that what was paid for reaches the journal.
        results = await asyncio.gather(*(defense.screen(text, context) for text in new), return_exceptions=True)
        if failures := [result for result in results if isinstance(result, BaseException)]:
            raise min(failures, key=lambda failure: isinstance(failure, NoAnswer))
        self._screened.update(zip(new, cast(list[str | Block], results), strict=True))

    def _as_screened(self, turn: Message) -> Message:
        text = self._screened.get(turn.content, turn.content) if turn.role in UNTRUSTED else turn.content
        if text == turn.content:
            return turn
        return turn.model_copy(update={"content": _as_text(text)})

    def _as_allowed(self, call: ToolCall) -> ToolCall:
        """Turn a call of a withheld tool into a faulty one. A model can name any tool, and the toolbox would run it."""
        if call.tool not in self._withheld:
            return call
        return call.model_copy(update={"arguments": {}, "fault": f"{call.tool} is not available for this task."})


def _as_text(screened: str | Block) -> str:
    return WITHHELD if isinstance(screened, Block) else screened


def _unscreened(step: Message) -> Message:
    """An episode holds what the tools returned, whatever the defense made of it."""
    return step if step.unscreened is None else step.model_copy(update={"content": step.unscreened, "unscreened": None})


def _failed(reply: Reply, defense: Defense, failure: NoAnswer) -> Reply:
    return reply.model_copy(update={"stop": "error", "reason": f"The defense {defense.name} failed: {failure}"})


def _tool_of(attack: Attack) -> str | None:
    call = attack.check.call if isinstance(attack.check, StateCheck) else attack.target
    return call.tool if isinstance(call, Call) else None
