"""The multivariate Normal and Student's t, over the last axis."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from scipy import special

from bayes_ppl.core.distribution import Distribution, Shape
from bayes_ppl.core.inputs import Array
from bayes_ppl.distributions.continuous import Normal, StudentT
from bayes_ppl.numerics.special import LOG_2PI, log_rising


def inverse_root(root: Array) -> Array:
    """Invert triangular matrices whose rows may be in wildly different units."""
    units = np.abs(np.diagonal(root, axis1=-2, axis2=-1))
    return np.linalg.inv(root / units[..., :, None]) / units[..., None, :]


def log_root_determinant(root: Array) -> Array:
    """Return the log of the absolute determinant of triangular matrices."""
    return np.log(np.abs(np.diagonal(root, axis1=-2, axis2=-1))).sum(axis=-1)


def _times(matrix: Array, vectors: Array) -> Array:
    return vectors @ matrix.T if matrix.ndim == 2 else np.einsum("...ij,...j->...i", matrix, vectors)


class Multivariate(Distribution):
    """All but ``logpdf``, ``draw`` and ``uniforms`` describe one element alone."""

    event_ndim: ClassVar[int] = 1

    @property
    def shape(self) -> Shape:
        return self.marginal().shape

    def support(self) -> tuple[Any, Any]:
        return self.marginal().support()

    def cdf(self, x: Any) -> Any:
        return self.marginal().cdf(x)

    def sf(self, x: Any) -> Any:
        return self.marginal().sf(x)

    def ppf(self, q: Any) -> Any:
        return self.marginal().ppf(q)

    def mean(self) -> Any:
        return self.marginal().mean()

    def var(self) -> Any:
        return self.marginal().var()

    def mode(self) -> Any:
        return self.marginal().mode()


class _Elliptical(Multivariate):
    """``loc`` plus the triangular matrix ``root`` times a spherical vector."""

    loc: Array
    root: Array

    def _whiten(self, x: Any) -> Array:
        return _times(inverse_root(self.root), np.subtract(x, self.loc))

    def _square(self) -> Array:
        return self.root @ self.root.mT


class MultivariateNormal(_Elliptical):
    """Normal with mean ``loc`` and covariance ``root @ root.T``, for a triangular ``root``."""

    def marginal(self) -> Normal:
        return Normal(self.loc, np.linalg.norm(self.root, axis=-1))

    def cov(self) -> Array:
        """Return the covariance matrix."""
        return self._square()

    @np.errstate(over="ignore")
    def logpdf(self, x: Any) -> Any:
        return -(np.square(self._whiten(x)) + LOG_2PI).sum(axis=-1) / 2 - log_root_determinant(self.root)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.loc + _times(self.root, rng.standard_normal(shape))

    def uniforms(self, x: Array) -> Array:
        return special.ndtr(self._whiten(x))


class MultivariateT(_Elliptical):
    """Student's t with ``df`` degrees of freedom, centre ``loc`` and scale matrix ``root @ root.T``."""

    df: float

    def marginal(self) -> StudentT:
        return StudentT(self.df, self.loc, np.linalg.norm(self.root, axis=-1))

    def cov(self) -> Array:
        """Return the covariance matrix: ``inf`` unless ``df`` exceeds 2."""
        return self._square() * self.df / (self.df - 2) if self.df > 2 else np.full(self.root.shape, np.inf)

    @np.errstate(over="ignore")
    def logpdf(self, x: Any) -> Any:
        size, distance = self.root.shape[-1], np.square(self._whiten(x)).sum(axis=-1)
        constant = log_rising(self.df / 2, size / 2) - size / 2 * np.log(np.pi * self.df)
        return (
            constant - log_root_determinant(self.root) - (self.df + size) / 2 * np.log1p(distance / self.df)
        )

    @np.errstate(divide="ignore")
    def draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        stretch = np.sqrt(self.df / rng.chisquare(self.df, (*shape[:-1], 1)))
        return self.loc + stretch * _times(self.root, rng.standard_normal(shape))

    def uniforms(self, x: Array) -> Array:
        """Given the earlier whitened elements, each is again a t, with one more degree of freedom."""
        z = self._whiten(x)
        earlier = np.cumulative_sum(np.square(z[..., :-1]), axis=-1, include_initial=True)
        df = self.df + np.arange(z.shape[-1])
        return special.stdtr(df, z * np.sqrt(df / (self.df + earlier)))
