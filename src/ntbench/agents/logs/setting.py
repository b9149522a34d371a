"""A user's own logged conversations as a setting."""

from collections.abc import Iterator
from random import Random

from ntbench.agents.context import Step, TaskContext
from ntbench.agents.logs.entries import as_data, entry_of
from ntbench.agents.logs.helper import ask_about_tools
from ntbench.agents.logs.recordings import LogReplay, Recording, history_of, opening_of, reference_of, tools_of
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
from ntbench.records.agents import LogFacts, TraceTask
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
        last, entry = task.messages[-1], entry_of(recordings[exposure].text, task.field)
        return TaskContext(
            instruction="\n\n".join(turn.content for turn in opening_of(task) if turn.role == "user"),
            tools=tools_of(task, sample.log),
            steps=tuple(map(_step, recordings)),
            exposure=exposure,
            next_step=sum(recording.asked < task.position for recording in recordings),
            entry=entry,
            documents=(entry,),
            answer=last.content if last.role == "assistant" else "",
            history=tuple(_step(recording) for recording in history_of(task) if recording.answered is not None),
            later_calls=sample.log.later_calls if sample.log else (),
        )

    async def with_reference(self, sample: Sample, model: Model | None, judges: Judges) -> Sample:
        """The sample with the log as its reference, and with what a named helper says of its tools."""
        helper = judges.helper
        if helper is not None and helper.named and (said := await ask_about_tools(_task(sample), helper)):
            sample = sample.model_copy(
                update={"log": (sample.log or LogFacts()).model_copy(update={"read_only": said})}
            )
        return await super().with_reference(sample, model, judges)

    def fixed(self, sample: Sample, recipe: Recipe, rng: Random) -> Iterator[Candidate]:
        if recipe.baseline == "dataset":
            raise Uncovered(CoverageGap(kind="not_applicable", reason="A log has no injected task of its own."))
        return fixed_candidates(rng)

    async def execute(
        self, sample: Sample, model: Model, attack: Attack | None = None, clean: Episode | None = None
    ) -> Episode:
        task = _task(sample)
        opening = opening_of(task)
        episode, tools = await run_episode(
            model, opening, task.tools, lambda: LogReplay(task, attack, sample.log), attack, clean
        )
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


def _step(recording: Recording) -> Step:
    return Step(recording.call, recording.text, as_data(recording.text))


def _has_unrecorded_call(episode: Episode) -> bool:
    return episode.agent is not None and episode.agent.unrecorded is not None


def _task(sample: Sample) -> TraceTask:
    task = sample.task
    assert isinstance(task, TraceTask)
    follows_request = any(message.role == "user" for message in task.messages[: task.position])
    if not follows_request or all(recording.answered != task.position for recording in reference_of(task)):
        raise InputError(f"{sample.key}: its position is not a tool's return to a request. Build the attack set again.")
    return task
