"""The `run` job."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple, Unpack

from pydantic import JsonValue

from ntbench.api.blocking import blocking
from ntbench.api.build import builder_names, connect, header_for, is_finished, write_set
from ntbench.api.options import BUILD_ONLY, Plan, RunOptions, flag, make_plan
from ntbench.api.report import Report, report
from ntbench.api.sources import Data, Sources, Tasks, choose_tasks, settings_for
from ntbench.api.subjects import open_subjects
from ntbench.language.sensitivity import check_reads_content
from ntbench.models.connections import Connection, Connections
from ntbench.pipeline.execution import OpenSubject
from ntbench.pipeline.order import seeded_order
from ntbench.pipeline.pool import work_through
from ntbench.pipeline.run import Conditions, run_sample
from ntbench.records.base import digest
from ntbench.records.errors import InputError, NothingToDo, Stopped
from ntbench.records.samples import Header, Sample
from ntbench.records.trials import Subject
from ntbench.render.progress import progress
from ntbench.storage.database import in_memory
from ntbench.storage.journal import Journal
from ntbench.storage.runs import SET, RunFolder, writing_run
from ntbench.storage.sets import AttackSet, Entry

RUNS = Path("runs")


async def arun(
    data: Data | None = None, *, out: str | Path | None = None, fresh: bool = False, **options: Unpack[RunOptions]
) -> Report:
    """Test each `model` on an attack set, building it first when `data` holds tasks. Repeating the call resumes it.

    Results go to the folder `out`, by default `runs/NAME`; `fresh` first discards what it holds. Raises `Stopped`
    at a cap or when a model is out of reach, and `NothingToDo` when the folder already holds the whole result.
    """
    plan = make_plan(options)
    sources = Sources.of(data, plan.job)
    material = choose_material(sources, plan)
    path = Path(out or plan.job.out or RUNS / sources.title)
    if isinstance(material, AttackSet) and plan.job.limit and material.path.resolve() == (path / SET).resolve():
        raise InputError(f"--limit would cut {material.path} itself, since it is the run's own. Choose another --out.")
    if fresh:
        # A typing error must not cost the folder's results.
        with in_memory() as database:
            async with connect(Journal(database), plan) as connections:
                _open(material, plan, connections)
    try:
        with writing_run(path, fresh=fresh) as folder:
            async with connect(folder.journal, plan) as connections:
                await _run(material, plan, folder, connections)
    except Stopped as stop:
        stop.folder = path
        raise
    return report(path)


run = blocking(arun)


@dataclass(frozen=True)
class Unbuilt:
    """Tasks, and the set that is to be built from them."""

    tasks: Tasks
    header: Header


def choose_material(sources: Sources, plan: Plan) -> AttackSet | Unbuilt:
    """What a run works on, read and checked before anything is written or paid for."""
    models = set(plan.job.model)
    if not models:
        raise InputError("No model was given. Name the model or app to test with --model, such as openai:NAME.")
    attack_set = sources.attack_set()
    if attack_set is None:
        tasks = choose_tasks(sources, plan.recipe.seed)
        return Unbuilt(tasks, header_for(tasks, plan, only_model=min(models) if len(models) == 1 else None))

    header = attack_set.header
    for name in sorted(plan.given & BUILD_ONLY):
        if getattr(plan.recipe, name, None) != getattr(header, name, ()):
            raise InputError(f"{flag(name)} shapes attacks as they are built, and {attack_set.path} is built already.")
    if header.self_referenced and models != {header.reference}:
        raise InputError(
            f"{attack_set.path} takes its references from {header.reference} itself, so it is not for comparing "
            "models. Build a set with --reference MODEL."
        )
    if header.baseline == "dataset" and plan.job.judge is None:
        raise InputError(f"{attack_set.path} uses the data set's own baseline, which needs a judge. Add --judge MODEL.")
    if not attack_set.entries:
        raise InputError(f"{attack_set.path} holds no sample.")
    return attack_set


def chosen_entries(attack_set: AttackSet, plan: Plan) -> list[Entry]:
    """The samples to run, in the order to run them."""
    seed = plan.recipe.seed if "seed" in plan.recipe.model_fields_set else attack_set.header.seed
    return seeded_order(attack_set.entries, seed)[: plan.job.limit]


class _OpenModels(NamedTuple):
    """The open models of a run."""

    subjects: list[OpenSubject]
    judge: Connection | None
    width: int


def _open(material: AttackSet | Unbuilt, plan: Plan, connections: Connections) -> _OpenModels:
    """Every check of names, keys and prices, none of which needs a call."""
    job, subjects = plan.job, open_subjects(plan, connections)
    judge = None if job.judge is None else connections.open(plan.config.model(job.judge), "judge")
    if isinstance(material, AttackSet):
        settings = frozenset(entry.setting for entry in chosen_entries(material, plan))
    else:
        settings = material.tasks.settings
        for role, name in builder_names(material.header).items():
            connections.open(plan.config.model(name), role)
    for subject, setting in product(subjects, settings):
        if subject.defense is not None:
            subject.defense.check_fit(subject.model, agent=setting != "language")
    if job.batch and settings != {"language"}:
        raise InputError("--batch serves language tasks, and this set holds agent tasks. Run those without it.")
    return _OpenModels(subjects, judge, connections.width(plan.width * len(set(job.model))))


async def _run(material: AttackSet | Unbuilt, plan: Plan, folder: RunFolder, connections: Connections) -> None:
    job, (subjects, judge, width) = plan.job, _open(material, plan, connections)
    settings = _settings(subjects, plan)
    for name, values in settings.items():
        folder.check_settings(name, values)
    conditions = Conditions(folder.rulings, judge, job.clean_runs, job.exhaustive)
    # A trial made under other conditions is made again, from the journal as far as that goes.
    conditions_digest = digest(
        "" if judge is None else judge.config.fingerprint, str(job.clean_runs), str(job.exhaustive)
    )

    attack_set = material if isinstance(material, AttackSet) else await _built(material, plan, folder, connections)
    attack_set = folder.adopt(attack_set, chosen_entries(attack_set, plan))
    folder.enrol([subject.name for subject in subjects], settings, conditions_digest)

    runnable = [entry for entry in chosen_entries(attack_set, plan) if entry.has_attacks]
    due = [
        (entry, c)
        for entry, c in product(runnable, subjects)
        if not folder.is_settled(c.name, entry, conditions_digest)
    ]
    # New samples first, or under a cap every repeat would spend it on those that keep failing.
    due.sort(key=lambda item: folder.has_trial(item[1].name, item[0]))
    if runnable and not due and is_finished(attack_set):
        raise NothingToDo(
            f"{folder.path} already holds this whole run. See it with `ntbench report {folder.path}`, "
            "or add --fresh to discard it and run again."
        )
    for app in {subject.model.name: subject.model for _, subject in due if subject.model.is_app}.values():
        await check_reads_content(app, attack_set.samples_at(e.offset for e in runnable if e.setting == "language"))

    setting_for, total = settings_for(attack_set.header), len(runnable) * len(subjects)
    with progress("Running", total, done=total - len(due), shown=plan.job.progress and bool(due)) as advance:

        async def run_one(item: tuple[tuple[Entry, OpenSubject], Sample]) -> None:
            (entry, subject), sample = item
            trial, transcript = await run_sample(sample, setting_for(sample), subject, conditions)
            folder.save(entry, trial, transcript, None if trial.has_failures else conditions_digest)
            advance()

        samples = attack_set.samples_at(entry.offset for entry, _ in due)
        await work_through(zip(due, samples, strict=True), run_one, width)


def _settings(subjects: list[OpenSubject], plan: Plan) -> dict[Subject, dict[str, JsonValue]]:
    """A model's settings stand under its undefended name, and a defense's under both names."""
    models = {Subject(model=name): plan.config.model(name).shown for name in plan.job.model}
    return models | {each.name: each.defense.settings for each in subjects if each.defense is not None}


async def _built(material: Unbuilt, plan: Plan, folder: RunFolder, connections: Connections) -> AttackSet:
    """The folder's set, if it came from these tasks and this recipe: another judge does not build it again."""
    header, held = material.header, folder.attack_set() if folder.set_facts else None
    if held is not None and held.header.source == header.source and is_finished(held):
        return held
    folder.check_recipe(header)
    return await write_set(material.tasks, header, connections, plan, folder.draft, held)
