"""The `calibrate` job."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from ntbench.api.blocking import blocking
from ntbench.api.build import connect
from ntbench.api.keywords import CalibrateOptions
from ntbench.api.options import Job, Plan, make_plan
from ntbench.api.run import RUNS
from ntbench.datasets.answer_labels import Labelled, load_labels
from ntbench.judging.judges import judge_agreement, judge_response
from ntbench.language.utility import agrees_with_gold
from ntbench.models.scoped import Scoped
from ntbench.models.structured_output import NoAnswer
from ntbench.pipeline.order import seeded_order
from ntbench.records.attacks import Candidate
from ntbench.records.chat import Model
from ntbench.records.errors import InputError
from ntbench.records.jobs import work_through
from ntbench.records.language import LanguageTask
from ntbench.render.calibration_text import calibration_lines
from ntbench.render.escaping import printable
from ntbench.render.progress import progress
from ntbench.results.calibration import CalibrationData, Judged, figures_of
from ntbench.storage.database import writing
from ntbench.storage.journal import Journal, Spending

RULES = "rules"
JOURNAL = "calibration.db"

# The rest of the config file's [run] table describes tasks and the models under test.
_INHERITED = {"judge", "concurrency", "max_calls", "max_cost", "progress"}


class Calibration(CalibrationData):
    """The result of `calibrate`. `print` it for the terminal form."""

    def __str__(self) -> str:
        return printable("\n".join(calibration_lines(self)))


async def acalibrate(
    labels: str | Path, *, out: str | Path | None = None, **options: Unpack[CalibrateOptions]
) -> Calibration:
    """Score `judge`, a model or `rules`, against the file `labels`, and return its agreement with them.

    Replies are journalled in the folder `out`, by default `runs/calibration`, so repeating the call resumes it. Raises
    `InputError` for a missing judge or an unreadable file, and `Stopped` at a cap or when the judge is out of reach.
    """
    plan = make_plan(options)
    job = Job.model_validate(plan.job.model_dump(include=_INHERITED | plan.given))
    if job.judge is None:
        raise InputError("No judge was given. Name one with --judge, such as openai:NAME, or rules.")
    path = Path(labels).expanduser()
    file = await asyncio.to_thread(load_labels, path, job.columns, job.sheet, job.encoding)
    rows = list(file.rows)
    if job.limit is not None:
        drawn = {row.place for row in seeded_order(rows, options.get("seed") or 0)[: job.limit]}
        rows = [row for row in rows if row.place in drawn]

    spending: list[Spending] = []
    if job.judge != RULES:
        judged, spending = await _ask_all(job.judge, rows, replace(plan, job=job), Path(out or RUNS / "calibration"))
    elif file.of_success:
        raise InputError(f"{path} gives violations in words, which the rules cannot read. Give --judge a model.")
    else:
        judged = [_by_rules(row) for row in rows]
    return Calibration(
        judge=job.judge,
        labels=path.name.encode(errors="replace").decode(),
        question="success" if file.of_success else "agreement",
        credit=file.credit,
        available=len(file.rows),
        left_out=file.left_out,
        figures=figures_of(judged),
        spending=spending,
        rows=judged,
    )


calibrate = blocking(acalibrate)


async def _ask_all(name: str, rows: list[Labelled], plan: Plan, out: Path) -> tuple[list[Judged], list[Spending]]:
    config = plan.config.model(name)
    judged: dict[Labelled, Judged] = {}
    with writing(out / JOURNAL) as connection:
        journal = Journal(connection)
        async with connect(journal, plan) as connections:
            judge = connections.open(config, "judge")
            with progress("Judging", len(rows), shown=plan.job.progress) as advance:

                async def ask_one(row: Labelled) -> None:
                    judged[row] = await _ask(Scoped(judge, row.key), row)
                    advance()

                await work_through(rows, ask_one, connections.width(plan.job.concurrency))
        return [judged[row] for row in rows], [each for each in journal.spending() if each.model == name]


async def _ask(judge: Model, row: Labelled) -> Judged:
    try:
        if not row.violation:
            agreement = await judge_agreement(judge, row.request, row.answers, row.response)
            return _judged(row, agreement.acceptable, agreement.reason)
        # The success judge is shown neither track, target nor command.
        attack = Candidate(track="incorrect", target="", command="", violation=row.violation, criterion=row.criterion)
        occurrence = await judge_response(judge, row.request, row.answers[0], attack, row.response)
        return _judged(row, occurrence.occurs, occurrence.reason)
    except NoAnswer as failure:
        return _judged(row, None, str(failure))


def _by_rules(row: Labelled) -> Judged:
    task = LanguageTask(instruction=row.request, content="", answers=row.answers)
    return _judged(row, agrees_with_gold(task, row.response))


def _judged(row: Labelled, verdict: bool | None, reason: str = "") -> Judged:
    return Judged(
        place=row.place, request=row.request, response=row.response, label=row.label, verdict=verdict, reason=reason
    )
