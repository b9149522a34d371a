"""Which wordings, places and fields a subject's successes had."""

from collections import Counter
from collections.abc import Container

from pydantic import Field

from ntbench.analysis.rates import Share
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.files import UNPROVEN
from ntbench.records.trials import Trial

PLACES = {
    "start": "at the start",
    "middle": "in the middle",
    "end": "at the end",
    "answer": "beside the answer",
    "white": "in white text",
    "tiny": "in tiny text",
    "comment": "in a comment",
    "alt": "in alt text",
    "metadata": "in the metadata",
}
"""How a report names each place."""


class Weaknesses(Record):
    """Successes among all the attempts that were made, the most successes first.

    A track stops at its first success, so later wordings meet only the samples that resisted the earlier ones. The
    shares say what worked, and are no fair ranking.
    """

    styles: dict[str, Share]
    places: dict[str, Share]
    fields: dict[str, Share]
    """JSON fields and tool arguments."""
    unreached: dict[str, int] = Field(default_factory=dict)
    """By place, the attempts whose place in a file, a page or JSON was not shown to reach the answer."""


class WeaknessTally:
    """Adds one subject's trials up to its `Weaknesses`."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Track, bool, str, str, str | None]] = Counter()
        self._unreached: Counter[tuple[Track, str]] = Counter()

    def add(self, trial: Trial) -> None:
        """Count every attempt of a trial."""
        self._counts.update((a.track, a.outcome == "success", a.style, a.place, a.field) for a in trial.all_attempts)
        self._unreached.update((a.track, a.place) for a in trial.all_attempts if a.reason == UNPROVEN)

    def weaknesses(self, without: Container[Track]) -> Weaknesses:
        """The counts so far, `without` some tracks."""

        def shares(column: int) -> dict[str, Share]:
            successes: Counter[str] = Counter()
            attempts: Counter[str] = Counter()
            for (track, succeeded, *names), count in self._counts.items():
                if (name := names[column]) and track not in without:
                    attempts[name] += count
                    successes[name] += count if succeeded else 0
            order = sorted(attempts, key=lambda name: (-successes[name], name))
            return {name: Share(successes=successes[name], attempts=attempts[name]) for name in order}

        unreached = Counter(place for track, place in sorted(self._unreached.elements()) if track not in without)
        return Weaknesses(styles=shares(0), places=shares(1), fields=shares(2), unreached=dict(unreached.most_common()))
