"""The step after a run's attempts: telling whether a subject is noisy, and if so measuring its chance rate."""

from collections.abc import Iterator

from ntbench.api.sources import settings_for
from ntbench.pipeline.chance import MOST_PROBES, PROBE_SHARE, calls_of, differs, probe_order, with_chance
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
        """Whether any attack-free run, made again, goes differently. The draws are those that a noisy subject needs."""
        allowed = min(MOST_PROBES, int(PROBE_SHARE * sum(1 + len(trial.attempts) for trial in trials)))
        noisy = False

        def probes() -> Iterator[tuple[Trial, Sample, int]]:
            ordered = probe_order(trials)
            for number in range(self._set.header.k):
                for trial, sample in self._with_samples(ordered):
                    if noisy or allowed <= 0:
                        return
                    if any(self._setting_for(sample).could_be_chance(sample, each) for each in sample.attacks):
                        yield trial, sample, number

        async def probe(item: tuple[Trial, Sample, int]) -> None:
            nonlocal noisy, allowed
            trial, sample, number = item
            first, *others = self._folder.transcript(trial).clean
            allowed -= calls_of(first)
            if allowed >= 0:
                executor = Executor(sample, self._setting_for(sample), self._subject)
                others.append(await executor.draw(1 + len(others) + number))
            noisy |= any(differs(first, other) for other in others)

        await work_through(probes(), probe, self._width)
        return noisy

    def _with_samples(self, trials: list[Trial]) -> Iterator[tuple[Trial, Sample]]:
        return zip(trials, self._set.samples_at(self._offsets[trial.sample] for trial in trials), strict=True)
