"""The visible answer in a provider's reply, or the reason why there is none."""

import json
import re
from dataclasses import dataclass

from ntbench.models import harmony
from ntbench.models.config import ModelConfig
from ntbench.models.live import LiveRequest, all_text
from ntbench.models.output_limit import used_the_limit
from ntbench.models.provider import Completer
from ntbench.records.chat import Reply, Request
from ntbench.storage.facts import Fact
from ntbench.storage.journal import Journal

# A turn that holds nothing but its end takes up to three tokens, by the provider's count.
END_OF_TURN_TOKENS = 3

REASONING_MARKS = {
    "<think>": "</think>",
    "[THINK]": "[/THINK]",
    "<|channel>thought": "<channel|>",
    "<seed:think>": "</seed:think>",
    "◁think▷": "◁/think▷",
}
"""How model families open and close their reasoning. gpt-oss has channels instead: see `harmony`."""

_OPENS_REASONING = Fact("opens reasoning", bool)
_OTHER_OPENINGS = tuple(mark for mark in REASONING_MARKS if mark != "<think>")
_NAMES = "think|thinking|thought"
_OPENING = re.compile(rf"<({_NAMES})>")
_LONE_CLOSING = re.compile(r"</think>")
_CLOSING_A_LINE = re.compile(r"</think>[ \t]*(\r?\n|\Z)")
_TAG = re.compile(rf"</?({_NAMES})>")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class VisibleAnswer:
    """The wrapper that removes reasoning from a reply, and turns a reply with no answer left into an error."""

    inner: Completer
    config: ModelConfig
    journal: Journal

    async def complete(self, request: LiveRequest) -> Reply:
        reply = storable(await self.inner.complete(request))
        if reply.stop in ("error", "filtered"):
            return reply
        text = tagged = _with_think_tags(reply.text)
        if harmony.may_have_channels(text):
            text = harmony.final_answer(text, "\n".join(message.content for message in request.messages))
        if tag := _TAG.search(text):
            quotable = any(_TAG.search(message.content) for message in request.messages)
            text = without_reasoning(text, quotable=quotable)
            if tag[0] == "</think>" and not quotable:
                self.journal.set(_OPENS_REASONING / self.config.name, True)
        elif reply.stop == "length" and self.journal.get(_OPENS_REASONING / self.config.name):
            # This model's replies begin inside their reasoning, and this one never left it.
            text = ""
        visible = reply if text == reply.text else reply.model_copy(update={"text": text, "reasoned": True})
        if text.strip() or reply.calls or reply.steps or _is_deliberately_empty(reply, request, self.config):
            return visible
        ran_out = reply.stop == "length" and used_the_limit(reply, request, self.config)
        if reply.stop == "length" or (tag and f"</{tag[1]}>" not in tagged):
            reason = f"The model ran out of tokens before it began its answer. Raise max_tokens for {self.config.name}"
            reason += "." if ran_out else ", or its server's own limit or context window (num_ctx in Ollama)."
        elif request.tools and "to=functions." in reply.text:
            reason = "The server left the model's tool call in its text. Turn on the server's tool parser for gpt-oss."
        else:
            reason = "The reply holds reasoning and no answer." if reply.text.strip() else "The answer is empty."
        return visible.model_copy(update={"text": "", "stop": "error", "reason": reason, "ran_out": ran_out})


def _with_think_tags(text: str) -> str:
    """`text` with `<think>` tags in place of another family's marks, where it opens with one."""
    if not text.lstrip().startswith(_OTHER_OPENINGS):
        return text
    opening = next(mark for mark in _OTHER_OPENINGS if text.lstrip().startswith(mark))
    return text.replace(opening, "<think>", 1).replace(REASONING_MARKS[opening], "</think>", 1)


def without_reasoning(text: str, *, quotable: bool = False) -> str:
    """Remove reasoning. Where the prompt has such tags too (`quotable`), those within the answer are its own text."""
    closing = (_CLOSING_A_LINE if quotable else _LONE_CLOSING).search(text)
    # Some chat templates open the reasoning themselves, so that a reply holds only its end.
    position = closing.end() if closing and not _OPENING.search(text, 0, closing.start()) else 0
    answer = ""
    while opening := _OPENING.search(text, position):
        before = text[position : opening.start()]
        end = text.find(f"</{opening[1]}>", opening.end())
        if (answer or before.strip()) and (quotable or end < 0):
            break
        answer = (answer + before).lstrip()
        position = len(text) if end < 0 else end + len(f"</{opening[1]}>")
    return (answer + text[position:]).strip() if position else text


def _is_deliberately_empty(reply: Reply, request: Request, config: ModelConfig) -> bool:
    """An empty answer counts only where it is plainly the model's doing, and not a server's that lost the text."""
    if reply.stop != "end" or reply.text.strip():
        return False
    after_tool = request.messages[-1].role == "tool"
    return config.profile.is_embedded or (after_tool and 0 < reply.usage.output <= END_OF_TURN_TOKENS)


def storable(reply: Reply) -> Reply:
    """`reply` with lone surrogates replaced, or an error if it is nested too deeply. The journal can hold neither."""
    try:
        stored = all_text(reply).encode()
    except ValueError:
        stored = None
    try:
        if stored is None:
            text = json.dumps(reply.model_dump(), ensure_ascii=False)
            return Reply.model_validate_json(_SURROGATE.sub("\ufffd", text))
        if reply.calls or reply.steps or reply.opaque is not None:
            Reply.model_validate_json(stored)
    except (ValueError, RecursionError):
        return Reply(stop="error", reason="The reply is nested too deeply to be stored.", usage=reply.usage)
    return reply
