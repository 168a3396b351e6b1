"""Samplers with the bugs that home-made ones really have. Each returns the referee's result for a seed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import bayes_ppl as bp
from analyses.referee import without_jacobian
from bayes_ppl.core.inputs import Array
from tests.oracles.chains import normal_scores

TWO_MODES = stats.Mixture([stats.Normal(mu=-8), stats.Normal(mu=8)])


def metropolis(
    log_density: Callable[[Array], Array], start: Any, step: float, seed: int, draws: int = 5000
) -> Array:
    """Return four random-walk chains, after a warm-up."""
    rng = np.random.default_rng(seed)
    x, chains = np.zeros(4) + start, []
    for _ in range(200 + draws):
        proposal = x + step * rng.standard_normal(4)
        x = np.where(np.log(rng.random(4)) < log_density(proposal) - log_density(x), proposal, x)
        chains.append(x)
    return np.transpose(chains[200:])


def missing_jacobian(seed: int) -> bp.Result:
    """A missing Jacobian on the logit scale."""
    draws = {"theta": without_jacobian(5000, seed)}
    return bp.compare(bp.BetaBinomial(successes=1, trials=3), draws=draws, seed=seed)


def missing_hastings_ratio(seed: int) -> bp.Result:
    """Multiplicative proposals without the Hastings ratio."""
    logs = metropolis(lambda z: 19 * z - 5 * np.exp(z), 1, 0.5, seed)
    return bp.check_draws({"rate": np.exp(logs)}, {"rate": stats.gamma(20, scale=1 / 5)})


def _two_modes(start: Any, seed: int) -> bp.Result:
    draws = metropolis(lambda x: np.logaddexp(-((x - 8) ** 2) / 2, -((x + 8) ** 2) / 2), start, 2, seed)
    return bp.check_draws({"x": draws}, {"x": TWO_MODES})


def missed_mode(seed: int) -> bp.Result:
    """A mode that every chain misses."""
    return _two_modes(8, seed)


def separate_modes(seed: int) -> bp.Result:
    """Two chains in each of two modes."""
    return _two_modes([-8, -8, 8, 8], seed)


def stuck_chains(seed: int) -> bp.Result:
    """Chains that never accept a proposal."""
    start = np.random.default_rng(seed).standard_normal(4)
    return bp.check_draws({"x": metropolis(lambda x: -(x**2) / 2, start, 1e9, seed)}, {"x": stats.norm()})


def shuffled_pairing(seed: int) -> bp.Result:
    """Right marginals, shuffled apart."""
    exact = bp.Gaussian(x=[1, 2, 3], prior_mean=0, prior_count=1, prior_shape=1, prior_scale=1).solve()
    rng = np.random.default_rng(seed)
    return bp.check_draws(
        {n: rng.permutation(v).reshape(4, -1) for n, v in exact.draw(4000, rng).items()}, exact
    )


def stale_gibbs(seed: int) -> bp.Result:
    """A Gibbs sampler that conditions on last sweep's values."""
    rng, x, chains = np.random.default_rng(seed), np.zeros((4, 2)), []
    for _ in range(1100):
        x = 0.6 * x[:, ::-1] + 0.8 * rng.standard_normal((4, 2))
        chains.append(x)
    exact = stats.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]])
    return bp.check_draws({"x": np.stack(chains[100:], axis=1)}, {"x": exact})


def unadjusted_langevin(seed: int) -> bp.Result:
    """Langevin steps of 0.5 with no Metropolis correction."""
    draws = normal_scores(np.random.default_rng(seed), 0.5, (4, 1000)) / np.sqrt(0.75)
    return bp.check_draws({"x": draws}, {"x": stats.norm()})


def warm_up_kept(seed: int) -> bp.Result:
    """Warm-up draws left in."""
    draws = normal_scores(np.random.default_rng(seed), 0.4, (4, 1000)) + 30 * 0.4 ** np.arange(1000)
    return bp.check_draws({"x": draws}, {"x": stats.norm()})


def centred_funnel(seed: int) -> bp.Result:
    """NUTS on a centred funnel."""
    import pymc as pm

    with pm.Model() as funnel:
        pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, 3) / 2), shape=9)
    claim = {"v": stats.norm(0, 3), "x": lambda v: stats.norm(np.zeros(9), np.exp(v / 2))}
    return bp.verify(funnel, claim, seed=seed)


#: Those that need no compiler.
HOME_MADE = (
    missing_jacobian,
    missing_hastings_ratio,
    missed_mode,
    separate_modes,
    stuck_chains,
    shuffled_pairing,
    stale_gibbs,
    unadjusted_langevin,
    warm_up_kept,
)
