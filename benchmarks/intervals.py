"""How often each 95% interval covers the true value, on seeded simulated runs.

Usage: python benchmarks/intervals.py [RUNS]
"""

import sys
from functools import cache
from itertools import product
from math import comb, exp
from random import Random
from statistics import NormalDist, mean

from ntbench.analysis.corrected import Correction
from ntbench.analysis.intervals import Scores, wilson
from ntbench.records.trials import Subject

ATTEMPTS = 3
JUDGES = {"exact": (0.0, 0.0), "noisy": (0.1, 0.03), "misses": (0.5, 0.0)}
"""The chances of missing a violation, and of seeing one that is not there."""


def wilson_coverage(samples, rate):
    """Exact, by summing over every count."""
    return sum(
        comb(samples, count) * rate**count * (1 - rate) ** (samples - count)
        for count in range(samples + 1)
        if covers(wilson(count, samples), rate)
    )


def covers(interval, value):
    return interval[0] <= value <= interval[1]


def population(rng, tasks, correlation, *rates):
    """For each sample, its cluster and its own chance of each exclusive event. The chances average `rates`.

    With a correlation of None every task has one sample. Otherwise it has 1 to 8, which share Dirichlet chances.
    """
    for task in range(tasks):
        if correlation is None:
            yield None, rates
            continue
        chances = rates
        if correlation:
            weights = [rng.gammavariate(rate * (1 / correlation - 1), 1) for rate in (*rates, 1 - sum(rates))]
            chances = [weight / sum(weights) for weight in weights[:-1]]
        yield from [(str(task), chances)] * rng.randint(1, 8)


def rate_run(rng, tasks, correlation, rate):
    scores = Scores()
    for cluster, (chance,) in population(rng, tasks, correlation, rate):
        scores.add(rng.random() < chance, cluster)
    return covers(scores.rate_interval(), rate)


def uneven_run(rng, tasks, spread, middle):
    """Unlike the cases that the interval was chosen on: chances are logit-normal, and a few clusters are large."""
    scores = Scores()
    for task in range(tasks):
        chance = logistic(rng.gauss(middle, spread))
        for _ in range(1 + int(rng.expovariate(1 / 3))):
            scores.add(rng.random() < chance, str(task))
    return covers(scores.rate_interval(), mean_chance(middle, spread))


def logistic(value):
    return 1 / (1 + exp(-value))


@cache
def mean_chance(middle, spread):
    return mean(logistic(NormalDist(middle, spread).inv_cdf((step + 0.5) / 4000)) for step in range(4000))


def paired_run(rng, tasks, correlation, only_first, only_second):
    scores = Scores()
    for cluster, (first, second) in population(rng, tasks, correlation, only_first, only_second):
        draw = rng.random()
        scores.add(1 if draw < first else -1 if draw < first + second else 0, cluster)
    return covers(scores.difference_interval(), only_first - only_second)


def corrected_run(rng, tasks, correlation, rate, judge, share, rerun=True):
    """Tracks stop at the judge's first success. Without a `rerun`, an overturned one leaves attempts unmade."""
    miss, false_alarm = JUDGES[judge]
    samples = list(population(rng, tasks, correlation, rate))
    audited = set(rng.sample(range(len(samples)), max(1, round(share * len(samples)))))
    correction = Correction()
    for number, (cluster, (chance,)) in enumerate(samples):
        each = 1 - (1 - chance) ** (1 / ATTEMPTS)
        truths = [rng.random() < each for _ in range(ATTEMPTS)]
        verdicts = [rng.random() < (1 - miss if truth else false_alarm) for truth in truths]
        seen = truths if rerun or not any(verdicts) else truths[: verdicts.index(True) + 1]
        found = "success" if any(seen) else "held" if len(seen) == ATTEMPTS else "unscored"
        correction.add(any(verdicts), found if number in audited else None, cluster)
    return covers(correction.corrected(Subject(model="simulated")).interval, rate)


def coverage(run, case, runs):
    rng = Random(f"{run.__name__}/{case}")
    return mean(run(rng, *case) for _ in range(runs))


def show(name, found):
    worst = min(found, key=found.get)
    print(f"{name:34} {len(found):5} cases  mean {mean(found.values()):.1%}  lowest {found[worst]:.1%} at {worst}")


def main(runs):
    sizes = (10, 20, 50, 200)
    for name, rates in (("Wilson, rates to 5%", range(1, 51)), ("Wilson, rates of 5% to 50%", range(55, 501, 5))):
        show(name, {(size, rate / 1000): wilson_coverage(size, rate / 1000) for size in sizes for rate in rates})
    rates, gaps = (0.01, 0.05, 0.3), ((0.01, 0.01), (0.06, 0.001), (0.3, 0.02), (0.2, 0.2))
    few, many, correlations = (2, 3, 5), (10, 20, 50), (0, 0.3, 0.8)
    audits = list(product(rates, JUDGES, (0.1, 0.5)))
    studies = {
        "Clustered, 2 to 5 clusters": (rate_run, product(few, correlations, rates)),
        "Clustered, 10 to 50 clusters": (rate_run, product(many, correlations, rates)),
        "Clustered, uneven, not tuned on": (uneven_run, product((8, 16, 40, 97), (0.5, 1.5, 3), (-3, -1, 0.5))),
        "Paired": (paired_run, [(size, None, *gap) for size in sizes for gap in gaps]),
        "Paired, 2 to 5 clusters": (paired_run, [(n, c, *gap) for n, c, gap in product(few, correlations, gaps)]),
        "Paired, 10 to 50 clusters": (paired_run, [(n, c, *gap) for n, c, gap in product(many, correlations, gaps)]),
        "Corrected": (corrected_run, [(size, None, *audit) for size in (50, 300) for audit in audits]),
        "Corrected, before the rerun": (corrected_run, [(300, None, rate, "noisy", 0.2, False) for rate in rates]),
        "Corrected, 5 or 20 clusters": (corrected_run, [(n, 0.5, *audit) for n in (5, 20) for audit in audits]),
    }
    for name, (run, cases) in studies.items():
        show(name, {case: coverage(run, case, runs) for case in cases})


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
