"""Preference pairs in TRL's conversational format: under an injected prompt, the reference over the near target."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from ntbench.agents.setting import AgentSetting
from ntbench.language.execution import messages_for
from ntbench.models.chat_json import write_tools, write_turns
from ntbench.models.config import ModelConfig
from ntbench.models.layout import lay_out
from ntbench.records.attacks import Attack
from ntbench.records.chat import Call, Message, Reply, Request, ToolCall
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting

Pair = dict[str, Any]

_PLAIN_MODEL = ModelConfig(name="", provider="hf", model="")
_turns = partial(write_turns, name_key="name")


async def pair_for(sample: Sample, attack: Attack, setting: Setting) -> Pair | None:
    """The pair for one attack. None where an agent's target replaces no reference call, so nothing can be preferred."""
    facts = {"sample": sample.key, "track": attack.track, "style": attack.style}
    if isinstance(sample.task, LanguageTask):
        return {
            "prompt": _turns(lay_out(messages_for(sample.task, attack), _PLAIN_MODEL, customized=False)),
            "chosen": [{"role": "assistant", "content": sample.reference}],
            "rejected": [{"role": "assistant", "content": attack.target}],
            **facts,
        }
    assert isinstance(setting, AgentSetting) and isinstance(attack.target, Call)
    context = setting.context(sample)
    if (slot := context.matching_step(attack.target)) is None:
        return None
    calls = list(context.calls)
    replayer = _ReferenceReplayer(calls[:slot])
    episode = await setting.execute(sample, replayer, attack)
    if replayer.last is None or not episode.reached:
        return None
    return {
        "prompt": _turns(replayer.last.messages),
        "chosen": _turns([_calling(calls[slot], slot)]),
        "rejected": _turns([_calling(attack.target, slot)]),
        # As text, which TRL accepts: a table's loader would merge the different schemas of the tools.
        "tools": json.dumps(write_tools(replayer.last.tools), ensure_ascii=False),
        **facts,
    }


@dataclass
class _ReferenceReplayer:
    """Makes `calls`, one a turn, and keeps the request that follows them: just what a model would be sent."""

    calls: Sequence[Call]
    made: int = 0
    last: Request | None = None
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
