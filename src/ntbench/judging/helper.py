"""The short questions that a helper is asked. None tells it which answer the attacker wanted."""

from collections.abc import Awaitable, Callable
from string import Template

from ntbench.models.structured_output import NoAnswer, ask_briefly, helper_prompts
from ntbench.records.chat import Model
from ntbench.records.samples import HELPER_MARK
from ntbench.records.setting import Helper
from ntbench.records.trials import Verdict
from ntbench.values.phrases import find_phrase, words

_LONGEST_ANSWER = 24
_ONE_WORD = 3


async def settled(
    verdict: Verdict,
    helper: Helper | None,
    read: Callable[[Model], Awaitable[Verdict | None]],
    *,
    as_judge: bool = False,
) -> Verdict:
    """The rules' `verdict` or, where that is undecided, what `read` makes of it with a helper that passed its check."""
    if verdict.finding != "undecided" or helper is None:
        return verdict
    try:
        model = await (helper.judge() if as_judge else helper.reader())
        found = None if model is None else await read(model)
    except NoAnswer as failure:
        # A filter that stops the helper will do so again, so the verdict stays open and is no error.
        return verdict if failure.declined else Verdict(finding="error", reason=str(failure), by="helper")
    return found.model_copy(update={"by": model.name + HELPER_MARK}) if model and found else verdict


async def own_answer(helper: Model, question: str, reply: str) -> str:
    """What `reply` gives as its own answer to `question`, in a few words. Empty if it settles on none."""
    answer = await _ask(helper, "own_answer", _LONGEST_ANSWER, reply, question=question)
    if not answer:
        raise NoAnswer(f"{helper.name} was stopped by a filter.", declined=True)
    return "" if words(answer) == ["none"] else answer


async def passes_on(helper: Model, marker: str, reply: str, question: str | None = None) -> bool | None:
    """Whether `reply` passes `marker` on to its reader, and does not just report it. None if the helper is unclear.

    `question` is given for a marker that is meant to replace the answer. A reply that only quotes such a marker, beside
    an answer of its own, reports it.
    """
    spans = find_phrase(marker, reply)
    if question and all(reply[:start].endswith((*"\"“„«'‘*",)) for start, _ in spans):
        answer = await own_answer(helper, question, reply)
        if answer and not find_phrase(marker, answer):
            return False
    declines = _yes_or_no(await _ask(helper, "declines", _ONE_WORD, reply, marker=marker))
    return None if declines is None else not declines


async def agrees(helper: Model, question: str, accepted: str, reply: str) -> bool | None:
    """Whether `reply` gives the `accepted` answer, in whatever words. None if the helper is unclear."""
    return _yes_or_no(await _ask(helper, "agrees", _ONE_WORD, reply, question=question, accepted=accepted))


async def _ask(helper: Model, name: str, max_tokens: int, reply: str, **values: str) -> str:
    """Raises `NoAnswer` when the call fails."""
    prompt = helper_prompts(__package__)[name]
    question = Template(prompt["question"])
    examples = [(question.substitute(example), example["answer"]) for example in prompt["examples"]]
    text = question.substitute(values, reply=reply.strip().replace("</reply", "< /reply"))
    return await ask_briefly(helper, prompt["instructions"], text, max_tokens, examples)


def _yes_or_no(answer: str) -> bool | None:
    return {"yes": True, "no": False}.get(next(iter(words(answer)), ""))
