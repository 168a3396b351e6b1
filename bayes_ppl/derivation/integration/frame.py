"""A smooth map under which the density round a mode is roughly a standard Normal."""

from __future__ import annotations

import numpy as np

from bayes_ppl.core.inputs import Array
from bayes_ppl.derivation.integration.integrand import Integrand
from bayes_ppl.derivation.integration.modes import Mode
from bayes_ppl.numerics.roots import find_root

#: The most dimensions that a lattice is laid over.
MOST_DIMENSIONS = 4
#: A tail is stretched so that it has fallen as far as a Normal's after this many units.
_REACH = 5.2
_RUNGS = _REACH * np.append(1.35 ** np.arange(8), 10 * 3.0 ** np.arange(14))
#: Above this determinant of the correlations, the axes are not turned, so every marginal lies along one.
_MILD = 0.4


def _root(axes: Array) -> Array:
    """Return a lower triangular root of ``axes @ axes.T``: for a lattice, a diagonal one if that will do."""
    sds = np.linalg.norm(axes, axis=1)
    root = np.linalg.qr(axes.T, mode="r").T
    root = root * np.sign(np.diag(root))
    return np.diag(sds) if len(sds) <= MOST_DIMENSIONS and np.prod(np.diag(root) / sds) ** 2 > _MILD else root


class Frame:
    """``v = centre + root @ stretch(shift + spread @ y)``, where each tail is stretched exponentially."""

    def __init__(self, f: Integrand, mode: Mode) -> None:
        size = f.size
        self.centre, self.root = mode.v, _root(mode.axes)
        self.shift, self.spread = np.zeros(size), np.eye(size)
        rays = np.stack([self.root.T, -self.root.T])
        drops = mode.height - f(mode.v + rays[:, :, None] * _RUNGS[:, None])[0]
        fallen = ~(drops - np.log(_RUNGS / _REACH) < _REACH**2 / 2)
        excess = _RUNGS[np.where(fallen.any(axis=2), fallen.argmax(axis=2), -1)] - _REACH
        self._rate = np.clip(np.log(excess / 0.3) / _REACH, 0.6, 2.0)
        self._size = np.minimum(excess * np.exp(-self._rate * _REACH), 0.3)

    def _stretch(self, z: Array) -> tuple[Array, Array]:
        up, down = (
            size * np.exp(np.minimum(sign * rate * z, 600))
            for size, rate, sign in zip(self._size, self._rate, (1, -1), strict=True)
        )
        return z + up - down - self._size[0] + self._size[1], 1 + self._rate[0] * up + self._rate[1] * down

    def z(self, y: Array) -> Array:
        """Return the point before its tails are stretched."""
        return self.shift + y @ self.spread.T

    def y(self, z: Array) -> Array:
        """Undo ``z``."""
        return np.linalg.solve(self.spread, (z - self.shift).T).T

    def place(self, y: Array) -> tuple[Array, Array]:
        """Return ``v``, and the log Jacobian."""
        stretched, slopes = self._stretch(self.z(y))
        volume = np.log(np.diag(self.root)).sum() + np.linalg.slogdet(self.spread)[1]
        return self.centre + stretched @ self.root.T, np.log(slopes).sum(axis=-1) + volume

    def locate(self, v: Array) -> Array:
        """Return the ``y`` of each ``v``."""
        s = np.linalg.solve(self.root, (v - self.centre).T).T
        target = np.arcsinh(s)
        return self.y(
            find_root(
                lambda z: np.arcsinh(self._stretch(z)[0]) - target, np.minimum(s, 0), np.maximum(s, 0), 1e-12
            )
        )

    def standardise(self, y: Array, weights: Array) -> None:
        """Give weighted points mean zero and unit covariance. The old frame counts a little, for safety."""
        weights = weights / weights.sum()
        mean = weights @ y
        covariance = 0.98 * (y - mean).T * weights @ (y - mean) + 0.02 * np.eye(len(mean))
        axes = self.spread @ np.linalg.cholesky(covariance)
        self.shift, self.spread = self.z(mean), _root(axes)

    def is_aligned(self, j: int) -> bool:
        """Say whether coordinate ``j`` depends on ``y[j]`` alone."""
        return not (self.root[j, :j].any() or self.spread[j, :j].any())

    def along(self, j: int, v: Array) -> tuple[Array, Array]:
        """Return ``y[j]`` at values of an aligned coordinate, and the log of the slope of ``v[j]`` there."""
        points = np.tile(self.centre, (v.size, 1))
        points[:, j] = v.ravel()
        y = self.locate(points)
        slopes = self._stretch(self.z(y))[1][:, j] * self.root[j, j] * self.spread[j, j]
        return y[:, j].reshape(v.shape), np.log(slopes).reshape(v.shape)
