"""The Beta-Binomial likelihood of many groups at many population parameters."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.models.hierarchical.rates.counts import Counts
from bayes_ppl.numerics.arrays import slices
from bayes_ppl.numerics.special import log_binomial, stirling_remainder

#: Up to these many trials in one group and in all, rounding spares differences of log-gamma values.
_MODEST_TRIALS, _MODEST_TOTAL = 50_000, 1e9
_BLOCK = 1 << 14


class BetaBinomialLikelihood(Counts):
    """Groups with ``k`` successes and ``f`` failures in ``n`` trials, each occurring ``repeats`` times."""

    def __init__(self, k: Array, n: Array, repeats: Array) -> None:
        super().__init__(k, n, repeats)
        self.f = n - k
        self._modest = n.max() <= min(_MODEST_TRIALS, _MODEST_TOTAL / repeats.sum())

    @cached_property
    def _values(self) -> list[tuple[Array, Array, Array]]:
        """For k, f and n: the distinct values, which one each pair has, and how many groups have each."""
        found = (np.unique(column, return_inverse=True) for column in (self.k, self.f, self.n))
        return [(values, which, np.bincount(which, self.repeats)) for values, which in found]

    def log_likelihood(self, u: Array, v: Array) -> Array:
        if not self._modest:
            flat_u, flat_v = u.ravel(), np.repeat(v, u.shape[1])
            each = (self.each(flat_u[part], flat_v[part]) for part in slices(u.size, len(self), _BLOCK))
            return np.concatenate([block @ self.repeats for block in each]).reshape(u.shape)
        # Terms in k, in f and in n are summed apart, each in the form that keeps those sums small.
        result, m, rest, size = np.empty(u.shape), special.expit(u), special.expit(-u), np.exp(v)[:, None]
        low = size[:, 0] < self.n.max() / 30
        for rows, term in ((low, _log_choices), (~low, _log_excess)):
            if rows.any():
                shapes = size[rows] * m[rows], size[rows] * rest[rows], size[rows]
                first, second, both = (self._sum(term, *each) for each in enumerate(shapes))
                result[rows] = first + second - both
        result[~low] += self._log_shared(m[~low], rest[~low])
        return result

    def _sum(self, term: Callable[[Array, Array], Array], column: int, shape: Array) -> Array:
        values, _, groups = self._values[column]
        flat = shape.ravel()
        sums = [term(flat[part], values) @ groups for part in slices(flat.size, len(values), _BLOCK)]
        return np.concatenate(sums).reshape(shape.shape)

    def log_pooled(self) -> float:
        k, n, _ = self._totals
        return float(self._log_shared(k / n, (n - k) / n))

    def _log_shared(self, rate: Any, rest: Any) -> Array:
        """Return the log probability of all the data if every group has one ``rate``, or ``1 - rest``."""
        k, n, given_total = self._totals
        return log_binomial(k, n, rate, rest) + given_total

    @cached_property
    def _totals(self) -> tuple[float, float, float]:
        """All successes, all trials, and the log probability that so many fall to the groups as they did."""
        k, n = float(self.k @ self.repeats), float(self.n @ self.repeats)
        rate, rest = (k + 0.5) / (n + 1), (n - k + 0.5) / (n + 1)
        return k, n, log_binomial(self.k, self.n, rate, rest) @ self.repeats - log_binomial(k, n, rate, rest)

    def each(self, u: Array, v: Array) -> Array:
        m, rest, size = special.expit(u), special.expit(-u), np.exp(v)
        if self._modest:
            first, second, both = (
                np.take(_log_choices(shape, values), which, axis=1)
                for shape, (values, which, _) in zip((size * m, size * rest, size), self._values, strict=True)
            )
            first += second
            first -= both
            return first
        result = np.empty((len(u), len(self)))
        for rows in slices(len(u), len(self), _BLOCK):
            for pairs in slices(len(self), 1, _BLOCK):
                result[rows, pairs] = self._by_deviance(pairs, *(x[rows, None] for x in (m, rest, size)))
        return result

    @cached_property
    def _raw(self) -> Array:
        """Each raw rate and its complement, the same with 1 in place of 0, and the Binomial's peak."""
        rates = np.where(self.n > 0, np.stack([self.k, self.f]) / np.maximum(self.n, 1), 0.5)
        return np.stack([*rates, *np.where(rates > 0, rates, 1), log_binomial(self.k, self.n, *rates)])

    def _by_deviance(self, part: slice, m: Array, m_rest: Array, size: Array) -> Array:
        """Apply Stirling's formula about the posterior mean, so that the huge terms cancel on paper."""
        k, f, n, r, r_rest, *divisors, peak = (each[part] for each in (self.k, self.f, self.n, *self._raw))
        total = size + n
        gap = (m * r_rest - m_rest * r) / total
        value = peak - _remainder(total) - np.log1p(n / size) / 2
        for count, mean, raw, sign in ((k, m, divisors[0], 1), (f, m_rest, divisors[1], -1)):
            before = size * mean
            after = before + count
            value += count * _log_ratio(gap * (sign * size) / raw, after, total, raw)
            value += (before - 0.5) * _log_ratio(gap * (-sign / mean) * n, after, total, mean)
            value += _remainder(after)
        return value - (_remainder(size * m) + _remainder(size * m_rest) - _remainder(size))


def _log_choices(shape: Array, count: Array) -> Array:
    """Return ``log Gamma(shape + count) - log Gamma(shape) - log(count!)``, with a row for each shape."""
    result, large = np.empty((len(shape), len(count))), shape > _MODEST_TRIALS
    result[~large] = special.gammaln(shape[~large, None] + count) - special.gammaln(shape[~large, None])
    if large.any():
        result[large] = _log_excess(shape[large], count) + count * np.log(shape[large, None])
    result -= special.gammaln(count + 1)
    return result


def _log_excess(shape: Array, count: Array) -> Array:
    """Return ``log Gamma(shape + count) - log Gamma(shape) - count log(shape)``, a row for each shape."""
    shape = shape[:, None]
    total = shape + count
    return (total - 0.5) * np.log1p(count / shape) - count + _remainder(total) - _remainder(shape)


def _log_ratio(excess: Array, after: Array, total: Array, bottom: Array) -> Array:
    """Return ``log(after / total / bottom)``, a ratio that is ``1 + excess``, from whichever is sharper."""
    if excess.min() > -0.99:
        return np.log1p(excess, out=excess)
    return np.where(excess > -0.99, np.log1p(np.maximum(excess, -0.99)), np.log(after / total / bottom))


def _remainder(a: Array) -> Array:
    """Return Stirling's remainder, by its first term alone where the second is below 1e-13."""
    result = (1 / 12) / a
    if a.min() < 3000:
        result[a < 3000] = stirling_remainder(a[a < 3000])
    return result
