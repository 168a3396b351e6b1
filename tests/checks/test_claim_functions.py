"""A function in a claim means what it gives for one value of each parent, however it is called."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_ppl as bp
from bayes_ppl.checks.claim import as_joint


def verdict(mean, function, shape=()):
    with pm.Model() as model:
        pm.Normal("b", mean(pm.Normal("a", shape=shape)))
    return bp.verify(model, {"a": stats.norm(np.zeros(shape)), "b": function}, sample=False, seed=0).verdict


def test_a_rare_branch_is_taken_for_each_draw_alone():
    assert verdict(lambda a: a, lambda a: stats.norm(9.0 if np.all(a > 2) else a)) == "disagree"
    assert verdict(lambda a: a, lambda a: stats.norm(a + np.clip(np.min(a) - 2, 0, None))) == "disagree"
    capped = verdict(lambda a: pm.math.minimum(a, 2.5), lambda a: stats.norm(2.5 if np.any(a > 2.5) else a))
    assert capped == "agree"


@pytest.mark.parametrize("size", [2, 7])
@pytest.mark.slow
def test_a_vector_as_long_as_the_trial_is_not_taken_for_its_draws(size):
    assert verdict(lambda a: a, lambda a: [stats.norm(a[i]) for i in range(size)], (size,)) == "agree"


@pytest.mark.parametrize(
    "function",
    [
        lambda a: stats.norm(a, np.sqrt(a)),
        lambda a: stats.gamma(1 + a, scale=1 / a),
        lambda a: stats.truncnorm(-a, a),
        lambda a: stats.binom(5, 1 / (1 + a)),
        lambda a: stats.Normal(mu=a, sigma=a),
        lambda a: bp.distributions.Normal(a, a),
    ],
)
def test_ordinary_functions_take_all_draws_at_once(function):
    assert as_joint({"a": stats.gamma(3), "b": function}).vectorised


def test_a_function_that_works_in_place_leaves_the_draws_alone():
    def doubled(a):
        a *= 2
        return stats.norm(a)

    values = {"a": np.ones(3), "b": np.full(3, 2.0)}
    as_joint({"a": stats.norm(), "b": doubled}).log_density(values)
    assert (values["a"] == 1).all()


def test_a_von_mises_on_a_line_keeps_its_own_turn():
    with pm.Model() as model:
        pm.Potential("y", -2 * pm.math.cos(pm.Uniform("angle", 0, 2 * np.pi)))
    claim = {"angle": stats.vonmises_line(2, loc=np.pi)}
    assert bp.verify(model, claim, sample=False, seed=0).verdict == "agree"
