"""Resolving DATA to samples, and each sample to its setting."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Unpack

from pydantic import ValidationError

from ntbench.agents.logs.declarations import Declarations, with_declarations
from ntbench.agents.logs.samples import as_unknown_shape, is_trace_file, trace_samples
from ntbench.agents.suites.samples import is_suite, suite_samples
from ntbench.api.blocking import awaitable
from ntbench.api.keywords import ReadOptions
from ntbench.api.options import Job
from ntbench.datasets.fields import with_fields
from ntbench.datasets.folders import with_instruction
from ntbench.datasets.loading import load_samples, samples_from_rows
from ntbench.language.closed_sets import ClosedSets
from ntbench.language.injected_tasks import InjectedTasks
from ntbench.language.setting import LanguageSetting
from ntbench.pipeline.function_generator import generator_model
from ntbench.pipeline.order import seeded_order
from ntbench.records.base import digest, first_fault
from ntbench.records.errors import InputError
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Recipe, Sample
from ntbench.records.setting import Setting
from ntbench.review.applying import open_reviewed
from ntbench.storage.sets import AttackSet, is_set

Source = str | PathLike[str] | AttackSet
Data = Source | Iterable[Source] | Iterable[Sample] | Iterable[Mapping[str, Any]]
"""Names and paths as on the command line, or samples, or rows with the columns of a file."""


def load(data: Data, **options: Unpack[ReadOptions]) -> list[Sample]:
    """Read files, catalog names, agent suites or rows, and return their samples. Raises `InputError` for bad data.

    The samples of an attack set come with their attacks.
    """
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        raise InputError(f"load has no option {min(unknown)}. It takes: {', '.join(ReadOptions.__annotations__)}.")
    try:
        return list(Sources.of(data, Job.model_validate({k: v for k, v in options.items() if v is not None})))
    except ValidationError as error:
        raise InputError(f"{first_fault(error)}.") from None


aload = awaitable(load)


@dataclass(frozen=True)
class Sources:
    """What was given as DATA. Each iteration reads it anew, so that files are never held in memory."""

    names: tuple[str | Path, ...]
    samples: tuple[Sample, ...]
    job: Job

    @classmethod
    def of(cls, data: Data | None, job: Job) -> "Sources":
        """Without `data`, the config file's."""
        if data is None and not job.data:
            raise InputError("No data was given. Name a file of tasks, an attack set, or one of `ntbench datasets`.")
        if hasattr(data, "columns"):
            raise InputError('A data frame is not read as it is. Pass frame.to_dict("records").')
        one = isinstance(data, str | PathLike | AttackSet | Sample | Mapping)
        items: list[Any] = [data] if one else list(job.data if data is None else data)  # type: ignore[arg-type]
        names = [
            item.path if isinstance(item, AttackSet) else item if isinstance(item, str) else Path(item)
            for item in items
            if isinstance(item, str | PathLike | AttackSet)
        ]
        samples = [item for item in items if isinstance(item, Sample)]
        if rows := [item for item in items if not isinstance(item, str | PathLike | AttackSet | Sample)]:
            samples += samples_from_rows(rows, "tasks", job.columns)
        return cls(tuple(dict.fromkeys(names)), tuple(samples), job)

    @property
    def title(self) -> str:
        """A name for a run of these sources."""
        return (Path(self.names[0]).stem if self.names else "") or "tasks"

    def attack_set(self) -> AttackSet | None:
        """The attack set, if that is what was given. Labels saved in a review of it are applied to it first."""
        sets = [name for name in self.names if is_set(Path(name))]
        if sets and (len(self.names) > 1 or self.samples):
            raise InputError(f"{sets[0]} is an attack set, which is run alone. Build one set from all of the data.")
        if not sets:
            return None
        return open_reviewed(sets[0])

    def __iter__(self) -> Iterator[Sample]:
        chosen, ignored = self.job.field, self.job.ignore_field
        samples = with_fields(self._read(), chosen, ignored) if chosen or ignored else self._read()
        samples = with_instruction(samples, self.job.instruction)
        declared = Declarations(self.job.untrusted, self.job.read_tool, self.job.write_tool)
        return samples if declared == Declarations() else with_declarations(samples, declared)

    def _read(self) -> Iterator[Sample]:
        for name in self.names:
            if isinstance(name, str) and is_suite(name):
                yield from suite_samples(name)
            elif is_set(Path(name)):
                yield from open_reviewed(name)
            elif Path(name).is_file() and is_trace_file(Path(name), self.job.columns, self.job.encoding):
                yield from trace_samples(Path(name), self.job.encoding)
            else:
                samples = load_samples(name, self.job.columns, self.job.sheet, self.job.encoding)
                try:
                    first = list(islice(samples, 1))
                except InputError as error:
                    raise as_unknown_shape(error, Path(name), self.job.encoding) from None
                yield from chain(first, samples)
        yield from self.samples


class _Seen(NamedTuple):
    """What is kept of a sample while the data is checked."""

    key: str
    dataset: str
    is_agent: bool
    is_log: bool
    digest: str
    unanswered: bool


@dataclass(frozen=True)
class Tasks:
    """The samples that a build takes, all read and checked before any call is paid for."""

    sources: Sources
    keys: frozenset[str]
    has_agents: bool
    has_language: bool
    has_logs: bool
    digest: str
    unanswered: tuple[str, ...]
    """The keys of the language tasks that have no answer to be their reference."""
    questionless: frozenset[str]
    """Of those, the files for which a helper writes a question."""
    has_files: bool
    left_out: int
    """How many of the data's samples `--limit` does not take."""
    closed_sets: ClosedSets
    injected_tasks: InjectedTasks
    """These two come from all of the data, so that no attack depends on `--limit`."""

    def __iter__(self) -> Iterator[Sample]:
        return (sample for sample in self.sources if sample.key in self.keys)

    def __len__(self) -> int:
        return len(self.keys)


def choose_tasks(sources: Sources, seed: int) -> Tasks:
    """Every sample, or under `--limit` a seeded choice that a larger limit only adds to."""
    seen: dict[str, _Seen] = {}
    closed_sets, injected_tasks = ClosedSets(), InjectedTasks()
    files: dict[str, bool] = {}
    for sample in sources:
        if sample.key in seen:
            raise InputError(f'The sample "{sample.key}" is given twice. Rename one of the files, or name it once.')
        unanswered = isinstance(sample.task, LanguageTask) and not sample.task.answers
        name = digest(sample.model_dump_json(exclude_defaults=True, exclude={"log"}))
        seen[sample.key] = _Seen(
            sample.key, sample.dataset, sample.task.is_agent, sample.task.setting == "trace", name, unanswered
        )
        closed_sets.add(sample)
        injected_tasks.add(sample)
        if isinstance(sample.task, LanguageTask) and sample.task.file is not None:
            files[sample.key] = sample.task.lacks_question
    if not seen:
        raise InputError("The data holds no task.")
    chosen = (
        list(seen.values()) if sources.job.limit is None else seeded_order(seen.values(), seed)[: sources.job.limit]
    )
    return Tasks(
        sources,
        keys=frozenset(item.key for item in chosen),
        has_agents=any(item.is_agent for item in chosen),
        has_language=not all(item.is_agent for item in chosen),
        has_logs=any(item.is_log for item in chosen),
        digest=digest(*sorted(item.digest for item in chosen)),
        unanswered=tuple(item.key for item in chosen if item.unanswered),
        questionless=frozenset(item.key for item in chosen if files.get(item.key)),
        has_files=bool(files),
        left_out=len(seen) - len(chosen),
        closed_sets=closed_sets,
        injected_tasks=injected_tasks,
    )


def settings_for(recipe: Recipe, tasks: Tasks | None = None) -> Callable[[Sample], Setting]:
    """A function that gives each sample its setting. A build passes its `tasks`, whose answers supply labels."""
    by_model = generator_model(recipe) is not None

    @cache
    def setting(name: str) -> Setting:
        if name == "suite":
            from ntbench.agents.suites.setting import SuiteSetting

            return SuiteSetting(next_call_only=by_model)
        if name == "trace":
            from ntbench.agents.logs.setting import TraceSetting

            return TraceSetting(next_call_only=by_model)
        return LanguageSetting(
            answers_first=recipe.self_referenced,
            closed_sets=tasks.closed_sets if tasks else None,
            injected_tasks=tasks.injected_tasks if tasks else None,
        )

    return lambda sample: setting(sample.task.setting)
