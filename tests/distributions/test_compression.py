import numpy as np
import pytest

from bayes_ppl.distributions.compression import RUN, condensed
from bayes_ppl.distributions.continuous import Gamma, Normal, StudentT
from bayes_ppl.distributions.lifetimes import BetaPrime
from bayes_ppl.distributions.mixture import Mixture

RNG = np.random.default_rng(0)
N = np.arange(1.0, 17 * RUN + 100) + 100_000
SUMS = 300_000 + RNG.poisson(3, N.size).cumsum()
WEIGHTS = RNG.dirichlet(np.ones(N.size))
CLOSE = [
    Normal(SUMS / N - 3, (3 / N) ** 0.5),
    StudentT(N, SUMS / N, N**-0.5 * (SUMS / N)[::-1]),
    Gamma(SUMS, N),
    BetaPrime(SUMS, SUMS[::-1], N[::-1] / N),
    Normal(np.zeros(N.size), 1.0),
]


@pytest.mark.parametrize("components", CLOSE, ids=lambda each: type(each).__name__)
def test_similar_components_give_way_to_a_few_with_the_same_quantiles(components):
    whole = Mixture(WEIGHTS, components)
    assert len(whole._condensed.weights) < N.size / 3
    levels = np.array([0.025, 0.6])
    np.testing.assert_allclose(whole.cdf(whole.ppf(levels)), levels, rtol=1e-10)


def test_components_that_lie_far_apart_are_kept():
    components = Normal(RNG.normal(0, 5, N.size), 1.0)
    weights, kept = condensed(WEIGHTS, components)
    np.testing.assert_array_equal(weights, WEIGHTS)
    np.testing.assert_array_equal(kept.loc, components.loc)
