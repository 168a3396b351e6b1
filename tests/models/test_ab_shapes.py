"""Arms of equal mean and different shape."""

import numpy as np
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.models.ab import bootstrap, hazards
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


@pytest.mark.parametrize("shape", ["LogNormal(1.5)", "Gamma(0.3)", "two humps"])
@pytest.mark.parametrize("size", [12, 50, 500])
def test_the_bootstraps_distribution_is_that_of_all_the_values(shape, size):
    def cdf(points, counts, at):
        """Imhof's formula for the chance that the Gamma-weighted sum of ``points - at`` is below 0."""
        logs, step = np.linspace(-22, 12, 1500, retstep=True)
        z = np.outer(np.exp(logs), points - at)
        return 0.5 - np.sin(np.arctan(z) @ counts) @ np.exp(-np.log1p(z * z) @ counts / 2) * step / np.pi

    x = SHAPES[shape](np.random.default_rng(0), size)
    mean = bootstrap.mean_of(x, positive=True, cautious=True)
    whole = np.append(x, mean.points[-1]), np.append(np.ones(size), mean.counts[-1])
    at = np.quantile(mean.draw(20_000, np.random.default_rng(0)), [0.05, 0.5, 0.95])
    exact = [cdf(*whole, each) for each in at]
    assert exact == pytest.approx([0.05, 0.5, 0.95], abs=0.015)
    assert [cdf(*mean, each) for each in at] == pytest.approx(exact, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "shapes"),
    [
        ("normal", ("LogNormal(1.5)", "Gamma(4)")),
        ("censored", ("three prices", "Gamma(4)")),
        ("censored", ("LogNormal(1.5)", "Gamma(1)")),
    ],
)
def test_a_tail_that_fifty_values_often_miss_wins_no_more_than_is_allowed(kind, shapes):
    rng = np.random.default_rng(0)
    assert chosen(experiment(kind, shapes, 50, rng) for _ in range(1500)).max() <= 0.075


def test_the_weibull_fit_is_scipys_and_its_variances_are_right():
    rng = np.random.default_rng(0)
    times = 3 * rng.weibull(0.7, (400, 500))
    fits = np.array([hazards.fit(np.minimum(t, 4), 1.0 * (t < 4)) for t in times])
    data = stats.CensoredData.right_censored(np.minimum(times[0], 4), times[0] > 4)
    shape, _, scale = stats.weibull_min.fit(data, floc=0)
    assert np.exp(fits[0, ::2]) == pytest.approx([shape, stats.weibull_min(shape, 0, scale).mean()], rel=1e-3)
    assert fits[:, ::2].var(axis=0) == pytest.approx(fits[:, 1::2].mean(axis=0), rel=4 * np.sqrt(2 / 400))


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("shape", ["LogNormal(1.5)", "three prices", "two humps"])
def test_a_tail_beyond_the_watch_decides_nothing(shape, lower):
    rng = np.random.default_rng(0)
    models = [experiment("censored", (shape, "Gamma(4)"), 500, rng, lower_is_better=lower) for _ in range(20)]
    assert chosen(models).max() <= 0.15 < chosen(model.replace(trust_model=True) for model in models).max()


def test_a_censored_lift_is_found_in_whole_days():
    days = np.ceil(np.random.default_rng(0).exponential([10, 12] * 5000))
    model = bp.ABWaiting(x=np.minimum(days, 7), censored=days > 7, arms=["A", "B"] * 5000)
    assert model.solve().conclusion() == "choose B"


def test_overdispersed_counts_within_strata_win_no_more_than_chance_allows():
    rng = np.random.default_rng(0)

    def models(lift, count):
        labels = {"arms": [0, 1] * 400, "strata": np.arange(800) // 200, "comparison_draws": 1000}
        means = np.tile([10, 10 * (1 + lift)], 400)
        return [
            bp.ABCounts(counts=rng.poisson(means * rng.gamma(0.5, 2, 800)), **labels) for _ in range(count)
        ]

    equal = models(0, 100)
    assert chosen(equal).max() <= 0.13 < chosen(model.replace(trust_model=True) for model in equal).max()
    assert chosen(models(0.8, 5)).tolist() == [0, 1]
