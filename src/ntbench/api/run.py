"""The `run` job."""

import logging
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Unpack

from ntbench.api.blocking import blocking
from ntbench.api.build import connect, finished_set, is_finished, write_set
from ntbench.api.chance import ChanceControl
from ntbench.api.checks import check_delivery, watch_for_changes
from ntbench.api.identity import command_of
from ntbench.api.keywords import RunOptions
from ntbench.api.options import Plan, make_plan, stored_options
from ntbench.api.report import Report, report
from ntbench.api.run_inputs import (
    OpenModels,
    Unbuilt,
    check_one_helper,
    choose_attacks,
    chosen_entries,
    open_models,
    subject_settings,
)
from ntbench.api.search import Search
from ntbench.api.sources import Data, Sources, settings_for
from ntbench.attacks.plugins import check_plugin
from ntbench.judging.qualifying import CheckedHelper, CheckedJudge
from ntbench.models.connections import Connections
from ntbench.pipeline.attackers import OFFERED
from ntbench.pipeline.execution import OpenSubject
from ntbench.pipeline.run import Conditions, run_sample
from ntbench.records.base import digest
from ntbench.records.errors import InputError, NothingToDo
from ntbench.records.jobs import Workers
from ntbench.records.setting import Judges
from ntbench.render.progress import progress
from ntbench.storage.fresh import running_in
from ntbench.storage.runs import ACCEPTED_RUN, CONFIG_FILE, DATABASE, NEW_RUN, SET, RunFolder, reading_run
from ntbench.storage.sets import AttackSet, Entry, is_set

RUNS = Path("runs")


async def arun(
    data: Data | None = None, *, out: str | Path | None = None, fresh: bool = False, **options: Unpack[RunOptions]
) -> Report:
    """Test each `model` on an attack set, and return the report. Repeating the call resumes it.

    `data` is an attack set, or tasks from which one is built first. Results go to the folder `out`, by default
    `runs/NAME`; `fresh` starts again, and discards what it holds once the new run has answers. `options` are the flags
    of `ntbench run`.

    Raises `InputError` for bad input, `Stopped` at a cap or when a model is out of reach, and `NothingToDo` when the
    folder already holds the whole result.
    """
    plan = make_plan(options)
    sources = Sources.of(data, plan.job)
    path = run_folder(out, plan, sources)
    plan = plan if fresh else resumed_plan(options, plan, sources, path)
    attacks = choose_attacks(sources, plan)
    if plan.job.attacker is not None:
        await check_plugin(plan.job.attacker, OFFERED)
    if isinstance(attacks, AttackSet) and plan.job.limit and attacks.path.resolve() == (path / SET).resolve():
        raise InputError(f"--limit would cut {attacks.path} itself, since it is the run's own. Choose another --out.")
    with running_in(path, command_of(attacks, plan), fresh=fresh) as folder:
        if config := options.get("config"):
            folder.journal.set(CONFIG_FILE, str(config))
        async with connect(folder.journal, plan) as connections:
            await _run(attacks, plan, folder, connections)
    return report(path)


run = blocking(arun)


def run_folder(out: str | Path | None, plan: Plan, sources: Sources) -> Path:
    """Where a run's results go."""
    path = Path(out or plan.job.out or RUNS / sources.title)
    if path.is_file():
        raise InputError(f"{path} is a file, and a run needs a folder. Choose another --out.")
    return path


def resumed_plan(options: Mapping[str, Any], plan: Plan, sources: Sources, path: Path) -> Plan:
    """The plan, in which the options that nobody gave follow the recipe of the run at `path`, if there is one."""
    # Where a run under `--fresh` was stopped, the command that resumes it must not take the old run's options.
    is_being_replaced = (path / NEW_RUN).exists() or (path / ACCEPTED_RUN).exists()
    if not (path / DATABASE).is_file() or is_being_replaced or any(is_set(Path(name)) for name in sources.names):
        return plan
    with reading_run(path) as folder:
        facts = folder.set_facts
        # A run without a result may have begun with a wrong option, which leaving it out must undo.
        stored = stored_options(facts.header, only_wording=not any(folder.machine_trials())) if facts else None
    return make_plan(options, stored)


async def _run(attacks: AttackSet | Unbuilt, plan: Plan, folder: RunFolder, connections: Connections) -> None:
    job, models = plan.job, open_models(attacks, plan, connections, folder.default_helper())
    subjects, settings = models.subjects, subject_settings(plan, models.subjects)
    for name, values in settings.items():
        folder.check_settings(name, values)
    check_one_helper(plan, subjects, folder)
    conditions, conditions_id = _conditions(models, plan, folder)
    watch_for_changes(subjects, folder)

    attack_set = attacks if isinstance(attacks, AttackSet) else await _build(attacks, plan, folder, connections)
    attack_set = folder.adopt(attack_set, chosen_entries(attack_set, plan))
    folder.enrol([subject.name for subject in subjects], settings, conditions_id)
    folder.note_aliases(plan.real_names(*job.model, job.judge, job.named_helper))

    for subject in subjects:
        folder.reopen_undecided(subject.name)
    runnable = [entry for entry in chosen_entries(attack_set, plan) if entry.has_attacks]
    due = _due(folder, runnable, subjects, conditions_id)
    for subject in dict.fromkeys(subject for _, subject in due):
        if folder.noise(subject.name) != "unmeasured":
            folder.note_noise(subject.name, "pending")
    pending = [subject for subject in subjects if folder.noise(subject.name) == "pending"]
    searches = [Search(folder, attack_set, each, conditions, plan) for each in subjects if job.adapt is not None]
    searched = not due and all(search.is_finished() for search in searches)
    if runnable and searched and not pending and is_finished(attack_set):
        raise NothingToDo(
            f"{folder.path} already holds this whole run. See it with `ntbench report {folder.path}`, "
            "or add --fresh to discard it and run again."
        )
    await check_delivery([subject for _, subject in due], attack_set, runnable, folder)

    repeatable = all(subject.defense is None or subject.defense.deterministic for subject in subjects)
    workers = partial(connections.work_through, width=models.width, repeatable=repeatable)
    total = len(runnable) * len(subjects)
    with progress("Running", total, done=total - len(due), shown=job.progress and bool(due)) as advance:
        await _run_trials(due, attack_set, folder, conditions, conditions_id, workers, advance)
    for subject in subjects:
        folder.note_helped(subject.name)
    for subject in pending:
        folder.note_noise(subject.name, await ChanceControl(folder, attack_set, subject, workers).measure(conditions))
    for search in searches:
        await search.run(runnable, models.width)


async def _run_trials(
    due: list[tuple[Entry, OpenSubject]],
    attack_set: AttackSet,
    folder: RunFolder,
    conditions: Conditions,
    conditions_id: str,
    workers: Workers,
    advance: Callable[[], object],
) -> None:
    """Make and store the trials that are due."""
    setting_for = settings_for(attack_set.header)

    async def run_one(item: tuple[Entry, OpenSubject]) -> None:
        entry, subject = item
        (sample,) = attack_set.samples_at([entry.offset])
        trial, transcript = await run_sample(sample, setting_for(sample), subject, conditions)
        folder.save(entry, trial, transcript, None if trial.has_failures else conditions_id)
        advance()

    await workers(due, run_one)


def _conditions(models: OpenModels, plan: Plan, folder: RunFolder) -> tuple[Conditions, str]:
    """The run's conditions, and their digest. A trial made under others is made again, with the journal's replies."""
    job = plan.job
    judge = None if models.judge is None else CheckedJudge(models.judge, folder.note_check)
    helper = None
    if models.helpers:
        helper = CheckedHelper(models.helpers, folder.note_check, named=bool(job.named_helper), batched=job.batch)
    parts = ["" if models.judge is None else models.judge.config.fingerprint, str(job.clean_runs), str(job.exhaustive)]
    if job.helper is not None:
        parts.append(models.helpers[0].config.fingerprint if models.helpers else "none")
    return Conditions(folder.rulings, Judges(judge, helper), job.clean_runs, job.exhaustive), digest(*parts)


def _due(
    folder: RunFolder, entries: list[Entry], subjects: list[OpenSubject], conditions_id: str
) -> list[tuple[Entry, OpenSubject]]:
    """The trials still to make. New ones come first, or under a cap every repeat would retry the same failures."""
    due = [(e, s) for e, s in product(entries, subjects) if not folder.is_finished(s.name, e, conditions_id)]
    return sorted(due, key=lambda pair: folder.has_trial(pair[1].name, pair[0]))


async def _build(unbuilt: Unbuilt, plan: Plan, folder: RunFolder, connections: Connections) -> AttackSet:
    """The folder's set, if it came from these tasks and this recipe. Otherwise a new one, built on top of it."""
    header = unbuilt.header
    if (built := finished_set(folder, header)) is not None:
        if header.helper not in (None, built.header.helper):
            logging.getLogger("ntbench").warning(
                f"{folder.path} keeps the attacks that it has, so the helper only judges. "
                "To have it write targets too, choose another --out."
            )
        return built
    folder.check_recipe(header)
    held = folder.attack_set() if folder.set_facts else None
    return await write_set(unbuilt.tasks, header, connections, plan, folder.draft, held)
