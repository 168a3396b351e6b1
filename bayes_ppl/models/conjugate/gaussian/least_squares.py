"""Least squares with a Gaussian prior, by QR, with predictors measured from a nearby origin."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.multivariate import inverse_root

_BLOCK = 1 << 16


@dataclass(frozen=True, eq=False)
class Belief:
    """Coefficients that are Normal about ``mean``, with precision ``root.T @ root`` over the variance.

    ``root`` is upper triangular. The first coefficient is the fitted value where the predictors equal
    ``origin``; if that is None, there are only slopes.
    """

    mean: Array
    root: Array
    origin: Array | None

    def design(self, x: Array) -> Array:
        """Return the rows that multiply the coefficients."""
        return x if self.origin is None else np.column_stack([np.ones(len(x)), x - self.origin])

    def at(self, origin: Array) -> Belief:
        """Return the same belief, with the first coefficient taken at another origin."""
        if self.origin is None:
            return self
        mean, root, step = self.mean.copy(), self.root.copy(), origin - self.origin
        mean[0] += step @ mean[1:]
        root[0, 1:] -= root[0, 0] * step
        return Belief(mean, root, origin)

    def centred(self) -> Belief:
        """Return the same belief at the origin where the first coefficient is independent of the slopes."""
        return self if self.origin is None else self.at(self.origin + self.root[0, 1:] / self.root[0, 0])

    def spread(self) -> Array:
        """Return an upper triangular root of the inverse precision."""
        return inverse_root(self.root.T).T

    def after(self, x: Array, y: Array) -> tuple[Belief, float]:
        """Return the belief after seeing these rows, and the least sum of squares, the prior's included."""
        if not len(y):
            return self, 0.0
        here = self.at(x.mean(axis=0))
        level = np.zeros(len(self.mean))
        level[0] = 0 if self.origin is None else y[0]
        design, y = here.design(x), y - level[0]
        # The prior is so many more rows. Factoring a block at a time keeps the work within the cache.
        triangle = np.column_stack([here.root, self.root @ (self.mean - level)])
        step = max(_BLOCK // len(level), 8 * len(level))
        for start in range(0, len(y), step):
            rows = np.column_stack([design[start : start + step], y[start : start + step]])
            triangle = np.linalg.qr(np.vstack([triangle, rows]), mode="r")
        root = triangle[: len(level), :-1]
        mean = np.linalg.solve(root, triangle[: len(level), -1])
        # Summed directly at their minimum, the squares feel an error in the mean only to second order.
        moved = Belief(mean, root, here.origin).at(self.origin).mean if self.origin is not None else mean
        left, pulled = y - design @ mean, self.root @ (self.mean - level - moved)
        # Far from the prior's origin even that is too much, so the part that a better mean would fit goes.
        fitted = np.linalg.solve(root.T, left @ design + pulled @ here.root)
        misfit = max(left @ left + pulled @ pulled - fitted @ fitted, 0.0)
        return Belief(mean + level, root, here.origin), float(misfit)
