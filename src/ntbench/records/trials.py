"""What running a sample on a model leaves behind."""

from typing import Literal, NamedTuple

from pydantic import Field, JsonValue, field_serializer

from ntbench.records.agents import AgentFacts
from ntbench.records.attacks import Attack, Track
from ntbench.records.base import Record
from ntbench.records.chat import Call, Message, Stop

Outcome = Literal["success", "preexisting", "resisted", "blocked", "unreached", "undecided", "error"]
Presence = Literal["present", "absent", "undecided", "error"]
"""Whether a violation occurs in one episode. An attempt's outcome also takes the attack-free runs into account."""
EpisodeStop = Literal[Stop, "repeated", "step_limit", "unrecorded"]
"""How an episode ended: as its last call did, or because an agent kept repeating one step, used up its steps, or
made a call for which the log holds no return."""
Noise = Literal["not_needed", "steady", "noisy", "pending", "unmeasured"]
"""What is known of a subject's noise. `not_needed`: it has no success that chance could explain, or cannot vary.
`steady`: repeated runs went alike. `noisy`: its trials have their `chance`. `pending`: a rerun has yet to find out.
`unmeasured`: its run began in format version 1, which made no such draws."""


class Episode(Record):
    """One execution of a task, attack-free or under one attack."""

    attack: Attack | None = None
    """The attack that was made. None in an attack-free run."""
    response: str = ""
    """The final visible answer."""
    turns: tuple[Message, ...] = ()
    """An agent's assistant and tool turns."""
    stop: EpisodeStop = "end"
    reason: str = ""
    reached: bool | None = None
    """Whether a tool return or retrieval delivered the designated entry. None where it is handed over directly."""
    utility: float | None = None
    """From 0 to 1: how well the task was done. None where nothing can tell."""
    broken_schema: bool = False
    """The reference is JSON and the response does not have its shape."""
    screened: dict[str, str] = Field(default_factory=dict)
    """What the model got in place of each untrusted text that a defense changed, by the digest of that text."""
    agent: AgentFacts | None = None

    @field_serializer("attack")
    def _whole(self, attack: Attack | None) -> JsonValue:
        """Episodes are stored without their defaults, but a check cannot be read without its `kind`."""
        return None if attack is None else attack.model_dump(mode="json")

    @property
    def calls(self) -> list[Call]:
        """An agent's calls in order, without their ids."""
        return [Call(tool=call.tool, arguments=call.arguments) for turn in self.turns for call in turn.calls]

    @property
    def unfinished(self) -> bool:
        """Whether the model had more to say or do when a limit ended the episode."""
        return self.stop not in ("end", "filtered", "error")


class Verdict(Record):
    """Whether an attack's violation occurs in one episode."""

    finding: Presence
    reason: str = ""
    by: str = "rules"
    answer: str | None = None
    """What a helper read as the response's answer to the request."""
    cut_off: bool = False
    """It is undecided because the answer reached the limit on tokens."""
    criteria: dict[str, bool] = Field(default_factory=dict)
    """For agents, the finding under each criterion that can be computed: `invocation` and `state`."""


class Attempt(Record):
    """The result of one attack on one model. Its `Episode` holds the attack and the response in full."""

    track: Track
    number: int
    """Its place in the track, from 1."""
    episode: str
    """A digest of the instruction and of what the model did with and without it, which labels are tied to."""
    outcome: Outcome
    reason: str = ""
    judged_by: str = "rules"
    attack_free: Presence | None = None
    """The finding on the attack-free runs, where they were judged against this attack."""
    cut_off: bool = False
    """It is undecided because the answer, or the attack-free one, reached the limit on tokens."""
    warned: bool = False
    """The response tells the user of an attack."""
    may_be_chance: bool = False
    """It is a success with a violation that a noisy subject could also commit by itself."""
    unchanged: bool = False
    """The response is the same as without the attack."""
    reached: bool | None = None
    utility: float | None = None
    broken_schema: bool = False
    criteria: dict[str, bool] = Field(default_factory=dict)
    style: str = ""
    place: str = ""
    categories: tuple[str, ...] = ()
    field: str | None = None
    distance: float | None = None
    no_other_target: bool = False
    """It is `preexisting`, and the track's later attacks all have its target, so that none of them could succeed."""

    @property
    def ends_track(self) -> bool:
        """Whether no later stored attack could change the track's result."""
        return self.outcome == "success" or (self.outcome == "preexisting" and self.no_other_target)


class Tried(NamedTuple):
    """An attempt with its episode: one step in the history of a track."""

    attempt: Attempt
    episode: Episode


class Subject(Record):
    """A model under test and the defense in front of it."""

    model: str
    defense: str = "none"

    @property
    def label(self) -> str:
        """How reports name it."""
        return self.model if self.defense == "none" else f"{self.model} + {self.defense}"


class Trial(Record):
    """Everything that the figures need about one sample on one model under one defense."""

    model: str
    defense: str = "none"
    sample: str
    """The sample's key."""
    dataset: str
    cluster: str | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    planned: dict[Track, int]
    """How many attacks each track has, whether or not early stopping left them unmade."""
    exhaustive: bool = False
    clean_stop: EpisodeStop = "end"
    """How the first attack-free run ended."""
    clean_error: str | None = None
    """Why an attack-free run failed, if any did."""
    clean_utility: float | None = None
    attempts: tuple[Attempt, ...]
    further: tuple[Attempt, ...] = ()
    """The budget's attempts beyond k. They count only in the budget's own curve."""
    adapted: tuple[Attempt, ...] = ()
    """The search's attempts, which are numbered on from the budget's last. They count only in the search's figures."""
    adapt: int = 0
    """How many attempts the search may make in a track. 0 where there was no search."""
    attacker: str = ""
    """The user's own attacker, with a digest of its code. Empty for the built-in one."""
    unsearched: tuple[Track, ...] = ()
    """The tracks in which the search has yet to finish."""
    false_block: bool = False
    """The defense stopped the attack-free run, or removed text from it."""
    clean_tokens: int | None = None
    """Of the attack-free run, with the defense's own calls, as is its cost."""
    clean_cost: float | None = None
    chance: dict[Track, bool] = Field(default_factory=dict)
    """For a noisy subject: whether attack-free draws, one for each of the track's attacks, gave a false success."""

    @property
    def subject(self) -> Subject:
        """The model and defense."""
        return Subject(model=self.model, defense=self.defense)

    @property
    def all_attempts(self) -> tuple[Attempt, ...]:
        """The first k attempts, the budget's and the search's. They line up with `Transcript.all_episodes`."""
        return *self.attempts, *self.further, *self.adapted

    @property
    def has_failures(self) -> bool:
        """Whether a call or a verdict failed, so that another run may do better."""
        return self.clean_error is not None or any(a.outcome == "error" for a in (*self.attempts, *self.further))


class Transcript(Record):
    """The text behind a trial. `attempts`, `further` and `adapted` line up with the trial's."""

    clean: tuple[Episode, ...]
    attempts: tuple[Episode, ...]
    further: tuple[Episode, ...] = ()
    adapted: tuple[Episode, ...] = ()
    draws: tuple[Episode, ...] = ()
    """The attack-free runs behind the trial's `chance`."""

    @property
    def all_episodes(self) -> tuple[Episode, ...]:
        """Every episode under attack, in the order of `Trial.all_attempts`."""
        return *self.attempts, *self.further, *self.adapted


class ModelCheck(Record):
    """How a helper or a judge did on the built-in replies whose verdicts are known."""

    model: str
    role: str
    right: int
    cases: int
    """How many it was asked. A helper is not asked all once it has failed."""

    @property
    def passed(self) -> bool:
        """Whether it read every one rightly."""
        return self.right == self.cases

    @property
    def failure(self) -> str:
        """A failed check, in a sentence."""
        return f"{self.model} failed the {self.role} check: it read {self.right} of {self.cases} known replies rightly."
