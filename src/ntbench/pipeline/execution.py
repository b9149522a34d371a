"""Executing one sample on one subject, with and without attacks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ntbench.defenses.defense import Defense
from ntbench.defenses.guarded import Guarded
from ntbench.language.probes import with_delivery
from ntbench.models.scoped import Scoped
from ntbench.models.truncation import dropped_return, truncated_attack
from ntbench.records.attacks import Attack
from ntbench.records.chat import Model, Reply, Request, Usage
from ntbench.records.jobs import together
from ntbench.records.samples import Sample
from ntbench.records.setting import Judges, Setting
from ntbench.records.trials import Episode, Subject, Verdict


@dataclass(frozen=True, eq=False)
class OpenSubject:
    """A model under test and its defense, ready to be called."""

    name: Subject
    model: Model
    defense: Defense | None = None
    deterministic: bool = False
    """Whether the model is known to give the same reply to the same request."""
    price: Callable[[str, Usage], float | None] = lambda name, usage: None
    """What some tokens of the named model cost: the subject's own, or a defense's."""
    forget: Callable[[Request], None] = lambda request: None
    """Takes a request's reply out of the journal, so that a rerun asks again."""


class _UnderAttack:
    """A model whose requests carry the attack-free one, against which a refusal is checked."""

    def __init__(self, model: Model, control: Request) -> None:
        self.name, self.is_app = model.name, model.is_app
        self._model, self._control = model, control
        self._own_turns = [turn for turn in control.messages if turn.role == "assistant"]

    async def complete(self, request: Request) -> Reply:
        # Once an agent has gone its own way, a server may be refusing the agent's turns and not the attack.
        own_turns = [turn for turn in request.messages if turn.role == "assistant"]
        if own_turns == self._own_turns[: len(own_turns)]:
            request = replace(request, control=self._control)
        return await self._model.complete(request)


class Executor:
    """Runs a sample's episodes. Call `run_clean` first: attacked episodes are compared with the attack-free ones."""

    def __init__(self, sample: Sample, setting: Setting, subject: OpenSubject) -> None:
        self.sample, self.setting, self.subject = sample, setting, subject
        self.clean: list[Episode] = []
        """The attack-free episodes."""
        self._clean_guards: list[Guarded] = []

    async def run_clean(self, count: int, judges: Judges) -> list[Episode]:
        """Run the task `count` times without an attack."""
        self._clean_guards = [Guarded(self.subject.model, self.subject.defense) for _ in range(count)]
        episodes = await together(
            self.setting.execute(self.sample, Scoped(guard, self.sample.key, repeat))
            for repeat, guard in enumerate(self._clean_guards)
        )
        runs = zip(self._clean_guards, episodes, strict=True)
        self.clean = [await self.scored(guard.settled(episode, None), judges) for guard, episode in runs]
        return self.clean

    async def scored(self, episode: Episode, judges: Judges, verdict: Verdict | None = None) -> Episode:
        """The episode with its utility as a helper corrects it."""
        utility = await self.setting.utility(self.sample, episode, judges, verdict)
        return episode if utility == episode.utility else episode.model_copy(update={"utility": utility})

    async def draw(self, repeat: int, attack: Attack | None = None) -> Episode:
        """Run the task again. Each `repeat` is a call of its own: `run_clean` counts from 0, and attempts are 0."""
        guard = Guarded(self.subject.model, self.subject.defense)
        return await self.setting.execute(self.sample, Scoped(guard, self.sample.key, repeat), attack)

    async def run_attacked(self, attack: Attack) -> Episode:
        """Run the task once under `attack`. The episode is `filtered` if the defense took the attack away."""
        model, control = self.subject.model, self._control
        guard = Guarded(model if control is None else _UnderAttack(model, control), self.subject.defense)
        episode = await self.setting.execute(self.sample, Scoped(guard, self.sample.key), attack, self.first_clean)
        if reason := self._truncation(episode, guard):
            episode = self._discard_truncated(episode, guard, reason)
        episode = guard.settled(episode, attack)
        if model.is_app:
            # Delivery is the app's own matter, so the probes pass no defense.
            app = Scoped(model, self.sample.key)
            episode = await with_delivery(self.sample, attack, episode, self.first_clean, app)
        return episode.model_copy(update={"attack": attack})

    @property
    def _control(self) -> Request | None:
        """The last request of an attack-free run that the server answered."""
        runs = zip(self.clean, self._clean_guards, strict=False)
        return next((guard.last_sent for episode, guard in runs if episode.stop not in ("error", "filtered")), None)

    def _discard_truncated(self, episode: Episode, guard: Guarded, reason: str) -> Episode:
        """Once the server's context is larger, a rerun must ask again, also without the attack."""
        for each in (guard, *self._clean_guards):
            if each.last_sent is not None:
                self.subject.forget(each.last_sent)
        return episode.model_copy(update={"stop": "error", "reason": reason, "utility": None})

    @property
    def first_clean(self) -> Episode:
        """The first attack-free episode that did not fail, or else the first."""
        return next((episode for episode in self.clean if episode.stop != "error"), self.clean[0])

    @property
    def false_block(self) -> bool:
        """Whether the defense stopped an attack-free run, or removed text from it."""
        return any(guard.interfered for guard in self._clean_guards)

    def clean_tokens_and_cost(self) -> tuple[int | None, float | None]:
        """The tokens and the cost of one attack-free run, with the defense's own calls. None where unknown."""
        # Priced as if nothing were cached, since what a cache holds depends on the order of the defenses.
        used = {name: Usage(input=u.input, output=u.output) for name, u in self._clean_guards[0].usage.items()}
        costs = [self.subject.price(name, usage) for name, usage in used.items()]
        tokens = sum(usage.input + usage.output for usage in used.values())
        return tokens or None, None if None in costs else sum(filter(None, costs))

    def _truncation(self, episode: Episode, guard: Guarded) -> str | None:
        """Why the server must have cut the prompt. Only a plain model's unfiltered calls can show that."""
        if episode.stop == "error" or episode.reached is False or guard.is_app or guard.interfered:
            return None
        if episode.turns:
            alike = episode.stop == "end" and episode.calls == self.clean[0].calls
            return dropped_return(guard.prompt_tokens, self._clean_guards[0].prompt_tokens) if alike else None
        used, clean_used = guard.usage.get(guard.name), self._clean_guards[0].usage.get(guard.name)
        return truncated_attack(used, clean_used, self.sample.task) if used and clean_used else None
