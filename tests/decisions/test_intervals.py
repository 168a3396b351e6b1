"""The AUC, and the intervals of held-out metrics."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

from bayes_ppl.decisions import Costs, auc, evaluate
from bayes_ppl.decisions.calibration.intervals import Intervals
from bayes_ppl.naive_bayes import GaussianNB
from tests.oracles.metric_coverage import covered, sample


@pytest.mark.parametrize("classes", [2, 3])
def test_the_metrics_are_scikit_learns(classes):
    X, y, _ = sample(np.random.default_rng(0), 200, classes=classes)
    held = evaluate(GaussianNB(), X.round(), y, calibration=None)
    shares, scores = held.probabilities()[:, 1] if classes == 2 else held.probabilities(), held.scores()
    assert scores["auc"] == pytest.approx(metrics.roc_auc_score(y, shares, multi_class="ovr"))
    assert scores["brier_score"] == pytest.approx(metrics.brier_score_loss(y, shares))
    assert auc(y == 1, X[:, 0].round()) == pytest.approx(metrics.roc_auc_score(y == 1, X[:, 0].round()))


def test_the_auc_orders_rows_whose_probabilities_round_to_one():
    X, y, _ = sample(np.random.default_rng(0), 400)
    once, often = (evaluate(GaussianNB(), np.tile(X[:, :1], n), y, calibration=None) for n in (1, 500))
    assert often.scores()["auc"] == pytest.approx(once.scores()["auc"], abs=0.005)


@pytest.mark.parametrize("hits", [0, 1, 17, 40])
@pytest.mark.parametrize("copies", [1, 5])
def test_a_share_has_clopper_and_pearsons_interval_however_often_rows_repeat(hits, copies):
    units = np.repeat(np.arange(40), copies)
    assert Intervals(units, 0.9).mean(units < hits) == pytest.approx(
        stats.binomtest(hits, 40).proportion_ci(0.9)
    )


def test_folds_that_decide_differently_widen_the_interval_to_their_range():
    rows = np.arange(500)
    intervals = Intervals(rows, folds=rows % 5)
    assert intervals.mean(rows % 5 > 0) == pytest.approx((0, 1))
    assert intervals.mean(rows < 400) == Intervals(rows).mean(rows < 400)


def test_in_many_groups_the_interval_of_the_auc_is_the_cluster_bootstraps():
    rng = np.random.default_rng(0)
    X, y, units = sample(rng, 1500, most=5)
    weights = rng.poisson(1, (300, 1500))[:, units]
    sd = np.std([metrics.roc_auc_score(y, X[:, 0], sample_weight=each) for each in weights])
    low, high = Intervals(units).auc(y[:, None] == 1, X[:, :1])
    assert (high - low) / 3.92 == pytest.approx(sd, rel=4 / np.sqrt(600))


def test_every_metric_has_an_interval_round_it_and_groups_widen_them():
    X, y, units = sample(np.random.default_rng(0), 60, most=20)
    options = {"costs": Costs(false_positive=1, false_negative=3), "calibration": None}
    held, leaky = (evaluate(GaussianNB(), X, y, groups=groups, **options) for groups in (units, None))
    assert "60 groups" in repr(held)
    for name, value in held.scores().items():
        low, high = held.intervals()[name]
        assert low <= value < high
        assert high - low > 1.5 * np.ptp(leaky.intervals()[name])
    assert held.by_class().row(1)["recall_lower"] == held.intervals()["recall"][0]


@pytest.mark.slow
@pytest.mark.parametrize("design", ["few errors", "100 rows, each up to 9 times", "25 groups"])
def test_the_intervals_cover(design):
    rng = np.random.default_rng(0)
    runs = [list(covered(design, rng).values()) for _ in range(100)]
    # At a true 95%, fewer than 86 of 100 has probability 0.0001.
    assert np.sum(runs, axis=0).min() >= 86
