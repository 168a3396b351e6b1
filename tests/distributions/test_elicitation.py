import mpmath
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_ppl as bp

LEVELS = st.tuples(st.floats(0.01, 0.45), st.floats(0.55, 0.99))
SHAPES = st.floats(-0.5, 7).map(lambda power: 10**power)


@given(SHAPES, SHAPES, LEVELS)
def test_a_beta_is_recovered_from_its_quantiles(alpha, beta, levels):
    alpha, beta = sorted([alpha, beta])
    prior = bp.beta_prior(*stats.beta.ppf(levels, alpha, beta), levels)
    assert prior == pytest.approx({"alpha": alpha, "beta": beta}, rel=1e-5)


@pytest.mark.parametrize(("lower", "upper"), [(0.2, 0.6), (1e-9, 0.5), (0.9, 0.999999), (1e-12, 1 - 1e-12)])
def test_the_quantiles_hold_in_high_precision(lower, upper):
    prior = bp.beta_prior(lower, upper)
    held = [float(mpmath.betainc(*prior.values(), 0, x, regularized=True)) for x in (lower, upper)]
    assert held == pytest.approx([0.025, 0.975], rel=1e-8)


@given(st.floats(-1e6, 1e6), st.floats(1e-2, 1e6), LEVELS)
def test_a_normal_has_the_quantiles_asked_for(lower, width, levels):
    model = bp.GaussianMean(x=[], noise_sd=1, **bp.normal_prior(lower, lower + width, levels))
    held = stats.norm.cdf([lower, lower + width], model.prior_mean, model.prior_sd)
    assert held == pytest.approx(levels, abs=1e-7)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.6, 0.2), "lower must be below upper"),
        ((0, 0.2), "lower must lie strictly"),
        ((0.1, 0.2, (0.9, 0.1)), "two rising numbers"),
        ((0.5, 0.5 + 1e-12), "shapes sum to"),
    ],
)
def test_impossible_quantiles_are_refused(arguments, message):
    with pytest.raises(bp.InputError, match=message):
        bp.beta_prior(*arguments)
