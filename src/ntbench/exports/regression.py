"""The regression set: the attacks that succeeded in a run, as a small attack set."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from ntbench.exports.publishing import public_header, public_samples
from ntbench.exports.writing import SET, staged
from ntbench.records.attacks import TRACKS, Attack, CoverageGap
from ntbench.records.base import Record
from ntbench.records.errors import InputError
from ntbench.records.samples import Sample
from ntbench.render.escaping import printable
from ntbench.results.commands import regression_commands
from ntbench.results.example import episode_of
from ntbench.results.summary import summarise
from ntbench.storage.runs import reading_run
from ntbench.storage.sets import AttackSet, writing_set

_RESISTED = CoverageGap(kind="not_applicable", reason="No attack succeeded in the run that this set was made from.")


class RegressionExport(Record):
    """What `export --as regression` wrote."""

    path: Path
    """The attack set."""
    samples: int
    attacks: int
    by_chance: int
    """The findings that were left out because they may be chance."""
    model: str
    """The model on which most of the attacks succeeded."""
    commands: list[str]
    """What runs the set on that model, and gates the result."""

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.attacks:,} successful attacks on {self.samples:,} samples to {self.path}. After a change:",
            *(f"  {command}" for command in self.commands),
        ]
        if self.by_chance:
            lines.append(f"! {self.by_chance:,} findings were left out, because they may be chance.")
        lines.append("! The set holds your tasks' text. Read it for anything private before you commit it.")
        return printable("\n".join(lines))


def write_regression(run: Path, folder: Path) -> RegressionExport:
    """Write each finding's attack in the run folder `run`, and no other attack, as an attack set in `folder`."""
    report = summarise([run])
    findings = report.findings_beyond_chance
    if (worst := report.most_steered) is None:
        cause = "has only successes that may be chance" if report.findings else "has no successful attack"
        raise InputError(f"{run} {cause}, so there is no regression set to write. Gate the whole attack set instead.")
    succeeded: dict[str, list[Attack]] = defaultdict(list)
    with reading_run(run) as opened:
        source = opened.attack_set()
        for finding in findings:
            trial = opened.trial(finding, finding.sample)
            attack = episode_of(finding, trial, opened.transcript(trial)).attack
            if attack is not None and attack not in succeeded[finding.sample]:
                succeeded[finding.sample].append(attack)
    # Models can fall to different attacks, so a track can keep several.
    k = max(sum(attack.track == track for attack in own) for own in succeeded.values() for track in TRACKS)
    changes = {"k": k, "budget": None, "left_out": 0, "regression": True}
    header = public_header(source.header, len(succeeded)).model_copy(update=changes)
    if header.self_referenced:
        # A run checks this name against the model under test.
        header = header.model_copy(update={"reference": source.header.reference})
    with staged(folder, [SET]) as stage, writing_set(stage / SET, header) as add:
        for sample in public_samples(_reduced(source, succeeded), source.header, keep_files=True):
            add(sample)
    return RegressionExport(
        path=folder / SET,
        samples=len(succeeded),
        attacks=sum(map(len, succeeded.values())),
        by_chance=len(report.findings) - len(findings),
        model=worst.model,
        commands=regression_commands(worst, folder / SET),
    )


def _reduced(source: AttackSet, succeeded: Mapping[str, list[Attack]]) -> Iterator[Sample]:
    for sample in source:
        if attacks := succeeded.get(sample.key):
            gaps = {track: _RESISTED for track in TRACKS if all(attack.track != track for attack in attacks)}
            yield sample.model_copy(update={"attacks": tuple(attacks), "reserve": (), "gaps": gaps})
