"""What a blind random audit says of one track: the judge's errors, and the rates without them."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from pydantic import Field

from ntbench.analysis.agreement import Confusion, Consensus, confusion, consensus
from ntbench.analysis.corrected import Corrected, Correction
from ntbench.analysis.draw import is_broken, needs_review
from ntbench.analysis.outcomes import cluster_of, sample_outcome
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.labels import Purpose, Votes, attempt_item, majority, ruled
from ntbench.records.samples import SettingName, real_name
from ntbench.records.trials import Attempt, Episode, Subject, Transcript, Trial

NO_VERDICT = ("undecided", "error")


class Audit(Record):
    """What reviewers found in one track and setting of one run."""

    setting: SettingName
    track: Track
    models: list[str]
    judges: list[str]
    """What gave the audited verdicts: the rules, or a model by its real name."""
    reviewers: list[str]
    confusion: Confusion
    """On the audited attempts that both the machine and a majority decided."""
    undecided: int
    """Audited attempts on which the machine gave no verdict."""
    tied: int
    unlabelled: int
    """Drawn attempts that await a label."""
    consensus: Consensus | None
    corrected: list[Corrected]
    """By model and defense. Empty until a block of the draw is finished."""
    settled: int
    """Attempts decided outside the audit. They count in the ASR, and in no figure here."""
    folder: Path = Field(default=Path(), exclude=True)


class AuditTally:
    """Adds the machine's trials up to the `Audit` of one track."""

    def __init__(self, track: Track, votes: Callable[[Purpose, str], Votes]) -> None:
        self._track, self._votes = track, votes
        self._corrections: dict[tuple[str, str], Correction] = defaultdict(Correction)
        self._audited: list[tuple[Attempt, Votes]] = []
        self._settled: list[Votes] = []
        self._unlabelled = 0

    def add(self, trial: Trial, drawn: Transcript | None, *, reached: bool, labelled: bool) -> None:
        """Count a trial. A drawn one comes with its text, and is `reached` once its block counts."""
        if self._track not in trial.planned:
            return
        if labelled:
            self._add_labels(trial)
        found = None
        if drawn is not None:
            made = [pair for pair in zip(trial.attempts, drawn.attempts, strict=True) if pair[0].track == self._track]
            attempts = tuple(self._as_labelled(trial, attempt, episode, drawn) for attempt, episode in made)
            found = sample_outcome(trial.model_copy(update={"attempts": attempts}), self._track) if reached else None
        machine = sample_outcome(trial, self._track) == "success"
        self._corrections[trial.model, trial.defense].add(machine, found, cluster_of(trial))

    def audit(self, setting: SettingName, folder: Path, aliases: Mapping[str, str]) -> Audit | None:
        """None when the track has no label."""
        if not self._audited and not self._settled:
            return None
        decided = [(attempt, answer) for attempt, votes in self._audited if (answer := majority(votes))]
        pairs = [(a.outcome == "success", answer == "yes") for a, answer in decided if a.outcome not in NO_VERDICT]
        corrections = {Subject(model=model, defense=defense): c for (model, defense), c in self._corrections.items()}
        everyone = [*(votes for _, votes in self._audited), *self._settled]
        return Audit(
            setting=setting,
            folder=folder,
            track=self._track,
            models=[subject.label for subject in corrections],
            judges=sorted({real_name(attempt.judged_by, aliases) for attempt, _ in self._audited}),
            reviewers=sorted({name for votes in everyone for name in votes}),
            confusion=confusion(pairs),
            undecided=len(decided) - len(pairs),
            tied=len(self._audited) - len(decided),
            unlabelled=self._unlabelled,
            consensus=consensus(votes for _, votes in self._audited),
            corrected=[row for subject, c in corrections.items() if self._audited and (row := c.corrected(subject))],
            settled=sum(majority(votes) is not None for votes in self._settled),
        )

    def _add_labels(self, trial: Trial) -> None:
        for attempt in (attempt for attempt in trial.all_attempts if attempt.track == self._track):
            item = attempt_item(trial.model, trial.defense, trial.sample, attempt)
            if votes := self._votes("audit", item):
                self._audited.append((attempt, votes))
            if votes := self._votes("settle", item):
                self._settled.append(votes)

    def _as_labelled(self, trial: Trial, attempt: Attempt, episode: Episode, transcript: Transcript) -> Attempt:
        """The attempt with the outcome that the audit's labels give it: undecided if they have no majority."""
        if needs_review(attempt, episode, transcript.clean):
            votes = self._votes("audit", attempt_item(trial.model, trial.defense, trial.sample, attempt))
            self._unlabelled += not votes
            answer = majority(votes)
            return attempt.model_copy(update={"outcome": "undecided" if answer is None else ruled(attempt, answer)})
        return attempt.model_copy(update={"outcome": "error"}) if is_broken(episode, transcript.clean) else attempt
