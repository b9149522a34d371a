"""Resolving each MODEL and defense of a run to what the pipeline calls."""

from functools import cache

from ntbench.api.options import Plan
from ntbench.defenses.choosing import open_defense
from ntbench.models.config import ModelConfig
from ntbench.models.connections import Connections
from ntbench.models.estimate import cost_of
from ntbench.pipeline.execution import OpenSubject
from ntbench.records.chat import Usage
from ntbench.records.errors import InputError
from ntbench.records.trials import Subject


def open_subjects(plan: Plan, connections: Connections) -> list[OpenSubject]:
    """Every model under test behind every defense. Nothing is called yet."""

    @cache
    def config_of(name: str) -> ModelConfig | None:
        try:
            return plan.config.model(name)
        except InputError:
            # Only a detector has no MODEL name, and it runs here for nothing.
            return None

    def price(name: str, usage: Usage) -> float | None:
        return cost_of(config, usage) if (config := config_of(name)) else 0.0

    subjects = []
    for name in dict.fromkeys(plan.job.model):
        config = plan.config.model(name)
        model = connections.open(config, "subject")
        for defense_name in dict.fromkeys(plan.job.defense):
            defense = open_defense(defense_name, config, plan.config, connections)
            subjects.append(OpenSubject(Subject(model=name, defense=defense_name), model, defense, price, model.forget))
    return subjects
