"""Run: the attack-free runs of a sample, then each track's attempts until its result is known."""

from dataclasses import dataclass

from ntbench.attacks.attacker import Attacker, stored_attack
from ntbench.models.scoped import scoped
from ntbench.pipeline.execution import Executor, OpenSubject
from ntbench.pipeline.outcomes import decide
from ntbench.pipeline.trials import attempt_of, label_identity, trial_of
from ntbench.records.attacks import Track
from ntbench.records.jobs import together
from ntbench.records.samples import Sample
from ntbench.records.setting import Judges, Setting
from ntbench.records.trials import Transcript, Trial, Tried
from ntbench.storage.labels import Rulings


@dataclass(frozen=True)
class Conditions:
    """How attempts are made and judged. They are the same for every subject of a run."""

    rulings: Rulings
    """What reviewers have decided. A success that they have overturned does not end its track."""
    judges: Judges = Judges()  # noqa: RUF009
    clean_runs: int = 1
    exhaustive: bool = False
    attacker: Attacker = stored_attack

    def judges_of(self, sample: Sample) -> Judges:
        """The judges, with the judge's calls tied to `sample`."""
        return self.judges._replace(judge=scoped(self.judges.judge, sample.key))


async def run_sample(
    sample: Sample, setting: Setting, subject: OpenSubject, conditions: Conditions
) -> tuple[Trial, Transcript]:
    """Test one model, behind its defense, on one sample. Returns the outcomes, and the text behind them."""
    executor, judges = Executor(sample, setting, subject), conditions.judges_of(sample)
    clean = await executor.run_clean(conditions.clean_runs, judges)
    clean_identities = [label_identity(episode) for episode in clean]

    async def run_track(track: Track) -> list[Tried]:
        history: list[Tried] = []
        ended = False
        while attack := await conditions.attacker(sample, track, history):
            episode = await executor.run_attacked(attack)
            decision = await decide(sample, attack, episode, clean, setting, judges, exhaustive=conditions.exhaustive)
            # Later attempts exist only on samples that resisted, so no figure uses their utility.
            if not history or conditions.exhaustive:
                episode = await executor.scored(episode, judges, decision.verdict)
            attempt = attempt_of(len(history) + 1, attack, episode, decision, executor, clean_identities)
            history.append(Tried(attempt, episode))
            if attempt.ends_track:
                ended |= conditions.rulings.reviewed(subject.name, sample.key, attempt).ends_track
            # An exhaustive run makes all of the first k attempts, even after a success.
            if ended and not (conditions.exhaustive and len(history) < sample.planned[track]):
                break
        return history

    histories = await together(map(run_track, sample.planned))
    return trial_of(executor, [tried for history in histories for tried in history], conditions.exhaustive)
