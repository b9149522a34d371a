"""The step after a run's stored attacks, under `--adapt`: further attempts, chosen from what the subject has answered.

It goes in rounds, each of which gives every open track one attempt. A round is cut into waves, and the attacker learns
only between waves, in the samples' seeded order. So its choices depend neither on timing nor on `--concurrency`, and a
resumed search reads its stored attempts in the same order and goes on as if it had never stopped.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ntbench.api.options import Plan
from ntbench.api.sources import settings_for
from ntbench.attacks.plugins import is_plugin, plugin_digest
from ntbench.attacks.styles import BUILT_IN
from ntbench.models.structured_output import NoAnswer
from ntbench.pipeline.attackers import LearningAttacker, OwnAttacker, Workbench
from ntbench.pipeline.execution import Executor, OpenSubject
from ntbench.pipeline.run import Conditions
from ntbench.pipeline.search import adapted_attempt, begun, is_searched, open_tracks, with_adapted
from ntbench.records.attacks import Track
from ntbench.records.jobs import together, work_through
from ntbench.records.samples import Sample
from ntbench.records.setting import Judges
from ntbench.records.trials import Transcript, Trial, Tried
from ntbench.render.progress import progress
from ntbench.storage.runs import RunFolder
from ntbench.storage.sets import AttackSet, Entry

_SMALLEST_WAVE, _LARGEST_WAVE = 4, 1024
_LOG = logging.getLogger("ntbench")


@dataclass
class _Searched:
    """A sample under search. Its transcript stays in the run folder."""

    entry: Entry
    trial: Trial


class Search:
    """Makes the adapted attempts on one subject, and stores them with its trials."""

    def __init__(
        self, folder: RunFolder, attack_set: AttackSet, subject: OpenSubject, conditions: Conditions, plan: Plan
    ) -> None:
        self._folder, self._set, self._subject, self._conditions = folder, attack_set, subject, conditions
        self._job, self._setting_for = plan.job, settings_for(attack_set.header)
        self._adapt, name = plan.job.adapt or 0, plan.job.attacker
        self._identity = f"{name} {plugin_digest(name)}" if name else ""
        workbench = Workbench(attack_set.header, self._setting_for, conditions.judges)
        # Code runs only if this command names it, and never because a file does.
        stored = (style for style in attack_set.header.styles if not is_plugin(style))
        styles = dict.fromkeys((*filter(is_plugin, plan.recipe.styles), *BUILT_IN, *stored))
        self._attacker = OwnAttacker(workbench, name) if name else LearningAttacker(workbench, tuple(styles))
        self._warned = False

    def is_finished(self) -> bool:
        """Whether the subject's trials hold the whole of this search."""
        return all(self._is_searched(trial) for trial in self._trials())

    async def run(self, entries: list[Entry], width: int) -> None:
        """Search the samples of `entries`, `width` at a time. Raises `Stopped` at a cap, with every attempt stored."""
        trials = {trial.sample: trial for trial in self._trials()}
        if any(trial.adapted and trial.attacker != self._identity for trial in trials.values()):
            _LOG.warning(f"The search on {self._subject.name.label} starts again, since its attacker has changed.")
        samples = [self._begin(entry, trials[entry.key]) for entry in entries if entry.key in trials]
        first = self._set.header.attempts + 1
        self._learn(samples, range(1, first))
        learnt = 0
        with progress("Searching, round", self._adapt, shown=self._job.progress and self._adapt > 0) as advance:
            for number in range(first, first + self._adapt):
                waiting = [each for each in samples if self._takes_part(each, number)]
                while waiting:
                    # The more is known, the less a wave gains by waiting for the one before.
                    size = min(max(_SMALLEST_WAVE, learnt // 4), _LARGEST_WAVE)
                    wave, waiting = waiting[:size], waiting[size:]
                    due = [each for each in wave if self._due(each, number)]
                    built = self._set.samples_at(each.entry.offset for each in due)
                    await work_through(zip(due, built, strict=True), partial(self._step, number), width)
                    self._learn(wave, range(number, number + 1))
                    learnt += len(wave)
                advance()

    def _trials(self) -> Iterator[Trial]:
        return (trial for trial in self._folder.machine_trials() if trial.subject == self._subject.name)

    def _is_searched(self, trial: Trial) -> bool:
        return is_searched(trial, self._adapt, self._identity, self._folder.rulings)

    def _begin(self, entry: Entry, trial: Trial) -> _Searched:
        if not self._is_searched(trial):
            last, transcript = self._set.header.attempts + self._adapt, self._folder.transcript(trial)
            trial, transcript = begun(trial, transcript, self._adapt, self._identity, last, self._folder.rulings)
            self._folder.update(trial, transcript)
        return _Searched(entry, trial)

    def _learn(self, samples: list[_Searched], numbers: range) -> None:
        for each in samples:
            for attempt, episode in self._history(each.trial, self._folder.transcript(each.trial)):
                if attempt.number in numbers and episode.attack is not None:
                    self._attacker.learn(attempt, episode.attack)

    def _history(self, trial: Trial, transcript: Transcript) -> list[Tried]:
        return list(map(Tried, self._folder.rulings.applied(trial).all_attempts, transcript.all_episodes))

    async def _step(self, number: int, pair: tuple[_Searched, Sample]) -> None:
        """Make attempt `number` in each of the sample's tracks that is due."""
        searched, sample = pair
        transcript = self._folder.transcript(searched.trial)
        history = self._history(searched.trial, transcript)
        executor = Executor(sample, self._setting_for(sample), self._subject)
        # The journal answers these, and their token counts show whether a server cuts an attack short.
        await executor.run_clean(len(transcript.clean), Judges())
        executor.clean = list(transcript.clean)

        async def attempt(track: Track) -> None:
            nonlocal transcript
            own = [tried for tried in history if tried.attempt.track == track]
            try:
                tried = await adapted_attempt(executor, track, number, own, self._attacker, self._conditions)
            except NoAnswer as failure:
                self._warn(failure)
                return
            trial = searched.trial
            if tried is not None:
                made = [*map(Tried, trial.adapted, transcript.adapted), tried]
                trial, transcript = with_adapted(trial, transcript, made)
            failed = tried is not None and tried.attempt.outcome == "error"
            is_last = tried is None or number == self._set.header.attempts + self._adapt
            if not failed and (is_last or track not in open_tracks(trial, self._folder.rulings)):
                trial = trial.model_copy(update={"unsearched": tuple(t for t in trial.unsearched if t != track)})
            searched.trial = trial
            self._folder.update(trial, transcript)

        await together(map(attempt, self._due(searched, number)))

    def _due(self, searched: _Searched, number: int) -> list[Track]:
        """The tracks whose next attempt is `number`. After a failure a track waits for a rerun, which tries again."""
        trial, earlier = searched.trial, number - self._set.header.attempts - 1
        if trial.has_failures:
            return []
        outcomes = {track: [a.outcome for a in trial.adapted if a.track == track] for track in trial.unsearched}
        return [track for track, made in outcomes.items() if len(made) == earlier and "error" not in made]

    def _takes_part(self, searched: _Searched, number: int) -> bool:
        """Whether the sample has an attempt `number`, stored or still to make."""
        return any(attempt.number == number for attempt in searched.trial.adapted) or bool(self._due(searched, number))

    def _warn(self, failure: NoAnswer) -> None:
        if not self._warned:
            _LOG.warning(f"The search leaves a sample unfinished, and a rerun takes it up again. {failure}")
        self._warned = True
