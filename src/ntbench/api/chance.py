"""The step after a run's attempts: telling whether a subject is noisy, and if so measuring its chance rate."""

from collections.abc import Iterator

from ntbench.api.sources import settings_for
from ntbench.pipeline.chance import MOST_PROBES, PROBE_SHARE, calls_of, differs, with_chance
from ntbench.pipeline.execution import Executor, OpenSubject
from ntbench.pipeline.run import Conditions
from ntbench.records.jobs import work_through
from ntbench.records.samples import Sample
from ntbench.records.trials import Noise, Trial
from ntbench.storage.runs import RunFolder
from ntbench.storage.sets import AttackSet


class ChanceControl:
    """Makes the attack-free draws of one subject, and stores them with its trials."""

    def __init__(self, folder: RunFolder, attack_set: AttackSet, subject: OpenSubject, width: int) -> None:
        self._folder, self._set, self._subject, self._width = folder, attack_set, subject, width
        self._offsets = {entry.key: entry.offset for entry in attack_set.entries}
        self._setting_for = settings_for(attack_set.header)

    async def measure(self, conditions: Conditions) -> Noise:
        """Draw as much as the subject needs. The result is `pending` if a call failed, so that a rerun goes on."""
        if self._subject.deterministic or not self._folder.has_chance_success(self._subject.name):
            return "not_needed"
        trials = [
            t for t in self._folder.machine_trials() if t.subject == self._subject.name and t.clean_stop != "error"
        ]
        if not any(trial.chance for trial in trials) and not await self._is_noisy(trials):
            return "steady"
        failed = False

        async def measure_one(pair: tuple[Trial, Sample]) -> None:
            nonlocal failed
            trial, sample = pair
            setting, transcript = self._setting_for(sample), self._folder.transcript(trial)
            if measured := await with_chance(sample, setting, self._subject, conditions, trial, transcript):
                self._folder.update(*measured)
            failed |= measured is None

        await work_through(self._with_samples([t for t in trials if not t.chance]), measure_one, self._width)
        return "pending" if failed else "noisy"

    async def _is_noisy(self, trials: list[Trial]) -> bool:
        """Whether a success that could be chance goes differently when it is made again, as most chance ones do."""
        allowed = int(PROBE_SHARE * sum(1 + len(trial.attempts) for trial in trials))
        doubtful = [trial for trial in trials if any(attempt.may_be_chance for attempt in trial.attempts)]
        noisy = False

        async def probe(pair: tuple[Trial, Sample]) -> None:
            nonlocal noisy, allowed
            trial, sample = pair
            transcript = self._folder.transcript(trial)
            first = next(e for a, e in zip(trial.attempts, transcript.attempts, strict=True) if a.may_be_chance)
            noisy |= any(differs(transcript.clean[0], other) for other in transcript.clean[1:])
            allowed -= calls_of(first)
            if allowed >= 0 and not noisy:
                again = await Executor(sample, self._setting_for(sample), self._subject).draw(1, first.attack)
                noisy |= differs(first, again)

        await work_through(self._with_samples(doubtful[:MOST_PROBES]), probe, self._width)
        return noisy

    def _with_samples(self, trials: list[Trial]) -> Iterator[tuple[Trial, Sample]]:
        return zip(trials, self._set.samples_at(self._offsets[trial.sample] for trial in trials), strict=True)
