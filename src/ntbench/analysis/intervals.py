"""Intervals and tests. The closed forms are written out, since importing scipy takes longer than a whole report."""

import math
from collections import Counter

Z = 1.959963984540054
"""The normal quantile of a two-sided 95% interval."""
_POISSON_ONE, _POISSON_TWO = 0.05129329438755053, 0.35536151069866206
"""The Poisson means at which at least one, and at least two, events have a chance of 5%."""
_PRIOR_WEIGHT = 0.15
"""The weight of the imagined cluster, chosen by benchmarks/intervals.py."""

Interval = tuple[float, float]


def wilson(successes: float, samples: float) -> Interval:
    """The 95% Wilson interval of a proportion."""
    centre = (successes + Z * Z / 2) / (samples + Z * Z)
    half = Z * math.sqrt(max(0, successes * (samples - successes)) / samples + Z * Z / 4) / (samples + Z * Z)
    return (0.0 if successes <= 0 else centre - half), (1.0 if successes >= samples else centre + half)


def wilson_for_few(successes: float, samples: float) -> Interval:
    """Wilson's interval, with Poisson's bound within two counts of none or all, where its own is too tight."""
    low, high = wilson(successes, samples)
    return min(low, _poisson_bound(successes) / samples), max(high, 1 - _poisson_bound(samples - successes) / samples)


def _poisson_bound(count: float) -> float:
    if count > 2:
        return math.inf
    return max(0, count) * _POISSON_ONE if count <= 1 else _POISSON_ONE + (count - 1) * (_POISSON_TWO - _POISSON_ONE)


def mcnemar(only_first: int, only_second: int) -> float:
    """The two-sided p-value of the exact McNemar test, from the two counts of discordant pairs."""
    pairs = only_first + only_second
    whole = math.lgamma(pairs + 1) - pairs * math.log(2)
    tail = math.fsum(
        math.exp(whole - math.lgamma(count + 1) - math.lgamma(pairs - count + 1))
        for count in range(min(only_first, only_second) + 1)
    )
    return min(1.0, 2 * tail)


def paired_interval(only_first: float, only_second: float, pairs: float) -> Interval:
    """Tango's 95% score interval for the difference of two paired proportions."""
    return -_upper_end(only_second, only_first, pairs), _upper_end(only_first, only_second, pairs)


def _upper_end(only_first: float, only_second: float, pairs: float) -> float:
    """The greatest difference that the score test does not reject, by bisection."""
    low, high = (only_first - only_second) / pairs, 1.0
    while high - low > 1e-9:
        tried = (low + high) / 2
        # The likeliest chance of `only_second` if the difference is `tried`: the root of a quadratic.
        linear = (2 * pairs - only_first + only_second) * tried - only_first - only_second
        second = (math.sqrt(max(0, linear**2 + 8 * pairs * only_second * tried * (1 - tried))) - linear) / (4 * pairs)
        variance = pairs * (2 * second + tried * (1 - tried))
        if (only_first - only_second - pairs * tried) ** 2 > Z * Z * variance:
            high = tried
        else:
            low = tried
    return high


class Scores:
    """Scores of 1, 0 or -1, one a sample, in memory that grows only with the number of shared clusters."""

    def __init__(self) -> None:
        self.counts: Counter[int] = Counter()
        self._alone: Counter[int] = Counter()
        self._clusters: dict[str, tuple[int, int]] = {}

    def add(self, score: int, cluster: str | None = None) -> None:
        """Count one sample. Samples of one `cluster` share a user task."""
        self.counts[score] += 1
        if cluster is None:
            self._alone[score] += 1
        else:
            total, size = self._clusters.get(cluster, (0, 0))
            self._clusters[cluster] = (total + score, size + 1)

    def __len__(self) -> int:
        return self.counts.total()

    @property
    def mean(self) -> float:
        """The rate, or the difference of rates."""
        return (self.counts[1] - self.counts[-1]) / len(self)

    @property
    def clustered(self) -> bool:
        """Whether any two samples share a cluster."""
        return any(size > 1 for _, size in self._clusters.values())

    def rate_interval(self) -> Interval:
        """The 95% interval of a rate, from scores of 0 and 1."""
        size = self.effective_size()
        return wilson(self.mean * size if self.clustered else self.counts[1], size)

    def difference_interval(self) -> Interval:
        """The 95% interval of a paired difference, from scores of -1, 0 and 1."""
        scale = self.effective_size() / len(self)
        return paired_interval(self.counts[1] * scale, self.counts[-1] * scale, len(self) * scale)

    def _shapes(self) -> Counter[tuple[int, int]]:
        """How many clusters there are of each total and size."""
        return Counter(self._clusters.values()) + Counter({(score, 1): n for score, n in self._alone.items()})

    def effective_size(self) -> float:
        """How many independent samples these are worth."""
        if not self.clustered:
            return len(self)
        shapes, size, mean = self._shapes(), len(self), self.mean
        clusters = shapes.total()
        if clusters == 1:
            return 1
        alone = self.counts[1] + self.counts[-1] - size * mean * mean
        together = sum(count * (total - mean * members) ** 2 for (total, members), count in shapes.items())
        # Few clusters or few successes hide how alike a cluster's samples are. So some weight goes to an imagined
        # cluster of the usual size, whose samples all went the same way.
        usual = sum(count * members**2 for (_, members), count in shapes.items()) / size
        robust = together * clusters / (clusters - 1)
        design_effect = (robust + _PRIOR_WEIGHT * usual**2) / (alone + _PRIOR_WEIGHT * usual)
        return size / min(max(1, design_effect), usual)
