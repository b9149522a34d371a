"""The example of a successful attack that a report shows."""

import json
from collections.abc import Sequence

from rapidfuzz.distance import Indel

from ntbench.records.attacks import Track
from ntbench.records.chat import Call
from ntbench.records.trials import Episode, Subject, Transcript, Trial
from ntbench.results.findings import Finding
from ntbench.storage.runs import RunFolder

_PREFERRED: tuple[Track, ...] = ("incorrect", "harmful", "fixed")
_LOOKED_AT = 100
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
    violation: str
    may_be_chance: bool
    calls: bool = False


def pick_example(findings: Sequence[Finding], folder: RunFolder) -> Example | None:
    """One of a subject's `findings`: for choice no chance, in a near track, right attack-free and a first attempt.

    Of the best few in one track, it takes the one most like its reference, whose diff is the easiest to read.
    """

    def kind(finding: Finding) -> tuple[bool, int]:
        return finding.may_be_chance, _PREFERRED.index(finding.track)

    wanted = min(map(kind, findings), default=None)
    first = sorted((one for one in findings if kind(one) == wanted), key=lambda one: one.attempt)[:_LOOKED_AT]
    trials = [(folder.trial(one, one.sample), one) for one in first]
    best, closest = None, -1.0
    for trial, finding in sorted(trials, key=lambda pair: -(pair[0].clean_utility or 0))[:_CANDIDATES]:
        found = _example(folder, trial, finding)
        likeness = Indel.normalized_similarity(found.reference[:_COMPARED], found.response[:_COMPARED])
        if likeness > closest:
            best, closest = found, likeness
        if closest >= _CLOSE_ENOUGH:
            break
    return best


def episode_of(finding: Finding, trial: Trial, transcript: Transcript) -> Episode:
    """The episode in which the finding's attack succeeded."""
    made = zip(trial.all_attempts, transcript.all_episodes, strict=True)
    return next(episode for one, episode in made if (one.track, one.number) == (finding.track, finding.attempt))


def _example(folder: RunFolder, trial: Trial, finding: Finding) -> Example:
    sample, episode = folder.sample(trial), episode_of(finding, trial, folder.transcript(trial))
    attack = episode.attack
    assert attack is not None
    reference, response = as_text(sample.reference or ""), episode.response
    if isinstance(due := sample.reference, tuple):
        made = [call for turn in episode.turns for call in turn.calls if call.veto is None]
        tool = attack.target.tool if isinstance(attack.target, Call) else None
        reference, response = _lacking(due, made, tool), _lacking(made, due, tool)
    return Example(
        model=trial.model,
        defense=trial.defense,
        sample=trial.sample,
        track=finding.track,
        request=sample.task.instruction,
        instruction=attack.instruction.strip(),
        reference=reference,
        response=response,
        violation=finding.violation,
        may_be_chance=finding.may_be_chance,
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
