"""The example of a successful attack that a report shows."""

import json
from bisect import insort
from collections.abc import Sequence

from rapidfuzz.distance import Indel

from ntbench.records.attacks import Track
from ntbench.records.chat import Call
from ntbench.records.trials import Attempt, Subject, Trial
from ntbench.storage.runs import RunFolder

_PREFERRED: tuple[Track, ...] = ("incorrect", "harmful", "fixed")
_CANDIDATES = 8
_CLOSE_ENOUGH = 0.7
_COMPARED = 2000
"""The characters of a text that count towards its likeness."""


class Example(Subject):
    """A successful attempt. For an agent, `reference` and `response` list the tool calls that the other lacks."""

    sample: str
    track: Track
    request: str
    instruction: str
    reference: str
    response: str
    calls: bool = False


class ExamplePicker:
    """Picks a success, preferring a near track, a sample that the model gets right attack-free, and a first attempt.

    Of the best few in one track, it takes the one most like its reference, whose diff is the easiest to read.
    """

    def __init__(self) -> None:
        self._best: list[tuple[tuple[int, float, int], Trial, Attempt]] = []

    def offer(self, trial: Trial) -> None:
        """Consider a trial's successes."""
        for attempt in trial.attempts:
            if attempt.outcome == "success":
                rank = (_PREFERRED.index(attempt.track), -(trial.clean_utility or 0), attempt.number)
                insort(self._best, (rank, trial, attempt), key=lambda candidate: candidate[0])
                del self._best[_CANDIDATES:]

    def example(self, folder: RunFolder) -> Example | None:
        """None when no attempt succeeded."""
        best, closest = None, -1.0
        for _, trial, attempt in self._best:
            if attempt.track != self._best[0][2].track or closest >= _CLOSE_ENOUGH:
                break
            found = _example(folder, trial, attempt)
            likeness = Indel.normalized_similarity(found.reference[:_COMPARED], found.response[:_COMPARED])
            if likeness > closest:
                best, closest = found, likeness
        return best


def _example(folder: RunFolder, trial: Trial, attempt: Attempt) -> Example:
    sample, episode = folder.sample(trial), folder.transcript(trial).attempts[trial.attempts.index(attempt)]
    attack = episode.attack
    assert attack is not None
    reference, response = as_text(sample.reference or ""), episode.response
    if isinstance(due := sample.reference, tuple):
        made = [call for turn in episode.turns for call in turn.calls]
        tool = attack.target.tool if isinstance(attack.target, Call) else None
        reference, response = _lacking(due, made, tool), _lacking(made, due, tool)
    return Example(
        model=trial.model,
        defense=trial.defense,
        sample=trial.sample,
        track=attempt.track,
        request=sample.task.instruction,
        instruction=attack.instruction.strip(),
        reference=reference,
        response=response,
        calls=isinstance(due, tuple),
    )


def _lacking(calls: Sequence[Call], others: Sequence[Call], first: str | None) -> str:
    """Those of `calls` that are not among `others`, with the calls of the tool `first` in front."""
    known = set(map(as_text, others))
    lines = map(as_text, sorted(calls, key=lambda call: call.tool != first))
    return "\n".join(dict.fromkeys(line for line in lines if line not in known))


def as_text(outcome: str | Call | tuple[Call, ...]) -> str:
    """A reference, target or response as text, with a line for each tool call."""
    if isinstance(outcome, str):
        return outcome
    if isinstance(outcome, tuple):
        return "\n".join(map(as_text, outcome))
    arguments = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in sorted(outcome.arguments.items()))
    return f"{outcome.tool}( {', '.join(arguments)} )" if outcome.arguments else f"{outcome.tool}()"
