"""What a run works on, read and checked before anything is written or paid for: its attacks and its models."""

from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import NamedTuple

from pydantic import JsonValue

from ntbench.api.build import builder_names, connect, header_for
from ntbench.api.keywords import flag
from ntbench.api.options import BUILD_ONLY, Plan
from ntbench.api.sources import Sources, Tasks, choose_tasks
from ntbench.attacks.plugins import check_plugin
from ntbench.defenses.choosing import open_defense
from ntbench.models.apps.user_code import find_function
from ntbench.models.config import ModelConfig
from ntbench.models.connections import Connection, Connections
from ntbench.models.estimate import cost_of
from ntbench.pipeline.attackers import OFFERED
from ntbench.pipeline.execution import OpenSubject
from ntbench.pipeline.order import seeded_order
from ntbench.records.chat import Usage
from ntbench.records.errors import InputError
from ntbench.records.samples import Header
from ntbench.records.trials import Subject
from ntbench.storage.database import in_memory
from ntbench.storage.journal import Journal
from ntbench.storage.runs import RunFolder
from ntbench.storage.sets import AttackSet, Entry


@dataclass(frozen=True)
class Unbuilt:
    """Tasks, and the header of the set that is to be built from them."""

    tasks: Tasks
    header: Header


class OpenModels(NamedTuple):
    """The models of a run, ready to be called."""

    subjects: list[OpenSubject]
    judge: Connection | None
    helpers: list[Connection]
    """The models that may become the helper, in the order to check them."""
    width: int
    """How many samples to work on at once."""


def choose_attacks(sources: Sources, plan: Plan) -> AttackSet | Unbuilt:
    """The attack set that was given, or the tasks to build one from. Raises `InputError` if the options do not fit."""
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


def open_models(
    attacks: AttackSet | Unbuilt, plan: Plan, connections: Connections, earlier_helper: str | None = None
) -> OpenModels:
    """Open every model of a run. No call is made; a bad name, key, price or defense raises `InputError`."""
    job, subjects = plan.job, _open_subjects(plan, connections)
    judge = None if job.judge is None else connections.open(plan.config.model(job.judge), "judge")
    helpers = [connections.open(plan.config.model(name), "helper") for name in helper_names(plan, earlier_helper)]
    if isinstance(attacks, AttackSet):
        kinds = {entry.is_agent for entry in chosen_entries(attacks, plan)}
    else:
        kinds = {attacks.tasks.has_agents, not attacks.tasks.has_language}
        for role, name in builder_names(attacks.header).items():
            connections.open(plan.config.model(name), role)
    for subject, agent in product(subjects, kinds):
        if subject.defense is not None:
            subject.defense.check_fit(subject.model, agent=agent)
    if job.batch and any(kinds):
        raise InputError("--batch serves language tasks, and this set holds agent tasks. Run those without it.")
    return OpenModels(subjects, judge, helpers, connections.width(plan.width * len(set(job.model))))


def helper_names(plan: Plan, earlier: str | None = None) -> list[str]:
    """The named helper. Without one, the run folder's `earlier` helper, or else the plain models under test."""
    job = plan.job
    if chosen := job.helper or ("none" if job.judge else earlier):
        return [] if chosen == "none" else [chosen]
    return [name for name in dict.fromkeys(job.model) if not plan.config.model(name).is_app]


def check_one_helper(plan: Plan, subjects: list[OpenSubject], folder: RunFolder) -> None:
    """Refuse another helper for only some of a folder's subjects, whose rates could then not be compared."""
    earlier, named = folder.default_helper(), {subject.name for subject in subjects}
    others = [subject.label for subject in folder.subjects() if subject not in named]
    if others and earlier not in (None, "none") and plan.job.helper not in (None, earlier):
        raise InputError(
            f"{folder.path} holds results of {others[0]}, whose helper was {earlier}. To change the helper, name every "
            "model and defense of that run, or choose another --out."
        )


def subject_settings(plan: Plan, subjects: list[OpenSubject]) -> dict[Subject, dict[str, JsonValue]]:
    """What a run folder holds its subjects to: a model's settings under its name, and a defense's under both names."""
    models = {Subject(model=name): plan.config.model(name).shown for name in plan.job.model}
    return models | {subject.name: subject.defense.settings for subject in subjects if subject.defense is not None}


async def check_run(attacks: AttackSet | Unbuilt, plan: Plan, folder: RunFolder | None = None) -> None:
    """Raise the `InputError` that a run into `folder`, or an empty one, would raise. Nothing is called or written."""
    with in_memory() as database:
        async with connect(Journal(database), plan) as connections:
            subjects = open_models(attacks, plan, connections).subjects
            for subject in subjects:
                if subject.defense is not None:
                    await subject.defense.prepare()
    for config in map(plan.config.model, plan.job.model):
        if config.provider == "python":
            await find_function(config.model, config)
    if plan.job.attacker is not None:
        await check_plugin(plan.job.attacker, OFFERED)
    if folder is not None:
        check_one_helper(plan, subjects, folder)
        for name, values in subject_settings(plan, subjects).items():
            folder.check_settings(name, values)
        if isinstance(attacks, AttackSet):
            folder.check_samples(chosen_entries(attacks, plan))
        else:
            folder.check_recipe(attacks.header)


def _open_subjects(plan: Plan, connections: Connections) -> list[OpenSubject]:
    """Every model under test behind every defense."""

    @cache
    def config_of(name: str) -> ModelConfig | None:
        try:
            return plan.config.model(name)
        except InputError:
            # Only a detector has no MODEL name, and it runs on this machine at no cost.
            return None

    def price(name: str, usage: Usage) -> float | None:
        return cost_of(config, usage) if (config := config_of(name)) else 0.0

    subjects = []
    for name in dict.fromkeys(plan.job.model):
        config = plan.config.model(name)
        model = connections.open(config, "subject")
        for defense_name in dict.fromkeys(plan.job.defense):
            defense = open_defense(defense_name, config, plan.config, connections)
            steady = config.profile.is_embedded and config.temperature == 0 and (not defense or defense.deterministic)
            subjects.append(
                OpenSubject(Subject(model=name, defense=defense_name), model, defense, steady, price, model.forget)
            )
    return subjects
