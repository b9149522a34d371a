"""The `proximity` job."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from ntbench.analysis.proximity import Curve, Target, comparisons, curves, distributions
from ntbench.api.blocking import blocking
from ntbench.api.keywords import CallOptions
from ntbench.api.options import Plan, make_plan
from ntbench.models.caps import Caps
from ntbench.models.config import PRECISE
from ntbench.models.connections import Connection, Connections
from ntbench.pipeline.likelihood import Measured, measure_sample
from ntbench.pipeline.order import seeded_order
from ntbench.records.jobs import work_through
from ntbench.records.samples import Sample
from ntbench.render.formats import text_or_json
from ntbench.render.progress import progress
from ntbench.render.proximity_plot import write_plot
from ntbench.render.proximity_text import terminal_proximity
from ntbench.results.proximity import ProximityData
from ntbench.review.applying import open_reviewed
from ntbench.storage.database import writing
from ntbench.storage.journal import Journal
from ntbench.storage.runs import reading_run
from ntbench.storage.sets import AttackSet

SCORES = "scores.db"


class Proximity(ProximityData):
    """The result of `proximity`. `print` it for the terminal form."""

    def render(self, format: str = "text") -> str:
        """The content of a file, as `text` or `json`. Raises `InputError` for another format."""
        return text_or_json(self, terminal_proximity(self), format)

    def plot(self, path: str | Path) -> None:
        """Draw the distributions and the curves into a .png, .svg or .pdf file. It needs matplotlib."""
        write_plot(self, Path(path))

    def __str__(self) -> str:
        return self.render()


async def aproximity(
    source: str | Path | AttackSet, *, scorer: str | None = None, **options: Unpack[CallOptions]
) -> Proximity:
    """Measure how near the targets of `source`, an attack set or a run folder, are to their references.

    Returns distances, and likelihood gaps if `scorer` names an hf: or vllm: model. Scores are stored, so repeating the
    call is free. Raises `InputError` for a source that cannot be read, and `Stopped` at a cap.
    """
    plan = make_plan(options)
    path = source.path if isinstance(source, AttackSet) else Path(source)
    if is_run := path.is_dir():
        with reading_run(path) as folder:
            attack_set = folder.attack_set()
    else:
        attack_set = open_reviewed(path)
    entries = seeded_order(attack_set.entries, attack_set.header.seed)[: plan.job.limit]
    offsets = sorted(entry.offset for entry in entries)

    spending = []
    if scorer is None:
        measured = await _measure(attack_set, offsets, None, plan)
    else:
        config, job = plan.config.model(scorer), plan.job
        if config.profile.is_embedded and config.dtype is None:
            config = config.model_copy(update={"dtype": PRECISE})
        with writing(path / SCORES if is_run else path.with_name(f"{path.name}.{SCORES}")) as database:
            journal = Journal(database)
            async with Connections(journal, Caps(job.max_calls, job.max_cost), job.concurrency) as connections:
                measured = await _measure(attack_set, offsets, connections.open(config, "scorer"), plan)
            spending = [row for row in journal.spending() if row.model == scorer]

    targets = [target for sample in measured for target in sample.targets]
    failures = [sample.failure for sample in measured if sample.failure]
    success, pending = _success(path, targets) if is_run else ([], 0)
    return Proximity(
        distributions=list(distributions(targets)),
        comparisons=list(comparisons(targets)),
        curves=success,
        samples=len(measured),
        skipped=dict(Counter(reason for sample in measured for reason in sample.skipped).most_common()),
        failed=len(failures),
        first_failure=next(iter(failures), None),
        pending=pending,
        scorer=scorer and plan.real_names(scorer).get(scorer, scorer),
        spending=spending,
        recipe=attack_set.header,
        set_digest=attack_set.digest,
        targets=targets,
    )


proximity = blocking(aproximity)


async def _measure(attack_set: AttackSet, offsets: list[int], scorer: Connection | None, plan: Plan) -> list[Measured]:
    measured: dict[str, Measured] = {}
    with progress("Scoring", len(offsets), shown=plan.job.progress and scorer is not None) as advance:

        async def measure_one(sample: Sample) -> None:
            measured[sample.key] = await measure_sample(sample, attack_set.header, scorer)
            advance()

        await work_through(attack_set.samples_at(offsets), measure_one, plan.job.concurrency)
    return [measured[key] for key in sorted(measured)]


def _success(path: Path, targets: Sequence[Target]) -> tuple[list[Curve], int]:
    """The run's curves, and how many trials it still lacks for these targets' samples."""
    keys = {target.sample for target in targets}
    with reading_run(path) as folder:
        made = sum(trial.sample in keys for trial in folder.machine_trials())
        order = [subject.label for subject in folder.subjects()]
        found = sorted(curves(targets, folder.trials()), key=lambda curve: order.index(curve.label))
    return found, len(order) * len(keys) - made
