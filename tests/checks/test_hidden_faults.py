"""Faults that the bulk of a posterior does not show must not get "agree", and their right twins must."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp


def verify(model, claim, **options):
    return bp.verify(model, claim, sample=False, seed=0, **options)


@pytest.mark.slow
def test_one_value_among_a_million_is_found():
    with pm.Model() as model:
        k = pm.DiscreteUniform("k", 0, 999_999)
        pm.Potential("spike", 14.0 * pm.math.eq(k * 7919 % 1_000_003, 4242))
    assert verify(model, {"k": stats.randint(0, 10**6)}).verdict == "disagree"


def test_an_endless_support_is_tried_at_the_numbers_of_the_model():
    with pm.Model() as model:
        pm.Potential("spike", 14.0 * pm.math.eq(pm.Geometric("k", 1e-6), 617_283))
    assert verify(model, {"k": stats.geom(1e-6)}).verdict == "disagree"


@pytest.mark.slow
@pytest.mark.parametrize(("mean", "verdict"), [(0, "disagree"), (None, "agree")])
def test_a_branch_that_needs_two_parents_at_once(mean, verdict):
    with pm.Model() as model:
        pm.Normal("b", pm.Poisson("k", 3) + pm.Normal("a"))
    rare = 9

    def b(a, k):
        return stats.norm(mean if mean is not None and k == rare and a > 1.5 else a + k)

    assert verify(model, {"k": stats.poisson(3), "a": stats.norm(), "b": b}).verdict == verdict


class HomeMade:
    def __init__(self, slip):
        self.slip = slip

    def rvs(self, size=(), random_state=None):
        return stats.t.rvs(4, size=(*np.atleast_1d(size).astype(int), 2), random_state=random_state)

    def logpdf(self, x):
        return stats.t.logpdf(x, 4).sum(axis=-1) + self.slip


@pytest.mark.slow
def test_a_home_made_constant_does_not_pass_into_the_evidence():
    with pm.Model() as model:
        pm.StudentT("b", nu=4, shape=2)
    assert verify(model, {"b": HomeMade(0.01)}, log_evidence=-0.01).verdict == "disagree"
    assert verify(model, {"b": HomeMade(0)}, log_evidence=0).verdict == "agree"
    assert "the constant in the claim's log density" in verify(model, {"b": HomeMade(0.01)}).not_checked[0]
