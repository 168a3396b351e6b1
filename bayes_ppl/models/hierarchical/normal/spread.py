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
from bayes_ppl.models.hierarchical.spread_prior import TAILS
from bayes_ppl.numerics.arrays import slices
from bayes_ppl.numerics.chebyshev import Panels
from bayes_ppl.numerics.special import LOG_2PI
from bayes_ppl.numerics.trapezoid import DROP, TOLERANCE, find_lattice, halved, vouch


class Estimates:
    """Estimates ``y`` with ``variances``, measured from ``origin`` so that a large offset costs no digits.

    A ``noise`` multiplies every standard error.
    """

    def __init__(self, estimates: Array, errors: Array) -> None:
        self.origin = float(estimates[np.argmin(errors)])
        self.y, self.variances = estimates - self.origin, errors**2
        # Estimates of one variance enter only by their number, their mean and their scatter.
        self._variances, which, repeats = np.unique(self.variances, return_inverse=True, return_counts=True)
        self._repeats, self._means = repeats.astype(float), np.bincount(which, self.y) / repeats
        self._scatter = np.bincount(which, np.square(self.y - self._means[which]))

    @np.errstate(over="ignore")
    def weighted(self, spread: Array, noise: Any = 1.0) -> Array:
        """Return, at each spread, the weighted mean, its precision, and the log likelihood at that mean."""
        shape = np.broadcast_shapes(np.shape(spread), np.shape(noise))
        between, within = (np.broadcast_to(np.square(each), shape).reshape(-1, 1) for each in (spread, noise))
        result = np.empty((3, len(between)))
        for part in slices(len(between), len(self._means), 1 << 16):
            weights = 1 / (self._variances * within[part] + between[part])
            precision = weights @ self._repeats
            mean = (weights / precision[:, None]) @ (self._repeats * self._means)
            terms = np.log(weights) - LOG_2PI - weights * np.square(self._means - mean[:, None])
            result[:, part] = mean, precision, (terms @ self._repeats - weights @ self._scatter) / 2
        return result.reshape(3, *shape)


class Spread:
    """The lattice ``v``, the probability of each node, and the evidence."""

    #: The multiple of the standard errors that is typical of the posterior.
    noise = 1.0

    def __init__(self, data: Estimates, prior: Prior) -> None:
        self.prior, self.data = prior, data
        self._prior_mean = prior.mean - data.origin
        errors = self.noise * np.sqrt(data.variances)
        scales = [prior.spread.scale, errors.min(), errors.max(), prior.sd]
        # Beyond all these scales the density of v, even times the squared spread, falls as exp(-|v|).
        self._low = np.log(min(scales[:2]) / len(errors)) - 1.5 * DROP
        self._high = np.log(max(*scales, np.ptp(data.y), abs(self._prior_mean))) + 1.5 * DROP
        self.v, heights = self._integrate()
        self.log_total = log_integral(self.v, heights)
        self.weights = special.softmax(heights)
        self.typical = np.exp(self.v[np.argmax(heights)])
        by_prior = prior.sd < np.hypot(errors.min(), self.typical)
        #: Means are kept as distances from this, the prior mean or the best estimate, whichever is sharper.
        self.origin = prior.mean if by_prior else self.data.origin
        self.panels = Panels.fit(
            lambda v: np.exp(self.log_joint(v) - self.log_total), np.append(self.v[:-1:12], self.v[-1])
        )
        self.error = vouch(
            "the posterior of spread", self.panels.errors[0] + _coarseness(heights) + np.exp(3 - DROP)
        )

    def _integrate(self) -> tuple[Array, Array]:
        return self._lattice(self.log_joint)

    def _lattice(self, log_density: Callable[[Array], Array]) -> tuple[Array, Array]:
        v = find_lattice("log spread", log_density, self._low, self._high)
        # The formulas hold the square of the spread, so they change twice as fast as v does.
        v = halved(v) if v[1] - v[0] > 0.2 else v
        heights = log_density(v)
        # A long plateau can hide how narrow a peak beside it is.
        if _coarseness(heights) > TOLERANCE / 10:
            v = halved(v)
            heights = log_density(v)
        return v, heights

    def mu_given(self, spread: Array, noise: Any = 1.0) -> tuple[Array, Array]:
        """Return, at each spread, the mean of mu less ``origin``, and its sd."""
        mean, precision, _ = self.data.weighted(spread, noise)
        error, prior_sd = precision**-0.5, self.prior.sd
        total = np.hypot(error, prior_sd)
        from_data, from_prior = mean + (self.data.origin - self.origin), self.prior.mean - self.origin
        mean = (prior_sd / total) ** 2 * from_data + (error / total) ** 2 * from_prior
        return mean, prior_sd * (error / total)

    @np.errstate(over="ignore")
    def log_likelihood(self, spread: Array, noise: Any = 1.0) -> Array:
        """Return the log likelihood of the estimates, with mu and theta integrated out."""
        mean, precision, fit = self.data.weighted(spread, noise)
        total = np.hypot(precision**-0.5, self.prior.sd)
        return fit - (
            np.log(precision) / 2 + np.log(total) + np.square((mean - self._prior_mean) / total) / 2
        )

    def log_density(self, spread: Array) -> Array:
        """Return the log of prior times likelihood."""
        return self.log_likelihood(spread) + self.prior.spread.log_density(spread)

    def log_joint(self, v: Array) -> Array:
        """Return the same as a density of ``v``."""
        return self.log_density(np.exp(v)) + v

    @cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the variance. Each has its own lattice, as the far tail counts for more in them."""
        v, heights = self._lattice(lambda v: self.log_joint(v) + v)
        log_mean = log_integral(v, heights) - self.log_total
        mean = float(np.exp(log_mean))
        if len(self.data.y) + TAILS[self.prior.spread.family] <= 3:
            return mean, np.inf
        v, heights = self._lattice(lambda v: self.log_joint(v) + 2 * np.logaddexp(v, log_mean))
        return mean, float(np.exp(heights - self.log_total) @ np.tanh((v - log_mean) / 2) ** 2 * _step(v))

    def marginal(self) -> Positive:
        """Return the distribution of the spread."""
        return WithFormula(
            self.panels, 0, lambda: self.moments, formula=lambda x: self.log_density(x) - self.log_total
        )

    def components(self) -> tuple[Array, Any, Array]:
        """Return spreads, the noise at each, and their probabilities."""
        spreads, weights = self._merged(self.weights[:, None], 1.0)
        return spreads, 1.0, weights[:, 0]

    def _merged(self, weights: Array, least_noise: float) -> tuple[Array, Array]:
        """Return the spreads and their rows of ``weights``.

        Those that change no variance by a part in 10,000 become one, with their mean square. That is right
        to first order, so it errs by less than 1e-9.
        """
        spreads = np.exp(self.v)
        small = max(int(np.searchsorted(spreads, 1e-2 * self.mu_given(np.zeros(1), least_noise)[1][0])), 1)
        merged = np.sqrt(np.average(spreads[:small] ** 2, weights=self.weights[:small]))
        return np.append(merged, spreads[small:]), np.vstack([weights[:small].sum(axis=0), weights[small:]])


class WithFormula(Positive):
    """The density comes from its formula, so that it holds in the far tails too."""

    formula: Any = None

    def logpdf(self, x: Any) -> Any:
        x = np.asarray(x, dtype=float)
        possible = (x >= 0) & (x < 1e150)
        return np.where(possible, self.formula(np.where(possible, x, 0)), -np.inf)[()]

    def mode(self) -> Any:
        inner = super().mode()
        return 0.0 if self.logpdf(0) >= self.logpdf(inner) - 1e-12 else inner


def _coarseness(heights: Array) -> float:
    """Estimate a lattice's error as the square of that of every other node."""
    return float((2 * special.softmax(heights)[::2].sum() - 1) ** 2)


def _step(v: Array) -> float:
    return float((v[-1] - v[0]) / (len(v) - 1))


def log_integral(v: Array, heights: Array) -> float:
    """Return the log of the integral of ``exp(heights)`` over the lattice ``v``."""
    return float(special.logsumexp(heights) + np.log(_step(v)))
