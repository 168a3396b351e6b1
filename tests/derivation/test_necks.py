"""Centred hierarchies whose prior on the spread puts much of the posterior deep in the funnel's neck."""

import numpy as np
import pymc as pm
import pytest
from scipy import special

import bayes_ppl as bp

EFFECTS = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
ERRORS = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])


def schools(count, shape, rate, inflation=lambda: 1):
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 50), pm.Gamma("tau", shape, rate), shape=count)
        pm.Normal("y", theta, ERRORS[:count] * inflation(), observed=EFFECTS[:count])
    return model


def moments_of_mu(count, shape, rate):
    y, log_tau = EFFECTS[:count], np.linspace(-300, 20, 16_001)
    v = np.exp(2 * log_tau)[:, None] + ERRORS[:count] ** 2
    precision, pull = (1 / v).sum(axis=1) + 50**-2, (y / v).sum(axis=1)
    fit = pull**2 / precision - np.log(precision) - (np.log(v) + y**2 / v).sum(axis=1)
    weights = special.softmax(shape * log_tau - rate * np.exp(log_tau) + fit / 2)
    mean = weights @ (pull / precision)
    return mean, np.sqrt(weights @ (1 / precision + (pull / precision - mean) ** 2))


@pytest.mark.parametrize("design", [(8, 0.15, 0.1), (1, 0.5, 0.001), (3, 0.5, 0.1)])
def test_the_mass_in_the_neck_counts_in_full(design):
    mean, sd = moments_of_mu(*design)
    for seed in range(3):
        truth = bp.derive(schools(*design), seed=seed)
        assert (truth["mu"].mean(), truth["mu"].std()) == pytest.approx((mean, sd), abs=1e-6 * sd)
        assert truth.error < 1e-6


def called_improper(model, seed):
    try:
        bp.derive(model, seed=seed, progress=False, patience=0.2)
    except bp.DeriveError as refusal:
        return refusal.improper
    return False


@pytest.mark.slow
@pytest.mark.parametrize(("count", "seed"), [(3, 0), (3, 2), (4, 0), (4, 1)])
def test_a_neck_that_rounding_hides_is_not_called_improper(count, seed):
    """These searches give up the Normal block, and then climb into the neck."""
    assert not called_improper(schools(count, 0.15, 0.1, lambda: pm.LogNormal("inflation", 0, 0.3)), seed)
