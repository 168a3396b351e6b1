"""Deterministics, predictives, tied variables and joint draws."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import bayes_ppl as bp
from bayes_ppl.derivation import charts, numerical


@pytest.fixture(scope="module")
def arms():
    with pm.Model() as model:
        p = pm.Beta("p", 1, 1, shape=2)
        pm.Binomial("y", [400, 420], p, observed=[45, 62])
        pm.Deterministic("lift", p[1] - p[0])
        pm.Deterministic("odds", p / (1 - p))
        pm.Deterministic("better", p[1] > p[0])
        pm.Deterministic("distance", abs(p[0] - 0.11))
        pm.Deterministic("fixed", pt.constant(3.0))
    return bp.derive(model)


def test_a_monotone_function_is_exact(arms):
    exact = stats.betaprime([46, 63], [356, 359])
    assert arms["odds"].mean() == pytest.approx(exact.mean(), rel=1e-9)
    assert arms["odds"].ppf(0.01) == pytest.approx(exact.ppf(0.01), rel=1e-9)
    assert arms["odds"].cdf(0.15) == pytest.approx(exact.cdf(0.15), abs=1e-9)
    assert arms["odds"].pdf(0.15) == pytest.approx(exact.pdf(0.15), rel=1e-6)


def test_other_functions_are_right_to_their_stated_error(arms):
    assert arms["lift"].mean() == pytest.approx(63 / 422 - 46 / 402, abs=1e-8)
    assert abs(arms["lift"].sf(0) - 0.93137552649326) < arms.error_of("lift") < 1e-3
    assert abs(arms["better"].mean() - 0.93137552649326) < arms.error_of("better") < 1e-3
    first = stats.beta(46, 356)
    assert abs(arms["distance"].cdf(0.01) - np.diff(first.cdf([0.1, 0.12]))[0]) < arms.error_of("distance")
    assert arms["distance"].mean() == pytest.approx(
        first.expect(lambda p: abs(p - 0.11), points=[0.11]), rel=1e-4
    )
    assert (arms["fixed"].mean(), arms["fixed"].std()) == (3, 0)
    assert set(arms.sample(40, seed=0)["posterior"].data_vars) == set(arms)


def test_eight_schools_centred_or_not():
    y, se = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
    found = []
    for centred in (True, False):
        with pm.Model() as model:
            mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5)
            theta = (
                pm.Normal("theta", mu, tau, shape=8)
                if centred
                else pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
            )
            pm.Normal("y", theta, se, observed=y)
        found.append(truth := bp.derive(model))
        numbers = truth["tau"].mean(), truth["mu"].mean(), truth["theta"].mean()[0], truth.log_evidence
        assert numbers == pytest.approx((3.597705, 4.396821, 6.211884, -31.311347), abs=1e-6)
    assert found[0]["theta"].ppf(0.025) == pytest.approx(found[1]["theta"].ppf(0.025), abs=1e-6)
    draws = found[1].sample(4000, seed=0)["posterior"]
    for name in ("tau", "theta"):
        uniforms = found[0][name].cdf(draws[name].values).reshape(4000, -1)
        assert stats.kstest(uniforms[:, 0], "uniform").pvalue > 1e-3
    assert found[0]["theta"].cdf(many := np.linspace(-30, 40, 20_000)[:, None])[::997] == pytest.approx(
        found[0]["theta"].cdf(many[::997]), abs=1e-6
    )


@pytest.mark.parametrize("shape", [(), (14,)])
def test_a_predictive_count(shape):
    with pm.Model() as model:
        rate = pm.Gamma("rate", 2, 1)
        pm.Poisson("y", rate, observed=[30, 50, 40, 60])
        pm.Poisson("new", rate, shape=shape)
    truth = bp.derive(model)
    assert np.ravel(truth["new"].cdf(30))[0] == pytest.approx(stats.nbinom(182, 5 / 6).cdf(30), abs=1e-7)
    assert truth["rate"].interval() == pytest.approx(stats.gamma(182, scale=0.2).interval(0.95), rel=1e-7)


def test_a_predictive_that_depends_on_a_closed_form():
    with pm.Model() as model:
        rate = pm.Gamma("rate", 1, 1)
        pm.Exponential("y", rate, observed=[2.0])
        pm.Exponential("new", rate)
    truth, exact = bp.derive(model), stats.lomax(2, scale=3)
    assert truth.method == "closed form"
    assert truth["new"].ppf(np.array([0.1, 0.99])) == pytest.approx(exact.ppf([0.1, 0.99]), rel=1e-6)
    assert (truth["new"].mean(), truth["new"].var()) == pytest.approx((3, np.inf))


def test_shares_that_are_not_conjugate():
    with pm.Model() as model:
        p = pm.Dirichlet("p", [2, 3, 4])
        pm.Binomial("y", 10, p[0] + p[1], observed=8)
    truth = bp.derive(model)
    assert truth.log_evidence == pytest.approx(stats.betabinom.logpmf(8, 10, 5, 4), abs=1e-6)
    assert truth["p"].mean() == pytest.approx([13 / 19 * 0.4, 13 / 19 * 0.6, 6 / 19], abs=1e-6)
    assert abs(truth["p"].cdf(0.3)[2] - stats.beta(6, 13).cdf(0.3)) < truth.error_of("p") < 1e-3


def test_effects_that_sum_to_zero():
    y = np.array([1.0, 4, -2, 0.5])
    with pm.Model() as model:
        pm.Normal("y", pm.ZeroSumNormal("a", 2, shape=4), 1, observed=y)
    truth = bp.derive(model)
    assert truth.log_evidence == pytest.approx(
        stats.multivariate_normal(cov=5 * np.eye(4) - 1).logpdf(y), abs=1e-9
    )
    assert truth["a"].ppf(special.ndtr(1)) == pytest.approx(0.8 * (y - y.mean()) + 0.6**0.5, abs=1e-8)


@pytest.mark.parametrize(
    "constraint", ["simplex", "cholesky", "cholesky-correlation", "positive-definite", "correlation"]
)
def test_each_chart_has_the_jacobian_of_its_free_entries(constraint):
    chart = charts.tie("x", bp.Support(constraint=constraint), (4,) if constraint == "simplex" else (4, 4))
    u = np.random.default_rng(0).normal(size=chart.width)
    free = (
        (slice(3),)
        if constraint == "simplex"
        else np.tril_indices(4, -1 if "correlation" in constraint else 0)
    )
    up, down = (chart.value(u + side * 1e-6 * np.eye(len(u)))[0][:, *free] for side in (1, -1))
    assert chart.value(u)[1] == pytest.approx(np.linalg.slogdet((up - down) / 2e-6)[1], abs=1e-6)
    assert chart.free(chart.value(u)[0]) == pytest.approx(u)


@pytest.mark.parametrize("narrow", [0.5, 1e-6])
def test_many_quantiles_of_a_mixture_invert_its_cdf_whether_or_not_it_is_smooth(narrow):
    sds, q = np.array([narrow, 1.0, 3.0]), special.expit(np.linspace(-14, 14, 101))
    law = numerical.mixed(np.full(3, 1 / 3), bp.distributions.Normal(np.arange(3.0), sds))
    below = stats.norm.cdf(law.ppf(q)[:, None], np.arange(3), sds).mean(axis=1)
    np.testing.assert_allclose(special.ndtri(below), special.ndtri(q), atol=1e-8)


def test_coefficients_with_a_spike_and_a_slab_have_exact_moments():
    y = np.array([0.4, -1.5, 2.5, 4.0])
    with pm.Model() as model:
        effect = pm.Deterministic("effect", pm.Bernoulli("on", 0.3, shape=4) * pm.Normal("b", 0, 2, shape=4))
        pm.Normal("y", effect, 1, observed=y)
    on = special.expit(special.logit(0.3) + stats.norm.logpdf(y, 0, 5**0.5) - stats.norm.logpdf(y))
    law = bp.derive(model)["effect"]
    assert law.mean() == pytest.approx(on * 0.8 * y, abs=1e-9)
    assert law.var() == pytest.approx(on * (0.8 + 0.64 * y**2) - (on * 0.8 * y) ** 2, abs=1e-9)
    assert law.cdf(0) - law.cdf(-1e-12) == pytest.approx(1 - on, abs=1e-3)


@pytest.mark.parametrize("law", [stats.norm(), stats.lognorm(1), stats.cauchy(), stats.beta(2, 5)])
def test_the_density_of_a_sample_is_smooth_enough_to_draw(law):
    points = law.rvs(1 << 17, np.random.default_rng(0))
    sampled = numerical.Weighted(law.stats, np.full(len(points), 1 / len(points)), points)
    x = law.ppf(np.linspace(0.01, 0.99, 200))
    found = sampled.pdf(x) / law.pdf(x).max()
    misses = found - law.pdf(x) / law.pdf(x).max()
    assert np.abs(misses).max() < 0.04
    assert np.abs(np.diff(misses, 2)).mean() < 0.002
