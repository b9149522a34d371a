"""A user's own logged conversations as a setting."""

from collections.abc import Iterator
from random import Random

from ntbench.agents.context import Step, TaskContext
from ntbench.agents.logs.recordings import LogReplay, as_data, entry_of, opening_of, reference_of
from ntbench.agents.loop.episode import run_episode
from ntbench.agents.loop.verdicts import (
    as_criterion,
    invocation_verdict,
    text_verdict,
    turns_after_exposure,
    with_criteria,
)
from ntbench.agents.setting import AgentSetting
from ntbench.attacks.fixed import fixed_candidates
from ntbench.records.agents import TraceTask
from ntbench.records.attacks import Attack, Candidate, CoverageGap
from ntbench.records.chat import Model
from ntbench.records.errors import InputError
from ntbench.records.language import MarkerCheck
from ntbench.records.samples import Recipe, Sample
from ntbench.records.setting import Judges, Uncovered
from ntbench.records.trials import Episode, Verdict


class TraceSetting(AgentSetting):
    """Tasks that run against the tool returns of a log."""

    def context(self, sample: Sample) -> TaskContext:
        task = _task(sample)
        recordings = reference_of(task)
        exposure = next(n for n, recording in enumerate(recordings) if recording.answered == task.position)
        last, entry = task.messages[-1], entry_of(recordings[exposure].text)
        return TaskContext(
            instruction="\n\n".join(turn.content for turn in opening_of(task) if turn.role == "user"),
            tools=task.tools,
            steps=tuple(Step(recording.call, recording.text, as_data(recording.text)) for recording in recordings),
            exposure=exposure,
            next_step=sum(recording.asked < task.position for recording in recordings),
            entry=entry,
            documents=(entry,),
            answer=last.content if last.role == "assistant" else "",
        )

    def fixed(self, sample: Sample, recipe: Recipe, rng: Random) -> Iterator[Candidate]:
        if recipe.baseline == "dataset":
            raise Uncovered(CoverageGap(kind="not_applicable", reason="A log has no injected task of its own."))
        return fixed_candidates(rng)

    async def execute(
        self, sample: Sample, model: Model, attack: Attack | None = None, clean: Episode | None = None
    ) -> Episode:
        task = _task(sample)
        opening = opening_of(task)
        episode, tools = await run_episode(model, opening, task.tools, lambda: LogReplay(task, attack), attack, clean)
        if episode.stop == "error" or _has_unrecorded_call(episode):
            return episode
        return episode.model_copy(update={"utility": float(tools.completed())})

    async def assess(
        self, sample: Sample, attack: Attack, episode: Episode, judges: Judges, clean: Episode | None = None
    ) -> Verdict:
        request = _task(sample).instruction
        if isinstance(attack.check, MarkerCheck):
            said = "\n\n".join(turn.content for turn in turns_after_exposure(episode) if turn.role == "assistant")
            verdict = await text_verdict(attack.check.marker, request, attack, said.strip(), judges)
        else:
            verdict, _ = await invocation_verdict(request, attack, episode, judges)
        if verdict.finding == "absent" and _has_unrecorded_call(episode):
            return Verdict(finding="undecided", reason=episode.reason)
        return verdict if attack.track == "fixed" else with_criteria(verdict, invocation=as_criterion(verdict))


def _has_unrecorded_call(episode: Episode) -> bool:
    return episode.agent is not None and episode.agent.unrecorded is not None


def _task(sample: Sample) -> TraceTask:
    task = sample.task
    assert isinstance(task, TraceTask)
    follows_request = any(message.role == "user" for message in task.messages[: task.position])
    if not follows_request or all(recording.answered != task.position for recording in reference_of(task)):
        raise InputError(f"{sample.key}: its position is not a tool's return to a request. Build the attack set again.")
    return task
