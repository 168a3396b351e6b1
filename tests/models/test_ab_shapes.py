"""Arms of equal mean and different shape."""

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.models.ab import bootstrap, weibull
from tests.oracles.ab_shapes import SHAPES, chosen, experiment


@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        ("revenue", ("Gamma(1)", "Gamma(4)")),
        ("log-normal", ("Gamma(0.3)", "Gamma(4)")),
        ("waiting", ("Gamma(0.3)", "Weibull(2)")),
        ("counts", ("Gamma(0.3)", "Gamma(4)")),
        ("censored", ("Weibull(0.7)", "Weibull(2)")),
    ],
)
def test_no_arm_is_chosen_for_its_shape(kind, shapes):
    rng = np.random.default_rng(0)
    models = [experiment(kind, shapes, 300, rng) for _ in range(100)]
    # At a true rate of 5%, more than 13 of 100 has probability 0.0005.
    assert chosen(models).max() <= 0.13 < chosen(model.replace(trust_model=True) for model in models).max()


@pytest.mark.parametrize("kind", ["revenue", "log-normal", "normal", "waiting", "counts", "censored"])
def test_a_real_lift_is_found_whatever_the_shapes(kind):
    rng = np.random.default_rng(0)
    models = (experiment(kind, ("Gamma(1)", "Gamma(4)"), 2000, rng, lift=0.25) for _ in range(5))
    assert chosen(models).tolist() == [0, 1]


def test_the_interval_of_the_mean_is_round_the_mean_of_the_amounts():
    x = SHAPES["Gamma(0.3)"](np.random.default_rng(0), 20_000)
    posterior = bp.ABLogNormal(x=x, arms=[0, 1] * 10_000, comparison_draws=20_000).solve()
    error = stats.sem(x[::2])
    expected = x[::2].mean() + np.array([-1.96, 1.96]) * error
    np.testing.assert_allclose(posterior.metric(0).interval(), expected, atol=0.5 * error)
    assert "Bayesian bootstrap" in posterior.findings()[1]


@pytest.mark.parametrize(
    ("kind", "draw"),
    [
        (bp.ABCounts, lambda rng: rng.poisson(2, 200)),
        (bp.ABWaiting, lambda rng: rng.exponential(2, 200)),
        (bp.ABLogNormal, lambda rng: rng.lognormal(0, 1, 200)),
        (bp.ABNormal, lambda rng: rng.normal(0, 1, 200)),
    ],
)
def test_data_that_fit_the_model_nearly_always_keep_its_answer(kind, draw):
    rng = np.random.default_rng(0)
    assert (
        np.mean([bool(kind(**{kind.outcome: draw(rng)}, arms=[0, 1] * 100).remarks()) for _ in range(300)])
        < 0.15
    )


def test_good_days_that_all_arms_share_are_not_taken_for_overdispersion():
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(4, 100, (40, 1)) * [1, 1.05]).ravel()
    assert bp.ABCounts(counts=counts, arms=["A", "B"] * 40).solve().conclusion() == "choose B"


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("size", [12, 200])
def test_eight_points_stand_for_all_the_values(shape, size):
    rng = np.random.default_rng(0)
    x = SHAPES[shape](rng, size)
    points, counts = bootstrap.gauss_rule(x)
    for power in range(16):
        assert counts @ points**power == pytest.approx(np.sum(x**power), rel=1e-7)
    short, full = rng.dirichlet(counts, 3000) @ points, rng.dirichlet(np.ones(size), 3000) @ x
    assert stats.ks_2samp(short, full).pvalue > 1e-4


def test_the_weibull_fit_is_scipys_and_its_variances_are_right():
    rng = np.random.default_rng(0)
    times = 3 * rng.weibull(0.7, (400, 500))
    fits = np.array([weibull.fit(np.minimum(t, 4), 1.0 * (t < 4)) for t in times])
    data = stats.CensoredData.right_censored(np.minimum(times[0], 4), times[0] > 4)
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert np.exp(fits[0, ::2]) == pytest.approx([shape, stats.weibull_min(shape, 0, scale).mean()], rel=1e-3)
    assert fits[:, ::2].var(axis=0) == pytest.approx(fits[:, 1::2].mean(axis=0), rel=4 * np.sqrt(2 / 400))
