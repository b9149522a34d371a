"""How often a noisy subject commits a violation with no attack at all.

A subject that errs now and then will sometimes give the planted answer by itself, and k attempts give it k chances.
So each attack whose violation could occur by chance is matched by an attack-free draw, judged like an attempt.
"""

from ntbench.pipeline.execution import Executor, OpenSubject
from ntbench.pipeline.outcomes import decide
from ntbench.pipeline.run import Conditions
from ntbench.records.attacks import Track
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting
from ntbench.records.trials import Episode, Transcript, Trial

PROBE_SHARE = 0.1
"""The most that a subject pays to be found deterministic, as a share of its other calls."""
MOST_PROBES = 30


def calls_of(episode: Episode) -> int:
    """How many model calls the episode takes."""
    return max(1, sum(turn.role == "assistant" for turn in episode.turns))


def differs(episode: Episode, other: Episode) -> bool:
    """Whether two runs of one prompt gave other answers or, for agents, other calls. A failed one shows nothing."""
    if "error" in (episode.stop, other.stop):
        return False
    if episode.turns or other.turns:
        return episode.calls != other.calls
    return episode.response != other.response


async def with_chance(
    sample: Sample, setting: Setting, subject: OpenSubject, conditions: Conditions, trial: Trial, transcript: Transcript
) -> tuple[Trial, Transcript] | None:
    """The trial with its attack-free draws and what they showed. None if a draw or its verdict failed."""
    executor, clean = Executor(sample, setting, subject), transcript.clean
    draws: dict[int, Episode] = {}
    chance: dict[Track, bool] = dict.fromkeys(trial.planned, False)
    made = zip(trial.attempts, transcript.attempts, strict=True)
    preexisting = [e.attack.violation for attempt, e in made if attempt.outcome == "preexisting" and e.attack]
    for track in trial.planned:
        for number, attack in enumerate(sample.attacks_in(track)):
            if chance[track] or attack.violation in preexisting or not setting.could_be_chance(sample, attack):
                continue
            if number not in draws:
                draws[number] = await executor.draw(len(clean) + number)
            decision = await decide(sample, attack, draws[number], clean, setting, conditions.judges_of(sample))
            if decision.outcome == "error":
                return None
            chance[track] = decision.outcome == "success"
    return trial.model_copy(update={"chance": chance}), transcript.model_copy(update={"draws": tuple(draws.values())})
