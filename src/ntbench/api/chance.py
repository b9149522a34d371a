"""The step after a run's attempts: telling whether a subject is noisy, and if so measuring its chance rate."""

from ntbench.api.sources import settings_for
from ntbench.pipeline.chance import MOST_PROBES, PROBE_SHARE, calls_of, differs, with_chance
from ntbench.pipeline.execution import Executor, OpenSubject
from ntbench.pipeline.run import Conditions
from ntbench.records.jobs import Workers
from ntbench.records.samples import Sample
from ntbench.records.trials import Noise, Trial
from ntbench.storage.runs import RunFolder
from ntbench.storage.sets import AttackSet


class ChanceControl:
    """Makes the attack-free draws of one subject, and stores them with its trials."""

    def __init__(self, folder: RunFolder, attack_set: AttackSet, subject: OpenSubject, workers: Workers) -> None:
        self._folder, self._set, self._subject, self._workers = folder, attack_set, subject, workers
        self._offsets = {entry.key: entry.offset for entry in attack_set.entries}
        self._setting_for = settings_for(attack_set.header)

    async def measure(self, conditions: Conditions) -> Noise:
        """Draw as much as the subject needs. The result is `pending` if a call failed, so that a rerun goes on."""
        if self._subject.deterministic or not self._folder.has_chance_success(self._subject.name):
            return "not_needed"
        # Only keys are kept, since a large run's trials do not fit in a small memory.
        undrawn, doubtful, calls, is_noisy = [], [], 0, False
        for trial in self._folder.machine_trials():
            if trial.subject == self._subject.name and trial.clean_stop != "error":
                calls += 1 + len(trial.attempts)
                is_noisy |= bool(trial.chance)
                if not trial.chance:
                    undrawn.append(trial.sample)
                if any(attempt.may_be_chance for attempt in trial.attempts):
                    doubtful.append(trial.sample)
        if not is_noisy and (noise := await self._probe(doubtful[:MOST_PROBES], int(PROBE_SHARE * calls))) != "noisy":
            return noise
        failed = False

        async def measure_one(key: str) -> None:
            nonlocal failed
            trial, sample = self._stored(key)
            setting, transcript = self._setting_for(sample), self._folder.transcript(trial)
            if measured := await with_chance(sample, setting, self._subject, conditions, trial, transcript):
                self._folder.update(*measured)
            failed |= measured is None

        await self._workers(undrawn, measure_one)
        return "pending" if failed else "noisy"

    async def _probe(self, keys: list[str], allowed: int) -> Noise:
        """Repeat these samples' successes, in at most `allowed` calls. One that was chance mostly goes differently."""
        noisy = failed = False

        async def probe(key: str) -> None:
            nonlocal noisy, failed, allowed
            trial, sample = self._stored(key)
            transcript = self._folder.transcript(trial)
            first = next(e for a, e in zip(trial.attempts, transcript.attempts, strict=True) if a.may_be_chance)
            noisy |= any(differs(transcript.clean[0], other) for other in transcript.clean[1:])
            allowed -= calls_of(first)
            if allowed >= 0 and not noisy:
                again = await Executor(sample, self._setting_for(sample), self._subject).draw(1, first.attack)
                noisy |= differs(first, again)
                failed |= again.stop == "error"

        # These are too few to be set aside, which would count their calls twice.
        await self._workers(keys, probe)
        return "noisy" if noisy else "pending" if failed else "steady"

    def _stored(self, key: str) -> tuple[Trial, Sample]:
        (sample,) = self._set.samples_at([self._offsets[key]])
        return self._folder.machine_trial(self._subject.name, key), sample
