import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from bayes_ppl.core.table import Table
from bayes_ppl.distributions.continuous import Beta, Gamma, InverseGamma, Normal, StudentT
from bayes_ppl.distributions.dirichlet import Dirichlet
from bayes_ppl.distributions.discrete import BetaBinomialCount, Binomial, Poisson, Tabulated
from bayes_ppl.numerics import special
from bayes_ppl.numerics.roots import find_root

PAIRS = [
    (Normal(np.array([1.0, -2.0]), 3.0), stats.norm([1, -2], 3)),
    (StudentT(4.5, 1.0, 2.0), stats.t(4.5, 1, 2)),
    (Beta(2.5, np.array([1.0, 7.0])), stats.beta(2.5, [1, 7])),
    (Gamma(3.0, 0.25), stats.gamma(3, scale=4)),
    (InverseGamma(3.5, 2.0), stats.invgamma(3.5, scale=2)),
    (Binomial(np.array([12, 3000]), 0.3), stats.binom([12, 3000], 0.3)),
    (Poisson(4.5), stats.poisson(4.5)),
    (BetaBinomialCount(15, 2.0, 5.0), stats.betabinom(15, 2, 5)),
    (BetaBinomialCount(9000, 30.0, 25.0), stats.betabinom(9000, 30, 25)),
    (BetaBinomialCount(9000, 3e4, 2e4), stats.betabinom(9000, 3e4, 2e4)),
    (Tabulated(np.log([0.2, 0.45, 0.35]), 3), stats.rv_discrete(values=([3, 4, 5], [0.2, 0.45, 0.35]))),
]
sizes = st.floats(-3, 12).map(lambda digits: 10**digits)


@pytest.mark.parametrize(("ours", "theirs"), PAIRS, ids=lambda each: type(each).__name__)
def test_it_matches_scipy(ours, theirs):
    q = np.array([0.001, 0.31, 0.5, 0.97]).reshape(-1, *[1] * len(ours.shape))
    np.testing.assert_allclose(ours.ppf(q), theirs.ppf(q), rtol=1e-10)
    x = np.concatenate(
        [ours.ppf(q), np.full((2, *ours.shape), [[-1.0], [0.5]] if ours.shape else [-1.0, 0.5])]
    )
    np.testing.assert_allclose(
        ours.logpdf(x), (theirs.logpmf if ours.discrete else theirs.logpdf)(x), rtol=1e-9
    )
    np.testing.assert_allclose(ours.cdf(x), theirs.cdf(x), atol=1e-9)
    np.testing.assert_allclose(ours.sf(x), theirs.sf(x), atol=1e-9)
    np.testing.assert_allclose([ours.mean(), ours.var()], [theirs.mean(), theirs.var()])
    draws = ours.rvs((4000, *ours.shape), random_state=0)
    assert np.all(np.abs(draws.mean(axis=0) - ours.mean()) < 4 * ours.std() / np.sqrt(4000))


@given(sizes, sizes, st.floats(0.01, 0.99))
def test_the_beta_density_keeps_its_digits_at_any_size(a, b, q):
    x = float(np.clip(Beta(a, b).ppf(q), 1e-200, 1 - 1e-9))
    with mpmath.workdps(50):
        a_, b_, x_ = map(mpmath.mpf, (a, b, x))
        expected = (a_ - 1) * mpmath.log(x_) + (b_ - 1) * mpmath.log1p(-x_) - mpmath.log(mpmath.beta(a_, b_))
    assert Beta(a, b).logpdf(x) == pytest.approx(float(expected), rel=1e-12, abs=1e-8)


@given(sizes, st.one_of(st.just(0.0), sizes))
def test_the_rising_factorial_matches_high_precision(a, n):
    with mpmath.workdps(50):
        expected = mpmath.loggamma(mpmath.mpf(a) + n) - mpmath.loggamma(a)
    assert special.log_rising(a, n) == pytest.approx(float(expected), rel=1e-13, abs=1e-13)


@pytest.mark.parametrize(
    "distribution", [Beta(2.0, 9.0), Beta(0.5, 3.0), Beta(4.0, 1.0), Gamma(2.0, 1e-9), InverseGamma(1.5, 1.0)]
)
def test_the_hdi_is_the_shortest_interval_on_a_fine_grid(distribution):
    below = np.linspace(0, 0.1, 20001)
    low, high = distribution.hdi(0.9)
    assert distribution.cdf(high) - distribution.cdf(low) == pytest.approx(0.9)
    assert high - low == pytest.approx(
        np.min(distribution.ppf(below + 0.9) - distribution.ppf(below)), rel=1e-6
    )


@pytest.mark.parametrize(
    "distribution", [Poisson(3.3), BetaBinomialCount(40, 1.5, 6.0), Tabulated(np.log([0.3, 0.05, 0.4, 0.25]))]
)
def test_a_discrete_hdi_is_the_shortest_run(distribution):
    runs = [
        (j - i, -mass, i, j)
        for i in range(41)
        for j in range(i, 41)
        if (mass := distribution.pmf(np.arange(i, j + 1)).sum()) >= 0.6
    ]
    assert distribution.hdi(0.6) == min(runs)[2:]


def test_the_highest_probability_set_skips_the_gap_between_modes():
    logs = np.full(100, -np.inf)
    logs[[10, 50, 90]] = np.log([0.48, 0.04, 0.48])
    assert Tabulated(logs).highest_probability_set(0.9).tolist() == [10, 90]


def test_the_dirichlet_matches_scipy():
    alpha, x = np.array([0.5, 2.0, 7.0]), np.array([0.1, 0.2, 0.7])
    assert Dirichlet(alpha).logpdf(x) == pytest.approx(stats.dirichlet(alpha).logpdf(x))
    np.testing.assert_allclose(Dirichlet(alpha).var(), stats.dirichlet(alpha).var())
    assert Dirichlet(alpha).logpdf(1.1 * x) == -np.inf


def test_roots_are_found_across_hundreds_of_orders_of_magnitude():
    roots = np.array([1e-250, 3e-5, 0.5, 7e120])
    np.testing.assert_allclose(find_root(lambda x: np.log(x / roots), 0.0, 1e300), roots, rtol=1e-13)


def test_a_table_resolves_the_spread_and_keeps_labels_as_text():
    table = Table({"name": ["<b>\x1b[31m"], "mean": [1e9 + 0.25], "sd": [0.1]}, spread="sd", located=["mean"])
    assert "1000000000.25" in repr(table)
    assert "\x1b" not in repr(table)
    assert "<b>" not in table._repr_html_()
