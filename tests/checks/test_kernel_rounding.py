"""Statistics that a right kernel leaves unchanged but for rounding must not count against it."""

import numpy as np
import pymc as pm
import pytest

import bayes_ppl as bp
from tests.oracles.gibbs import SAMPLERS


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_scores_of_shares_that_cancel_are_not_paired_with_the_labels(seed):
    lda = SAMPLERS["lda"]
    result = bp.check_kernel(lda.model(), lda.step(), tolerance=0.25, seed=seed, progress=False)
    assert result.verdict == "agree"


def test_a_reflection_that_keeps_a_product_is_not_blamed():
    with pm.Model() as model:
        x = 2 * pm.Bernoulli("signs", 0.5, shape=6) - 1
        pm.Normal("y", x[1:] * x[:-1], 1, observed=np.zeros(5))

    def flip(state, data, rng):
        return {"signs": 1 - state["signs"]}

    for seed in range(10):
        result = bp.check_kernel(model, flip, vectorised=True, steps=2000, seed=seed, progress=False)
        assert result.verdict != "disagree"
