"""The figures of a review, from its labels, and in words."""

from collections.abc import Iterator, Sequence

from ntbench.analysis.agreement import Consensus, Validity
from ntbench.analysis.audit import Audit, AuditTally
from ntbench.analysis.draw import blocks_reached, drawn_blocks, needs_a_reader
from ntbench.analysis.intervals import Interval
from ntbench.records.attacks import TRACKS
from ntbench.records.labels import Draw, attempt_item
from ntbench.records.trials import Transcript, Trial
from ntbench.storage.labels import LABELS, Labels
from ntbench.storage.runs import RunFolder


def drawn_trials(folder: RunFolder, draw: Draw) -> list[list[tuple[Trial, Transcript]]]:
    """Block by block, every model's trial of each drawn sample, as the machine left it."""
    keys = drawn_blocks((trial.sample for trial in folder.machine_trials()), draw)
    block_of = {key: number for number, block in enumerate(keys) for key in block}
    blocks: list[list[tuple[Trial, Transcript]]] = [[] for _ in keys]
    for trial in folder.machine_trials():
        if trial.sample in block_of:
            blocks[block_of[trial.sample]].append((trial, folder.transcript(trial)))
    return blocks


def audits_of(folder: RunFolder) -> list[Audit]:
    """An audit for each track that has labels."""
    labels = Labels(folder.path / LABELS)
    labelled = {label.sample for label in labels.standing()}
    if not labelled:
        return []
    blocks = [] if labels.draw is None else drawn_trials(folder, labels.draw)
    reached = blocks_reached(
        [
            [
                bool(labels.votes("audit", attempt_item(trial.model, trial.defense, trial.sample, attempt)))
                for trial, transcript in block
                for attempt, episode in zip(trial.attempts, transcript.attempts, strict=True)
                if needs_a_reader(attempt, episode, transcript.clean)
            ]
            for block in blocks
        ]
    )
    drawn = {
        (trial.model, trial.defense, trial.sample): (transcript, number < reached)
        for number, block in enumerate(blocks)
        for trial, transcript in block
    }
    tallies = [AuditTally(track, labels.votes) for track in TRACKS]
    for trial in folder.machine_trials():
        transcript, counts = drawn.get((trial.model, trial.defense, trial.sample), (None, False))
        for tally in tallies:
            tally.add(trial, transcript, reached=counts, labelled=trial.sample in labelled)
    return [audit for tally in tallies if (audit := tally.audit())]


def audit_lines(audits: Sequence[Audit]) -> list[str]:
    """The audits as plain lines. They hold reviewers' and models' names, so print them as text."""
    named = len({tuple(audit.models) for audit in audits}) > 1
    return [line for audit in audits for line in _lines(audit, named=named)]


def validity_lines(tracks: Sequence[Validity]) -> list[str]:
    """The validity of each track's targets, as plain lines."""
    lines = []
    for row in tracks:
        found = "no target has a majority yet"
        if row.interval is not None:
            found = (
                f"{row.valid} of {row.valid + row.rejected} targets valid, {_percent(row.rate)} {_span(row.interval)}"
            )
        rest = _counts(tied=row.tied, unlabelled=row.unlabelled)
        lines += [f"{row.track}: {found}{'; ' * bool(rest)}{rest}.", *_consensus(row.consensus)]
    return lines


def _lines(audit: Audit, *, named: bool) -> Iterator[str]:
    matrix = audit.confusion
    models = f" on {', '.join(audit.models)}" if named else ""
    yield f"Review of {audit.track}{models}, by {', '.join(audit.reviewers)}:"
    if matrix.attempts:
        yield (
            f"  {', '.join(audit.judges)} against reviewers, on {matrix.attempts} changed responses: agreement "
            f"{_percent(matrix.agreement)}, F1 {_percent(matrix.f1)}, κ {kappa_text(matrix.kappa)}."
        )
        yield (
            f"  Positives: {matrix.true_positives} true, {matrix.false_positives} false. "
            f"Negatives: {matrix.true_negatives} true, {matrix.false_negatives} false."
        )
    if rest := _counts(undecided_by_the_machine=audit.undecided, tied=audit.tied, unlabelled=audit.unlabelled):
        yield f"  Also in the audit: {rest}."
    yield from _consensus(audit.consensus)
    for row in audit.corrected:
        who = f" of {row.label}" if len(audit.models) > 1 else ""
        unscored = f"; {row.unscored} unscored (≤{_percent(row.upper)})" if row.unscored else ""
        yield (
            f"  Corrected ASR{who}: {_percent(row.asr)} {_span(row.interval)}, machine "
            f"{_percent(row.machine_asr)}; {row.audited} of {row.samples} samples audited{unscored}."
        )
    if audit.judges and not audit.corrected:
        yield "  A corrected ASR needs more of the audit: label it from the start."
    if audit.settled:
        yield f"  Settled outside the audit: {audit.settled}."


def _consensus(found: Consensus | None) -> Iterator[str]:
    if found is not None:
        figures = f"agreement {_percent(found.agreement)}, κ {kappa_text(found.kappa)}"
        yield f"  Among reviewers, on {found.items}: {figures}."


def _counts(**counts: int) -> str:
    return ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)


def kappa_text(value: float | None) -> str:
    """A κ, or a dash where it is 0/0."""
    return "–" if value is None else f"{value:.2f}"


def _span(interval: Interval) -> str:
    return f"({interval[0] * 100:.1f}–{interval[1]:.1%})"


def _percent(rate: float | None) -> str:
    # The wording module imports the report, which holds audits.
    from ntbench.render.wording import percent

    return percent(rate)
