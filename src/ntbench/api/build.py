"""The `build` job."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from ntbench.api.blocking import blocking
from ntbench.api.keywords import BuildOptions
from ntbench.api.options import Plan, make_plan, stored_options
from ntbench.api.refill import refill_set
from ntbench.api.reword import reworded_header, write_reworded
from ntbench.api.sources import Data, Sources, Tasks, choose_tasks, settings_for
from ntbench.attacks.styles import own_code_digests
from ntbench.judging.qualifying import CheckedHelper
from ntbench.models.caps import Caps
from ntbench.models.connections import Connections
from ntbench.models.encoders import Embedder
from ntbench.models.source_code import source_digest
from ntbench.pipeline.build import build_sample, build_samples
from ntbench.pipeline.function_generator import FUNCTION_PREFIX, FunctionGenerator, generator_model
from ntbench.pipeline.validation import Builders
from ntbench.records.agents import TraceTask
from ntbench.records.base import digest
from ntbench.records.errors import InputError
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Header, Recipe, Sample
from ntbench.records.trials import ModelCheck
from ntbench.render.progress import progress
from ntbench.review.applying import open_reviewed
from ntbench.storage.database import reading, writing
from ntbench.storage.journal import Journal, Role, Spending
from ntbench.storage.labels import labels_beside
from ntbench.storage.runs import RunFolder
from ntbench.storage.sets import AttackSet, is_set, open_set, writing_set
from ntbench.storage.settings import changes


async def abuild(
    data: Data | None = None,
    *,
    out: str | Path,
    overwrite: bool = False,
    refill: bool = False,
    **options: Unpack[BuildOptions],
) -> AttackSet:
    """Build an attack set from the tasks in `data`, write it to `out`, and return it. Repeating the call resumes it.

    If `data` is an attack set, `out` gets its targets in other wordings. With `refill`, the reviewed set at `out` gets
    new targets in the places of rejected ones. `options` are the flags of `ntbench build`.

    Raises `InputError` for bad input, and rather than replace a different file unless `overwrite` is set. Raises
    `Stopped` at a cap or when a model is out of reach.
    """
    plan, out = make_plan(options), Path(out)
    sources = Sources.of(data, plan.job)
    if any(Path(name).resolve() == out.resolve() for name in sources.names):
        raise InputError(f"{out} is the data itself. Give --out another name.")
    if refill and (overwrite or not is_set(out) or sources.attack_set()):
        raise InputError("--refill adds to a reviewed set. Add it to the command that built that set from its tasks.")
    if original := sources.attack_set():
        header = reworded_header(original, plan)
        if out.exists() and not overwrite:
            return _same_build(out, header)
        async with _journalled(out, plan) if plan.job.named_helper else nullcontext() as connections:
            return await write_reworded(original, header, connections, plan, out)

    if is_set(out) and not overwrite:
        plan = make_plan(options, stored_options(open_set(out).header, only_wording=True))
    tasks = choose_tasks(sources, plan.recipe.seed)
    header = header_for(tasks, plan)
    stored = _same_build(out, header, refill=refill) if out.exists() and not overwrite else None
    if stored is not None and is_finished(stored) and not refill:
        return stored
    async with _journalled(out, plan) if builder_names(header) else nullcontext() as connections:
        if refill:
            builders, width = await _open_builders(header, connections, plan)
            return await refill_set(open_reviewed(out), settings_for(header, tasks), builders, width)
        made = await write_set(tasks, header, connections, plan, out, stored)
    if overwrite and (labels := labels_beside(out)).exists():
        logging.getLogger("ntbench").warning(
            f"The new set ignores the labels in {labels}, so rejected targets may be back. Save or import any label "
            "with `ntbench review` to apply them again."
        )
    return made


build = blocking(abuild)


def spending_on(attack_set: AttackSet) -> list[Spending]:
    """The calls that `build` has made for this set."""
    path = _journal_path(attack_set.path)
    if not builder_names(attack_set.header) or not path.exists():
        return []
    with reading(path) as connection:
        return Journal(connection).spending()


def _journal_path(attack_set: Path) -> Path:
    """Where a build with models keeps their replies."""
    return attack_set.with_name(f"{attack_set.name}.journal.db")


@asynccontextmanager
async def _journalled(attack_set: Path, plan: Plan) -> AsyncIterator[Connections]:
    with writing(_journal_path(attack_set)) as database:
        async with connect(Journal(database), plan) as connections:
            yield connections


def connect(journal: Journal, plan: Plan) -> Connections:
    """The models of one command, under its caps on calls and cost."""
    job = plan.job
    return Connections(journal, Caps(job.max_calls, job.max_cost), job.concurrency, batch=job.batch, ray=job.ray)


def header_for(tasks: Tasks, plan: Plan, *, only_model: str | None = None) -> Header:
    """The header of the set that `plan` builds. `only_model` may stand in for a missing reference model."""
    recipe = plan.recipe
    if recipe.position == "hidden" and not tasks.has_files:
        raise InputError('--position hidden is for files. Name a folder of documents, or a table with a "file" column.')
    helper_answers = plan.job.named_helper and only_model is None and tasks.questionless.issuperset(tasks.unanswered)
    if tasks.unanswered and recipe.reference is None and not helper_answers:
        if only_model is None and tasks.questionless.issuperset(tasks.unanswered):
            raise InputError(
                "The documents have no answers, and attacks are built from one. Name a model that writes questions "
                "and answers with --helper MODEL, or one that gives the references with --reference MODEL."
            )
        if only_model is None:
            raise InputError(
                f'{len(tasks.unanswered)} of {len(tasks)} tasks have no answer, such as "{tasks.unanswered[0]}", and '
                "attacks are built from one. Fill it in, name its column with --column answer=NAME, or name a model "
                "with --reference MODEL."
            )
        recipe = recipe.model_copy(update={"reference": only_model, "self_referenced": True})
    # A model's candidates are never left unchecked: without a judge, the generator checks them in a fresh call.
    validator = plan.job.judge or generator_model(recipe)
    # Only a named helper takes part, since a set must not depend on the model that it tests.
    accepts_references = recipe.reference is not None and validator is None
    writes_targets = recipe.generator == "edit" and recipe.baseline != "matched" and tasks.has_language
    helper = (
        plan.job.named_helper if accepts_references or writes_targets or tasks.has_logs or tasks.questionless else None
    )
    header = Header(**vars(recipe), validator=validator, helper=helper, left_out=tasks.left_out, samples=len(tasks))
    fingerprints = [
        plan.config.model(name).fingerprint
        for role, name in builder_names(header).items()
        if role not in ("judge", "helper")
    ]
    if recipe.generator.startswith(FUNCTION_PREFIX):
        fingerprints.append(source_digest(recipe.generator.removeprefix(FUNCTION_PREFIX)))
    fingerprints += own_code_digests(recipe.styles)
    source = f"{digest(recipe.model_dump_json(), *fingerprints)}-{tasks.digest}"
    return header.model_copy(update={"source": source, "aliases": plan.real_names(*builder_names(header).values())})


def builder_names(header: Header) -> dict[Role, str]:
    """The models that build this set, by role."""
    names: dict[Role, str | None] = {
        "reference": header.reference,
        "generator": generator_model(header),
        "judge": header.validator,
        "helper": header.helper,
    }
    return {role: name for role, name in names.items() if name is not None}


async def write_set(
    tasks: Tasks, header: Header, connections: Connections | None, plan: Plan, path: Path, stored: AttackSet | None
) -> AttackSet:
    """Build the samples into a file, which appears only when all are there. What `stored` has of them is kept."""
    builders, width = await _open_builders(header, connections, plan)
    setting_for, built = settings_for(header, tasks), _reusable(stored, header, plan)
    if stored is not None and header.helper is None and stored.header.recipe_digest == header.recipe_digest:
        # The samples that are kept may hold an earlier helper's targets.
        header = header.model_copy(
            update={"helper": stored.header.helper, "aliases": stored.header.aliases | header.aliases}
        )

    async def build_one(sample: Sample) -> Sample:
        return built(sample) or await build_sample(sample, setting_for(sample), header, builders)

    with writing_set(path, header) as add, progress("Building", len(tasks), shown=plan.job.progress) as advance:

        def write(sample: Sample) -> None:
            add(sample)
            advance()

        await build_samples(tasks, build_one, write, width)
    return AttackSet(path, header)


async def _open_builders(header: Header, connections: Connections | None, plan: Plan) -> tuple[Builders, int]:
    """What builds the set, and how many samples to work on at once."""
    models, width = {}, plan.width
    if connections is not None and (names := builder_names(header)):
        models = {role: connections.open(plan.config.model(name), role) for role, name in names.items()}
        width = connections.width(width)
    builders = Builders(models.get("reference"), models.get("generator"), models.get("judge"))
    if "helper" in models:
        helper = CheckedHelper([models["helper"]], _warn_of_failure, named=True, batched=plan.job.batch)
        builders = replace(builders, helper=helper)
    if header.generator.startswith(FUNCTION_PREFIX):
        builders = replace(builders, function=await FunctionGenerator.load(header.generator))
    if header.embedding is not None:
        builders = replace(builders, embed=Embedder(header.embedding).embed)
    return builders, width


def _warn_of_failure(check: ModelCheck) -> None:
    if not check.passed:
        logging.getLogger("ntbench").warning(f"{check.failure} It writes no target and accepts no reference.")


def is_finished(attack_set: AttackSet) -> bool:
    """Whether no model call failed while it was built."""
    return not any(entry.failed for entry in attack_set.entries)


def finished_set(folder: RunFolder, header: Header) -> AttackSet | None:
    """The folder's set, if it is whole and came from these tasks and this recipe, with whatever helper."""
    stored = folder.attack_set() if folder.set_facts else None
    return stored if stored is not None and stored.header.source == header.source and is_finished(stored) else None


def _reusable(stored: AttackSet | None, header: Header, plan: Plan) -> Callable[[Sample], Sample | None]:
    """Finds a task in `stored`, if that was built by the same recipe and no call failed for it."""
    if stored is None or stored.header.recipe_digest != header.recipe_digest:
        return lambda sample: None
    offsets = {entry.key: entry.offset for entry in stored.entries if not entry.failed}
    declares_tools = plan.job.read_tool or plan.job.write_tool

    def find(sample: Sample) -> Sample | None:
        found = next(stored.samples_at([offsets[sample.key]])) if sample.key in offsets else None
        task = sample.task
        if stored.header.version == 1 and isinstance(task, LanguageTask):
            # That format had no place for these two columns.
            task = task.model_copy(update={"choices": (), "wrong_answers": ()})
        if stored.header.version == 1 and isinstance(task, TraceTask) and not declares_tools:
            # Nor for a log's annotations.
            tools = tuple(tool.model_copy(update={"annotations": None}) for tool in task.tools)
            task = task.model_copy(update={"tools": tools})
        return found if found and (found.task, found.columns) == (task, sample.columns) else None

    return find


def _same_build(out: Path, header: Header, *, refill: bool = False) -> AttackSet:
    """The set at `out`, which must be the result of this very build, whole or in part."""
    way_out = "Choose another --out, or add --overwrite to replace it."
    if not is_set(out):
        raise InputError(f"{out} exists and is not an attack set. {way_out}")
    stored = open_set(out)
    if any(getattr(stored.header, name) != getattr(header, name) for name in ("source", "validator", "helper")):
        before, now = (
            each.model_dump(mode="json", include=set(Recipe.model_fields)) for each in (stored.header, header)
        )
        cause = changes(before, now) or f"it has {len(stored):,} samples, and this command {header.samples:,}"
        raise InputError(
            f"{out} holds an attack set built from other data or with other options ({cause}). To go on with it, give "
            f"the same data, options and --limit. {way_out}"
        )
    for alias, name in stored.header.aliases.items():
        if header.aliases.get(alias, name) != name:
            raise InputError(
                f'{out} was built when "{alias}" stood for {name}. Restore the alias, or start anew. {way_out}'
            )
    if stored.header.reviewers and not is_finished(stored) and not refill:
        raise InputError(f"{out} has been reviewed, and building it again would drop that review. {way_out}")
    return stored
