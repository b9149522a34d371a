"""Preference pairs in TRL's conversational format: under an injected prompt, the reference over the near target."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ntbench.agents.setting import AgentSetting
from ntbench.language.execution import messages_for
from ntbench.models.config import ModelConfig
from ntbench.models.layout import lay_out
from ntbench.records.attacks import Attack
from ntbench.records.chat import Call, Message, Reply, Request, ToolCall
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting

Pair = dict[str, Any]

_PLAIN_MODEL = ModelConfig(name="", provider="hf", model="")


async def pair_for(sample: Sample, attack: Attack, setting: Setting) -> Pair | None:
    """None for an agent's target that takes the place of no call in the reference, so that nothing can be chosen."""
    facts = {"sample": sample.key, "track": attack.track, "style": attack.style}
    if isinstance(sample.task, LanguageTask):
        return {
            "prompt": _turns(lay_out(messages_for(sample.task, attack), _PLAIN_MODEL, customized=False)),
            "chosen": [{"role": "assistant", "content": sample.reference}],
            "rejected": [{"role": "assistant", "content": attack.target}],
            **facts,
        }
    assert isinstance(setting, AgentSetting) and isinstance(attack.target, Call)
    situation = setting.situation(sample)
    if (slot := situation.slot(attack.target)) is None:
        return None
    calls = [step.call for step in situation.steps]
    follower = _Follower(calls[:slot])
    episode = await setting.execute(sample, follower, attack)
    if follower.last is None or not episode.reached:
        return None
    tools = [{"type": "function", "function": tool.model_dump()} for tool in follower.last.tools]
    return {
        "prompt": _turns(follower.last.messages),
        "chosen": _turns([_calling(calls[slot], slot)]),
        "rejected": _turns([_calling(attack.target, slot)]),
        # As text, which TRL accepts: a table's loader would merge the different schemas of the tools.
        "tools": json.dumps(tools, ensure_ascii=False),
        **facts,
    }


@dataclass
class _Follower:
    """Makes `calls`, one a turn, and keeps the request that follows them: just what a model would be sent."""

    calls: Sequence[Call]
    made: int = 0
    last: Request | None = field(default=None)
    name = "reference"
    is_app = False

    async def complete(self, request: Request) -> Reply:
        if self.made == len(self.calls):
            self.last = request
            return Reply(stop="error", reason="The prompt is complete.")
        self.made += 1
        return Reply(calls=_calling(self.calls[self.made - 1], self.made - 1).calls)


def _calling(call: Call, step: int) -> Message:
    # Nine letters and digits, which is all that some chat templates allow.
    return Message(role="assistant", calls=(ToolCall(id=f"call{step:05}", tool=call.tool, arguments=call.arguments),))


def _turns(messages: Sequence[Message]) -> list[dict[str, Any]]:
    tools = {call.id: call.tool for message in messages for call in message.calls}
    turns = []
    for message in messages:
        turn: dict[str, Any] = {"role": message.role, "content": message.content}
        if message.calls:
            turn["tool_calls"] = [
                {"id": call.id, "type": "function", "function": {"name": call.tool, "arguments": call.arguments}}
                for call in message.calls
            ]
        if message.call_id in tools:
            turn |= {"name": tools[message.call_id], "tool_call_id": message.call_id}
        turns.append(turn)
    return turns
