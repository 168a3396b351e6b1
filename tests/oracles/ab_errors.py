"""Random A/B tests, and the solver's errors on them against high precision.

Rows are solved under ``trust_model``, as the oracles are for the model's own shape and not for the bootstrap.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

import bayes_ppl as bp
from bayes_ppl.distributions.continuous import Beta
from tests.oracles import ab as oracles

#: A model, with its true probabilities of being best and its true losses.
type Case = tuple[Any, tuple[list[float], list[float]]]
#: Relative errors are measured down to here.
FAR_TAIL = 1e-250


def _log_uniform(rng: np.random.Generator, low: float, high: Any, size: int | None = None) -> Any:
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def _rates_case(exceeds: oracles.Exceeds, k: Any, n: Any, alpha: Any, beta: Any, digits: int) -> Case:
    model = bp.ABTest(successes=k, trials=n, alpha=alpha, beta=beta)
    with mp.workdps(digits):
        shapes = [
            shape
            for i, (a, b) in enumerate(np.broadcast_to(np.transpose([alpha, beta]), (2, 2)))
            for shape in (mp.mpf(a) + int(k[i]), mp.mpf(b) + int(n[i] - k[i]))
        ]
    return model, oracles.two_rates(exceeds, shapes, digits)


def like_arms(rng: np.random.Generator) -> Case:
    """Up to 1e12 trials, whose counts differ by up to 300, under priors from 1e-3 to 1e9."""
    counts = np.floor(_log_uniform(rng, 0.1, rng.choice([1e3, 1e12]), 2))
    others = np.maximum(counts + np.trunc(_log_uniform(rng, 0.5, 300, 2) * rng.choice([-1, 1], 2)), 0)
    k, failures = np.transpose([counts, others])
    alpha, beta = _log_uniform(rng, 1e-3, rng.choice([3, 1e9]), 2)
    return _rates_case(oracles.by_steps, k, k + failures, alpha, beta, 320)


def unlike_arms(rng: np.random.Generator) -> Case:
    """An arm with at most 300 successes against one of any size and rate."""
    k = np.floor([_log_uniform(rng, 0.3, 300), _log_uniform(rng, 0.1, 1e12)])
    failures = np.floor(_log_uniform(rng, 0.1, 1e12, 2))
    if rng.random() < 0.5:  # Give them like rates, so that a narrow posterior sits inside a wide one.
        failures[1] = min(np.floor(k[1] * (failures[0] + 1) / (k[0] + 1) * rng.lognormal()), 1e12)
    prior = _log_uniform(rng, 1e-3, 10, 3)
    return _rates_case(oracles.by_sum, k, k + failures, [1, prior[0]], prior[1:], 320)


def huge_arms(rng: np.random.Generator) -> Case:
    """From 1e11 to 1e14 trials, a few standard errors apart."""
    n, rate = np.floor(_log_uniform(rng, 1e11, 1e14, 2)), rng.uniform(0.02, 0.98)
    k = np.floor(n * rate + 2 * rng.standard_normal(2) * np.sqrt(n * rate * (1 - rate)))
    return _rates_case(oracles.by_cumulants, k, n, 1, 1, 60)


def many_arms(rng: np.random.Generator) -> Case:
    """From 3 to 6 arms of up to 20 trials."""
    n = rng.integers(0, 21, rng.integers(3, 7))
    k = rng.integers(0, n + 1)
    return bp.ABTest(successes=k, trials=n), oracles.many_rates(k.tolist(), n.tolist())


def counts(rng: np.random.Generator) -> Case:
    """Up to 300 events, in units from 1e-9 to 1e9, under prior shapes from 1e-3."""
    k, shape = np.floor(_log_uniform(rng, 0.2, 300, 2)), _log_uniform(rng, 1e-3, 10)
    exposure = (k + 1) * rng.lognormal(0, 1, 2) * _log_uniform(rng, 1e-9, 1e9)
    model = bp.ABCounts(counts=k, exposure=exposure, arms=["A", "B"], prior_shape=shape)
    return model, oracles.two_gammas(shape + k, model.prior_rate + exposure, 1)


def waiting(rng: np.random.Generator) -> Case:
    """From 1 to 300 waiting times an arm, in units from 1e-9 to 1e9."""
    sizes, shape = _log_uniform(rng, 1, 300, 2).astype(int), _log_uniform(rng, 0.11, 10)
    arms = np.repeat([0, 1], sizes)
    x = rng.exponential(rng.lognormal(0, 1, 2)[arms]) * _log_uniform(rng, 1e-9, 1e9)
    model = bp.ABWaiting(x=x, arms=arms, prior_shape=shape, trust_model=True)
    return model, oracles.two_gammas(shape + sizes, model.prior_rate + np.bincount(arms, x), -1)


def errors(case: Case) -> tuple[float, float, float]:
    """Return the absolute and relative errors of ``prob_best``, and the relative error of the loss."""
    model, (best, loss) = case
    posterior = model.solve()
    gap = np.abs(posterior.prob_best - best)
    loss_gap = np.abs(posterior.expected_loss - loss) / np.maximum(loss, FAR_TAIL)
    return gap.max(), (gap / np.maximum(best, FAR_TAIL)).max(), loss_gap.max()


def lift_error(rng: np.random.Generator) -> float:
    """Return the true probability below a quantile of the lift of two Gammas or two Betas, less its level."""
    level, relative = rng.choice([0.001, 0.025, 0.5, 0.975]), rng.random() < 0.5
    if relative:
        model = counts(rng)[0].replace(prior_shape=_log_uniform(rng, 0.5, 10))
        posterior = model.solve()
        (a, c), (r, s) = posterior["rate"].alpha, posterior["rate"].rate
        return float(
            abs(oracles.gamma_exceeds(a, r / (1 + posterior.lift(relative=True).ppf(level)), c, s) - level)
        )
    # Against Beta(c, 1), whose distribution function is a power, the other arm may be of any size.
    (k, failures), c = np.floor(_log_uniform(rng, 0.5, 1e9, 2)), _log_uniform(rng, 0.3, 5)
    posterior = bp.ABTest(successes=[k, 0], trials=[k + failures, 0], alpha=[1, c]).solve()
    lift, theta = float(posterior.lift().ppf(level)), Beta(k + 1, failures + 1)
    with mp.workdps(25):
        scale = mp.log(mp.beta(k + 1, failures + 1))
        breaks = np.append(
            theta.mean() + theta.std() * np.array([-40, -8, -3, 0, 3, 8, 40]), [-lift, 1 - lift]
        )
        below = mp.quad(
            lambda x: (x**k * (1 - x) ** failures) * mp.exp(-scale) * min(max(x + lift, 0), 1) ** c,
            np.unique(np.clip(breaks, 0, 1)).tolist(),
        )
    return float(abs(below - level))


def normal_error(rng: np.random.Generator) -> float:
    """Return the error of ``prob_best`` for Gaussian arms, at offsets to 1e9 and scales from 1e-9 to 1e9."""
    arms = np.repeat([0, 1], _log_uniform(rng, 1, 2000, 2).astype(int))
    x = rng.normal(0.2 * arms, rng.lognormal(0, 1, 2)[arms]) + rng.choice([0, 1e9])
    posterior = bp.ABNormal(x=x * _log_uniform(rng, 1e-9, 1e9), arms=arms, trust_model=True).solve()
    mu: Any = posterior["mu"]
    narrow, wide = np.argsort(mu.scale)
    shift, ratio = (mu.loc[narrow] - mu.loc[wide]) / mu.scale[wide], mu.scale[narrow] / mu.scale[wide]
    n, m = mu.df[narrow], mu.df[wide]

    def wins(t: Any) -> Any:
        z = shift + ratio * t
        below = 0.5 + mp.sign(z) * mp.betainc(0.5, m / 2, 0, z * z / (m + z * z), regularized=True) / 2
        return (1 + t * t / n) ** (-(n + 1) / 2) * below

    reach = mp.inf if n < 30 else 15
    with mp.workdps(13):
        true = mp.quad(wins, [-reach, -4, 0, 4, reach]) / mp.sqrt(n) / mp.beta(0.5, n / 2)
    return float(abs(posterior.prob_best[narrow] - true))


FAMILIES: dict[str, list[Callable[[np.random.Generator], Case]]] = {
    "ab-test": [like_arms, unlike_arms, huge_arms, many_arms],
    "ab-counts": [counts],
    "ab-waiting": [waiting],
}
