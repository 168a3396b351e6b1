"""The posterior of the spread between groups, by quadrature over its logarithm ``v``."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.normal.distributions import Prior
from bayes_ppl.numerics.chebyshev import Panels
from bayes_ppl.numerics.special import LOG_2PI
from bayes_ppl.numerics.trapezoid import DROP, find_lattice, halved, vouch


class Estimates:
    """Estimates ``y`` with ``variances``, measured from ``origin`` so that a large offset costs no digits."""

    def __init__(self, estimates: Array, errors: Array) -> None:
        self.origin = float(estimates[np.argmin(errors)])
        self.y, self.variances = estimates - self.origin, errors**2

    @np.errstate(over="ignore")
    def weighted(self, spread: Array) -> Array:
        """Return, at each spread, the weighted mean, its precision, and the log likelihood at that mean."""
        result, rows = np.empty((3, len(spread))), max(1, (1 << 16) // len(self.y))
        for first in range(0, len(spread), rows):
            weights = 1 / (self.variances + spread[first : first + rows, None] ** 2)
            precision = weights.sum(axis=1)
            mean = (weights / precision[:, None]) @ self.y
            terms = np.log(weights) - LOG_2PI - weights * np.square(self.y - mean[:, None])
            result[:, first : first + rows] = mean, precision, terms.sum(axis=1) / 2
        return result


class Spread:
    """The lattice ``v``, the probability of each node, and the evidence."""

    def __init__(self, estimates: Array, errors: Array, prior: Prior) -> None:
        self.prior, self.data = prior, Estimates(estimates, errors)
        self._prior_mean = prior.mean - self.data.origin
        scales = [prior.spread_scale, errors.min(), errors.max(), prior.sd]
        # Beyond all these scales the density of v, even times the squared spread, falls as exp(-|v|).
        self._low = np.log(min(scales[:2]) / len(errors)) - 1.5 * DROP
        self._high = np.log(max(*scales, np.ptp(self.data.y), abs(self._prior_mean))) + 1.5 * DROP
        self.v, heights = self._lattice(self.log_joint)
        self.log_total = _log_integral(self.v, heights)
        self.weights = special.softmax(heights)
        self.typical = np.exp(self.v[np.argmax(heights)])
        by_prior = prior.sd < np.hypot(errors.min(), self.typical)
        #: Means are kept as distances from this, the prior mean or the best estimate, whichever is sharper.
        self.origin = prior.mean if by_prior else self.data.origin
        self.panels = Panels.fit(
            lambda v: np.exp(self.log_joint(v) - self.log_total), np.append(self.v[:-1:12], self.v[-1])
        )
        coarseness = (2 * self.weights[::2].sum() - 1) ** 2
        self.error = vouch("the posterior of spread", self.panels.errors[0] + coarseness + np.exp(3 - DROP))

    def _lattice(self, log_density: Callable[[Array], Array]) -> tuple[Array, Array]:
        v = find_lattice("log spread", log_density, self._low, self._high)
        # The formulas hold the square of the spread, so they change twice as fast as v does.
        v = halved(v) if v[1] - v[0] > 0.2 else v
        return v, log_density(v)

    def mu_given(self, spread: Array) -> tuple[Array, Array]:
        """Return, at each spread, the mean of mu less ``origin``, and its sd."""
        mean, precision, _ = self.data.weighted(spread)
        noise, prior_sd = precision**-0.5, self.prior.sd
        total = np.hypot(noise, prior_sd)
        from_data, from_prior = mean + (self.data.origin - self.origin), self.prior.mean - self.origin
        mean = (prior_sd / total) ** 2 * from_data + (noise / total) ** 2 * from_prior
        return mean, prior_sd * (noise / total)

    @np.errstate(over="ignore")
    def log_density(self, spread: Array) -> Array:
        """Return the log of prior times likelihood, with mu and theta integrated out."""
        mean, precision, fit = self.data.weighted(spread)
        total, scale = np.hypot(precision**-0.5, self.prior.sd), self.prior.spread_scale
        fit -= np.log(precision) / 2 + np.log(total) + np.square((mean - self._prior_mean) / total) / 2
        return fit + (np.log(2 / np.pi * scale) - 2 * np.log(np.hypot(scale, spread)))

    def log_joint(self, v: Array) -> Array:
        """Return the same as a density of ``v``."""
        return self.log_density(np.exp(v)) + v

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the variance. Each has its own lattice, as the far tail counts for more in them."""
        v, heights = self._lattice(lambda v: self.log_joint(v) + v)
        log_mean = _log_integral(v, heights) - self.log_total
        mean = float(np.exp(log_mean))
        if len(self.data.y) == 1:
            return mean, np.inf
        v, heights = self._lattice(lambda v: self.log_joint(v) + 2 * np.logaddexp(v, log_mean))
        return mean, float(np.exp(heights - self.log_total) @ np.tanh((v - log_mean) / 2) ** 2 * _step(v))

    def marginal(self) -> Positive:
        """Return the distribution of the spread."""
        return _WithFormula(self.panels, 0, lambda: self.moments, spread=self)

    def components(self) -> tuple[Array, Array]:
        """Return spreads and their probabilities.

        Those that change no variance by a part in 10,000 become one, with their mean square. That is right
        to first order, so it errs by less than 1e-9.
        """
        spreads = np.exp(self.v)
        small = max(int(np.searchsorted(spreads, 1e-2 * self.mu_given(np.zeros(1))[1][0])), 1)
        weight = self.weights[:small].sum()
        merged = np.sqrt(self.weights[:small] @ spreads[:small] ** 2 / weight)
        return np.append(merged, spreads[small:]), np.append(weight, self.weights[small:])


class _WithFormula(Positive):
    """The density comes from its formula, so that it holds in the far tails too."""

    spread: Any = None

    def logpdf(self, x: Any) -> Any:
        x = np.asarray(x, dtype=float)
        possible = (x >= 0) & (x < 1e150)
        safe = np.where(possible, x, 0).ravel()
        value = self.spread.log_density(safe)
        return np.where(possible, value.reshape(x.shape) - self.spread.log_total, -np.inf)[()]

    def mode(self) -> Any:
        inner = super().mode()
        return 0.0 if self.logpdf(0) >= self.logpdf(inner) - 1e-12 else inner


def _step(v: Array) -> float:
    return float((v[-1] - v[0]) / (len(v) - 1))


def _log_integral(v: Array, heights: Array) -> float:
    return float(special.logsumexp(heights) + np.log(_step(v)))
