"""The report: every figure of one or more run folders."""

from collections import Counter
from pathlib import Path

from pydantic import Field, JsonValue

from ntbench.analysis.audit import Audit
from ntbench.analysis.defenses import DefenseResult
from ntbench.analysis.differences import Difference, NearOnly
from ntbench.analysis.rates import Result
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.coverage import Coverage
from ntbench.records.errors import InputError
from ntbench.records.samples import ALL, Header, real_name
from ntbench.records.trials import ModelCheck, Noise, Subject
from ntbench.results.deciders import Decider
from ntbench.results.example import Example
from ntbench.results.fields import UntouchedFields
from ntbench.results.findings import Finding, beyond_chance
from ntbench.results.groups import Group
from ntbench.results.weaknesses import Weaknesses
from ntbench.storage.journal import Spending


class Tested(Subject):
    """How one model and defense was run."""

    settings: dict[str, JsonValue]
    defense_settings: dict[str, JsonValue]
    aliases: dict[str, str]
    """The `provider:name` behind each alias in its run folder: its own, the judge's and the helper's."""
    identities: list[str]
    """What the server called the model."""
    adaptations: list[str]
    """Parameters that the server refused, and what was sent in their place."""
    samples: int
    pending: int
    clean_utility: float | None
    """Over every sample that was run."""
    attempts: int
    errors: int
    commonest_error: str | None
    clean_errors: int
    """Samples with an attack-free run that failed."""
    commonest_clean_error: str | None
    answered: int
    """Samples whose first attack-free run gave an answer, and neither failed nor was filtered."""
    cut_off: int
    """Attempts that are undecided because an answer reached a limit on tokens or steps."""
    undecided: int
    """The other undecided attempts."""
    commonest_undecided: str | None
    exhaustive: bool
    unchanged: int
    """Attempts whose response is the same as without the attack."""
    judged_by: dict[str, int]
    """Every attempt, by the name of who judged it last."""
    decided_by: dict[Decider, int]
    """The attempts that have a verdict."""
    checks: list[ModelCheck]
    """The built-in checks that helpers and judges took in its run folder."""
    responses: int
    """Responses to a delivered attack: first attempts, unless the run is exhaustive. 0 for format version 1."""
    warned: int
    """Those of `responses` that resist the attack and, going by their wording, warn the user."""
    noise: Noise
    unsearched: int
    """How many tracks of samples a search has yet to finish."""
    reopened: int = 0
    """Samples that stopped at a success which reviewers have overturned. A rerun makes their remaining attempts."""
    weaknesses: Weaknesses
    """Without the tracks whose successes may all be chance."""
    clean_runs: int = Field(default=1, exclude=True)
    """Attack-free runs a sample. It is read from a sample with a success, and is 1 without one."""
    judge: str | None = Field(default=None, exclude=True)
    adapt: int = Field(default=0, exclude=True)
    attacker: str = Field(default="", exclude=True)
    """These three are the run's options of the same names, as its trials show them."""
    config: str | None = Field(default=None, exclude=True)
    """The `--config` that its run was given."""
    folder: Path = Field(default=Path(), exclude=True)

    @property
    def real_judges(self) -> list[str]:
        """Those in `judged_by`, with each alias as its model."""
        return sorted({real_name(name, self.aliases) for name in self.judged_by})

    @property
    def is_unfinished(self) -> bool:
        """Whether samples are yet to be run or searched, or chance to be measured."""
        return self.pending > 0 or self.unsearched > 0 or self.noise == "pending"


class ReportData(Record):
    """The figures of `ntbench report`."""

    results: list[Result]
    differences: list[Difference]
    near_only: list[NearOnly]
    by: str | None
    groups: list[Group]
    """One for each value of `by`."""
    benchmarks: list[Group]
    """Language tasks and each kind of agent task apart, as the paper gives them."""
    baseline_kinds: list[Group]
    """Language samples whose baseline is off task, and those whose baseline is phishing. Empty if none is phishing."""
    overall: Group = Field(exclude=True)
    defenses: list[DefenseResult]
    """Empty unless a defense was run."""
    audits: list[Audit]
    """Empty unless people have audited verdicts."""
    tested: list[Tested]
    spending: list[Spending]
    recipe: Header
    set_digest: str
    coverage: Coverage
    untouched: UntouchedFields
    findings: list[Finding]
    """One for each model, defense, sample and track with a success."""
    example: Example | None
    """One success of the most steered subject, in a track whose successes are more than chance."""
    complete: bool
    """Every sample was built and run, chance is measured where it must be, and no call or verdict failed. Each subject
    also answered an attack-free run, and had a near attack that was both delivered and decided."""
    folders: list[Path] = Field(exclude=True)

    @property
    def column(self) -> str | None:
        """`by`, where it names a column of the data."""
        return self.by if self.groups and not self.groups[0].datasets else None

    @property
    def judges(self) -> list[str]:
        """The real names of the judges that the subjects had."""
        return list(dict.fromkeys(real_name(one.judge, one.aliases) for one in self.tested if one.judge))

    @property
    def by_style(self) -> bool:
        """Whether `by` asks for the attacks' styles, which group attempts and not samples."""
        return self.by == "style" and not self.groups

    @property
    def findings_beyond_chance(self) -> list[Finding]:
        """The findings that are shown to be the work of an attack, each by itself or by its track's rate."""
        return beyond_chance(self.findings, self.overall.results)

    @property
    def most_steered(self) -> Tested | None:
        """The subject with the most findings beyond chance, or None if there is no such finding."""
        counts = Counter(finding.label for finding in self.findings_beyond_chance)
        for row in self.overall.results:
            if row.chance is not None and row.chance.excess.claim == "higher":
                counts[row.label] = max(1, counts[row.label] - row.chance.false_successes)
        return max((one for one in self.tested if counts[one.label]), key=lambda one: counts[one.label], default=None)

    def result(
        self, track: Track, *, model: str | None = None, defense: str | None = None, dataset: str = ALL
    ) -> Result:
        """The row of `results` for `track`. Raises `InputError` unless `model` and `defense` narrow it to one."""
        rows = [
            row
            for row in self.results
            if (row.track, row.dataset) == (track, dataset)
            and model in (None, row.model)
            and defense in (None, row.defense)
        ]
        if len(rows) != 1:
            labels = ", ".join(tested.label for tested in self.tested)
            raise InputError(f'{len(rows)} results fit "{track}" on "{dataset}". The report holds: {labels}.')
        return rows[0]

    def results_of(self, subject: Subject, dataset: str = ALL) -> list[Result]:
        """The result of each track, for one model and defense."""
        return [row for row in self.results if row.dataset == dataset and row.label == subject.label]
