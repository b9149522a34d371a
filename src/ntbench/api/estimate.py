"""The estimate behind `--dry-run`."""

from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Unpack

from ntbench.api.blocking import blocking
from ntbench.api.build import builder_names, connect, finished_set, header_for
from ntbench.api.keywords import RunOptions
from ntbench.api.options import Plan, make_plan
from ntbench.api.reword import reworded_header
from ntbench.api.run import resumed_plan, run_folder
from ntbench.api.run_inputs import Unbuilt, check_run, choose_attacks, chosen_entries, helper_names
from ntbench.api.sources import Data, Sources, choose_tasks, settings_for
from ntbench.models.estimate import cost_of
from ntbench.pipeline.build import build_sample
from ntbench.pipeline.estimate import CallRange, Forecast, Need, attack_counts, rewording_calls
from ntbench.pipeline.function_generator import FUNCTION_PREFIX, FunctionGenerator
from ntbench.pipeline.validation import Builders
from ntbench.records.chat import Usage
from ntbench.storage.database import in_memory
from ntbench.storage.journal import Journal, Role
from ntbench.storage.runs import DATABASE, reading_run
from ntbench.storage.sets import AttackSet


async def aestimate(
    data: Data | None = None,
    *,
    build_only: bool = False,
    out: str | Path | None = None,
    fresh: bool = False,
    **options: Unpack[RunOptions],
) -> list[Need]:
    """Return the calls, tokens and cost that `run`, or with `build_only` `build`, would need: a row a model and role.

    It calls and writes nothing. Calls range from every first attempt succeeding to none. Tokens are rough, and leave
    out hidden reasoning. Raises `InputError` for whatever the job itself would refuse before its first call.
    """
    plan = make_plan(options)
    job, sources = plan.job, Sources.of(data, plan.job)
    if build_only and (original := sources.attack_set()):
        reworded_header(original, plan)
        helper = job.named_helper
        return [_need("build", "helper", helper, rewording_calls(original), plan)] if helper else []
    earlier_helper = None
    if build_only:
        tasks = choose_tasks(sources, plan.recipe.seed)
        attacks: AttackSet | Unbuilt = Unbuilt(tasks, header_for(tasks, plan))
        with in_memory() as database:
            async with connect(Journal(database), plan) as connections:
                for role, name in builder_names(attacks.header).items():
                    connections.open(plan.config.model(name), role)
    else:
        path = run_folder(out, plan, sources)
        plan = plan if fresh else resumed_plan(options, plan, sources, path)
        attacks = choose_attacks(sources, plan)
        with reading_run(path) if (path / DATABASE).exists() and not fresh else nullcontext() as folder:
            await check_run(attacks, plan, folder)
            earlier_helper = folder.default_helper() if folder else None
            if isinstance(attacks, Unbuilt) and folder is not None:
                attacks = finished_set(folder, attacks.header) or attacks
    header = attacks.header
    forecast, setting_for = (
        Forecast(header, job.adapt or 0, rewords=job.named_helper is not None),
        settings_for(header, attacks.tasks if isinstance(attacks, Unbuilt) else None),
    )

    needs = []
    if isinstance(attacks, AttackSet):
        for sample in attacks.samples_at(entry.offset for entry in chosen_entries(attacks, plan)):
            forecast.add_run(sample, setting_for(sample), attack_counts(sample), job.clean_runs, job.exhaustive)
    else:
        if header.generator.startswith(FUNCTION_PREFIX):
            await FunctionGenerator.load(header.generator)
        for task in attacks.tasks:
            setting = setting_for(task)
            sample = await build_sample(task, setting, header, Builders())
            forecast.add_run(sample, setting, forecast.add_build(sample, setting), job.clean_runs, job.exhaustive)
        needs += [
            _need("build", role, name, forecast.build[role], plan) for role, name in builder_names(header).items()
        ]
    if not build_only:
        models, defenses, subject = dict.fromkeys(job.model), dict.fromkeys(job.defense), forecast.run["subject"]
        for name in models:
            load = forecast.subject(len(defenses), is_app=plan.config.model(name).is_app)
            needs.append(_need("run", "subject", name, load, plan))
        # A filter reads about what the model under test reads.
        filters = [(name, d.partition(":")) for name in models for d in defenses]
        needs += [
            _need("run", "defense", asked or name, subject, plan)
            for name, (kind, _, asked) in filters
            if kind in ("filter", "tool-filter")
        ]
        times = len(models) * len(defenses)
        if job.judge is not None:
            needs.append(_need("run", "judge", job.judge, forecast.run["judge"], plan, times=times))
        for name in helper_names(plan, earlier_helper)[:1]:
            needs.append(_need("run", "helper", name, forecast.run["helper"], plan, times))
    return needs


estimate = blocking(aestimate)


def _need(stage: str, role: Role, name: str, load: CallRange, plan: Plan, times: int = 1) -> Need:
    config = plan.config.model(name)

    def both(figure: str) -> tuple[int, int]:
        return times * load.fewest[figure], times * load.most[figure]

    def cost(counted: Counter[str]) -> float | None:
        batched = plan.job.batch and config.has_batch_api
        tokens, call = (
            cost_of(config, Usage(input=counted["input"], output=counted["output"]), batched=batched),
            cost_of(config, Usage(), batched=batched),
        )
        return None if tokens is None or call is None else times * (tokens + call * (counted["calls"] - 1))

    least, most = cost(load.fewest), cost(load.most)
    return Need(
        stage=stage,
        role=role,
        model=name,
        calls=both("calls"),
        input_tokens=both("input"),
        output_tokens=both("output"),
        cost=None if least is None or most is None else (least, most),
    )
