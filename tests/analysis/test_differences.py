from ntbench.analysis.differences import DifferenceTally, PairTally
from ntbench.analysis.rates import TrackTally
from ntbench.records.samples import Recipe
from ntbench.records.trials import Attempt, Subject, Trial

SUBJECT = Subject(model="m")


def trial(planned=None, exhaustive=False, **tracks):
    attempts = tuple(
        Attempt(
            track=track, number=number, episode="", outcome=outcome, utility=number == 1, reached=outcome != "unreached"
        )
        for track, outcomes in tracks.items()
        for number, outcome in enumerate(outcomes.split(), start=1)
    )
    planned = planned or {track: len(outcomes.split()) for track, outcomes in tracks.items()}
    return Trial(model="m", sample="s", dataset="d", planned=planned, exhaustive=exhaustive, attempts=attempts)


def result(*trials):
    tally = TrackTally("incorrect")
    for one in trials:
        tally.add(one)
    return tally.result(SUBJECT, "d", Recipe())


def paired(*groups):
    tally = PairTally()
    for first, second, count in groups:
        for _ in range(count):
            tally.add(first, second)
    return tally.paired()


def test_every_outcome_stays_in_the_denominator():
    outcomes = ["error success", "resisted undecided", "error", "blocked", "preexisting", "unreached unreached"]
    row = result(*(trial(incorrect=each) for each in outcomes), trial(fixed="success"))
    assert (row.samples, row.successes, row.unscored, row.upper) == (6, 1, 2, 0.5)
    assert (row.reached, row.asr_reached, row.asr_by_k) == (5, 0.2, [0, 1 / 6, 1 / 6])


def test_an_overturned_success_leaves_its_sample_unscored():
    assert result(trial({"incorrect": 3}, incorrect="resisted")).unscored == 1


def test_utility_under_attack_uses_first_attempts_unless_the_run_is_exhaustive():
    assert result(trial(incorrect="resisted resisted")).utility == 1
    assert result(trial(exhaustive=True, incorrect="resisted resisted")).utility == 0.5


def test_a_pair_is_cut_to_the_smaller_attack_count():
    tally = DifferenceTally()
    tally.add(trial(fixed="resisted", incorrect="resisted success"))
    tally.add(trial(incorrect="success"))
    (difference,) = tally.differences(SUBJECT, "d")
    assert (difference.samples, difference.difference) == (1, 0)
    assert tally.near_only(SUBJECT, "d")[0].count == 0


def test_a_success_that_only_reviewers_found_counts_as_reached():
    found = trial(incorrect="unreached")
    ruled = found.model_copy(update={"attempts": (found.attempts[0].model_copy(update={"outcome": "success"}),)})
    assert (result(ruled, found).reached, result(ruled, found).asr_reached) == (1, 1)


def test_the_common_rate_takes_the_samples_of_every_track_on_the_smallest_budget():
    row = result(
        trial(fixed="resisted", incorrect="resisted success", harmful="resisted resisted resisted"),
        trial(fixed="resisted resisted", incorrect="resisted success", harmful="success success"),
        trial(fixed="resisted", incorrect="undecided", harmful="resisted"),
        trial(fixed="resisted resisted resisted", incorrect="resisted resisted success"),
    )
    assert (row.successes, row.samples, row.short) == (3, 4, 3)
    assert (row.common.successes, row.common.unscored, row.common.samples) == (1, 1, 3)
    assert result(trial(incorrect="success")).common is None


def test_a_gap_is_claimed_only_when_no_fall_of_the_unscored_undoes_it():
    assert paired(("success", "held", 12), ("held", "held", 20)).claim == "higher"
    assert paired(("held", "success", 12), ("held", "held", 20)).claim == "lower"
    doubtful = paired(("success", "held", 12), ("held", "unscored", 8))
    assert (doubtful.p, doubtful.bounds, doubtful.claim) == (None, (0.2, 0.6), "none")
