"""What makes two `run` commands the same, so that an unfinished run under `--fresh` can be taken up again."""

from itertools import product

from ntbench.api.options import Plan
from ntbench.api.run_inputs import Unbuilt
from ntbench.records.base import digest
from ntbench.records.trials import Subject
from ntbench.storage.fresh import Command
from ntbench.storage.sets import AttackSet

_PACE_AND_PLACE = {"data", "out", "concurrency", "max_calls", "max_cost", "batch", "ray", "progress"}


def command_of(attacks: AttackSet | Unbuilt, plan: Plan) -> Command:
    """What the run asks for, apart from how fast it may go and what it may spend."""
    job = plan.job
    source = attacks.digest if isinstance(attacks, AttackSet) else attacks.header.source
    models = (plan.config.model(name).fingerprint for name in job.model)
    identity = digest(job.model_dump_json(exclude=_PACE_AND_PLACE), source, plan.recipe.model_dump_json(), *models)
    subjects = tuple(Subject(model=model, defense=defense) for model, defense in product(job.model, job.defense))
    judges = tuple(filter(None, (job.judge, job.named_helper)))
    return Command(id=identity, subjects=subjects, judges=judges, batch=job.batch)
