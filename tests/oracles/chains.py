"""Chains whose distribution and autocorrelation are known, and the referee's verdicts on them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import signal, special, stats

import bayes_ppl as bp
from bayes_ppl.core.inputs import Array

TARGETS: dict[str, Any] = {
    "Normal": stats.norm(),
    "exponential": stats.expon(),
    "log-normal, sd 2": stats.lognorm(2),
    "Cauchy": stats.cauchy(),
    "Poisson(3)": stats.poisson(3),
    "Bernoulli(0.03)": stats.bernoulli(0.03),
    "70 Normals": stats.norm(np.arange(70.0)),
}


def normal_scores(
    rng: np.random.Generator, correlation: float, shape: tuple[int, ...], sticky: bool = False
) -> Array:
    """Return stationary standard Normal chains, (chain, draw, ...), with this lag-1 correlation.

    They are autoregressive or, if ``sticky``, repeat their last value as a Metropolis sampler does.
    """
    noise = rng.standard_normal(shape)
    if sticky:
        steps = np.arange(shape[1]).reshape(-1, *[1] * (len(shape) - 2))
        return np.take_along_axis(
            noise, np.maximum.accumulate(steps * (rng.random(shape) > correlation), axis=1), 1
        )
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


@dataclass(frozen=True)
class Case:
    """Four chains of 1,000 draws from a target; their normal scores may be shifted or stretched."""

    target: str
    correlation: float
    sticky: bool = False
    shift: float = 0.0
    stretch: float = 1.0

    def draws(self, rng: np.random.Generator) -> Array:
        """Return one set of chains."""
        target = TARGETS[self.target]
        scores = normal_scores(rng, self.correlation, (4, 1000, *np.shape(target.median())), self.sticky)
        return target.ppf(special.ndtr(self.shift + self.stretch * scores))

    def tally(self, runs: int, seed: int) -> Counter[str]:
        """Count each verdict, and rejections at 5% by a plain KS test and by one thinned to the ESS."""
        rng, target = np.random.default_rng(seed), TARGETS[self.target]
        thinning = max(1, int(np.ceil((1 + self.correlation) / (1 - self.correlation))))
        counts: Counter[str] = Counter()
        for _ in range(runs):
            draws = self.draws(rng)
            counts[bp.check_draws({"x": draws}, {"x": target}).verdict] += 1
            if self.target == "Normal":
                for name, kept in (("plain KS", draws), ("thinned KS", draws[:, ::thinning])):
                    counts[name] += stats.kstest(kept.ravel(), target.cdf, method="asymp").pvalue < 0.05
        return counts
