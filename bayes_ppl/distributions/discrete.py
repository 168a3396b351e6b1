"""The discrete families that several models share."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core import inputs
from bayes_ppl.core.distribution import Discrete, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.numerics.special import log_beta_binomial, log_binomial, log_gamma_density

#: A tail of fewer values than this is summed.
_SHORT_TAIL = 2000


class Binomial(Discrete):
    """Successes in ``trials`` tries, each with probability ``rate``."""

    trials: Any
    rate: Any

    def support(self) -> tuple[Any, Any]:
        return 0, self.trials

    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        return np.where(ok, log_binomial(k, self.trials, self.rate), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        k = np.floor(x)
        inside = special.betaincc(np.maximum(k, 0) + 1, np.maximum(self.trials - k, 1), self.rate)
        return np.where(k < 0, 0.0, np.where(k >= self.trials, 1.0, inside))[()]

    def mean(self) -> Any:
        return self.trials * self.rate

    def var(self) -> Any:
        return self.mean() * (1 - self.rate)

    def mode(self) -> Any:
        return np.minimum(np.floor((self.trials + 1) * self.rate), self.trials)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.binomial(np.asarray(self.trials, dtype=np.int64), self.rate, shape)


class Poisson(Discrete):
    """Poisson with mean ``rate``."""

    rate: Any

    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        return np.where(ok, log_gamma_density(self.rate, k + 1, 1.0), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        return np.where(np.less(x, 0), 0.0, special.gammaincc(np.floor(np.maximum(x, 0)) + 1, self.rate))[()]

    def mean(self) -> Any:
        return self.rate

    def var(self) -> Any:
        return self.rate

    def mode(self) -> Any:
        return np.floor(self.rate)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.poisson(self.rate, shape)


class BetaBinomialCount(Discrete):
    """Successes in ``trials`` tries that share one Beta(alpha, beta) rate."""

    trials: Any
    alpha: Any
    beta: Any

    def support(self) -> tuple[Any, Any]:
        return 0, self.trials

    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        return np.where(ok, log_beta_binomial(k, self.trials, self.alpha, self.beta), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        k, n, a, b = np.broadcast_arrays(np.floor(x), self.trials, self.alpha, self.beta)
        found, cases = np.array(np.heaviside(k, 1), float), defaultdict(list)
        for index in np.flatnonzero((k >= 0) & (k < n)).tolist():
            cases[n.flat[index], a.flat[index], b.flat[index]].append(index)
        for case, indices in cases.items():
            distinct, where = np.unique(k.flat[indices], return_inverse=True)
            found.flat[indices] = _beta_binomial_cdf(distinct, *map(float, case))[where]
        return found[()]

    def mean(self) -> Any:
        return self.trials * Beta(self.alpha, self.beta).mean()

    def var(self) -> Any:
        return self.trials * (self.alpha + self.beta + self.trials) * Beta(self.alpha, self.beta).var()

    def mode(self) -> Any:
        peak = np.floor((self.trials + 1) * Beta(self.alpha, self.beta).mode())
        return np.minimum(peak, self.trials)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return Binomial(self.trials, rng.beta(self.alpha, self.beta, shape)).draw(rng, shape)


def _beta_binomial_cdf(k: Array, n: float, a: float, b: float) -> Array:
    """Return the CDF at increasing ``k`` below ``n``, by one running sum for those in a short tail."""
    short = k[k < _SHORT_TAIL].astype(int)
    sums = np.cumsum(np.exp(log_beta_binomial(np.arange(short.max(initial=-1) + 1.0), n, a, b)))
    return np.append(np.minimum(sums[short], 1), [_long_tail(each, n, a, b) for each in k[len(short) :]])


def _long_tail(k: float, n: float, a: float, b: float) -> float:
    """Integrate, as "at most k" means a rate below a Beta(k + 1, n - k)."""
    if k > n / 2:
        return 1 - _beta_binomial_cdf(np.array([n - k - 1]), n, b, a)[0]
    rate, threshold = Beta(a, b), Beta(k + 1, n - k)
    scores, weights = special.roots_hermitenorm(32)
    levels = np.clip(special.ndtr(scores), 1e-16, 1 - 1e-16)
    # Quantiles of the narrower Beta are the nodes, so that the other's CDF is smooth across them.
    values = threshold.sf(rate.ppf(levels)) if min(a, b) > k else rate.cdf(threshold.ppf(levels))
    return float(values @ weights / weights.sum())


class Tabulated(Discrete):
    """One variable on ``first, first + 1, ...``, from a table of normalised log probabilities."""

    log_probabilities: Array
    first: int = 0

    @classmethod
    @np.errstate(divide="ignore")
    def of(cls, probabilities: Array, first: int = 0) -> Tabulated:
        """Return the distribution that has these ``probabilities``, which sum to 1."""
        return cls(np.log(probabilities), first)

    shape = ()

    @cached_property
    def probabilities(self) -> Array:
        """The probability of each value, from ``first`` up."""
        return np.exp(self.log_probabilities)

    @cached_property
    def _cumulative(self) -> Array:
        total = np.cumsum(self.probabilities)
        total /= total[-1]
        return total

    def support(self) -> tuple[Any, Any]:
        return self.first, self.first + len(self.log_probabilities) - 1

    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        return np.where(ok, self.log_probabilities[k.astype(np.intp) - self.first], -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        index = np.clip(np.nan_to_num(np.floor(x)), *self.support()).astype(np.intp) - self.first
        return np.select([np.isnan(x), np.less(x, self.first)], [np.nan, 0.0], self._cumulative[index])[()]

    def ppf(self, q: Any) -> Any:
        inputs.require(
            "q", np.asarray(q), np.greater_equal(q, 0) & np.less_equal(q, 1), "lie between 0 and 1"
        )
        return self.first + np.searchsorted(self._cumulative, q)

    def mean(self) -> Any:
        return self.mode() + self._offsets() @ self.probabilities

    def var(self) -> Any:
        offsets = self._offsets()
        offsets -= offsets @ self.probabilities
        return np.square(offsets, out=offsets) @ self.probabilities

    def _offsets(self) -> Array:
        return np.arange(self.first - self.mode(), self.support()[1] + 1 - self.mode(), dtype=float)

    def mode(self) -> Any:
        return self.first + int(np.argmax(self.log_probabilities))

    def hdi(self, confidence: float = 0.95) -> tuple[Any, Any]:
        below = np.append(0, self._cumulative[:-1])
        wanted = below + inputs.probability("confidence", confidence) * (1 - 1e-14)
        ends = np.searchsorted(self._cumulative, wanted[wanted <= 1])
        start = int(
            np.argmin(ends - np.arange(len(ends)) - (self._cumulative[ends] - below[: len(ends)]) / 2)
        )
        return self.first + start, self.first + int(ends[start])

    def highest_probability_set(self, confidence: float = 0.95) -> Array:
        """Return the fewest values that together hold ``confidence``, in increasing order."""
        confidence = inputs.probability("confidence", confidence)
        # Values below this bound hold less than 1 - confidence between them, so they need no sorting.
        order = np.flatnonzero(self.probabilities >= (1 - confidence) / len(self.probabilities) / 2)
        order = order[np.argsort(-self.probabilities[order], kind="stable")]
        size = np.searchsorted(np.cumsum(self.probabilities[order]), confidence * (1 - 1e-14)) + 1
        return self.first + np.sort(order[:size])

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return np.asarray(self.first + np.searchsorted(self._cumulative, rng.random(shape), side="right"))
