"""Models whose sharp, rare or moving parts are easily missed: each answer is right to its stated error."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayes_ppl as bp


@pytest.mark.parametrize("shape", [1, 2])
def test_a_predictive_that_is_sharper_than_the_nodes(shape):
    with pm.Model() as model:
        a = pm.StudentT("a", 5, shape=shape)[0]
        pm.Bernoulli("z", pm.math.sigmoid(10 * (a - 0.3)))
    truth = bp.derive(model)
    exact = stats.t(5).expect(lambda a: special.expit(10 * (a - 0.3)))
    assert abs(truth["z"].mean() - exact) <= truth.error_of("z") < 1e-4


def test_a_mean_across_a_kink_raises_the_stated_error():
    with pm.Model() as model:
        pm.Normal("x", abs(pm.Logistic("a", shape=2)[0] - 0.3), 1)
    truth = bp.derive(model)
    miss = abs(truth["x"].mean() - (2 * np.logaddexp(0, 0.3) - 0.3)) / truth["x"].std()
    assert miss <= truth.error < 3e-3


def test_a_cdf_across_a_jump_is_right_to_its_stated_error():
    with pm.Model() as model:
        pm.Normal("x", pt.switch(pm.StudentT("a", 5) > 0.3, 3.0, 0.0), 1)
    truth, share = bp.derive(model), stats.t.sf(0.3, 5)
    exact = share * stats.norm.cdf(-2) + (1 - share) * stats.norm.cdf(1)
    assert abs(truth["x"].cdf(1.0) - exact) <= truth.error_of("x") < 1e-2


@pytest.mark.parametrize(("values", "shift"), [(3000, 5.0), (2, 1e4)])
def test_a_conditional_that_differs_at_few_nodes_is_not_constant(values, shift):
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, values - 1) if values > 2 else pm.Bernoulli("k", 5e-7)
        pm.Normal("x", shift * (k % 2), 1)
    assert bp.derive(model)["x"].mean() == pytest.approx(shift * (0.5 if values > 2 else 5e-7))


@pytest.mark.parametrize("seed", range(3))
def test_a_dependence_that_shows_only_at_a_rare_value(seed):
    with pm.Model() as model:
        pm.Normal("x", pm.Bernoulli("z", 0.01) * pm.Gamma("g", 3, 1), 1)
    assert bp.derive(model, seed=seed)["x"].var() == pytest.approx(1 + 0.01 * 12 - 0.03**2, rel=1e-5)


@pytest.mark.slow
def test_a_rare_event_is_not_a_constant():
    with pm.Model() as model:
        pm.Deterministic("hit", pt.eq(pm.DiscreteUniform("k", 0, 999), 500))
        pm.Deterministic("near", abs(pm.Normal("x") - 0.3) < 0.002)
    truth = bp.derive(model)
    assert truth["hit"].mean() == pytest.approx(1e-3)
    assert abs(truth["near"].mean() - 0.004 * stats.norm.pdf(0.3)) <= truth.error_of("near") < 1e-3


@pytest.mark.slow
def test_a_sum_of_many_indicators_fits_in_memory():
    with pm.Model() as model:
        pm.Deterministic("n", pm.Bernoulli("z", pm.math.sigmoid(pm.StudentT("a", 5)), shape=17).sum())
    truth = bp.derive(model)
    assert abs(truth["n"].cdf(8) - 0.5) <= truth.error_of("n") < 1e-2


def test_a_wall_that_moves_with_discrete_variables():
    y, values = np.array([1.0, 1.1, 0.9]), np.arange(1, 5)[:, None]
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.DiscreteUniform("k", 1, 4, shape=3) * pm.LogNormal("width", 1, 1), observed=y)

    def density(width):
        return stats.lognorm.pdf(width, 1, 0, np.e) * ((y < values * width) / values / width).mean(0).prod()

    exact = integrate.quad(density, 0.2, 200, points=(y / values).ravel(), limit=200)[0]
    assert bp.derive(model).log_evidence == pytest.approx(np.log(exact), abs=1e-6)


@pytest.mark.slow
def test_a_wall_that_is_flat_only_near_the_mode():
    with pm.Model() as model:
        pm.Potential("wall", pt.switch(pm.StudentT("x", 5) < abs(pm.StudentT("a", 5, mu=1)), 0, -np.inf))
    truth = bp.derive(model)
    exact = stats.t(5, 1).expect(lambda a: stats.t.cdf(abs(a), 5))
    assert abs(truth.log_evidence - np.log(exact)) <= truth.error < 3e-3
