"""Statistics that a right kernel leaves unchanged but for rounding must not count against it."""

import pytest

import bayes_ppl as bp
from tests.oracles.gibbs import SAMPLERS


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_scores_of_shares_that_cancel_are_not_paired_with_the_labels(seed):
    lda = SAMPLERS["lda"]
    result = bp.check_kernel(lda.model(), lda.step(), tolerance=0.25, seed=seed, progress=False)
    assert result.verdict == "agree"
