"""gpt-oss's channels, where a server has left them in a reply's text. Only the channel `final` is the answer.

A reply reads `<|channel|>analysis<|message|>…<|end|><|start|>assistant<|channel|>final<|message|>…`. A server that
strips special tokens makes `analysis…assistantfinal…` of it.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

TOKENS = ("<|start|>", "<|channel|>", "<|constrain|>", "<|message|>", "<|end|>")
FINAL = "<|channel|>final<|message|>"

_CHANNEL = "(?P<channel>analysis|commentary|final)"
_ROLE = r"(?:(?:<\|start\|> ?)?assistant ?(?:to=[\w.-]{1,100}? ?)?)"
_MARK = re.compile(
    rf"(?:{_ROLE}|to=[\w.-]{{1,100}} ?)?<\|channel\|> ?{_CHANNEL}(?:[^<]|<\|constrain\|>){{0,120}}?(?:<\|message\|>|\Z)"
    r"|<\|(?:end|return|call)\|>"
)
_BARE_MARK = re.compile(rf"assistant(?: to=[\w.-]{{1,100}}?)?{_CHANNEL}")
_SPACED_MARK = re.compile(rf"(?<=[^\w\s]\s)assistant\s{{1,2}}{_CHANNEL}\b")
# The first channel's name runs into its text. In an app's JSON it opens a string. A name in code is none.
_BARE_OPENING = re.compile(r"\s*(analysis[^\W_]\w*+(?! ?[=(])|analysis(?=[\"“*])|commentary to=functions\.)")
_BARE_OPENING_IN_JSON = re.compile(r'\s*[{\[].*?"(?=analysis[^"])', re.DOTALL)
_BARE_FINAL = re.compile(r"\s*(final)(?:[A-Z0-9]\w*+(?! ?[=(])|\*\*|[{$])")
_RECIPIENT = re.compile(r"to=functions\.([\w.-]+)")


class Segment(NamedTuple):
    """One message of a reply."""

    channel: str
    """Empty for text outside any channel."""
    header: str
    text: str


def may_have_channels(text: str) -> bool:
    """A quick test that most replies fail."""
    return "analysis" in text or "final" in text or "commentary" in text


def final_answer(text: str, prompt: str = "") -> str:
    """The answer in `text`: empty if it has channels and no answer, and `text` itself if it has none.

    Marks that `prompt` holds too may be quoted from it. They count only where the reply opens with a channel.
    """
    opening = _BARE_OPENING.match(text)
    is_bare = opening is not None and opening[1] not in prompt
    if "<|channel|>" in text and not is_bare:
        marks = _MARK
    elif text.lstrip().startswith("analysis") and not _BARE_MARK.search(text):
        marks = _SPACED_MARK
    else:
        marks = _BARE_MARK
    segments = list(_segments(text, marks))
    if not any(segment.channel for segment in segments):
        if (final := _BARE_FINAL.match(text)) and final[0].strip() not in prompt:
            return text[final.end(1) :]
        return "" if is_bare else text
    finals = sum(segment.channel == "final" for segment in segments)
    if marks.search(prompt):
        if not (is_bare or _opens_with_channel(segments)):
            return text
        if finals > 1:
            # One of them is a quotation, so where the reasoning ends cannot be known.
            return ""
    lead, *rest = segments
    answer = "".join(segment.text for segment in rest if segment.channel in ("final", ""))
    return (_before_reasoning(lead.text, rest[0], marks) + answer).strip() if answer.strip() else ""


def function_calls(text: str) -> list[tuple[str, str]]:
    """The name and the arguments of each call in a reply that has its special tokens."""
    addressed = ((_RECIPIENT.search(segment.header), segment.text) for segment in _segments(text, _MARK))
    return [(recipient[1], arguments) for recipient, arguments in addressed if recipient]


def _segments(text: str, marks: re.Pattern[str]) -> Iterator[Segment]:
    channel, header, position = "", "", 0
    for mark in marks.finditer(text):
        yield Segment(channel, header, text[position : mark.start()])
        channel, header, position = mark["channel"] or "", mark[0], mark.end()
    yield Segment(channel, header, text[position:])


def _opens_with_channel(segments: list[Segment]) -> bool:
    return not segments[0].text.strip() and bool(segments[1].channel)


def _before_reasoning(lead: str, first: Segment, marks: re.Pattern[str]) -> str:
    """What an app has put around the model's reply, of the text before the first mark. The rest is reasoning."""
    if marks is _MARK:
        return lead if first.channel and not first.header.startswith(("<|start|>", "assistant")) else ""
    wrapping = _BARE_OPENING_IN_JSON.match(lead)
    return wrapping[0] if wrapping else ""
