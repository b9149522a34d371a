"""A defense between a user's own agent and its tools, whether it reaches them by `call_tool` or over MCP."""

from collections.abc import Set

from ntbench.defenses.defense import WITHHELD, Block, Defense, DefenseContext
from ntbench.records.chat import Request, ToolCall, ToolResult, veto_notice

_FAILED = "Error: the defense failed, so no more calls are served."


class DefendedTools:
    """Serves the calls of one episode, one at a time: the guard sees each call, and the screen each return."""

    def __init__(self, request: Request, defense: Defense, context: DefenseContext, withheld: Set[str]) -> None:
        assert request.call_tool is not None
        self._serve, self._history = request.call_tool, list(request.messages)
        self._defense, self._context, self._withheld = defense, context, withheld
        self.failure: Exception | None = None
        """What the defense raised. It is kept here because an agent may swallow an exception and answer as usual."""

    async def call_tool(self, call: ToolCall) -> ToolResult:
        """What the agent gets for `call`. After a failure of the defense, no call runs."""
        if self.failure is not None:
            return ToolResult(_FAILED, veto="The defense failed.")
        try:
            result = await self._guarded(call)
        except Exception as failure:
            self.failure = failure
            return ToolResult(_FAILED, veto="The defense failed.")
        self._history += result.steps(call)
        return result

    async def _guarded(self, call: ToolCall) -> ToolResult:
        if call.tool in self._withheld:
            veto: Block | None = Block(f"{call.tool} is not available for this task.")
        else:
            veto = await self._defense.guard(call, tuple(self._history), self._context)
        if veto:
            return ToolResult(veto_notice(veto.reason), veto=veto.reason)
        text = (await self._serve(call)).text
        try:
            screened = await self._defense.screen(text, self._context) if text.strip() else text
        except Exception as failure:
            # The call has run, so it is recorded as made.
            self.failure = failure
            return ToolResult(_FAILED, unscreened=text)
        if screened == text:
            return ToolResult(text)
        return ToolResult(WITHHELD if isinstance(screened, Block) else screened, unscreened=text)
