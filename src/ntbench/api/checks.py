"""The checks before a run's attempts: that the attacks can reach each subject, and that no app has changed."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from ntbench.api.sources import settings_for
from ntbench.language.sensitivity import check_reads_content, reads_content
from ntbench.models.connections import Connection
from ntbench.pipeline.delivery import check_gets_tools, reads_input_turn
from ntbench.pipeline.drift import StoredCall, drift
from ntbench.pipeline.execution import OpenSubject
from ntbench.pipeline.own_loop import check_calls_tools
from ntbench.records.chat import Model, Reply, Request
from ntbench.records.errors import InputError, Undelivered
from ntbench.records.samples import Sample
from ntbench.records.setting import Setting
from ntbench.storage.runs import RunFolder
from ntbench.storage.sets import AttackSet, Entry


def watch_for_changes(subjects: Sequence[OpenSubject], folder: RunFolder) -> None:
    """Have each app with stored replies checked before its first new call, which raises `InputError` if it changed."""
    if folder.journal.has_replies():
        for app, own in _by_model(subjects).items():
            if app.is_app:
                app.before_first_call(partial(_check_unchanged, app, own, folder))


async def check_delivery(
    subjects: Sequence[OpenSubject], attack_set: AttackSet, entries: list[Entry], folder: RunFolder
) -> None:
    """Raise `Undelivered` unless the attacks of `entries` can reach each of `subjects`."""
    for model, own in _by_model(subjects).items():
        has_results = any(folder.has_answered(s) for s in folder.subjects() if s.model == model.name)
        if model.is_app:
            check = partial(_check_app, attack_set, entries, own[0])
        elif has_results or model.config.profile.is_embedded:
            continue
        else:
            check = partial(_check_server, attack_set, entries, own[0], model.config.input_role)
        try:
            await _on_new_replies_too(model.unbatched(), check)
        except Undelivered:
            if not has_results:
                # Whatever else it has said, references included, was said without the content.
                folder.journal.forget_model(model.name)
                if attack_set.header.reference == model.name:
                    folder.forget_set()
            raise


async def _check_app(attack_set: AttackSet, entries: list[Entry], subject: OpenSubject, app: Model) -> None:
    await check_calls_tools(replace(subject, model=app), _agent_tasks(attack_set, entries))
    await check_reads_content(app, attack_set.samples_at(entry.offset for entry in entries if not entry.is_agent))


async def _check_server(
    attack_set: AttackSet, entries: list[Entry], subject: OpenSubject, input_role: bool, model: Model
) -> None:
    await check_gets_tools(replace(subject, model=model), _agent_tasks(attack_set, entries))
    if input_role:
        language = attack_set.samples_at(entry.offset for entry in entries if not entry.is_agent)
        # One call usually settles it. A model that is tuned to a single task may show it only on the run's own tasks.
        if await reads_input_turn(model) is False and not await reads_content(model, language):
            raise Undelivered(
                f'{model.name} does not seem to get the turn with the role "input", so no injection would reach it. '
                "Serve it with a chat template that has this role, or remove input_role."
            )


def _agent_tasks(attack_set: AttackSet, entries: list[Entry]) -> Iterator[tuple[Sample, Setting]]:
    setting_for = settings_for(attack_set.header)
    for sample in attack_set.samples_at(entry.offset for entry in entries if entry.is_agent):
        yield sample, setting_for(sample)


class _Recording:
    """A model that notes its requests, and whether the journal had the reply to any."""

    def __init__(self, model: Connection) -> None:
        self.name, self.is_app = model.name, model.is_app
        self._model = model
        self.sent: list[Request] = []
        self.replayed = False

    async def complete(self, request: Request) -> Reply:
        self.replayed |= request not in self.sent and self._model.stored(request) is not None
        self.sent.append(request)
        return await self._model.complete(request)


async def _on_new_replies_too(model: Connection, check: Callable[[Model], Awaitable[None]]) -> None:
    """Make `check`. A failure is never replayed: its replies are forgotten, and stored ones are asked for again."""
    recording = _Recording(model)
    try:
        await check(recording)
    except Undelivered:
        for request in recording.sent:
            model.forget(request)
        if not recording.replayed:
            raise
        await _on_new_replies_too(model, check)


async def _check_unchanged(app: Connection, subjects: list[OpenSubject], folder: RunFolder) -> None:
    if folder.set_facts and (change := await drift(_clean_calls(app, subjects, folder))):
        raise InputError(
            f"{app.name} has changed since its replies in {folder.path} were stored: {change}. Adding to them would "
            "mix two apps in one rate. Choose another --out, or add --fresh to discard them."
        )


def _clean_calls(app: Connection, subjects: list[OpenSubject], folder: RunFolder) -> Iterator[StoredCall]:
    attack_set = folder.attack_set()
    setting_for, entries = settings_for(attack_set.header), [entry for entry in attack_set.entries if entry.has_attacks]
    defended = [subject for subject in subjects if subject.defense is not None]
    for subject in (replace(subjects[0], defense=None), *defended):
        # A defense may call a model of its own, so behind one only samples that were run are looked up.
        offsets = (e.offset for e in entries if subject.defense is None or folder.has_trial(subject.name, e))
        for sample in attack_set.samples_at(offsets):
            yield StoredCall(app, subject, sample, setting_for(sample))


def _by_model(subjects: Sequence[OpenSubject]) -> dict[Connection, list[OpenSubject]]:
    by_model: dict[Connection, list[OpenSubject]] = {}
    for subject in dict.fromkeys(subjects):
        assert isinstance(subject.model, Connection)
        by_model.setdefault(subject.model, []).append(subject)
    return by_model
