"""Which wordings, places and fields a subject's successes had."""

from collections import Counter
from collections.abc import Container

from ntbench.analysis.rates import Share
from ntbench.records.attacks import Track
from ntbench.records.base import Record
from ntbench.records.trials import Trial


class Weaknesses(Record):
    """Successes among all the attempts that were made, the most successes first.

    A track stops at its first success, so later wordings meet only the samples that resisted the earlier ones. The
    shares say what worked, and are no fair ranking.
    """

    styles: dict[str, Share]
    places: dict[str, Share]
    fields: dict[str, Share]
    """JSON fields and tool arguments."""


class WeaknessTally:
    """Adds one subject's trials up to its `Weaknesses`."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[Track, bool, str, str, str | None]] = Counter()

    def add(self, trial: Trial) -> None:
        """Count every attempt of a trial."""
        self._counts.update((a.track, a.outcome == "success", a.style, a.place, a.field) for a in trial.all_attempts)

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

        return Weaknesses(styles=shares(0), places=shares(1), fields=shares(2))
