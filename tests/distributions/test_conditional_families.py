"""The families that full conditionals come in, against SciPy in the bulk and mpmath in the tails."""

import mpmath
import numpy as np
import pytest
from scipy import integrate, special, stats

from bayes_ppl.distributions import (
    GeneralisedGamma,
    GeneralisedInverseGaussian,
    InverseGaussian,
    LogGamma,
    LogitBeta,
    TruncatedNormal,
    Wishart,
)
from bayes_ppl.io.results.codec import Decoder, Encoder

pytestmark = pytest.mark.filterwarnings("error")

TWINS = [
    (TruncatedNormal(1.0, 2.0, 0.0, np.inf), stats.truncnorm(-0.5, np.inf, 1, 2)),
    (TruncatedNormal([1.0, -3.0], 2.0, -1.0, 0.5), stats.truncnorm([-1, 1], [-0.25, 1.75], [1, -3], 2)),
    (InverseGaussian([2.0, 0.1], 3.0), stats.invgauss([2 / 3, 0.1 / 3], scale=3)),
    (GeneralisedInverseGaussian([0.5, -3.0], 2.0, 8.0), stats.geninvgauss([0.5, -3], 4, scale=2)),
    (GeneralisedInverseGaussian(2.5, 3.0, 0.0), stats.gamma(2.5, scale=2 / 3)),
    (GeneralisedInverseGaussian(-4.5, 0.0, 3.0), stats.invgamma(4.5, scale=1.5)),
    (GeneralisedGamma(3.0, 4.0, [2.0, -2.0]), stats.gengamma(3, [2, -2], scale=[0.5, 2])),
    (GeneralisedGamma(300.0, 4.0, -2.0), stats.gengamma(300, -2, scale=2)),
    (LogGamma(2.5, 3.0, 2.0), stats.loggamma(2.5, -np.log(3) / 2, 0.5)),
    (LogGamma(0.002, 1.0), stats.loggamma(0.002)),
    (LogGamma(1.0, 1.0, -1.0), stats.gumbel_r()),
    (LogitBeta([1.0, 3.5], 1.0), stats.genlogistic([1, 3.5])),
]
EXTREME = [
    TruncatedNormal(-40.0, 1.0, 0.0, np.inf),
    TruncatedNormal(1e9, 1.0, -np.inf, 0.0),
    TruncatedNormal(3.0, 1e8, 0.0, 1.0),
    TruncatedNormal(0.0, 1.0),
    InverseGaussian(1e6, 0.01),
    InverseGaussian(1.0, 1e8),
    GeneralisedInverseGaussian(-5e5, 2.0, 3e6),
    GeneralisedInverseGaussian(0.0, 1e-9, 1e-12),
    GeneralisedGamma(1e8, 3.0, -2.0),
    LogGamma(0.001, 0.001, -2.0),
    LogitBeta(0.001, 0.002),
    LogitBeta(3e6, 2.0),
]


@pytest.mark.parametrize(("ours", "theirs"), TWINS, ids=lambda each: type(each).__name__)
def test_it_matches_scipy(ours, theirs):
    q = np.array([0.001, 0.31, 0.5, 0.97]).reshape(-1, *[1] * len(ours.shape))
    x = ours.ppf(q)
    np.testing.assert_allclose([theirs.cdf(x) - q, ours.cdf(x) - q, ours.sf(x) - 1 + q], 0, atol=1e-9)
    np.testing.assert_allclose(ours.logpdf(x), theirs.logpdf(x), rtol=1e-10)
    np.testing.assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()], rtol=1e-8)
    assert np.all(ours.logpdf(ours.mode()) >= ours.logpdf(ours.mode() + np.c_[[-1e-4, 1e-4]] * ours.std()))


@pytest.mark.parametrize("ours", [ours for ours, _ in TWINS] + EXTREME, ids=repr)
def test_quantiles_draws_and_ends_fit_the_cdf(ours):
    q = np.array([1e-12, 0.2, 0.7]).reshape(-1, *[1] * len(ours.shape))
    np.testing.assert_allclose(ours.cdf(ours.ppf(q)) / q, 1, rtol=1e-3)
    np.testing.assert_allclose(ours.cdf(ours.ppf(q)) - q, 0, atol=1e-9)
    assert stats.kstest(ours.cdf(ours.rvs((2000, *ours.shape), 0)).ravel(), "uniform").pvalue > 1e-4
    for end, level in ((-np.inf, 0), (np.inf, 1)):
        assert np.all((ours.cdf(end) == level) & (ours.sf(end) == 1 - level) & (ours.logpdf(end) == -np.inf))
        assert np.all(ours.ppf(level) == ours.support()[level])
    again = Decoder({}, None, {}, False)(Encoder(None)(ours))
    assert repr(again) == repr(ours)


@pytest.mark.parametrize(("a", "b"), [(40, np.inf), (-1e4, -9999.5), (5, 5.000001), (-0.3, 60)])
def test_a_truncated_normal_keeps_its_digits_in_a_far_tail(a, b):
    ours = TruncatedNormal(0.0, 1.0, a, b)
    with mpmath.workdps(80):
        low, high = map(mpmath.mpf, (a, min(b, 1e5)))
        mass = mpmath.ncdf(-low) - mpmath.ncdf(-high) if a > 0 else mpmath.ncdf(high) - mpmath.ncdf(low)
        mean = (mpmath.npdf(low) - mpmath.npdf(high)) / mass
        var = 1 + (low * mpmath.npdf(low) - high * mpmath.npdf(high)) / mass - mean**2
        expected = [mean, var, mpmath.log(mpmath.npdf(low) / mass)]
    np.testing.assert_allclose([ours.mean(), ours.var(), ours.logpdf(a)], np.array(expected, float), 1e-11)


@pytest.mark.parametrize(
    ("p", "a", "b"), [(-400, 2, 900), (2000.5, 3, 0.1), (0.01, 1e-6, 1e-8), (-1, 1e-9, 1)]
)
def test_the_generalised_inverse_gaussian_matches_bessel_functions(p, a, b):
    ours = GeneralisedInverseGaussian(p, a, b)
    with mpmath.workdps(40):
        unit, x = mpmath.sqrt(mpmath.mpf(b) / a), mpmath.mpf(ours.ppf(0.3))
        k0, k1, k2 = (mpmath.besselk(mpmath.mpf(p) + i, a * unit) for i in range(3))
        density = (p - 1) * mpmath.log(x / unit) - (a * x + b / x) / 2 - mpmath.log(2 * k0 * unit)
        expected = [unit * k1 / k0, unit**2 * (k2 / k0 - (k1 / k0) ** 2), density]
    np.testing.assert_allclose(
        [ours.mean(), ours.var(), ours.logpdf(float(x))], np.array(expected, float), 1e-9
    )
    ends = np.log(ours.ppf([1e-14, 0.9]))
    mass = integrate.quad(lambda t: np.exp(ours.logpdf(np.exp(t)) + t), *ends, epsabs=1e-11)[0]
    assert mass == pytest.approx(0.9, abs=1e-9)


def test_the_inverse_gaussian_has_its_far_tails():
    ours, x = InverseGaussian(2.0, 3.0), np.array([0.01, 400.0])
    below, above = np.sqrt(3 / x) * (x / 2 - 1), np.exp(3) * special.ndtr(-np.sqrt(3 / x) * (x / 2 + 1))
    assert ours.cdf(x[0]) == pytest.approx((special.ndtr(below) + above)[0], rel=1e-9, abs=0)
    assert ours.sf(x[1]) == pytest.approx((special.ndtr(-below) - above)[1], rel=1e-9, abs=0)


def test_moments_that_do_not_exist_are_infinite():
    sd = GeneralisedGamma([0.4, 0.9, 1.1], 1.0, -2.0)
    assert (np.isinf(sd.mean()).tolist(), np.isinf(sd.var()).tolist()) == ([1, 0, 0], [1, 1, 0])


def test_a_transformed_family_prints_the_law_that_it_comes_from():
    assert str(GeneralisedGamma(3.0, 4.0, -2.0)).endswith("x^2 ~ InverseGamma(alpha=3, scale=4)")
    assert str(LogGamma(3.0, 4.0)).endswith("exp(x) ~ Gamma(alpha=3, rate=4)")
    assert str(LogitBeta(3.0, 4.0)).endswith("expit(x) ~ Beta(alpha=3, beta=4)")


@pytest.mark.parametrize("df", [2.2, 7.0, 20.5, 900.0])
def test_the_wishart_matches_scipy(df):
    scale = np.array([[2.0, -1.3, 0.1], [-1.3, 1.0, 0.0], [0.1, 0.0, 30.0]])
    ours, theirs = Wishart(df, scale), stats.wishart(df, scale)
    draws = theirs.rvs(1000, random_state=0)
    np.testing.assert_allclose(
        ours.logpdf(ours.mean() + draws[:5]), theirs.logpdf((ours.mean() + draws[:5]).T)
    )
    np.testing.assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()], atol=1e-12)
    mine = ours.rvs((1000, 3, 3), 0)
    for i, j in zip(*np.triu_indices(3), strict=True):
        assert stats.ks_2samp(mine[:, i, j], draws[:, i, j]).pvalue > 1e-4
    # Given the first diagonal entry, the one beside it is Normal.
    x, first = ours.ppf(0.2), stats.chi2(df, scale=2)
    for j in (1, 2):
        slope = scale[0, j] / 2

        def below(u, j=j, slope=slope):
            w = first.ppf(u)
            return special.ndtr((x[0, j] - slope * w) / np.sqrt(w * (scale[j, j] - 2 * slope**2)))

        assert integrate.tanhsinh(below, 0, 1).integral == pytest.approx(0.2, abs=1e-8)
    assert x[0, 0] == pytest.approx(first.ppf(0.2))
