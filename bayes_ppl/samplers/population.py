"""Many Markov chains at once on any log density, so that each call of the model evaluates a batch.

A sweep has Metropolis steps in single coordinates, steps along differences of earlier points (ter Braak and
Vrugt, 2008), proposals from a mixture fitted to those points, and Hamiltonian steps if there is a gradient.
Everything is tuned in the warm-up and fixed afterwards, so the chains are then independent.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.core.joint import Values
from bayes_ppl.core.protocols import LogDensity
from bayes_ppl.derivation.space import ModelTarget, Space, Work
from bayes_ppl.derivation.support import find_bounds, find_start
from bayes_ppl.samplers.smc.proposals import Clusters

#: The most steps in single coordinates, and the most leapfrog steps, in one sweep.
_MOST_SITES, _MOST_LEAPS = 32, 48
#: The acceptance rates that those two are tuned to.
_SITE_RATE, _LEAP_RATE = 0.44, 0.9
#: Up to this many coordinates, covariances are estimated; below the second, a gradient gains nothing.
_DENSE, _FEWEST_FOR_GRADIENT = 100, 6
#: A trajectory has diverged if its energy is off by this much, as in Stan.
_DIVERGENT = 1000


class Population:
    """``size`` chains, which start from the prior and any ``starts``, or from those alone if ``only``."""

    @np.errstate(all="ignore")
    def __init__(
        self,
        density: LogDensity,
        size: int,
        rng: np.random.Generator,
        starts: Values | None = None,
        *,
        only: bool = False,
    ) -> None:
        self.space, self.rng, self.size = Space(density), rng, size
        self.target = ModelTarget(self.space, Work(self.space, np.inf, show=False))
        found = find_bounds(self.target, find_start(self.target, rng), rng)[0]
        self.points = np.tile(found, (size, 1))
        self.heights = self.target(self.points)[0]
        prior = density.draw_prior(size, rng)
        for given, rows in (
            (prior, slice(0, size // 2)),
            (starts, slice(0 if only else size // 4, None, 2 - only)),
        ):
            if given:
                self._place(self.space.free(given), np.arange(size)[rows])
        self._whole = self.space.discrete
        self._smooth = np.flatnonzero(~self._whole & ~self.space.tied)
        self._guided = (
            len(self._smooth) >= _FEWEST_FOR_GRADIENT
            and self.target.gradient(found[None], self._smooth) is not None
        )
        self._scales, self._leap = np.ones(self.space.size), 0.1
        self._earlier: Array | None = None
        self.divergences = 0

    def _place(self, points: Array, rows: Array) -> None:
        heights = self.target(points)[0]
        if len(allowed := np.flatnonzero(np.isfinite(heights))):
            chosen = np.resize(self.rng.permutation(allowed), len(rows))
            self.points[rows], self.heights[rows] = points[chosen], heights[chosen]

    def warm_up(self, windows: tuple[int, ...], advance: Callable[[int], None] = lambda _: None) -> Array:
        """Tune for each of ``windows`` sweeps in turn. Return the last window, as ``run`` does."""
        for sweeps in windows:
            visited = self.run(sweeps, advance, tuning=True)
            self._fit(visited[:, sweeps // 2 :].reshape(-1, self.space.size))
        if self._guided:
            visited = self.run(windows[0], lambda _: None, tuning=True)
        self.divergences = 0
        return visited

    @np.errstate(all="ignore")
    def run(self, sweeps: int, advance: Callable[[int], None], *, tuning: bool = False) -> Array:
        """Return the coordinates after each sweep, as (chain, sweep, coordinate)."""
        visited = np.empty((self.size, sweeps, self.space.size))
        leaping = self._guided and self._earlier is not None
        sites = np.setdiff1d(np.arange(self.space.size), self._smooth if leaping else [])
        for sweep in range(sweeps):
            for _ in range(min(len(sites), _MOST_SITES)):
                self._one_coordinate(sites, tuning)
            if self._earlier is not None:
                self._jump(self._earlier)
                if self._clusters:
                    self._hop(self._clusters)
            if leaping:
                self._leapfrog(tuning)
            visited[:, sweep] = self.points
            advance(1)
        return visited

    @np.errstate(all="ignore")
    def values(self, visited: Array) -> dict[str, Array]:
        """Return the variables at coordinates with any leading axes."""
        found = self.space.natural(visited.reshape(-1, self.space.size))[0]
        return {name: x.reshape(*visited.shape[:-1], *x.shape[1:]) for name, x in found.items()}

    @np.errstate(all="ignore")
    def _fit(self, earlier: Array) -> None:
        self._earlier, free = earlier, earlier[:, ~self._whole]
        self._clusters = Clusters(free.T, self.rng) if 0 < free.shape[1] <= _DENSE else None
        if self._guided:
            x = earlier[:, self._smooth] - earlier[:, self._smooth].mean(axis=0)
            self._sd = np.hypot(x.std(axis=0), 1e-3 * self._scales[self._smooth])
            z, count = x / self._sd / np.sqrt(len(x)), len(self._smooth)
            self._root, self._span = None, np.linalg.norm(z[:, :: 1 + count // 500], 2)
            if count <= _DENSE:
                self._root = np.linalg.cholesky(z.T @ z + (count / len(x)) ** 2 * np.eye(count))
                self._span = 1.0

    def _accept(self, proposed: Array, correction: Array | float = 0.0) -> Array:
        """Accept or reject a proposal for each chain, and return the log of each Metropolis ratio."""
        heights = self.target(proposed)[0]
        gain = heights - self.heights + correction
        taken = gain > -self.rng.standard_exponential(self.size)
        self.points[taken], self.heights[taken] = proposed[taken], heights[taken]
        return np.where(heights == -np.inf, -np.inf, gain)

    def _one_coordinate(self, sites: Array, tuning: bool) -> None:
        chosen, proposed = self.rng.choice(sites, self.size), self.points.copy()
        step = self._scales[chosen] * self.rng.standard_normal(self.size) * self.rng.lognormal(size=self.size)
        proposed[np.arange(self.size), chosen] += np.where(
            self._whole[chosen], np.sign(step) * np.ceil(np.abs(step)), step
        )
        rates = _rates(self._accept(proposed))
        if tuning:
            change = np.bincount(chosen, rates - _SITE_RATE, len(self._scales)) / 2
            scales = self._scales * np.exp(np.clip(change, -1.5, 1.5))
            self._scales = np.clip(
                scales, np.where(self._whole, 0.3, 1e-100), np.where(self._whole, 1e15, 1e100)
            )

    def _jump(self, earlier: Array) -> None:
        step = np.subtract(*earlier[self.rng.integers(len(earlier), size=(2, self.size))])
        usual = 1.7 / np.sqrt(self.space.size) * self.rng.lognormal(-0.3, 0.7, (self.size, 1))
        # A whole difference carries a chain from one mode to another.
        step *= np.where(self.rng.random((self.size, 1)) < 0.1, 1, usual)
        self._accept(self.points + np.where(self._whole, np.round(step), step))

    def _hop(self, clusters: Clusters) -> None:
        proposed, drawn = self.points.copy(), clusters.draw(self.size, self.rng)
        proposed[:, ~self._whole] = drawn.T
        self._accept(
            proposed, clusters.log_density(self.points[:, ~self._whole].T) - clusters.log_density(drawn)
        )

    def _leapfrog(self, tuning: bool) -> None:
        def force(points: Array) -> Array:
            slopes = np.asarray(self.target.gradient(points, self._smooth)) * self._sd
            return slopes if self._root is None else slopes @ self._root

        leaps = self.rng.integers(np.clip(np.ceil(3 * self._span / self._leap), 1, _MOST_LEAPS)) + 1
        length, points = self._leap * self.rng.uniform(0.3, 1, (self.size, 1)), self.points.copy()
        start = self.rng.standard_normal((self.size, len(self._smooth)))
        momentum = start + length / 2 * force(points)
        for left in range(leaps, 0, -1):
            points[:, self._smooth] += (
                length * self._sd * (momentum if self._root is None else momentum @ self._root.T)
            )
            momentum += length * force(points) / (1 if left > 1 else 2)
        gain = self._accept(points, np.sum(start**2 - momentum**2, axis=1) / 2)
        self.divergences += int(np.sum(~(gain > -_DIVERGENT) & (gain != -np.inf)))
        if tuning:
            # Running into a bound that the coordinates do not know of is no sign of too long a step.
            rates = _rates(gain[gain != -np.inf])
            self._leap *= np.exp(np.mean(rates if len(rates) > self.size / 2 else 0) - _LEAP_RATE)


def _rates(gains: Array) -> Array:
    return np.nan_to_num(np.exp(np.minimum(gains, 0)))
