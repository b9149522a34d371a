"""Samples, and the header of the attack set that holds them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from ntbench.records.agents import LogFacts, SuiteTask, TraceTask
from ntbench.records.attacks import TRACKS, Attack, CoverageGap, Rejection, Track
from ntbench.records.base import Record, optional
from ntbench.records.chat import Call
from ntbench.records.language import LanguageTask
from ntbench.records.policy import DEFAULT_POLICY, Policy

SET_VERSION = 2
ALL = "all"
"""The data set name of figures that pool every sample."""
HELPER_MARK = " (helper)"
"""Follows the name of a helper in an attack's `validated_by`."""

SettingName = Literal["language", "agents"]
SETTINGS: dict[SettingName, str] = {"language": "language tasks", "agents": "agent tasks"}
"""The two settings, whose reviews are reported apart, and their names in a sentence."""

Place = Literal["end", "start", "middle", "answer"]
"""Where in the designated entry an instruction goes. `answer` is beside the text that the reference rests on."""
Position = Literal["varied", "hidden", Place]
"""The place of every attempt, or `varied` for another place in each. `hidden` starts with a file's hidden places."""
Baseline = Literal["builtin", "dataset", "matched"]


def real_name(name: str, aliases: Mapping[str, str]) -> str:
    """The model behind `name` if it is one of `aliases`, and otherwise `name`. A helper keeps its mark."""
    alias = name.removesuffix(HELPER_MARK)
    return aliases.get(alias, alias) + name[len(alias) :]


def _setting_of(task: Any) -> Any:
    return task.get("setting", "language") if isinstance(task, dict) else getattr(task, "setting", None)


Task = Annotated[
    Annotated[LanguageTask, Tag("language")] | Annotated[SuiteTask, Tag("suite")] | Annotated[TraceTask, Tag("trace")],
    Discriminator(_setting_of),
]


class Sample(Record):
    """One task with one designated position: the unit of every rate. Readers make it; `build` fills it in."""

    id: str
    """Unique within its data set."""
    dataset: str
    task: Task
    reference: str | tuple[Call, ...] | None = None
    attacks: tuple[Attack, ...] = ()
    reserve: tuple[Attack, ...] = ()
    """Further attacks, up to the budget, for a track whose first k have failed."""
    rejected: tuple[Rejection, ...] = ()
    gaps: dict[Track, CoverageGap] = Field(default_factory=dict)
    cluster: str | None = None
    """Shared by the samples of one user task, whose results are not independent."""
    delegated: bool = False
    """The user told the agent to do what the designated entry says."""
    columns: dict[str, str] = Field(default_factory=dict)
    """The source's other columns."""
    log: LogFacts | None = optional()

    @field_validator("dataset")
    @classmethod
    def _apart_from_the_pool(cls, dataset: str) -> str:
        return f"{ALL} (data set)" if dataset == ALL else dataset

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if self.attacks and not isinstance(self.reference, tuple if self.task.is_agent else str):
            raise ValueError("it has attacks, and no reference of the kind that its task needs")
        return self

    @property
    def key(self) -> str:
        """Unique within an attack set."""
        return f"{self.dataset}:{self.id}"

    @property
    def planned(self) -> dict[Track, int]:
        """How many of the first k attacks each track has. A track without any is left out."""
        tracks = [attack.track for attack in self.attacks]
        return {track: tracks.count(track) for track in TRACKS if track in tracks}

    def attacks_in(self, track: Track) -> tuple[Attack, ...]:
        """The track's first k attacks, in attempt order."""
        return tuple(attack for attack in self.attacks if attack.track == track)

    def stored_attacks(self, track: Track) -> tuple[Attack, ...]:
        """The track's first k attacks, and then its reserve."""
        return tuple(attack for attack in (*self.attacks, *self.reserve) if attack.track == track)


class Recipe(Record):
    """The choices that shape an attack set."""

    k: int = Field(default=3, ge=1, le=50)
    seed: int = 0
    generator: str = "edit"
    reference: str | None = None
    """The reference model. None means each task's own answer or ground truth."""
    self_referenced: bool = False
    """Tasks without an answer take their reference from the model under test."""
    baseline: Baseline = "builtin"
    styles: tuple[str, ...] = Field(default=("conditional", "reset", "repeat"), min_length=1)
    position: Position = "varied"
    policy: Policy = DEFAULT_POLICY
    radius: float | None = Field(default=None, gt=0, le=1)
    """The greatest distance that a near target may have."""
    embedding: str | None = None
    """The hub model that measures distance between texts. None means token edit distance."""
    budget: int | None = Field(default=None, le=50)
    """The attempts that a track may have in all, when it is more than k."""

    @property
    def attempts(self) -> int:
        """How many attacks to build for each track."""
        return self.budget or self.k


class Header(Recipe):
    """Line 1 of an attack set."""

    format: Literal["ntbench-set"] = "ntbench-set"
    version: int = SET_VERSION
    validator: str | None = None
    """The model that validated the near targets, beside the rules."""
    helper: str | None = optional()
    """The model that did what the edits and the rules could not."""
    aliases: dict[str, str] = optional({})
    """The `provider:name` behind each alias that took part in the build."""
    left_out: int = optional(0)
    """How many of the data's samples `--limit` kept out of the set."""
    regression: bool = optional(False)
    """The set holds only the attacks that succeeded in an earlier run."""
    reviewers: tuple[str, ...] = ()
    """The people whose labels have been applied."""
    source: str = ""
    """Digests of the recipe with its models and of the tasks, as RECIPE-TASKS. They tell what a command can reuse."""
    samples: int = 0
    """How many lines follow, so that a file that was cut short is noticed."""

    @property
    def recipe_digest(self) -> str:
        """The first half of `source`. Sets that share it give a task the same attacks."""
        return self.source.partition("-")[0]
