"""The distributions of the conjugate catalogue, against SciPy, quadrature and mpmath."""

from itertools import pairwise

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

from bayes_ppl.distributions import circular, counts, lifetimes, logarithmic
from bayes_ppl.distributions.composite import Stacked
from bayes_ppl.distributions.mixture import CountMixture
from bayes_ppl.distributions.multivariate import MultivariateNormal, MultivariateT
from bayes_ppl.distributions.wishart import InverseWishart

pytestmark = pytest.mark.filterwarnings("error")

TWINS = [
    (lifetimes.Weibull(1.7, 0.3), stats.weibull_min(1.7, scale=0.3 ** (-1 / 1.7))),
    (lifetimes.Weibull(1.0, 2.0), stats.expon(scale=0.5)),
    (lifetimes.BetaPrime(2.5, 6.0, 3.0), stats.betaprime(2.5, 6, scale=3)),
    (lifetimes.BetaPrime(1.0, 1.5, 3.0), stats.lomax(1.5, scale=3)),
    (lifetimes.BetaPrime(1.0, 4.0, 9.0, 2.0), stats.burr12(2, 4, scale=3)),
    (lifetimes.Uniform(3.0), stats.uniform(0, 3)),
    (logarithmic.LogNormalValue(0.4, 0.7), stats.lognorm(0.7, scale=np.exp(0.4))),
    (logarithmic.Pareto(3.5, 2.0), stats.pareto(3.5, scale=2)),
    (circular.VonMises(0.0, 2.5), stats.vonmises_line(2.5)),
    (counts.NegativeBinomial(3.5, 2.0), stats.nbinom(3.5, 1 / 3)),
    (counts.BetaNegativeBinomialCount(3.0, 6.0, 9.5), stats.betanbinom(3, 6, 9.5)),
    (counts.HypergeometricCount(60, 45, 25), stats.hypergeom(60, 45, 25)),
    (counts.Shifted(counts.NegativeBinomial(1.0, 3.0), 1), stats.geom(0.25)),
    (
        counts.Category(np.array([0.2, 0.0, 0.45, 0.1, 0.25])),
        stats.rv_discrete(values=(range(5), [0.2, 0.0, 0.45, 0.1, 0.25])),
    ),
]
OTHERS = [
    lifetimes.UniformBelowPareto(6.0, 2.0),
    logarithmic.LogStudentT(9.0, 0.4, 0.3),
    logarithmic.LogLomax(8.0, 3.0, 2.0),
    circular.VonMises(2.9, 4.0),
    circular.VonMises(-3.0, 400.0),
    circular.VonMises(1.0, 0.0),
    circular.VonMisesAboutVonMises(-2.5, 6.0, 3.0),
    circular.VonMisesAboutVonMises(0.3, 900.0, 900.0),
]
BLEND = CountMixture(
    np.array([0.3, 0.7]), Stacked((counts.NegativeBinomial(9.0, 0.3), counts.NegativeBinomial(40.0, 0.2)))
)
ALL = [ours for ours, _ in TWINS] + OTHERS + [BLEND]
LEVELS = np.array([0.001, 0.11, 0.5, 0.93, 0.999])


def name(value):
    return type(value).__name__


@pytest.mark.parametrize(("ours", "theirs"), TWINS, ids=name)
def test_it_matches_scipy(ours, theirs):
    x = theirs.ppf(LEVELS)
    np.testing.assert_allclose(ours.ppf(LEVELS), x, rtol=1e-9, atol=1e-12)
    x = np.append(x, -4)
    np.testing.assert_allclose(ours.pdf(x), theirs.pmf(x) if ours.discrete else theirs.pdf(x), rtol=1e-10)
    np.testing.assert_allclose([ours.cdf(x), ours.sf(x)], [theirs.cdf(x), theirs.sf(x)], atol=1e-12)
    np.testing.assert_allclose(
        [ours.mean(), ours.var()], [theirs.mean(), theirs.var()], rtol=1e-8, atol=1e-12
    )


@pytest.mark.parametrize("distribution", OTHERS, ids=name)
def test_the_cdf_and_moments_are_integrals_of_the_density(distribution):
    low, high = distribution.support()
    x = distribution.ppf(LEVELS)
    breaks = np.unique([low, *x, getattr(distribution, "minimum", low), high])

    def integral(function, end=np.inf):
        pieces = [(a, b) for a, b in pairwise(breaks) if b <= end]
        return sum(integrate.quad(lambda t: function(t) * distribution.pdf(t), *piece)[0] for piece in pieces)

    np.testing.assert_allclose([integral(lambda t: 1, end) for end in x], LEVELS, atol=1e-8)
    np.testing.assert_allclose([distribution.cdf(x), 1 - distribution.sf(x)], [LEVELS] * 2, atol=1e-12)
    if np.isfinite(distribution.mean()):
        assert integral(lambda t: t) == pytest.approx(distribution.mean(), abs=1e-7)
        assert integral(lambda t: (t - distribution.mean()) ** 2) == pytest.approx(
            distribution.var(), abs=1e-7
        )


@pytest.mark.parametrize("distribution", ALL, ids=name)
def test_draws_follow_the_cdf_and_the_mode_is_highest(distribution):
    rng = np.random.default_rng(0)
    x = distribution.draw(rng, (4000,))
    below = distribution.cdf_below(x)
    uniforms = below + rng.random(4000) * (distribution.cdf(x) - below)
    assert stats.kstest(uniforms, "uniform").pvalue > 0.001 / len(ALL)
    if not isinstance(distribution, logarithmic.LogStudentT):
        assert distribution.pdf(distribution.mode()) >= distribution.pdf(x).max() * (1 - 1e-12)


@pytest.mark.parametrize("distribution", ALL, ids=name)
def test_the_ends_of_the_line_give_no_nan(distribution):
    ends = np.array([-np.inf, np.inf])
    np.testing.assert_allclose(distribution.cdf(ends), [0, 1], atol=1e-14)
    np.testing.assert_array_equal(distribution.pdf(ends), 0)
    assert not np.isnan(distribution.logpdf(0.0))


def test_a_mixture_of_counts_has_the_moments_of_its_probabilities():
    k = np.arange(200)
    assert BLEND.pmf(k) @ k == pytest.approx(BLEND.mean())
    assert BLEND.pmf(k) @ (k - BLEND.mean()) ** 2 == pytest.approx(BLEND.var())


@pytest.mark.parametrize(
    ("r", "a", "b"),
    [
        (1, 2, 9000),
        (0.4, 0.5, 3),
        (2.5, 300, 5e5),
        (5000, 40, 45),
        (9000, 1e9, 1e9),
        (0.01, 0.01, 2),
        (1e-3, 2e-3, 1e-3),
        (3, 0.5, 1e-3),
    ],
)
def test_far_beta_negative_binomial_probabilities_are_the_sums(r, a, b):
    distribution = counts.BetaNegativeBinomialCount(r, a, b)
    sums = np.cumsum(distribution.pmf(np.arange(20001)))
    k = np.array([4096, 6000, 9000, 20000])
    np.testing.assert_allclose(distribution.cdf(k), sums[k], atol=1e-9)


def test_a_negative_binomial_keeps_its_digits_when_nearly_poisson():
    with mpmath.workdps(50):
        r, odds = mpmath.mpf(10) ** 15, mpmath.mpf(3e-15)
        terms = [mpmath.binomial(r + k - 1, k) * odds**k / (1 + odds) ** (r + k) for k in range(5)]
    distribution = counts.NegativeBinomial(1e15, 3e-15)
    assert distribution.pmf(4) == pytest.approx(float(terms[4]), rel=1e-12)
    assert distribution.cdf(4) == pytest.approx(float(sum(terms)), rel=1e-12)


def test_an_arc_is_the_same_wherever_the_circle_is_cut():
    half = stats.vonmises(7).ppf(0.95)
    np.testing.assert_allclose(circular.VonMises(3.1, 7.0).arc(0.9), [3.1 - half, 3.1 + half], rtol=1e-9)
    assert circular.VonMises(3.1, 1e18).spread() == pytest.approx(1e-9, rel=1e-9)


SCALE = np.array([[4.0, 1.5, -1.0], [1.5, 2.0, 0.3], [-1.0, 0.3, 1.2]])
LOC = np.array([1.0, -2.0, 0.5])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (MultivariateNormal(LOC, np.linalg.cholesky(SCALE)), stats.multivariate_normal(LOC, SCALE)),
        (MultivariateT(LOC, np.linalg.cholesky(SCALE), 2.5), stats.multivariate_t(LOC, SCALE, 2.5)),
        (InverseWishart(5, SCALE), stats.invwishart(5, SCALE)),
    ],
    ids=name,
)
def test_a_multivariate_one_matches_scipy_and_maps_draws_to_independent_uniforms(ours, theirs):
    rng = np.random.default_rng(0)
    outside = theirs.rvs(3000, random_state=rng)
    np.testing.assert_allclose(ours.logpdf(outside[:5]), [theirs.logpdf(x) for x in outside[:5]], rtol=1e-11)
    for x in (outside, ours.draw(rng, outside.shape)):
        uniforms = ours.uniforms(x)
        assert stats.kstest(uniforms, "uniform").pvalue.min() > 1e-4
        correlation = np.corrcoef(np.hstack([uniforms, np.abs(uniforms - 0.5)]).T)
        assert np.abs(correlation - np.eye(len(correlation))).max() < 5 / np.sqrt(3000)
        assert stats.kstest(ours.cdf(x[:400]), "uniform").pvalue.min() > 1e-4


def test_covariance_moments_match_scipy_and_impossible_matrices_have_no_density():
    ours, theirs = InverseWishart(9, SCALE), stats.invwishart(9, SCALE)
    np.testing.assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()], rtol=1e-12)
    impossible = np.array([np.triu(SCALE), SCALE - 2 * np.eye(3), SCALE * np.nan, np.ones((3, 3))])
    assert np.all(ours.logpdf(impossible) == -np.inf)


@pytest.mark.parametrize("df", [2, 3, 21, 22, 5000])
@pytest.mark.parametrize("correlation", [0.0, 0.2, -0.7, 0.9, 0.97, 0.995, -0.999999])
def test_a_covariance_entry_has_the_stated_accuracy(df, correlation):
    entry = InverseWishart(df, np.array([[1, correlation], [correlation, 1]])).marginal()
    x = entry.ppf(LEVELS[:, None, None])[:, 0, 1]
    # A far finer rule, always over the variance, on an even grid of its logarithm.
    gamma = stats.loggamma((df - 1) / 2)
    logs = np.linspace(gamma.ppf(1e-13), gamma.isf(1e-13), 150_001 if abs(correlation) > 0.999 else 8001)
    slopes = (2 * np.exp(logs) * x[:, None] - correlation) / np.sqrt((1 - correlation**2) / df)
    reference = integrate.trapezoid(stats.t(df).cdf(slopes) * gamma.pdf(logs), logs)
    np.testing.assert_allclose(reference, LEVELS, rtol=0, atol=1e-8)
