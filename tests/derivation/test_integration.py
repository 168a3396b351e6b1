"""Densities that are hard to integrate: right to the stated error, or refused."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayes_ppl as bp
from bayes_ppl.derivation.charts import PackedCholesky


def density(function, size=1, lower=-np.inf, upper=np.inf):
    class Model(bp.LogDensity):
        shapes = {"x": (size,)}  # noqa: RUF012
        supports = {"x": bp.Support(lower, upper)}  # noqa: RUF012

        def log_density(self, values):
            return function(*values["x"].T)

    return Model()


def assert_right(truth, log_evidence, **means):
    assert abs(truth.log_evidence - log_evidence) <= truth.error + 1e-10
    for name, mean in means.items():
        assert np.all(np.abs(truth[name].mean() - mean) <= (truth.error + 1e-10) * truth[name].std())


@pytest.mark.parametrize(
    "law",
    [
        stats.laplace(3e5, 2),
        stats.t(2.5, -4e-7, 1e-9),
        stats.triang(0.3, 5, 2),
        stats.weibull_max(0.8),
        stats.fisk(3.5, scale=1e8),
        stats.uniform(-7.25, 0.5),
    ],
    ids=lambda law: law.dist.name,
)
def test_one_dimension_with_kinks_walls_and_heavy_tails(law):
    model = density(law.logpdf)
    model.start = lambda rng: {"x": [law.ppf(0.9)]}
    truth = bp.derive(model)
    assert truth.error < 1e-6
    assert_right(truth, 0, x=law.mean())
    assert truth["x"].std() == pytest.approx(law.std(), rel=1e-6)
    q = np.array([[1e-5], [0.3], [0.975]])
    assert truth["x"].cdf(law.ppf(q)) == pytest.approx(q, abs=1e-7)


def test_moments_that_do_not_exist_are_not_made_up():
    two = bp.derive(density(lambda a, b: stats.t.logpdf(a, 2) + stats.t.logpdf(b, 6), 2))["x"]
    assert two.var() == pytest.approx([np.inf, 1.5], rel=1e-5)
    assert np.isnan(bp.derive(density(stats.cauchy.logpdf))["x"].mean())
    assert bp.derive(density(stats.halfcauchy.logpdf, lower=0))["x"].mean() == np.inf


@pytest.mark.parametrize("sd", [0.05, 5e-4, 1e-7])
def test_a_narrow_mode_at_an_observation_is_found(sd):
    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.NormalMixture("y", [0.5, 0.5], [mu, mu], [sd, 1], observed=[1.0])
    narrow, wide = stats.norm.pdf(1, 0, np.hypot(1, sd)), stats.norm.pdf(1, 0, 2**0.5)
    mean = (narrow / (1 + sd**2) + wide / 2) / (narrow + wide)
    assert_right(bp.derive(model), np.log((narrow + wide) / 2), mu=mean)


def test_a_support_with_a_gap_keeps_both_sides():
    truth = bp.derive(density(lambda x: np.where(np.abs(x) > 1, stats.norm.logpdf(x, 0.5), -np.inf)))
    assert_right(truth, np.log(stats.norm.sf(0.5) + stats.norm.cdf(-1.5)))


def test_a_frequency_with_many_modes():
    t = np.array([0.0, 1.0, 2.1, 3.0, 4.2, 9.0])
    with pm.Model() as model:
        pm.Normal("y", pt.sin(pm.Uniform("frequency", 0, 40) * t), 0.3, observed=np.sin(7 * t))
    grid = np.linspace(0, 40, 400_001)
    curve = np.exp(stats.norm.logpdf(np.sin(7 * t), np.sin(grid[:, None] * t), 0.3).sum(axis=1)) / 40
    total = integrate.simpson(curve, x=grid)
    assert_right(bp.derive(model), np.log(total), frequency=integrate.simpson(curve * grid, x=grid) / total)


@pytest.mark.parametrize("gap", [1.5, 12])
def test_both_labellings_of_a_mixture_are_included(gap):
    y = np.random.default_rng(0).normal(np.arange(10) % 2 * gap)
    with pm.Model() as summed:
        pm.NormalMixture("y", [0.3, 0.7], pm.Normal("mu", [0, 1], 6), 1, observed=y)
    with pm.Model() as latent:
        pm.Normal("y", pm.Normal("mu", [0, 1], 6)[pm.Bernoulli("z", 0.7, shape=10)], 1, observed=y)
    truth, exact = bp.derive(summed), bp.derive(latent)
    assert (truth.method, exact.method) == ("quadrature", "enumeration")
    assert_right(truth, exact.log_evidence, mu=exact["mu"].mean())
    x = exact["mu"].ppf(np.array([[0.05], [0.4], [0.8]]))
    assert np.abs(truth["mu"].cdf(x) - exact["mu"].cdf(x)).max() <= truth.error_of("mu") < 1e-5
    draws = truth.draw(3000, np.random.default_rng(0))["mu"]
    assert stats.kstest(exact["mu"].cdf(draws)[:, 0], "uniform").pvalue > 1e-3


def test_bounds_that_move_with_other_variables():
    with pm.Model() as model:
        x = pm.Normal("x", shape=3)
        pm.Potential("order", pt.switch((x[0] < x[1]) & (x[1] < x[2]), 0, -np.inf))
    truth = bp.derive(model)
    assert truth.method == "quadrature"
    assert_right(truth, -np.log(6), x=np.array([-1.5, 0, 1.5]) / np.sqrt(np.pi))
    assert truth["x"].cdf(0.4) == pytest.approx(
        stats.beta([1, 2, 3], [3, 2, 1]).cdf(special.ndtr(0.4)), abs=3e-6
    )


def test_a_curved_wall_goes_to_quasi_monte_carlo_and_says_so():
    truth = bp.derive(density(lambda a, b: np.where(a**2 + b**2 < 4, -(a**2 + b**2) / 2, -np.inf), 2))
    assert truth.method == "quasi-Monte Carlo"
    assert "standard error" in str(truth)
    assert_right(truth, np.log(2 * np.pi * (1 - np.exp(-2))), x=0)


def test_seven_dimensions_by_quasi_monte_carlo():
    mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(7, 7)))[0] * np.geomspace(0.1, 10, 7)
    inverse = np.linalg.inv(mixing)

    def gumbels(*x):
        z = np.transpose(x) @ inverse.T
        return -(z + np.exp(-z)).sum(axis=1)

    truth = bp.derive(density(gumbels, 7), patience=0.05)
    assert truth.method == "quasi-Monte Carlo"
    assert truth.error == pytest.approx(4 * truth.standard_error, rel=1e-3)
    assert_right(truth, np.linalg.slogdet(mixing)[1], x=mixing.sum(axis=1) * np.euler_gamma)


def hierarchy(y, log_prior):
    with pm.Model() as model:
        tau = pm.HalfFlat("tau")
        pm.Potential("prior", log_prior(tau))
        pm.Normal("y", pm.Normal("theta", pm.Flat("mu"), tau, shape=len(y)), 1, observed=y)
    return model


def separated():
    with pm.Model() as model:
        x = np.array([-2.0, -1, 0.5, 1, 3])
        pm.Bernoulli("y", logit_p=pm.Flat("a") + pm.Flat("b") * x, observed=x > 0)
    return model


def unidentified():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("a") + pm.Flat("b"), 1, observed=[1, 2])
    return model


def haldane():
    with pm.Model() as model:
        p = pm.Uniform("p")
        pm.Potential("prior", -pt.log(p * (1 - p)))
        pm.Binomial("y", 10, p, observed=0)
    return model


def empty_component():
    with pm.Model() as model:
        pm.NormalMixture("y", [0.5, 0.5], [0, pm.Flat("mu")], 1, observed=[0.1, 8, 9])
    return model


@pytest.mark.parametrize(
    "build",
    [
        lambda: hierarchy([-9.0, 0, 4, 12, 7], lambda tau: -pt.log(tau)),
        lambda: hierarchy(np.linspace(-3, 3, 40), lambda tau: -pt.log(tau)),
        lambda: hierarchy([-900.0, 0, 400], lambda tau: -pt.log(tau)),
        lambda: hierarchy([-1.0, 2], lambda tau: 0 * tau),
        lambda: density(lambda x: -np.log1p(np.abs(x))),
        lambda: density(lambda x: 0.001 * x),
        separated,
        unidentified,
        haldane,
        empty_component,
    ],
)
def test_an_improper_posterior_is_refused(build):
    with pytest.raises(bp.DeriveError, match="improper") as refusal:
        bp.derive(build())
    assert refusal.value.improper


def test_a_proper_posterior_under_improper_priors_is_solved():
    y = np.array([-1.0, 0.5, 0.2, 2, -0.7, 1.1])
    squares = np.square(y - y.mean()).sum()
    total, first = (
        integrate.quad(
            lambda t, k=k: t**k * (1 + t**2) ** -2.5 * np.exp(-squares / (1 + t**2) / 2), 0, np.inf
        )[0]
        for k in (0, 1)
    )
    assert_right(
        bp.derive(hierarchy(y, lambda tau: 0 * tau)),
        np.log(total * (2 * np.pi) ** -2.5 / 6**0.5),
        tau=first / total,
    )


def test_a_refusal_says_what_was_found_and_what_is_left():
    with pm.Model() as model:
        pm.Poisson("counts", pm.Gamma("rate", 2, 1), observed=[1, 2])
        pm.Poisson(
            "y", pt.exp(pm.Normal("effect", 0, pm.HalfNormal("tau"), shape=40)), observed=np.arange(40) % 5
        )
    with pytest.raises(bp.DeriveError, match=r"rate .*~ Gamma.*Left: effect \(40 unknowns\)") as refusal:
        bp.derive(model)
    assert not refusal.value.improper


def test_too_much_work_is_refused():
    with pytest.raises(bp.DeriveError, match="evaluated at over"):
        bp.derive(density(lambda *x: stats.t.logpdf(x, 5).sum(axis=0), 4), patience=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variable": "nu"}, "variable"),
        ({"given": {"tau": 1}}, "needs the variable"),
        ({"variable": "mu", "given": {"sd": 1}}, "sd"),
        ({"variable": "mu", "given": {"tau": -1}}, "value that tau can take"),
        ({"variable": "mu", "given": {"theta": [1, 2]}}, r"shape \(3,\)"),
        ({"variable": "mu", "given": {"mu": 0}}, "leave mu free"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(bp.InputError, match=message):
        bp.derive(hierarchy([1.0, 2, 3], lambda tau: -tau), **arguments)


def test_the_chart_of_a_packed_cholesky_factor_has_its_inverse_and_its_jacobian():
    chart, u = PackedCholesky((10,)), np.random.default_rng(0).standard_normal((1, 10))
    x, log_jacobian = chart.value(u)
    slopes = (chart.value(u + 1e-6 * np.eye(10))[0] - chart.value(u - 1e-6 * np.eye(10))[0]) / 2e-6
    np.testing.assert_allclose(chart.free(x), u)
    np.testing.assert_allclose(log_jacobian, np.linalg.slogdet(slopes)[1], atol=1e-7)
