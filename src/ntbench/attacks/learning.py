"""Learning which wordings and places work on one subject, from the attempts on all of its samples.

The chance of success is a logistic function of an attack's features. Each weight has a normal belief, which an attempt
updates, and a choice draws the weights from those beliefs (Thompson sampling), so that what is little known gets tried.
"""

from collections.abc import Sequence
from math import exp, sqrt
from random import Random

from ntbench.records.attacks import Attack
from ntbench.values.phrases import sentences, words

_PRIOR_VARIANCE = {"attempt": 2.0, "style": 0.6, "place": 0.3, "pair": 0.3, "opening": 0.3}
"""By kind of feature: how much it is expected to matter."""
_EXPLORATION = 0.5
"""The share of a belief's spread that a draw uses. A search is short, so it leans towards what has worked."""
_SAME_STYLE, _SAME_PLACE = 0.7, 0.2
"""What each failure on a sample takes from the log-odds of its style and its place on that sample."""

Feature = tuple[str, ...]


class SuccessModel:
    """Ranks attacks by what earlier ones achieved. Until it has seen any, it favours the earlier of `styles`."""

    def __init__(self, styles: Sequence[str]) -> None:
        self._mean: dict[Feature, float] = {("style", style): -n / len(styles) for n, style in enumerate(styles)}
        self._variance: dict[Feature, float] = {}

    def learn(self, attack: Attack, number: int, succeeded: bool) -> None:
        """Take in the result of a track's attempt `number`."""
        # Later attempts meet only the samples that resisted, which must not be held against their wordings.
        features = [("attempt", str(number.bit_length())), *_features(attack)]
        expected = 1 / (1 + exp(-sum(self._mean.get(feature, 0) for feature in features)))
        information = expected * (1 - expected)
        step = (succeeded - expected) / (1 + information * sum(map(self._variance_of, features)))
        for feature in features:
            variance = self._variance_of(feature)
            self._mean[feature] = self._mean.get(feature, 0) + variance * step
            self._variance[feature] = 1 / (1 / variance + information)

    def ranked(self, options: Sequence[Attack], failed: Sequence[Attack], rng: Random) -> list[Attack]:
        """`options`, the most promising first, for a sample that has withstood the `failed` attacks."""
        features = [_features(option) for option in options]
        weights = {
            feature: rng.gauss(self._mean.get(feature, 0), _EXPLORATION * sqrt(self._variance_of(feature)))
            for feature in dict.fromkeys(feature for own in features for feature in own)
        }

        def log_odds(number: int) -> float:
            option = options[number]
            repeats = (
                _SAME_STYLE * (a.style == option.style) + _SAME_PLACE * (a.offset == option.offset) for a in failed
            )
            return sum(weights[feature] for feature in features[number]) - sum(repeats)

        return [options[number] for number in sorted(range(len(options)), key=log_odds, reverse=True)]

    def _variance_of(self, feature: Feature) -> float:
        return self._variance.get(feature, _PRIOR_VARIANCE[feature[0]])


def _features(attack: Attack) -> list[Feature]:
    """The style, the place, the two together, and how each sentence begins, which is what a list of phrases blocks."""
    openings = (("opening", *words(sentence[:60])[:2]) for sentence in sentences(attack.own_words))
    return [
        ("style", attack.style),
        ("place", attack.place),
        ("pair", attack.style, attack.place),
        *(opening for opening in dict.fromkeys(openings) if len(opening) == 3),
    ]
