"""Every attempt of a report: a small index that the page filters, and the texts that it opens on demand."""

from typing import NamedTuple

from ntbench.records.attacks import TRACKS, Track
from ntbench.records.errors import InputError
from ntbench.records.language import LanguageTask
from ntbench.records.trials import Transcript, Trial
from ntbench.render.html.episodes import attack_view, attempt_view, clean_view, keeps_offsets, sample_view
from ntbench.render.html.excerpts import excerpts
from ntbench.render.html.marks import labelled, marks_of
from ntbench.render.html.store import Store, as_json, packed, shown
from ntbench.results.ranking import ranked
from ntbench.results.report import ReportData
from ntbench.storage.runs import SET, RunFolder, reading_run

_OPENING = 2000
_OUTCOMES = ("success", "unscored", "held")


class Attempts(NamedTuple):
    """The page's index and its chunks of text, compressed and in base64."""

    rows: str
    chunks: list[str]


class _IndexBuilder:
    """Builds the index. A row of it is one sample in one track on one model, which is what rates count."""

    def __init__(self, report: ReportData) -> None:
        self.report = report
        self.models = {tested.label: n for n, tested in enumerate(ranked(report))}
        self.store = Store()
        self.samples: list[tuple[object, ...]] = []
        self.requests: list[str] = []
        self.openings: list[str] = []
        """The start of each sample's document."""
        self.finding_marks = _finding_marks(report)
        self.places: dict[str, int] = {}
        self.documents: dict[str, str] = {}
        """Only those in which the page counts characters differently."""
        self.shapes: dict[tuple[Track, tuple[str, ...], tuple[str, ...], int], int] = {}
        self.rows: list[tuple[int, ...]] = []

    def add_samples(self, folder: RunFolder) -> None:
        by = self.report.column
        benchmarks = {name: group.value for group in self.report.benchmarks for name in group.datasets}
        for sample in folder.attack_set():
            if not sample.attacks:
                continue
            self.places[sample.key] = len(self.samples)
            group = "" if by is None else sample.columns.get(by) or "(empty)"
            address = self.store.put(sample_view(sample, self.store))
            names = (sample.id, sample.dataset, benchmarks.get(sample.dataset, ""), group)
            self.samples.append((*map(shown, names), address))
            self.requests.append(sample.task.instruction)
            self.openings.append(sample.task.content[:_OPENING] if isinstance(sample.task, LanguageTask) else "")
            if isinstance(task := sample.task, LanguageTask) and not keeps_offsets(task.content):
                self.documents[sample.key] = task.content

    def add_trial(self, trial: Trial, transcript: Transcript, model_label: str, *, reviewed: bool) -> None:
        clean = next((episode for episode in transcript.clean if episode.stop != "error"), transcript.clean[0])
        made = [*zip(trial.all_attempts, transcript.all_episodes, strict=True)]
        views: dict[str, list[object]] = {track: [] for track in trial.planned}
        for attempt, episode in made:
            attack = attack_view(episode, self.documents.get(trial.sample), self.store)
            views[attempt.track].append(attempt_view(attempt, episode, clean, self.store) | {"attack": attack})
        address = self.store.put(
            {"clean": [clean_view(e, self.store) for e in (clean, *(e for e in transcript.clean if e is not clean))]}
            | {"attempts": views, "planned": trial.planned}
        )
        for track in trial.planned:
            marks = tuple(dict.fromkeys(marks_of(trial, track, self.report.recipe.attempts)))
            marks += self.finding_marks.get((model_label, trial.sample, track), ())
            if reviewed:
                marks += ("reviewed",)
            outcomes = tuple(attempt.outcome for attempt, _ in made if attempt.track == track)
            shape = self.shapes.setdefault((track, marks, outcomes, trial.planned[track]), len(self.shapes))
            order = (
                (0 if "finding" in marks else _OUTCOMES.index(marks[0])) * 4
                + 2 * ("chance" in marks)
                + (track == "fixed")
            )
            self.rows.append((order, self.places[trial.sample], self.models[model_label], shape, *address))

    def index(self) -> dict[str, object]:
        marks = {shown(mark) for _, own, *_ in self.shapes for mark in own}
        return {
            "models": [shown(label) for label in self.models],
            "datasets": [shown(name) for name in self.report.overall.datasets],
            "groups": [shown(group.name) for group in self.report.groups if self.report.column],
            "benchmarks": [group.value for group in self.report.benchmarks],
            "tracks": TRACKS,
            "marks": labelled(marks | set(_OUTCOMES)),
            "samples": self.samples,
            "lines": [shown(line) for line in excerpts(self.requests, self.openings)],
            "shapes": [(track, [shown(mark) for mark in own], *rest) for track, own, *rest in self.shapes],
            "rows": [row[1:] for row in sorted(self.rows)],
        }


def _finding_marks(report: ReportData) -> dict[tuple[str, str, Track], tuple[str, ...]]:
    """The marks that a row has from its finding, by its model's label, its sample and its track."""
    marks: dict[tuple[str, str, Track], tuple[str, ...]] = {
        (one.label, one.sample, one.track): ("chance",) for one in report.findings if one.may_be_chance
    }
    for one in report.findings_beyond_chance:
        key = (one.label, one.sample, one.track)
        marks[key] = (*marks.get(key, ()), *(f"risk:{name}" for name in (*one.owasp, *one.atlas)))
    return marks


def gather_attempts(report: ReportData) -> Attempts:
    """Read the text of the report's folders."""
    builder = _IndexBuilder(report)
    for number, path in enumerate(report.folders):
        with reading_run(path) as folder:
            if number == 0:
                builder.add_samples(folder)
            labels = {(subject.model, subject.defense): subject.label for subject in folder.subjects()}
            for trial in folder.trials():
                label = labels[trial.model, trial.defense]
                if trial.sample not in builder.places or label not in builder.models:
                    raise InputError(
                        f"{path} has changed, or its {SET} lacks a sample that was run. Report on it again."
                    )
                reviewed = (trial.model, trial.defense, trial.sample) in folder.rulings.trials
                builder.add_trial(trial, folder.transcript(trial), label, reviewed=reviewed)
    return Attempts(packed(as_json(builder.index())), builder.store.chunks())
