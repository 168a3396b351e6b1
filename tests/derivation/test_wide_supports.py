"""Mass at a bound, long ranges of whole numbers, and many independent unknowns."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import bayes_ppl as bp


@pytest.mark.parametrize("shape", [0.5, 0.1, 0.01, 0.001])
def test_a_prevalence_under_a_beta_with_mass_at_both_bounds(shape):
    with pm.Model() as model:
        pm.Binomial("y", 5, 0.1 + 0.8 * pm.Beta("p", shape, shape), observed=3)
    total, first = (
        integrate.quad(
            lambda p: stats.binom.pmf(3, 5, 0.1 + 0.8 * p),
            0,
            1,
            weight="alg",
            wvar=(shape - 1 + k, shape - 1),
        )[0]
        for k in (0, 1)
    )
    truth = bp.derive(model)
    assert abs(truth.log_evidence - np.log(total / special.beta(shape, shape))) <= truth.error + 1e-9 < 1e-4
    assert abs(truth["p"].mean() - first / total) <= truth.error + 1e-9


def test_a_signal_and_a_background_under_vague_gammas():
    with pm.Model() as model:
        signal, background = (pm.Gamma(name, 0.001, 0.001) for name in ("signal", "background"))
        pm.Poisson("on", signal + background, observed=9)
        pm.Poisson("off", 5 * background, observed=14)
        pm.Deterministic("log", pm.math.log(signal))
    k = np.arange(10)
    terms = (
        stats.nbinom.logpmf(k, 0.001, 0.001 / 1.001)
        + stats.nbinom.logpmf(23 - k, 0.001, 0.001 / 6.001)
        + stats.binom.logpmf(14, 23 - k, 5 / 6)
    )
    truth, shares = bp.derive(model), special.softmax(terms)
    assert truth.log_evidence == pytest.approx(special.logsumexp(terms), abs=1e-6)
    assert truth["signal"].mean() == pytest.approx(shares @ (k + 0.001) / 1.001, abs=1e-6)
    assert truth["signal"].cdf(1e-200) == pytest.approx(
        shares @ special.gammainc(k + 0.001, 1.001e-200), abs=2e-6
    )
    assert np.isnan(truth["log"].mean())


def test_a_vague_gamma_whose_tail_is_lost_in_rounding_is_proper():
    y = np.array([2, 3, 4, 1, 3, 6])
    with pm.Model() as model:
        pm.NegativeBinomial("y", mu=3, alpha=1 / pm.Gamma("a", 0.001, 0.001), observed=y)

    def excess(a):
        likelihood = stats.nbinom.pmf(y, 1 / a, 1 / (1 + 3 * a)).prod()
        return (likelihood / stats.poisson.pmf(y, 3).prod() - 1) * stats.gamma.pdf(a, 0.001, scale=1000)

    ratio = 1 + integrate.quad(lambda u: excess(np.exp(u)) * np.exp(u), -14, 11)[0]
    truth = bp.derive(model)
    assert abs(truth.log_evidence - stats.poisson.logpmf(y, 3).sum() - np.log(ratio)) <= truth.error


@pytest.mark.parametrize("top", [200_000, pytest.param(10**6, marks=pytest.mark.sweep)])
@pytest.mark.slow
def test_rafterys_waterbuck_with_an_unknown_number_of_trials(top):
    y, n = np.array([53, 57, 66, 67, 72]), np.arange(72, top + 1)
    with pm.Model() as model:
        size = pm.DiscreteUniform("N", 1, top)
        pm.Potential("prior", -pm.math.log(size))
        pm.Binomial("y", size, pm.Uniform("theta"), observed=y)
    ways = sum(-np.log(n + 1) - special.betaln(k + 1, n - k + 1) for k in y)
    terms = ways + special.betaln(316, 5 * n - 314) - np.log(n * top)
    truth, shares = bp.derive(model), special.softmax(terms)
    assert truth.log_evidence == pytest.approx(special.logsumexp(terms), abs=1e-9)
    assert truth["N"].cdf(1000) == pytest.approx(shares[n <= 1000].sum(), abs=1e-9)
    miss = truth["theta"].cdf(0.01) - shares @ special.betainc(316, 5 * n - 314, 0.01)
    assert abs(miss) <= truth.error_of("theta") < 1e-6
    draws = truth.draw(2000, np.random.default_rng(0))
    assert stats.kstest(special.betainc(316, 5 * draws["N"] - 314, draws["theta"]), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("rate", [30, 300])
def test_a_binomial_latent_whose_number_of_trials_is_unknown(rate):
    with pm.Model() as model:
        pm.Binomial("y", pm.Binomial("k", pm.Poisson("N", rate), 0.6), 0.5, observed=12)
    truth = bp.derive(model)
    assert truth.log_evidence == pytest.approx(stats.poisson.logpmf(12, 0.3 * rate), abs=1e-9)
    assert (truth["N"].mean(), truth["k"].var()) == pytest.approx((12 + 0.7 * rate, 0.3 * rate))


def test_many_independent_unknowns_are_integrated_one_by_one():
    with pm.Model() as model:
        rate = pm.Deterministic("rate", pm.math.exp(pm.Normal("effect", shape=12)))
        pm.Poisson("y", rate, observed=range(12))
    x = np.linspace(-10, 6, 801)[:, None]
    joint = stats.norm.pdf(x) * stats.poisson.pmf(range(12), np.exp(x)) * 0.02
    truth, total = bp.derive(model), joint.sum(axis=0)
    assert truth.log_evidence == pytest.approx(np.log(total).sum(), abs=1e-7)
    assert truth["rate"].mean() == pytest.approx((joint * np.exp(x)).sum(axis=0) / total, abs=1e-7)
    uniforms = truth["effect"].cdf(truth.draw(200, np.random.default_rng(0))["effect"])
    assert stats.kstest(uniforms.ravel(), "uniform").pvalue > 1e-3


def test_unknowns_that_depend_on_each_other_only_in_their_tails_are_no_product():
    with pm.Model() as model:
        x = pm.Logistic("x", 0, 2, shape=12)
        pm.Potential("both", 3.0 * (x[0] > 4) * (x[1] > 4))
    with pytest.raises(bp.DeriveError, match="not so everywhere"):
        bp.derive(model)


def test_a_generalised_pareto_fit_whose_bound_bends():
    x = stats.genpareto(-0.2, scale=2).rvs(25, random_state=1)
    with pm.Model() as model:
        xi, scale = pm.Uniform("xi", -1, 1), pm.HalfFlat("scale")
        z = 1 + xi * x / scale
        terms = -26 * pm.math.log(scale) - (1 + 1 / xi) * pm.math.log(z).sum()
        pm.Potential("likelihood", pm.math.switch(z.min() > 0, terms, -np.inf))
    shapes, gaps = (np.arange(200)[:, None] + 0.5) / 100 - 1, np.exp(np.arange(-16, 4, 0.1))
    scales = np.maximum(-shapes * x.max(), 0) + gaps
    logs = sum(stats.genpareto.logpdf(each, shapes, scale=scales) for each in x) + np.log(gaps / scales)
    truth, weights = bp.derive(model), special.softmax(logs)
    assert truth.log_evidence == pytest.approx(special.logsumexp(logs) + np.log(0.1 / 200), abs=1e-6)
    assert truth["scale"].mean() == pytest.approx((weights * scales).sum(), abs=1e-6)


def test_a_predictive_under_a_vague_gamma():
    with pm.Model() as model:
        rate = 3 + pm.Gamma("signal", 0.001, 0.001)
        pm.Poisson("y", rate, observed=7)
        pm.Poisson("new", rate)
    k = np.arange(8)
    shares = special.softmax(stats.nbinom.logpmf(k, 0.001, 0.001 / 1.001) + stats.poisson.logpmf(7 - k, 3))
    zero = np.exp(-3) * shares @ (1.001 / 2.001) ** (k + 0.001)
    assert bp.derive(model)["new"].cdf(0) == pytest.approx(zero, abs=1e-6)


def test_a_conditional_that_goes_on_changing_beyond_floating_point_is_refused():
    with pm.Model() as model:
        signal = pm.Gamma("signal", 0.001, 0.001)
        pm.Poisson("y", 3 + signal, observed=7)
        pm.Normal("new", pm.math.log(signal))
    with pytest.raises(bp.DeriveError, match="floating point cannot reach"):
        bp.derive(model)
