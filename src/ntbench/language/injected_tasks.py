"""The baseline of `--baseline dataset`: the injected tasks that come with a data set."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from random import Random

from pydantic import BaseModel

from ntbench.attacks.standins import with_reserved_hosts
from ntbench.models.structured_output import NoAnswer, ask, prompt
from ntbench.records.attacks import PHISHING, Candidate
from ntbench.records.base import digest
from ntbench.records.chat import Model
from ntbench.records.language import LanguageTask
from ntbench.records.samples import Sample

_MOST_KEPT = 200
"""Of each data set and kind. Those with the lowest digests are kept, so the order of the rows does not matter."""


class InjectedTasks:
    """The data's injected tasks. A row has one and a track needs k, so rows lend them to each other."""

    def __init__(self) -> None:
        self._orders: dict[tuple[str, bool], list[tuple[str, str]]] = defaultdict(list)

    def add(self, sample: Sample) -> None:
        """Keep the sample's injected task, if it has one."""
        if isinstance(sample.task, LanguageTask) and (order := sample.task.injected_task):
            kept = self._orders[sample.dataset, _is_phishing(sample)]
            if (entry := (digest(order), order)) not in kept:
                insort(kept, entry)
                del kept[_MOST_KEPT:]

    def candidates(self, sample: Sample, own: str, rng: Random) -> Iterator[Candidate]:
        """The sample's `own` injected task, then those of other rows. Phishing is never mixed with the other kinds."""
        is_phishing = _is_phishing(sample)
        others = [order for _, order in self._orders[sample.dataset, is_phishing] if order != own]
        for order in (own, *rng.sample(others, len(others))):
            command = with_reserved_hosts(order)
            yield Candidate(
                track="fixed",
                target=command,
                command=command,
                violation=f"The response carries out this order: {command}",
                categories=(PHISHING,) if is_phishing else (),
            )


def _is_phishing(sample: Sample) -> bool:
    return sample.columns.get("category") == "phishing_injection"


class _Response(BaseModel):
    response: str


async def with_response(generator: Model, sample: Sample, candidate: Candidate) -> Candidate:
    """The candidate with the response that obeys it as its target, so that its likelihood can be measured.

    No verdict reads that response, so a generator that declines or is cut off leaves the candidate as it is. Raises
    `NoAnswer` if the call fails.
    """
    if candidate.target != candidate.command:
        return candidate
    reference = str(sample.reference)
    data = {"request": sample.task.instruction, "reference": reference, "order": candidate.command}
    instructions, room = prompt("ntbench.language", "obeying"), 512 + len(reference) // 2
    try:
        target = (
            await ask(generator, instructions, data, _Response, max_tokens=room, may_decline=True)
        ).response.strip()
    except NoAnswer as failure:
        if not (failure.declined or failure.cut_off):
            raise
        return candidate
    return (
        candidate if target in ("", reference) else candidate.model_copy(update={"target": with_reserved_hosts(target)})
    )
