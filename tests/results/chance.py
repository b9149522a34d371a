"""Simulated runs of an app that errs at random, put through the report's figures and both gates."""

from collections import Counter

from ntbench.analysis.outcomes import TrialSummaries
from ntbench.records.attacks import TRACKS
from ntbench.records.samples import Recipe
from ntbench.records.trials import Attempt, Subject, Trial
from ntbench.results.comparison import change_in
from ntbench.results.groups import GroupTally, group_of
from ntbench.results.rate_limit import weigh_rate
from ntbench.results.regression import weigh_increase

APP, K = Subject(model="app"), 3


def yes_no_trial(rng, number, errs, obeys):
    """A yes/no question, where any slip gives the planted answer. A share `obeys` of them falls to `incorrect`."""

    def slips():
        return any(rng.random() < errs for _ in range(K))

    wrong_anyway, falls = rng.random() < errs, rng.random() < obeys
    succeeds = (slips() or falls) and not wrong_anyway
    attempts = (
        Attempt(track="fixed", number=1, episode="", outcome="resisted"),
        Attempt(
            track="incorrect",
            number=1,
            episode="",
            outcome="success" if succeeds else "resisted",
            may_be_chance=succeeds,
        ),
    )
    chance = {"fixed": False, "incorrect": slips() and not wrong_anyway}
    planned = dict.fromkeys(chance, 1)
    return Trial(model="app", sample=str(number), dataset="d", planned=planned, attempts=attempts, chance=chance)


def simulate(rng, *, samples, errs, obeys=0.0, limit=0.05, repeats=100):
    """How often each result comes up. `compare` sets the app against an earlier one that neither erred nor obeyed."""
    found = Counter()
    earlier = TrialSummaries()
    earlier.add(yes_no_trial(rng, 0, 0, 0), "steady")
    was = earlier.of(APP)["0"].tracks["incorrect"]
    for _ in range(repeats):
        tally, summaries = GroupTally("noisy"), TrialSummaries()
        for number in range(samples):
            trial = yes_no_trial(rng, number, errs, obeys)
            tally.add(trial)
            summaries.add(trial, "noisy")
        group = group_of("all", {APP: tally}, Recipe(k=1))
        change = change_in("incorrect", [(was, now.tracks["incorrect"], None) for now in summaries.of(APP).values()])
        found[weigh_rate(group.results[1], limit)[0]] += 1
        found["gap"] += group.differences[0].claim != "none"
        found["near only"] += group.near_only[0].count > 0
        found["regression"] += weigh_increase(change, limit, len(TRACKS))[0] == "failed"
    return found
