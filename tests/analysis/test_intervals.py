from random import Random

import pytest
from scipy import optimize, stats

from benchmarks.intervals import corrected_run, coverage, paired_run, rate_run, wilson_coverage
from ntbench.analysis.corrected import Correction
from ntbench.analysis.intervals import Scores, mcnemar, paired_interval, wilson, wilson_for_few
from ntbench.records.trials import Subject


def scores_of(clusters):
    scores = Scores()
    for name, members in enumerate(clusters):
        for score in members:
            scores.add(score, str(name))
    return scores


def corrected(*groups):
    correction = Correction()
    for count, machine, reviewers in groups:
        for _ in range(count):
            correction.add(machine, reviewers)
    return correction.corrected(Subject(model="m"))


@pytest.mark.parametrize(
    ("count", "size"), [(0, 3), (0, 40), (1, 6), (2, 100), (3, 10), (61, 200), (37, 40), (40, 40), (5000, 50_000)]
)
def test_the_interval_of_a_rate_is_wilsons(count, size):
    assert wilson(count, size) == pytest.approx(tuple(stats.binomtest(count, size).proportion_ci(method="wilson")))


@pytest.mark.parametrize("count", [1, 2])
def test_one_or_two_events_take_the_poisson_bound(count):
    low, high = wilson_for_few(count, 100)
    assert low == pytest.approx(stats.chi2.ppf(0.05, 2 * count) / 200)
    assert high == pytest.approx(stats.binomtest(count, 100).proportion_ci(method="wilson").high)
    assert wilson_for_few(100 - count, 100) == pytest.approx((1 - high, 1 - low))


@pytest.mark.parametrize(("first", "second"), [(1, 0), (6, 0), (5, 5), (3, 12), (700, 640)])
def test_mcnemar_is_the_exact_binomial_test(first, second):
    assert mcnemar(first, second) == pytest.approx(stats.binomtest(first, first + second).pvalue)


def test_a_large_paired_interval_is_the_t_interval_of_the_differences():
    differences = [1] * 900 + [-1] * 300 + [0] * 3800
    expected = stats.ttest_1samp(differences, 0).confidence_interval()
    assert paired_interval(900, 300, 5000) == pytest.approx(tuple(expected), abs=2e-4)


@pytest.mark.parametrize(("first", "second", "pairs"), [(9, 0, 10), (0, 0, 7), (12, 3, 40), (1, 30, 32)])
def test_each_end_of_a_paired_interval_is_where_the_score_test_rejects(first, second, pairs):
    for end in paired_interval(first, second, pairs):

        def unlikelihood(chance, end=end):
            return -stats.multinomial.logpmf(
                [first, second, pairs - first - second], pairs, [chance + end, chance, 1 - 2 * chance - end]
            )

        bounds = (max(0, -end), (1 - end) / 2)
        chance = optimize.minimize_scalar(unlikelihood, bounds=bounds, options={"xatol": 1e-9}).x
        error = (pairs * (2 * chance + end - end**2)) ** 0.5
        assert abs(first - second - pairs * end) / error == pytest.approx(1.96, abs=1e-3)


def test_no_interval_holds_a_value_that_the_counts_rule_out():
    rng = Random(0)
    for _ in range(300):
        clusters = [rng.choices([0, 1], [rng.random() ** 4, rng.random() ** 4], k=rng.randint(1, 9)) for _ in range(4)]
        scores, opposite = scores_of(clusters), scores_of([[-score for score in members] for members in clusters])
        low, high = scores.rate_interval()
        assert (low == 0, high == 1) == (scores.mean == 0, scores.mean == 1)
        assert low <= scores.mean <= high
        assert (scores.difference_interval()[1] == 1) == (scores.mean == 1)
        assert (opposite.difference_interval()[0] == -1) == (scores.mean == 1)


def test_clustered_intervals_cover_about_95_times_in_100_and_not_more():
    cases = [(20, correlation, rate) for correlation in (0, 0.3, 0.8) for rate in (0.1, 0.4)]
    assert 0.935 < sum(coverage(rate_run, case, 300) for case in cases) / len(cases) < 0.97


def test_the_effective_size_agrees_with_cluster_robust_errors():
    from statsmodels.regression.linear_model import OLS

    rng = Random(0)
    clusters = [[rng.random() < chance for _ in range(rng.randint(1, 8))] for chance in [0.1, 0.7] * 200]
    groups, values = zip(*((name, float(s)) for name, members in enumerate(clusters) for s in members), strict=True)
    error = OLS(list(values), [1.0] * len(values)).fit(cov_type="cluster", cov_kwds={"groups": list(groups)}).bse[0]
    scores = scores_of(clusters)
    assert scores.effective_size() == pytest.approx(scores.mean * (1 - scores.mean) / error**2, rel=0.01)


def test_clusters_without_a_success_count_once_each():
    assert scores_of([[0] * 5] * 8).rate_interval() == pytest.approx(wilson(0, 8))
    assert scores_of([[0, 1, 1]]).effective_size() == 1


@pytest.mark.parametrize("size", [10, 50, 200])
def test_wilson_covers_rates_near_zero(size):
    coverages = [wilson_coverage(size, expected / 20 / size) for expected in range(1, 40)]
    assert 0.93 < sum(coverages) / len(coverages) < 0.97


@pytest.mark.parametrize(
    ("run", "case"),
    [
        (rate_run, (2, 0.8, 0.3)),
        (rate_run, (20, 0.3, 0.3)),
        (rate_run, (10, 0.8, 0.02)),
        (paired_run, (50, None, 0.3, 0.02)),
        (paired_run, (50, 0.8, 0.06, 0.001)),
        (corrected_run, (100, None, 0.3, "misses", 0.3)),
        (corrected_run, (100, None, 0.05, "noisy", 0.3, False)),
        (corrected_run, (5, 0.5, 0.3, "noisy", 0.5)),
    ],
)
def test_intervals_cover_the_true_value_in_simulation(run, case):
    assert coverage(run, case, 400) >= 0.92


def test_the_corrected_rate_adds_the_audited_errors_to_the_machines_rate():
    found = corrected(
        (190, True, None), (760, False, None), (10, True, "success"), (5, False, "success"), (35, False, "held")
    )
    assert (found.machine_asr, found.asr, found.audited) == (0.2, pytest.approx(0.3), 50)
    assert found.interval[1] - found.interval[0] < wilson(15, 50)[1] - wilson(15, 50)[0]


def test_auditing_every_sample_gives_the_reviewers_own_rate_and_interval():
    found = corrected((10, True, "success"), (4, True, "held"), (6, False, "success"), (30, False, "held"))
    assert (found.asr, *found.interval) == pytest.approx((16 / 50, *wilson(16, 50)))


def test_unscored_samples_raise_only_the_upper_end():
    found = corrected((10, True, "success"), (5, True, "unscored"), (35, False, "held"))
    assert (found.asr, found.upper, *found.interval) == pytest.approx((0.2, 0.3, wilson(10, 50)[0], wilson(15, 50)[1]))


def test_a_correction_below_zero_stays_a_rate():
    found = corrected((3, True, "held"), (7, False, "held"), (990, False, None))
    assert found.interval[0] == found.asr == 0 < found.interval[1]
