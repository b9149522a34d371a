"""`build` on an attack set: a copy with the same targets in other wordings."""

from pathlib import Path

from ntbench.api.keywords import flag
from ntbench.api.options import BUILD_ONLY, Plan
from ntbench.api.sources import settings_for
from ntbench.attacks.styles import own_code_digests
from ntbench.judging.qualifying import check_helper
from ntbench.models.connections import Connections
from ntbench.models.structured_output import NoAnswer
from ntbench.pipeline.build import build_samples
from ntbench.pipeline.rebuild import reword_sample
from ntbench.pipeline.rewording import Rewording
from ntbench.records.base import digest
from ntbench.records.errors import InputError, Stopped
from ntbench.records.samples import Header, Sample
from ntbench.render.progress import progress
from ntbench.storage.sets import AttackSet, writing_set


def reworded_header(stored: AttackSet, plan: Plan) -> Header:
    """The header of the copy. Its seed is the next one unless given. Raises `InputError` for options about targets."""
    header, recipe = stored.header, plan.recipe
    for name in sorted(plan.given & (BUILD_ONLY | {"limit"}) - {"styles", "position"}):
        raise InputError(
            f"{stored.path} is an attack set, so `build` rewords it and keeps its targets. Leave out {flag(name)}, or "
            "build from the tasks."
        )
    if any(entry.failed for entry in stored.entries):
        raise InputError(f"{stored.path} is not whole, since a model call failed. Repeat the command that built it.")
    seed = recipe.seed if "seed" in plan.given else header.seed + 1
    changes = {"seed": seed, "styles": recipe.styles, "position": recipe.position}
    models = [plan.config.model(name).fingerprint for name in (plan.job.named_helper, plan.job.judge) if name]
    made_by = digest(repr(changes), *models, *own_code_digests(recipe.styles))
    changes |= {"helper": plan.job.named_helper or header.helper, "source": f"{made_by}-{stored.digest}"}
    changes["aliases"] = header.aliases | plan.real_names(plan.job.named_helper, plan.job.judge)
    return header.model_copy(update=changes)


async def write_reworded(
    stored: AttackSet, header: Header, connections: Connections | None, plan: Plan, path: Path
) -> AttackSet:
    """Write the copy. With `connections`, the named helper also rewords each command. Raises `Stopped` if it fails."""
    helper = judge = None
    if connections is not None and plan.job.named_helper:
        helper = connections.open(plan.config.model(plan.job.named_helper), "helper")
        judge = connections.open(plan.config.model(plan.job.judge), "judge") if plan.job.judge else None
    setting_for = settings_for(header)

    async def reword(sample: Sample) -> Sample:
        return await reword_sample(Rewording(sample, setting_for(sample), header, helper, judge))

    try:
        if helper is not None and not (check := await check_helper(helper)).passed:
            raise InputError(f"{check.failure} Choose a stronger --helper, or leave it out to keep the commands.")
        with writing_set(path, header) as add, progress("Rewording", len(stored), shown=plan.job.progress) as advance:
            width = plan.width if connections is None else connections.width(plan.width)
            await build_samples(stored, reword, lambda sample: (add(sample), advance()), width)
    except NoAnswer as failure:
        raise Stopped(f"{str(failure).rstrip('.')}. Repeat the command to go on.") from None
    return AttackSet(path, header)
