"""Counts of events and of failures, and draws without replacement."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Discrete, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Beta
from bayes_ppl.distributions.discrete import BetaBinomialCount
from bayes_ppl.numerics.special import beta_below, log_beta_density, log_binomial

_SUMMED = 4096


class NegativeBinomial(Discrete):
    """Failures before ``successes`` successes, at ``odds`` failures to one. ``successes`` need not be whole.

    It is also a Poisson count whose mean is Gamma with shape ``successes`` and scale ``odds``.
    """

    successes: Any
    odds: Any

    @np.errstate(divide="ignore")
    def _chances(self) -> tuple[Any, Any]:
        return 1 / (1 + self.odds), 1 / (1 + np.divide(1.0, self.odds))

    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        p, q = self._chances()
        value = log_beta_density(p, self.successes, k + 1, q) - np.log(self.successes + k)
        return np.where(ok, value - np.log1p(self.odds), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        inside = beta_below(self.successes, np.floor(np.clip(x, 0, 1e300)) + 1, *self._chances())
        return np.where(np.less(x, 0), 0.0, np.where(np.isposinf(x), 1.0, inside))[()]

    def sf(self, x: Any) -> Any:
        inside = beta_below(np.floor(np.clip(x, 0, 1e300)) + 1, self.successes, *self._chances()[::-1])
        return np.where(np.less(x, 0), 1.0, np.where(np.isposinf(x), 0.0, inside))[()]

    def mean(self) -> Any:
        return self.successes * self.odds

    def var(self) -> Any:
        return self.mean() * (1 + self.odds)

    def mode(self) -> Any:
        return np.floor(np.maximum(self.successes - 1, 0) * self.odds)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        mean = rng.standard_gamma(self.successes, shape) * self.odds
        # NumPy's counts end near 9e18. Beyond 1e18 the Poisson noise is under a billionth of the mean.
        return np.where(mean < 1e18, rng.poisson(np.fmin(mean, 1e18), shape), mean)


class BetaNegativeBinomialCount(Discrete):
    """Failures before ``successes`` successes, in tries that share one Beta(alpha, beta) rate."""

    successes: float
    alpha: float
    beta: float

    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        after_a, after_b = self.alpha + self.successes, self.beta + k
        p, q = after_a / (after_a + after_b), after_b / (after_a + after_b)
        ratio = log_beta_density(p, self.alpha, self.beta, q) - log_beta_density(p, after_a, after_b, q)
        return np.where(ok, NegativeBinomial(self.successes, q / p).logpdf(k) + ratio, -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        k = np.floor(np.asarray(x, dtype=float))
        result = np.heaviside(k, 1.0, out=np.empty(k.shape))
        near, far = (k >= 0) & (k < _SUMMED), (k >= _SUMMED) & (k < np.inf)
        if near.any():
            result[near] = np.cumsum(self.pmf(np.arange(k[near].max() + 1)))[k[near].astype(np.intp)]
        result[far] = [self._far(each) for each in k[far]]
        return np.minimum(result, 1)[()]

    def _far(self, k: float) -> float:
        """Integrate: "at most k failures" means a rate above an independent Beta(successes, k + 1)."""
        rate, threshold = (self.alpha, self.beta), (self.successes, k + 1)
        # The Beta with the narrower log odds gives the nodes, so that the other's CDF is smooth across them.
        over_rate = special.polygamma(1, rate).sum() < special.polygamma(1, threshold).sum()
        (a, b), other = (rate, threshold) if over_rate else (threshold[::-1], rate[::-1])
        scores = np.linspace(-8, 8, 257)
        levels, weights = special.ndtr(scores), special.softmax(-(scores**2) / 2)
        node, rest = special.betaincinv(a, b, levels), special.betainccinv(b, a, levels)
        # Under tiny shapes a node underflows. So near an end, each tail is a plain power of the node.
        low, high = _matching_tail(levels, a, b, *other), _matching_tail(levels[::-1], b, a, *other[::-1])
        values = np.select([node < 1e-100, rest < 1e-100], [low, 1 - high], beta_below(*other, node, rest))
        return float(values @ weights)

    @np.errstate(divide="ignore")
    def mean(self) -> Any:
        return self.successes * self.beta / np.maximum(self.alpha - 1, 0)

    @np.errstate(divide="ignore")
    def var(self) -> Any:
        r, a, b = self.successes, self.alpha, self.beta
        return self.mean() * (r + a - 1) * (b + a - 1) / (a - 1) / (a - 2) if a > 2 else np.inf

    def mode(self) -> Any:
        return np.floor(max(self.successes - 1, 0) * max(self.beta - 1, 0) / (self.alpha + 1))

    @np.errstate(divide="ignore", over="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        rate = Beta(self.alpha, self.beta).draw(rng, shape)
        return NegativeBinomial(self.successes, (1 - rate) / rate).draw(rng, shape)


def _matching_tail(tail: Array, a: float, b: float, c: float, d: float) -> Array:
    """Return the lower tail of Beta(c, d) at the tiny point where that of Beta(a, b) is ``tail``."""
    log_point = (np.log(tail * a) + special.betaln(a, b)) / a
    return np.exp(np.minimum(c * log_point - np.log(c) - special.betaln(c, d), 0))


class HypergeometricCount(Discrete):
    """Successes in ``trials`` draws without replacement from a ``population`` with ``total`` of them."""

    population: Any
    total: Any
    trials: Any

    def support(self) -> tuple[Any, Any]:
        return np.maximum(self.trials - self.population + self.total, 0), np.minimum(self.total, self.trials)

    def logpdf(self, x: Any) -> Any:
        ok, k = self.possible(x)
        # Two Binomials with a common rate, given their sum. The rate cancels; this one keeps all tame.
        p = (self.trials + 0.5) / (self.population + 1)
        value = log_binomial(k, self.total, p) + log_binomial(
            self.trials - k, self.population - self.total, p
        )
        return np.where(ok, value - log_binomial(self.trials, self.population, p), -np.inf)[()]

    def cdf(self, x: Any) -> Any:
        low, high = self.support()
        k, others = np.clip(np.floor(x), low, high), self.population - self.total
        # In a shuffled row, the failures that follow success number k + 1 are Beta-Binomial.
        later = BetaBinomialCount(others, np.maximum(self.total - k, 1), k + 1).cdf(others - self.trials + k)
        return np.where(np.less(x, low), 0.0, np.where(k == high, 1.0, later))[()]

    def mean(self) -> Any:
        return self.trials * self.total / self.population

    def var(self) -> Any:
        unseen = (self.population - self.trials) / np.maximum(self.population - 1, 1)
        return self.mean() * (1 - self.total / self.population) * unseen

    def mode(self) -> Any:
        return np.floor((self.trials + 1.0) * (self.total + 1) / (self.population + 2))

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        total = np.asarray(self.total, dtype=np.int64)
        return np.asarray(rng.hypergeometric(total, int(self.population) - total, self.trials, shape))


class Category(Discrete):
    """The index of one category, drawn with the probabilities on the last axis of ``shares``."""

    shares: Array

    @property
    def shape(self) -> Shape:
        return self.shares.shape[:-1]

    def support(self) -> tuple[Any, Any]:
        return 0, self.shares.shape[-1] - 1

    def _look_up(self, table: Array, index: Array) -> Array:
        rows = np.arange(np.prod(self.shape, dtype=int)).reshape(self.shape)
        return table.reshape(-1, table.shape[-1])[rows, index.astype(np.intp)]

    @np.errstate(divide="ignore")
    def logpdf(self, x: Any) -> Any:
        ok, index = self.possible(x)
        return np.where(ok, self._look_up(np.log(self.shares), index), -np.inf)[()]

    def _cumulative(self) -> Array:
        total = np.cumsum(self.shares, axis=-1)
        return total / total[..., -1:]

    def cdf(self, x: Any) -> Any:
        inside = self._look_up(self._cumulative(), np.clip(np.nan_to_num(x), *self.support()))
        return np.select([np.isnan(x), np.less(x, 0)], [np.nan, 0.0], inside)[()]

    def mean(self) -> Any:
        return self.shares @ np.arange(self.shares.shape[-1])

    def var(self) -> Any:
        offsets = np.arange(self.shares.shape[-1]) - np.expand_dims(self.mean(), -1)
        return np.sum(self.shares * offsets**2, axis=-1)

    def mode(self) -> Any:
        return np.argmax(self.shares, axis=-1)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        # Bisect, for all draws at once, for the first cumulative share above a uniform.
        cumulative, uniform = self._cumulative(), rng.random(shape)
        last = self.support()[1]
        index = np.zeros(shape, dtype=np.intp)
        for bit in reversed(range(last.bit_length())):
            index += (self._look_up(cumulative, np.minimum(index + (1 << bit) - 1, last)) <= uniform) << bit
        return index


class Shifted(Discrete):
    """A ``count`` plus the whole number ``by``."""

    count: Discrete
    by: Any

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(self.count.shape, np.shape(self.by))

    def support(self) -> tuple[Any, Any]:
        low, high = self.count.support()
        return low + self.by, high + self.by

    def logpdf(self, x: Any) -> Any:
        return self.count.logpdf(np.subtract(x, self.by))

    def cdf(self, x: Any) -> Any:
        return self.count.cdf(np.subtract(x, self.by))

    def mean(self) -> Any:
        return self.count.mean() + self.by

    def var(self) -> Any:
        return self.count.var()

    def mode(self) -> Any:
        return self.count.mode() + self.by

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.count.draw(rng, shape) + self.by
