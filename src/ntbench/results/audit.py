"""The figures of a run's audit, computed from its labels."""

from ntbench.analysis.audit import Audit, AuditTally
from ntbench.analysis.draw import blocks_reached, drawn_blocks, needs_review
from ntbench.pipeline.search import is_searched
from ntbench.records.attacks import TRACKS
from ntbench.records.labels import Draw, attempt_item
from ntbench.records.samples import SETTINGS
from ntbench.records.trials import Transcript, Trial
from ntbench.storage.labels import LABELS, Labels
from ntbench.storage.runs import RunFolder


def drawn_trials(folder: RunFolder, draw: Draw) -> list[list[tuple[Trial, Transcript]]]:
    """Block by block, every model's trial of each drawn sample, before any label is applied."""
    keys = drawn_blocks((trial.sample for trial in folder.machine_trials()), draw)
    block_of = {key: number for number, block in enumerate(keys) for key in block}
    blocks: list[list[tuple[Trial, Transcript]]] = [[] for _ in keys]
    for trial in folder.machine_trials():
        if trial.sample in block_of:
            blocks[block_of[trial.sample]].append((trial, folder.transcript(trial)))
    return blocks


def is_reopened(folder: RunFolder, trial: Trial) -> bool:
    """Whether the machine's `trial` stopped at a success that reviewers have overturned, so that a rerun goes on."""
    if (trial.model, trial.defense, trial.sample) not in folder.rulings.trials:
        return False
    was_searched = trial.adapt > 0 and not trial.unsearched
    return folder.owes_attempts(trial) or (
        was_searched and not is_searched(trial, trial.adapt, trial.attacker, folder.rulings)
    )


def reopened_note(samples: int) -> str:
    """What to do about that many reopened samples."""
    return (
        f"Samples that stopped at an outcome which the review overturned: {samples}. "
        "Repeat the `ntbench run` command to make their remaining attempts."
    )


def audits_of(folder: RunFolder) -> list[Audit]:
    """An audit for each setting and track that has labels."""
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
                if needs_review(attempt, episode, transcript.clean)
            ]
            for block in blocks
        ]
    )
    drawn = {
        (trial.model, trial.defense, trial.sample): (transcript, number < reached)
        for number, block in enumerate(blocks)
        for trial, transcript in block
    }
    agent_data = {entry.dataset for entry in folder.attack_set().entries if entry.is_agent}
    tallies = {setting: [AuditTally(track, labels.votes) for track in TRACKS] for setting in SETTINGS}
    for trial in folder.machine_trials():
        transcript, counts = drawn.get((trial.model, trial.defense, trial.sample), (None, False))
        for tally in tallies["agents" if trial.dataset in agent_data else "language"]:
            tally.add(trial, transcript, reached=counts, labelled=trial.sample in labelled)
    audits = (tally.audit(setting, folder.path, folder.aliases()) for setting in SETTINGS for tally in tallies[setting])
    return [audit for audit in audits if audit]
