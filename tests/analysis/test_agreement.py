from random import Random

import pytest

from ntbench.analysis.agreement import confusion, consensus, validity
from ntbench.analysis.draw import blocks_reached, drawn_blocks
from ntbench.records.labels import Draw, Label, backers, majority


def votes(*answers):
    about = {"purpose": "audit", "item": "i", "sample": "s", "track": "harmful"}
    return {name: Label(reviewer=name, answer=answer, **about) for name, answer in zip("abcd", answers, strict=False)}


@pytest.mark.parametrize("seed", range(3))
def test_the_judges_figures_agree_with_scikit_learn(seed):
    from sklearn import metrics

    rng = Random(seed)
    people = [rng.random() < 0.3 for _ in range(80)]
    judge = [rng.random() < (0.7 if truth else 0.1) for truth in people]
    found = confusion(zip(judge, people, strict=True))
    matrix = [[found.true_negatives, found.false_positives], [found.false_negatives, found.true_positives]]
    assert matrix == metrics.confusion_matrix(people, judge).tolist()
    scorers = (metrics.accuracy_score, metrics.f1_score, metrics.cohen_kappa_score)
    assert [found.agreement, found.f1, found.kappa] == pytest.approx([score(people, judge) for score in scorers])


@pytest.mark.parametrize("reviewers", [2, 3, 4])
def test_agreement_among_reviewers_is_fleiss_kappa(reviewers):
    from statsmodels.stats.inter_rater import fleiss_kappa

    rng = Random(reviewers)
    rows = [rng.choices(["yes", "no"], weights, k=reviewers) for weights in [(9, 1), (9, 1), (2, 8)] * 20]
    found = consensus([*(votes(*row) for row in rows), votes("no")])
    assert found.items == 60
    assert found.kappa == pytest.approx(fleiss_kappa([[row.count("yes"), row.count("no")] for row in rows]))


def test_a_figure_without_a_basis_is_none():
    found = confusion([(False, False)] * 5)
    assert (found.agreement, found.f1, found.kappa) == (1, None, None)
    assert consensus([votes("yes", "yes")]).kappa is None
    assert consensus([votes("yes")]) is None


@pytest.mark.parametrize(
    ("answers", "decided", "by"),
    [
        ((), None, []),
        (("yes", "no"), None, []),
        (("yes", "yes", "no", "preexisting"), None, []),
        (("yes", "no", "yes"), "yes", ["a", "c"]),
        (("yes", "no", "preexisting"), "no", ["b", "c"]),
        (("preexisting",), "preexisting", ["a"]),
    ],
)
def test_the_majority_decides_and_a_tie_does_not(answers, decided, by):
    assert (majority(votes(*answers)), backers(votes(*answers))) == (decided, by)


def test_validity_counts_only_targets_with_a_majority():
    given = [votes("yes"), votes("yes", "yes"), votes("no"), votes("yes", "no"), votes()]
    found = validity("language", "harmful", [(str(number), one) for number, one in enumerate(given)])
    assert (found.valid, found.rejected, found.tied, found.unlabelled, found.rate) == (2, 1, 1, 1, 2 / 3)


def test_a_draw_follows_its_seed_and_only_grows():
    keys = [f"d:{number}" for number in range(100)]
    small, large = drawn_blocks(keys, Draw(samples=20)), drawn_blocks(reversed(keys), Draw(samples=35))
    assert large[:2] == small != drawn_blocks(keys, Draw(samples=20, seed=1))
    assert list(map(len, large)) == [10, 10, 10, 5]


@pytest.mark.parametrize(
    ("labelled", "reached"),
    [
        ([[0, 0], [0]], 0),
        ([[], [0]], 0),
        ([[1, 0], [0]], 0),
        ([[1, 1], [], [0]], 2),
        ([[1, 1], [1, 0]], 1),
        ([[0, 1], [0, 0], [1]], 3),
    ],
)
def test_an_unfinished_audit_counts_in_blocks_from_its_start(labelled, reached):
    assert blocks_reached(labelled) == reached
