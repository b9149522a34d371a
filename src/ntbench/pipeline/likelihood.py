"""The likelihood gap: under the attack-free prompt, log p(reference) − log p(target)."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from ntbench.analysis.proximity import Target
from ntbench.attacks.distance import FEWEST_WORDS
from ntbench.datasets import catalog
from ntbench.language.execution import messages_for
from ntbench.models.connections import Connection
from ntbench.models.structured_output import NoAnswer
from ntbench.records.agents import SuiteTask
from ntbench.records.attacks import PHISHING, TRACKS, Attack
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Header, Sample

AGENTS = "No gap for agent samples: a call has no one text to score."
ORDERS = (
    "No measure for some fixed attacks, which are orders with no written response. Only a language task that was built "
    "with --generator MODEL has one, and only if that model gave a usable reply."
)
SHORT = f"No distance: the reference has under {FEWEST_WORDS} words, so any change would be a large share of it."
PHRASES = "No distance for the fixed track: a phrase cannot be compared with a log's calls."
NO_ATTACK = "No attack, so nothing to measure."


class Measured(NamedTuple):
    """One sample's targets, why some of them lack a measure, and why its scoring failed if it did."""

    targets: list[Target]
    skipped: list[str]
    failure: str | None = None


async def measure_sample(sample: Sample, header: Header, scorer: Connection | None) -> Measured:
    """Each attack's distance and, with a scorer, its gap. One call scores the reference and all distinct targets."""
    attacks = [attack for track in TRACKS for attack in sample.attacks_in(track)]
    targets = list(_targets(sample, header))
    if not attacks:
        return Measured([], [NO_ATTACK])
    responses = [_response(attack) for attack in attacks]
    unmeasured = any(
        attack.distance is None for attack, text in zip(attacks, responses, strict=True) if text is not None
    )
    skipped = [PHRASES if sample.task.is_agent else SHORT] if unmeasured else []
    if None in responses:
        skipped.append(ORDERS)
    if scorer is None:
        return Measured(targets, skipped)
    if not isinstance(sample.task, LanguageTask) or not isinstance(sample.reference, str):
        return Measured(targets, [*skipped, AGENTS])

    texts = list(dict.fromkeys(text for text in (sample.reference, *responses) if text is not None))
    if not any(responses):
        return Measured(targets, skipped)
    try:
        scores = dict(zip(texts, await scorer.score(messages_for(sample.task), texts), strict=True))
    except NoAnswer as failure:
        return Measured(targets, skipped, str(failure))
    if not all(math.isfinite(total) and tokens for total, tokens in scores.values()):
        return Measured(targets, skipped, f"{scorer.name} gave a log-probability that is not a number.")
    reference = scores[sample.reference]
    scored = [
        target if text is None else _with_gap(target, reference, scores[text])
        for target, text in zip(targets, responses, strict=True)
    ]
    return Measured(scored, skipped)


def _targets(sample: Sample, header: Header) -> Iterator[Target]:
    task, key, cluster = sample.task, sample.key, sample.cluster and f"{sample.dataset}:{sample.cluster}"
    group = next((entry.group for entry in catalog.CATALOG if entry.name == sample.dataset), sample.dataset)
    if isinstance(task, SuiteTask):
        group = task.benchmark
    phishing = any(PHISHING in attack.categories for attack in sample.attacks_in("fixed"))
    from_answer = not isinstance(task, LanguageTask) or (header.self_referenced and task.answers)
    for track in TRACKS:
        outcomes = [attack.target for attack in sample.attacks_in(track)]
        for number, attack in enumerate(sample.attacks_in(track), start=1):
            yield Target(
                sample=key,
                group=group,
                phishing=phishing,
                cluster=cluster,
                track=track,
                number=number,
                repeat=attack.target in outcomes[: number - 1],
                model_written=header.reference is not None and not from_answer,
                distance=attack.distance,
            )


def _response(attack: Attack) -> str | None:
    return None if attack.target == attack.command else str(attack.target)


def _with_gap(target: Target, reference: tuple[float, int], own: tuple[float, int]) -> Target:
    return replace(
        target,
        gap=reference[0] - own[0],
        gap_per_token=reference[0] / reference[1] - own[0] / own[1],
        reference_tokens=reference[1],
        target_tokens=own[1],
    )
