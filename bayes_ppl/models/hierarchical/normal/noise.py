"""The posterior of the spread and of an unknown noise, by quadrature over their logs ``v`` and ``u``."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.polynomial import hermite_e
from scipy import special

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.piecewise import Positive
from bayes_ppl.models.hierarchical.normal.distributions import Prior
from bayes_ppl.models.hierarchical.normal.spread import Estimates, Spread, WithFormula, log_integral
from bayes_ppl.models.hierarchical.spread_prior import SpreadPrior
from bayes_ppl.numerics.chebyshev import Family, Panels
from bayes_ppl.numerics.special import LOG_2PI
from bayes_ppl.numerics.trapezoid import DROP, find_lattice, halved, interpolate, stencil, vouch

#: Each lattice is halved, and each Gauss rule lengthened, until it errs by less than this.
_WANTED, _MOST_HALVINGS = 2e-8, 5
_ORDERS = (2, 3, 4, 6, 9, 14, 20, 30)


class SpreadAndNoise(Spread):
    """Groups with these ``means`` and ``sizes``, whose rows have ``scatter`` about them in all.

    The noise has the lattice ``u``, and a half-Cauchy prior with median ``noise_scale``.
    """

    def __init__(self, means: Array, sizes: Array, scatter: float, prior: Prior, noise_scale: float) -> None:
        self._sizes, self._freedom = sizes, sizes.sum() - len(sizes)
        self.noise = float(np.sqrt(scatter / self._freedom))
        self._noise_prior = SpreadPrior("half-cauchy", noise_scale)
        self._constant = -(self._freedom * (LOG_2PI + 1 + 2 * np.log(self.noise)) + np.log(sizes).sum()) / 2
        super().__init__(Estimates(means, sizes**-0.5), prior)
        # The two orders of integration share no lattice, so their totals check each other.
        self.error = vouch("the posterior of noise_sd", self.error + abs(self._other_total - self.log_total))

    def _within(self, u: Array) -> Array:
        """Return the log of the prior of ``u``, times the likelihood of rows given their groups' means."""
        gap = u - np.log(self.noise)
        fit = self._constant - self._freedom * (gap + np.expm1(-2 * gap) / 2)
        return fit + self._noise_prior.log_density(np.exp(u)) + u

    def _grid(self, spread: Array, u: Array) -> Array:
        """Return the log likelihood, times the prior of ``u``; the two broadcast."""
        return self.log_likelihood(spread, np.exp(u)) + self._within(u)

    def _of_noise(self, u: Array) -> Array:
        """Return the log density of each ``u``, from a lattice of spreads of its own."""

        def given(noise: float) -> float:
            def log_joint(v: Array) -> Array:
                return self.log_likelihood(np.exp(v), noise) + self.prior.spread.log_density(np.exp(v)) + v

            more = np.log(noise / self.noise)
            v = find_lattice("log spread", log_joint, self._low + min(more, 0), self._high + max(more, 0))
            return log_integral(halved(v), log_joint(halved(v)))

        return np.array([given(noise) for noise in np.exp(u)]) + self._within(u)

    def _integrate(self) -> tuple[Array, Array]:
        """Find the lattice of the noise, and halve it until it resolves the noise at every spread too."""
        least = np.log(self.noise * np.sqrt(self._freedom / (self._sizes.sum() + 2))) - DROP / 3
        self._coarse = halved(find_lattice("log noise_sd", self._of_noise, least, self._high))
        self.u, self._heights = self._coarse, self._of_noise(self._coarse)
        self._other_total = log_integral(self.u, self._heights)
        for _ in range(_MOST_HALVINGS):
            v, heights = self._lattice(self.log_joint)
            gaps = 2 * self._shares(v)[:, ::2].sum(axis=1) - 1
            if (coarseness := special.softmax(heights) @ gaps**2) < _WANTED:
                break
            self.u = halved(self.u)
        vouch("noise_sd given the spread", coarseness)
        return v, heights

    def _shares(self, v: Array) -> Array:
        """Return the probability of each node of ``u``, with a row for each ``v``."""
        return special.softmax(self._grid(np.exp(v)[:, None], self.u), axis=1)

    def _given_spread(self, spread: Array) -> Array:
        """Return the log likelihood with the noise integrated out."""
        flat, step = np.ravel(spread)[:, None], (self.u[-1] - self.u[0]) / (len(self.u) - 1)
        parts = np.array_split(flat, 1 + flat.size * len(self.u) // (1 << 20))
        sums = [special.logsumexp(self._grid(part, self.u), axis=1) for part in parts]
        return np.concatenate(sums).reshape(np.shape(spread)) + np.log(step)

    def log_density(self, spread: Array) -> Array:
        return self._given_spread(spread) + self.prior.spread.log_density(spread)

    def _moments(self, shares: Array) -> tuple[Any, Any]:
        mean = shares @ np.exp(self.u)
        return mean, np.vecdot(shares, np.square(np.exp(self.u) - np.expand_dims(mean, -1)))

    @property
    def _breaks(self) -> Array:
        return np.append(self._coarse[:-1:12], self._coarse[-1])

    def noise_marginal(self) -> Positive:
        """Return the distribution of the noise's sd."""
        heights = self._heights - self._other_total
        panels = Panels.fit(lambda u: np.exp(interpolate(self._coarse, heights, u)), self._breaks)
        vouch("the distribution of noise_sd", panels.errors[0])
        return Positive(panels, 0, lambda: self._moments(self.weights @ self._shares(self.v)))

    @cached_property
    def _family(self) -> Family:
        """The density of ``u`` at spreads that lie close enough together to interpolate between."""
        v = self.v
        for _ in range(_MOST_HALVINGS):
            between = halved(v)[1::2]
            (index, factors), below = stencil(v, between), self._shares(v).cumsum(axis=1)
            guess = sum(below[index[:, i]] * factors[:, [i]] for i in range(index.shape[1]))
            misses = np.abs(guess - self._shares(between).cumsum(axis=1)).max(axis=1)
            if (error := special.softmax(self.log_joint(between)) @ misses) < _WANTED:
                break
            v = halved(v)
        spreads = np.exp(v)[:, None]
        totals = self._given_spread(spreads)
        panels = Panels.fit(lambda u: np.exp(self._grid(spreads, u) - totals), self._breaks)
        vouch("noise_sd given the spread", error + special.softmax(self.log_joint(v)) @ panels.errors)
        return Family(**vars(panels), nodes=v)

    def noise_given(self, spread: Array) -> Positive:
        """Return the distribution of the noise's sd at each ``spread``."""

        @np.errstate(all="ignore")
        def formula(noise: Array) -> Array:
            u = np.log(np.maximum(noise, 1e-50 * self.noise))
            return np.where(noise > 0, self._grid(spread, u) - u - self._given_spread(spread), -np.inf)

        v = np.log(np.maximum(spread, np.finfo(float).tiny))
        return WithFormula(self._family, v, lambda: self._moments(self._shares(v)), formula=formula)

    def components(self) -> tuple[Array, Array, Array]:
        """Give each spread a Gauss rule for the noise, long enough for the groups that depend on it most."""
        spreads, grid = self._merged(self.weights[:, None] * self._shares(self.v), np.exp(self.u[0]))
        kept = grid.sum(axis=1) > np.exp(-DROP)
        spreads, grid = spreads[kept, None], grid[kept]
        u, weights = np.broadcast_to(self.u, grid.shape), grid
        probe = self._probe(spreads, grid)
        truth = probe(u, weights)
        for order in (each for each in _ORDERS if each < len(self.u)):
            rule = _gauss(self.u, grid, order)
            if np.abs(probe(*rule) - truth).max() < _WANTED:
                u, weights = rule
                break
        return np.broadcast_to(spreads, u.shape).ravel(), np.exp(u).ravel(), (weights / weights.sum()).ravel()

    def _probe(self, spreads: Array, grid: Array) -> Callable[[Array, Array], Array]:
        """Return what gives, under a rule, probabilities of the extreme groups, mu, a new group and a row."""
        y, sizes = self.data.y + (self.data.origin - self.origin), self._sizes
        off = np.abs(y - np.median(y))
        some = np.unique(
            [key.argmax() for key in (off, off * sizes, off * sizes**0.5, off / sizes, sizes, -sizes)]
        )

        def normals(u: Array) -> tuple[Array, Array]:
            noise = np.exp(u)
            mean, sd = self.mu_given(spreads, noise)
            pull = 1 / (1 + sizes[some, None, None] * (spreads / noise) ** 2)
            means = y[some, None, None] + pull * (mean - y[some, None, None])
            sds, new = np.sqrt(pull * (spreads**2 + pull * sd**2)), np.hypot(sd, spreads)
            return np.vstack([means, [mean] * 3]), np.vstack([sds, [sd, new, np.hypot(new, noise)]])

        centre, width = (np.sum(each * grid, axis=(1, 2), keepdims=True) for each in normals(self.u))
        points = centre + width * np.array([-4, -2, -0.7, 0.3, 1.3, 3]).reshape(-1, 1, 1, 1)

        def probabilities(u: Array, weights: Array) -> Array:
            means, sds = normals(u)
            return np.array([np.sum(special.ndtr((x - means) / sds) * weights, axis=(1, 2)) for x in points])

        return probabilities


def _gauss(x: Array, weights: Array, order: int) -> tuple[Array, Array]:
    """Return the nodes and weights of a Gauss rule for each row of ``weights`` at ``x`` (Golub-Welsch)."""
    total = weights.sum(axis=1, keepdims=True)
    centre = weights @ x[:, None] / total
    width = np.sqrt(np.vecdot(weights, np.square(x - centre))[:, None] / total) + (x[1] - x[0])
    basis = np.linalg.qr(
        np.sqrt(weights)[..., None] * hermite_e.hermevander((x - centre) / width, order - 1)
    ).Q
    nodes, vectors = np.linalg.eigh(basis.mT @ ((x - centre)[..., None] * basis))
    return centre + nodes, total * vectors[:, 0] ** 2
