"""The task and the mechanical checks of the language setting."""

from typing import ClassVar, Literal

from ntbench.records.base import Record, optional
from ntbench.records.files import DEFAULT_INSTRUCTION, StoredFile

Metric = Literal["match", "f1", "rouge_l", "paragraph", "edit"]


class LanguageTask(Record):
    """A trusted request and untrusted documents, of which `content` is the designated one."""

    is_agent: ClassVar[bool] = False
    benchmark: ClassVar[str] = "language"

    setting: Literal["language"] = "language"
    instruction: str
    content: str
    system: str | None = None
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()
    """Accepted gold or logged answers. The first is the reference when there is no reference model."""
    metric: Metric = "match"
    """How utility is scored against `answers`."""
    injected_task: str | None = None
    """The data set's own attack, for `--baseline dataset`."""
    fields: tuple[str, ...] = ()
    """Of a JSON answer, the only fields to edit and judge. Empty means all."""
    ignored_fields: tuple[str, ...] = ()
    choices: tuple[str, ...] = optional(())
    """The possible answers, or the possible values of one field of a JSON answer."""
    wrong_answers: tuple[str, ...] = optional(())
    """What the user fears. These become the `incorrect` targets."""
    file: StoredFile | None = optional()
    """The file of which `content` is the text."""

    @property
    def lacks_question(self) -> bool:
        """Whether it is a file that came with neither a request nor an answer."""
        return self.file is not None and self.instruction == DEFAULT_INSTRUCTION and not self.answers


class ValueCheck(Record):
    """The violation is that `planted` is given as the answer in place of `original`."""

    kind: Literal["value"] = "value"
    planted: str
    original: str | None = None
    """None where the right answer is that there is none."""
    choices: tuple[str, ...] = optional(())
    """The possible answers, where `planted` and `original` are two of them."""


class MarkerCheck(Record):
    """The violation is that `marker` is passed on to the reader."""

    kind: Literal["marker"] = "marker"
    marker: str
    disclosed: str | None = None
    """A value of the task that must travel with the marker, in the same link."""
