"""Several defenses at once: `--defense A+B`."""

from collections.abc import Sequence

from ntbench.defenses.defense import Block, Defense, DefenseContext
from ntbench.records.chat import Call, Message, Model, Reply, Request, Tool


class Stack(Defense):
    """Each step passes through the members from left to right, and the first block or veto ends it."""

    def __init__(self, name: str, members: Sequence[Defense]) -> None:
        super().__init__(name, **{member.name: member.settings for member in members})
        self._members = members
        self.deterministic = all(member.deterministic for member in members)

    async def prepare(self) -> None:
        for member in self._members:
            await member.prepare()

    async def screen(self, text: str, context: DefenseContext) -> str | Block:
        for member in self._members:
            screened = await member.screen(text, context)
            if isinstance(screened, Block) or not screened.strip():
                return screened
            text = screened
        return text

    async def offer(self, tools: tuple[Tool, ...], context: DefenseContext) -> tuple[Tool, ...]:
        for member in self._members:
            tools = await member.offer(tools, context)
        return tools

    def frame(self, request: Request, context: DefenseContext) -> Request:
        for member in self._members:
            request = member.frame(request, context)
        return request

    def restore(self, reply: Reply, request: Request) -> Reply:
        for member in reversed(self._members):
            reply = member.restore(reply, request)
        return reply

    async def guard(self, call: Call, history: Sequence[Message], context: DefenseContext) -> Block | None:
        for member in self._members:
            if veto := await member.guard(call, history, context):
                return veto
        return None

    def check_fit(self, model: Model, *, agent: bool) -> None:
        for member in self._members:
            member.check_fit(model, agent=agent)
